//===- Emitter.cpp - Square tiles through shared memory -------------------===//
//
// A tile is a grid of squares, each V x V for vectors of V elements. A thread
// reads one square along the source's rows, transposes it by renaming
// registers, and hands it through shared memory to a thread whose neighbours
// lie along the result's rows. Both sides of both memories move whole vectors.
//
// A source that is not aligned is read by elements, a strip of 1 x V for each
// thread, so that neighbouring threads still read neighbouring addresses.
//
//===----------------------------------------------------------------------===//

#include "Transpose.h"

#include "Kernel.h"

using namespace mlir;
using namespace accy;

namespace {
/// For each of a thread's elements: its position in the outputs, its offset in
/// shared memory, and whether it exists.
struct Share {
  Indices positions, offsets;
  Values conditions;
};

enum class Order : uint8_t { SourceSquares, SourceStrips, ResultSquares };
} // namespace

/// `forStrips` says whether strips fill the tile.
static Share locateShare(Kernel &kernel, const TransposeShape &shape,
                         Order order, bool forStrips) {
  ThreadBuilder &builder = kernel.builder;
  IndexSpace &space = builder.space;
  int64_t vector = kernel.schedule.vector, tile = kernel.schedule.tileM,
          side = tile / vector;
  Size rows = shape.down.count(), columns = shape.along.count();
  Indices corner = builder.delinearize(
      builder.getBlock(), {rows.ceilDiv(tile), columns.ceilDiv(tile)});
  Share share;
  auto addVector = [&](const Index &row, const Index &column) {
    // The XOR spreads a row and a column of squares over all banks, and for
    // strips also neighbouring rows.
    Index square = space.floorDiv(row, vector), inner = space.mod(row, vector);
    Value key = builder.materialize(square);
    if (forStrips)
      key = builder.share<arith::XOrIOp>(
          key, builder.materialize(inner * (side / vector)));
    Index swizzled = builder.assume(
        builder.share<arith::XOrIOp>(key, builder.materialize(column)),
        {0, side - 1});
    share.offsets.append(
        getRun(((inner * side + square) * side + swizzled) * vector, vector));

    Index down = corner[0] * tile + row,
          along = corner[1] * tile + column * vector;
    Value isRow = builder.isBelow(down, rows);
    int64_t width = fitVector(shape.along, vector);
    for (int64_t first = 0; first < vector; first += width) {
      share.conditions.append(
          width, builder.both(isRow, builder.isBelow(along + first, columns)));
      Index line = builder.expand(shape.down, builder.confineBelow(down, rows));
      Index place = builder.confineBelow(along + first, columns);
      share.positions.append(getRun(
          line * shape.columns + builder.expand(shape.along, place), width));
    }
  };

  int64_t height = order == Order::SourceStrips ? 1 : vector;
  for (int64_t first = 0; first < side * tile / height;
       first += kernel.schedule.threads) {
    Indices place =
        space.delinearize(builder.getThread() + first, {side, tile / height});
    if (order != Order::ResultSquares)
      std::swap(place[0], place[1]);
    for (const Index &row : getRun(place[0] * height, height))
      addVector(row, place[1]);
  }
  return share;
}

/// Where these elements of the outputs read the staged tensor.
static Indices followPath(Kernel &kernel, const StagedTensor &staged,
                          Indices positions) {
  for (OpOperand *read : staged.path)
    for (Index &position : positions)
      position = kernel.elements.locate(*read, position).position;
  return positions;
}

static void generateTiles(Kernel &kernel, const TransposeShape &shape) {
  ThreadBuilder &builder = kernel.builder;
  ElementEmitter &elements = kernel.elements;
  int64_t tile = kernel.schedule.tileM;
  Values buffers;
  auto takesStrips = [&](const StagedTensor &staged) {
    return staged.alignment % kernel.schedule.vector != 0;
  };
  bool hasStrips = llvm::any_of(shape.staged, takesStrips);
  for (const StagedTensor &staged : shape.staged) {
    Share source = locateShare(kernel, shape,
                               takesStrips(staged) ? Order::SourceStrips
                                                   : Order::SourceSquares,
                               hasStrips);
    Type type = getScalarType(staged.tensor.getType());
    Value buffer = buffers.emplace_back(
        builder.allocateShared(getStoredType(type), tile * tile));
    Indices positions = followPath(kernel, staged, source.positions);
    Values values =
        staged.direct.empty()
            ? elements.emit(staged.tensor, positions)
            : elements.emitSomeOperands(
                  staged.tensor.getDefiningOp<ConcatenateOp>(), ~staged.direct,
                  positions, Values(positions.size(), builder.getZero(type)));
    for (Value &value : values)
      value = elements.toStored(value, buffer);
    builder.store(buffer, source.offsets, values);
  }
  gpu::BarrierOp::create(builder);

  Share result = locateShare(kernel, shape, Order::ResultSquares, hasStrips);
  for (auto [staged, buffer] : llvm::zip_equal(shape.staged, buffers)) {
    Indices positions = followPath(kernel, staged, result.positions);
    Values values = builder.load(buffer, result.offsets);
    for (Value &value : values)
      value =
          elements.fromStored(value, getScalarType(staged.tensor.getType()));
    if (!staged.direct.empty())
      values = elements.emitSomeOperands(
          staged.tensor.getDefiningOp<ConcatenateOp>(), staged.direct,
          positions, values);
    for (auto [position, value] : llvm::zip_equal(positions, values))
      elements.bind(staged.tensor, position, value);
  }
  elements.emitOutputs(result.positions, result.conditions);
}

/// Each thread takes a vector of columns in all the rows of one run, such as
/// the channels of a few pixels.
static void generateRuns(Kernel &kernel, const TransposeShape &shape) {
  ThreadBuilder &builder = kernel.builder;
  int64_t vector = kernel.schedule.vector, run = shape.countOwnRows();
  Coverage runs = coarsen(shape.down, run),
           vectors = coarsen(shape.along, vector);
  Size threads = runs.count() * vectors.count();
  Index thread =
      builder.getBlock() * kernel.schedule.threads + builder.getThread();
  builder.ifThen(builder.isBelow(thread, threads), [&] {
    Indices place = builder.delinearize(builder.confineBelow(thread, threads),
                                        {runs.count(), vectors.count()});
    place = {builder.expand(runs, place[0]), builder.expand(vectors, place[1])};
    Indices positions;
    for (const Index &row : getRun(place[0] * run, run))
      positions.append(getRun(row * shape.columns + place[1] * vector, vector));
    kernel.elements.emitOutputs(
        positions, Values(positions.size(), builder.getBool(true)));
  });
}

void TransposeShape::emit(Kernel &kernel) const {
  (kernel.schedule.tileM ? generateTiles : generateRuns)(kernel, *this);
}

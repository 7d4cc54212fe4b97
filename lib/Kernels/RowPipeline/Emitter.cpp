//===- Emitter.cpp - Reduce, broadcast and reduce again -------------------===//
//
// If the lanes cover a row in one step, every pass asks for the same elements,
// and the emitter hands back the registers that hold them. A longer row is read
// again in each pass.
//
// The rows may be any dimensions of the tensors. As in a plain reduction, the
// lanes of a column are far apart, and each takes a vector of columns.
//
//===----------------------------------------------------------------------===//

#include "RowPipeline.h"

#include "Combiner.h"

using namespace mlir;
using namespace accy;

/// Starts the loads of a piece, so that they are in flight with the others'.
static void loadEarly(Kernel &kernel, ArrayRef<ReduceOp> level,
                      ArrayRef<Index> rows, Piece &piece) {
  IndexSpace &space = kernel.builder.space;
  llvm::MapVector<Value, Indices> reads;
  auto addRead = [&](const Read &read) {
    if (read.isExact && isa<BlockArgument>(read.tensor))
      reads[read.tensor].push_back(read.position);
    return read.isExact;
  };
  for (ReduceOp reduce : level) {
    Lines lines(reduce);
    for (const Index &place : piece.places)
      for (const Index &row : rows)
        for (Value input : lines.inputs)
          forEachRead(space, {input, lines.getPosition(space, row, place)},
                      addRead);
  }
  kernel.elements.emitIn(piece.branch, {}, [&] {
    for (auto &[input, positions] : reads)
      kernel.elements.emit(input, positions);
    return Values();
  });
}

void RowShape::emit(Kernel &kernel) const {
  ThreadBuilder &builder = kernel.builder;
  const Schedule &schedule = kernel.schedule;
  int64_t vector = fitVector(schedule.vector);
  int64_t across = grain.across ? vector : 1, along = grain.along ? vector : 1;
  Team team(kernel, builder.getBlock(), schedule.lanes,
            lines.count().floorDiv(across), grain.across);
  Indices rows = getRun(team.group * across, across);
  for (Index &row : rows)
    row = builder.expand(lines, row);
  Size length = countPlaces(along);
  Walk walk{team.lane, 0,      schedule.lanes, along, schedule.unroll,
            length,    length, false,          places};
  // A row is held only if every pass gives each lane the same elements.
  for (ReduceOp reduce : kernel.work.getBody().getOps<ReduceOp>())
    walk.inRuns |= walk.countSteps() == 1 && !getIdentity(reduce.getBody());
  Pieces pieces = levels.empty() ? Pieces() : walk.cut(builder);
  for (Piece &piece : pieces)
    loadEarly(kernel, levels[0], rows, piece);

  for (ArrayRef<ReduceOp> level : levels) {
    SmallVector<Accumulator, 0> accumulators;
    for (ReduceOp reduce : level)
      accumulators.emplace_back(kernel, reduce).lines = rows;
    accumulate(kernel, accumulators, walk, team.stride, pieces);
    for (const Accumulator &accumulator : accumulators) {
      auto totals =
          llvm::map_to_vector(llvm::seq(rows.size()), [&](size_t row) {
            return accumulator.finish(kernel, row);
          });
      for (OpResult result : accumulator.shape.op->getResults())
        kernel.elements.bindEverywhere(
            result, llvm::map_to_vector(totals, [&](const Values &total) {
              return total[result.getResultNumber()];
            }));
    }
  }

  SmallVector<size_t> perRow, perElement;
  for (auto [number, output] : llvm::enumerate(kernel.work.getYieldedValues()))
    (countElements(output) == layout.count ? perRow : perElement)
        .push_back(number);
  if (!perRow.empty())
    kernel.elements.emitOutputs(
        perRow, rows,
        Values(across,
               builder.both(team.exists, builder.isLess(team.lane, 1))));
  if (perElement.empty())
    return;
  auto store = [&](ArrayRef<Index> own, ValueRange wanted) {
    Indices positions;
    Values conditions;
    for (auto [place, isWanted] : llvm::zip_equal(own, wanted)) {
      for (const Index &row : rows) {
        positions.push_back(layout.getPosition(builder.space, row, place));
        conditions.push_back(builder.both(team.exists, isWanted));
      }
    }
    kernel.elements.emitOutputs(perElement, positions, conditions);
    return Values();
  };
  for (Piece &piece : pieces)
    kernel.elements.emitIn(piece.branch, {},
                           [&] { return store(piece.places, piece.wanted); });
  if (pieces.empty())
    walk.forEachStep(builder, {},
                     [&](ArrayRef<Index> own, ValueRange wanted, ValueRange) {
                       return store(own, wanted);
                     });
}

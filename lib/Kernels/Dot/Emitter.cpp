//===- Emitter.cpp - One tile of a product for each block -----------------===//

#include "Dot.h"

#include "Arrivals.h"
#include "DeepWarps.h"
#include "Feeding.h"
#include "Norms.h"
#include "Rules.h"
#include "TileEmitter.h"

#include "Accy/Builders/TileLoops.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace accy;

/// Blocks that run together cover a patch about this many tiles high, instead
/// of one long row, so that they share more of their operands in L2.
static constexpr int64_t kPatchRows = 8;

namespace {
class DotGenerator {
public:
  DotGenerator(Kernel &kernel, const DotShape &shape, const Index &block);
  void run();

private:
  bool isInParts() const {
    return kernel.schedule.atomic && !shape.scratch.empty();
  }
  void arrangeFragments();
  Indices findTile();
  Value getOperand(const Product &of, bool isLeft);
  Values multiply(const Index &first, int64_t depth, ValueRange sums);
  std::pair<Index, Index> limitDepth();
  Values awaitAll(Values sums);
  Values combineHalves(const Index &pair, ValueRange sums);
  void store(const Index &column, const Values &results);
  Value addGroup(const Index &group, Value total);

  Kernel &kernel;
  ThreadBuilder &builder;
  const DotShape &shape;
  const Product &product;
  Product::Covered covered;
  TileEmitter tiles;
  Multiplier multiplier;
  Feeding feeding;
  /// Its tile, and its part of K.
  Index number, part;
  Index batch;
  Place origin;
  /// Where the pieces of the tile start, and for halves their pairs.
  Indices columns, pairs;
  /// Twins have two on one side.
  Values lefts, rights;
};
} // namespace

DotGenerator::DotGenerator(Kernel &kernel, const DotShape &shape,
                           const Index &block)
    : kernel(kernel), builder(kernel.builder), shape(shape),
      product(shape.product), covered(shape.cover()), tiles(kernel),
      multiplier(kernel, product,
                 getTypes(product, kernel.schedule, kernel.target),
                 {kernel.schedule.tileM,
                  shape.halves ? shape.halves->getPieceColumns(kernel.schedule)
                               : kernel.schedule.tileN},
                 kernel.schedule.warpsN),
      feeding(shape, multiplier.types, kernel.schedule) {
  const Schedule &schedule = kernel.schedule;
  number = block;
  // Blocks of one part run together, since they share operands.
  if (isInParts()) {
    Indices parts =
        builder.delinearize(block, {countParts(shape, schedule),
                                    shape.countCoveredTiles(schedule)});
    part = parts[0];
    number = parts[1];
  }
  Indices place = findTile();
  batch = builder.expand(covered.batch, place[0]);
  origin = {place[1] * schedule.tileM, place[2] * schedule.tileN};
  columns = {origin.column};
  if (shape.halves) {
    columns.clear();
    for (int64_t first = 0; first < schedule.tileN / 2;
         first += multiplier.shape.column) {
      pairs.push_back(place[2] * (schedule.tileN / 2) + first);
      for (int64_t half : {0, 1})
        columns.push_back(
            shape.halves->getColumn(builder.space, pairs.back(), half));
    }
  }
  multiplier.unpacks = true;
  arrangeFragments();
}

/// Each thread takes all that lies in what it loads.
void DotGenerator::arrangeFragments() {
  const Schedule &schedule = kernel.schedule;
  tile::MmaLayouts &layouts = multiplier.layouts;
  if (int64_t columns = 8 * feeding.spread.column;
      columns * schedule.warpsN > layouts.sums.getAtomShape().column)
    layouts = tile::getTensorCoreLayouts(
        builder.getContext(),
        {schedule.threads / kWarpSize / schedule.warpsN, schedule.warpsN},
        columns, multiplier.types.getBytes());
  if (feeding.neighbours)
    layouts = tile::spreadAlongK(layouts, feeding.neighbours);
  for (int dimension : {0, 1})
    if (feeding.spread[dimension] > 1)
      layouts =
          tile::spreadAcrossK(layouts, dimension, feeding.spread[dimension]);
  if (int64_t deep = countDeepWarps(multiplier.types, schedule); deep > 1)
    layouts = turnWarpsAlongK(layouts, schedule.tileK / deep);
}

/// The tile's batch, row and column.
Indices DotGenerator::findTile() {
  Size batches = covered.batch.count(),
       down = covered.rows.count().ceilDiv(kernel.schedule.tileM),
       along = covered.columns.count().ceilDiv(kernel.schedule.tileN);
  int64_t patch = std::min(down.getBound(), kPatchRows + kPatchRows / 2);
  if (down.isConstant()) {
    while (down.getConstant() % patch != 0)
      --patch;
    Indices place = builder.delinearize(
        number, {batches, down.floorDiv(patch), along, patch});
    return {place[0], place[1] * patch + place[3], place[2]};
  }
  if (patch == down.getBound() || along.getBound() <= kPatchRows) {
    bool isShort = patch == down.getBound();
    Indices place = builder.delinearize(
        number, {batches, isShort ? along : down, isShort ? down : along});
    return {place[0], place[isShort ? 2 : 1], place[isShort ? 1 : 2]};
  }
  // The last patch has what rows are left.
  Indices outer = builder.delinearize(number, {batches, down * along});
  Indices inner = builder.delinearize(
      outer[1], {down.ceilDiv(kPatchRows), along * kPatchRows});
  Index first = inner[0] * kPatchRows;
  Index height =
      builder.max(builder.min(builder.getSize(down) - first, kPatchRows), 1);
  Index row =
      first + builder.analyze(builder.share<arith::RemUIOp>(
                  builder.materialize(inner[1]), builder.materialize(height)));
  return {outer[0], builder.confineBelow(row, down),
          builder.confineBelow(builder.divide(inner[1], height), along)};
}

Value DotGenerator::getOperand(const Product &of, bool isLeft) {
  tile::Axes axes{covered.rows, covered.depth};
  if (!isLeft)
    axes = {covered.depth, covered.columns};
  int contracted = isLeft ? 1 : 0;
  return tiles.getOperand(
      multiplier, isLeft,
      Point::along(contracted, shape.countDepth(),
                   isLeft ? product.rows : product.columns),
      [&](const Index &row, const Index &column) {
        return shape.getOperand(builder.space, of, isLeft, batch,
                                isLeft ? row : column, isLeft ? column : row);
      },
      axes);
}

Values DotGenerator::multiply(const Index &first, int64_t depth,
                              ValueRange sums) {
  int64_t step = multiplier.getStep(kernel.schedule.tileK);
  return builder.forEach(
      0, depth / step, sums, [&](const Index &steps, ValueRange before) {
        Index k = first + steps * step;
        Place start{origin.row, k};
        if (!shape.norm.empty())
          start = locateNormed(builder.space, product, k);
        Values after;
        for (Value left : lefts) {
          Value rows = tiles.load(multiplier.getLeftType(step), left, start);
          for (Value right : rights)
            for (const Index &column : columns) {
              Value piece =
                  tiles.load(multiplier.getRightType(step), right, {k, column});
              after.push_back(tiles.multiply(multiplier, rows, piece,
                                             before[after.size()]));
            }
        }
        return after;
      });
}

Value DotGenerator::addGroup(const Index &group, Value total) {
  const GroupSum &groups = *shape.groups;
  Value partial = tile::AwaitOp::create(
      builder, multiply(group * product.depth, product.depth,
                        tiles.getZeros(multiplier))[0]);
  return tiles.map(
      total.getType(), origin, {product.rows, product.columns},
      {partial, total}, {}, [&](const Place &dense, ValueRange both) -> Values {
        Place place = tiles.expand({covered.rows, covered.columns}, dense);
        tiles.bindSum(multiplier, both[0]);
        Element term = groups.getTerm(
            builder.space,
            product.getResult(builder.space,
                              groups.getBatch(product, batch, group), place.row,
                              place.column));
        Value scalar = kernel.elements.emit(term.tensor, term.position)[0];
        if (scalar.getType().isF32())
          return {arith::AddFOp::create(builder, both[1], scalar)};
        return {arith::AddIOp::create(builder, both[1], scalar)};
      })[0];
}

/// Hides what lies outside the batch's range of K, and gives its trips.
std::pair<Index, Index> DotGenerator::limitDepth() {
  auto read = [&](const Element &bound) {
    return kernel.elements.emitIndex(bound.tensor, bound.position,
                                     {0, product.depth});
  };
  auto range = *findDepthRange(builder.space, product, batch);
  Index begin = read(range[0]), end = read(range[1]);
  lefts[0] = tiles.limit(lefts[0], 1, begin, end);
  rights[0] = tiles.limit(rights[0], 0, begin, end);
  int64_t depth = kernel.schedule.tileK;
  Index first = builder.space.floorDiv(begin, depth);
  return {first,
          builder.max(first, builder.space.floorDiv(end + depth - 1, depth))};
}

Values DotGenerator::awaitAll(Values sums) {
  for (Value &sum : sums)
    sum = tile::AwaitOp::create(builder, sum);
  return sums;
}

Values DotGenerator::combineHalves(const Index &pair, ValueRange sums) {
  const Halves &halves = *shape.halves;
  Type type = multiplier.getSumsType().clone(
      getScalarType(halves.ops.back()->getResultTypes()[0]));
  return tiles.map(
      {type, type}, {origin.row, pair}, {product.rows, product.columns / 2},
      sums, {}, [&](const Place &dense, ValueRange both) {
        Place place = tiles.expand({covered.rows, {}}, dense);
        Value dot = product.op->getResult(0);
        auto rounded = llvm::map_to_vector(both, [&](Value sum) {
          return buildScalarConvert(builder, dot.getLoc(), sum, sum.getType(),
                                    getElementTypeOrSelf(dot));
        });
        kernel.elements.bindEverywhere(dot, rounded, halves.width);
        Values results;
        for (int64_t half : {0, 1}) {
          Element own = shape.getResults(
              builder.space, batch, place.row,
              halves.getColumn(builder.space, place.column, half))[0];
          results.push_back(kernel.elements.emit(own.tensor, own.position)[0]);
        }
        return results;
      });
}

void DotGenerator::store(const Index &column, const Values &results) {
  tiles.storeResults(
      {product.rows, product.columns},
      [&](const Index &atRow, const Index &atColumn) {
        return shape.getResults(builder.space, batch, atRow, atColumn);
      },
      {origin.row, column}, results, {covered.rows, covered.columns});
}

void DotGenerator::run() {
  const Schedule &schedule = kernel.schedule;
  lefts = {shape.norm.empty() ? getOperand(product, true)
                              : emitNorm(kernel, shape, multiplier)};
  rights = {getOperand(product, false)};
  if (shape.twin)
    (shape.isSwapped ? lefts : rights)
        .push_back(getOperand(*shape.twin, shape.isSwapped));

  Size trips = countTrips(shape, schedule);
  Index firstTrip, endTrip = builder.getSize(trips);
  if (shape.hasRange)
    std::tie(firstTrip, endTrip) = limitDepth();
  int64_t deep = countDeepWarps(multiplier.types, schedule);
  Operation *loop = nullptr;
  if (shape.groups) {
    auto init = cast<TypedAttr>(
        getSplatValue(ReduceOp(shape.groups->sum).getInitValues()[0]));
    int64_t groups =
        shape.groups->count / std::max<int64_t>(schedule.splits, 1);
    loop = builder.createLoop(
        0, groups,
        tiles.splat(multiplier.getSumsType().clone(init.getType()), init),
        [&](const Index &group, ValueRange total) {
          return Values{addGroup(part * groups + group, total[0])};
        });
  } else {
    RankedTensorType type =
        tile::getTileType({deep * schedule.tileM, multiplier.shape.column},
                          multiplier.types.sums, multiplier.layouts.sums);
    Value zeros = tiles.splat(type, builder.getZeroAttr(multiplier.types.sums));
    loop = builder.createLoop(
        firstTrip, endTrip, Values(shape.twin ? 2 : columns.size(), zeros),
        [&](const Index &trip, ValueRange sums) {
          Values next =
              multiply((builder.multiply(part, trips) + trip) * schedule.tileK,
                       schedule.tileK, sums);
          // The next trip widens into the registers that these products read.
          return schedule.swap ? awaitAll(next) : next;
        });
  }
  tile::RingShape{schedule.stages, feeding.stageBytes}.write(loop);
  Values sums = loop->getResults();
  if (!shape.groups)
    sums = awaitAll(sums);
  if (deep > 1)
    for (Value &sum : sums)
      sum = addDeepSums(kernel, sum);
  if (isInParts())
    emitArrival(kernel, number, part, countParts(shape, schedule), sums,
                [&](const Values &totals, const Index &column) {
                  store(origin.column + column, totals);
                });
  else if (!shape.halves)
    store(origin.column, sums);
  for (auto [piece, pair] : llvm::enumerate(pairs)) {
    Values results = combineHalves(pair, ValueRange(sums).slice(2 * piece, 2));
    for (size_t half : {0, 1})
      store(columns[2 * piece + half], {results[half]});
  }
}

void DotShape::emit(Kernel &kernel) const {
  const Schedule &schedule = kernel.schedule;
  if (schedule.swap != isSwapped)
    return orient(schedule.swap).emit(kernel);
  Index block = kernel.builder.getBlock();
  if (!schedule.persistent)
    return DotGenerator(kernel, *this, block).run();
  auto body = [&](const Index &number, ValueRange) {
    DotGenerator(kernel, *this, number).run();
    return Values();
  };
  kernel.builder.createLoop(block,
                            kernel.builder.getSize(countCoveredTiles(schedule)),
                            {}, body, kernel.builder.getBlockCount());
}

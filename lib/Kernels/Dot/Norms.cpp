//===- Norms.cpp - A dot of few rows takes the norm before it -------------===//
//
// A team of lanes reduces each row, and then normalizes it into shared memory.
// Every block repeats that, which for few elements is faster than a launch.
//
//===----------------------------------------------------------------------===//

#include "Norms.h"

#include "Combiner.h"
#include "WorkChecker.h"

#include "mlir/Analysis/TopologicalSortUtils.h"

using namespace mlir;
using namespace accy;

static constexpr int64_t kMostRows = 8, kMostElements = 16384;
static constexpr size_t kMostOps = 48;
/// The elements of one load, and the loads that a thread has in flight.
static constexpr int64_t kVector = 8, kMostLoads = 8;
/// The K of one product, and of a line in shared memory.
static constexpr int64_t kStep = 16, kStretch = 64;
static constexpr int64_t kLanesOfLine = kStretch / kVector;

/// Layouts take a power of two. The last row fills it up.
static int64_t countPaddedRows(const Product &product) {
  return static_cast<int64_t>(llvm::PowerOf2Ceil(product.rows));
}

static bool hasFewRows(const Product &product) {
  return product.batch == 1 && product.rows <= kMostRows &&
         product.covered.depth.isWhole() &&
         countPaddedRows(product) * product.depth <= kMostElements &&
         product.depth % kStep == 0;
}

OpSet accy::findNorm(const Product &product) {
  auto reducesRows = [&](Operation *op) {
    auto reduce = dyn_cast<ReduceOp>(op);
    return reduce && getIdentity(reduce.getBody()) && Lines(reduce).areRows() &&
           Lines(reduce).count == product.rows &&
           Lines(reduce).length == product.depth;
  };
  // The ops that nothing but the operand needs.
  OpSet ops;
  SmallVector<Value> tensors{product.left};
  while (hasFewRows(product) && !tensors.empty() && ops.size() < kMostOps) {
    Value tensor = tensors.pop_back_val();
    Operation *op = tensor.getDefiningOp();
    if (op && (isTransparent(op) || reducesRows(op)) &&
        (ops.empty() ||
         llvm::all_of(op->getUsers(),
                      [&](Operation *user) { return ops.contains(user); })) &&
        ops.insert(op))
      llvm::append_range(tensors, op->getOperands());
  }
  return llvm::any_of(ops, reducesRows) ? topologicalSort(ops) : OpSet();
}

LogicalResult accy::checkNorm(WorkChecker &check, DotShape &shape) {
  const Product &product = shape.product;
  if (!hasFewRows(product))
    return check.checkNoHeroUnder(product.left);
  Index row = check.space.addPosition(product.rows),
        k = check.space.addPosition(product.depth);
  size_t depth = 0;
  return check.findRowReductions(
      product.getLeft(check.space, 0, row, k), row,
      LineLayout::getRows(product.rows, product.depth), shape.norm, depth);
}

namespace {
/// How a block's threads share the rows. Teams beyond those that the rows need
/// repeat a reduction, and normalize other stretches.
struct Teams {
  Teams(const Product &product, const Schedule &schedule)
      : threads(schedule.threads), rows(countPaddedRows(product)),
        lanes(std::clamp(threads / rows, kLanesOfLine, kWarpSize)),
        ownRows(std::max<int64_t>(rows * lanes / threads, 1)) {
    int64_t lines = rows * llvm::divideCeilSigned(product.depth, kStretch);
    linesAtOnce =
        std::max(ownRows * threads / kLanesOfLine,
                 std::min(kMostNormLoads * threads / kLanesOfLine,
                          static_cast<int64_t>(llvm::PowerOf2Ceil(lines))));
    filledLines =
        roundUp(rows * llvm::divideCeilSigned(
                           roundUp(product.depth, schedule.tileK), kStretch),
                linesAtOnce);
    // Each panel of one vector then starts in another bank.
    allLines = roundUp(filledLines + schedule.tileM, kLanesOfLine) + 1;
  }

  LayoutAttr getLayout(MLIRContext *context) const;

  int64_t threads, rows, lanes, ownRows;
  /// Those that are normalized at a time, those up to the end of the last trip,
  /// and those that a tile may touch.
  int64_t linesAtOnce, filledLines, allLines;
};
} // namespace

LayoutAttr Teams::getLayout(MLIRContext *context) const {
  SmallVector<Point> registers, steps;
  auto append = [](SmallVector<Point> &to, int dimension, int64_t begin,
                   int64_t end) {
    for (int64_t step = begin; step < end; step *= 2)
      to.push_back(Point::along(dimension, step));
  };
  append(registers, 1, 1, kVector);
  append(registers, 0, 1, ownRows);
  append(steps, 1, kVector, kStretch);
  append(steps, 0, rows, rows * lanes / kLanesOfLine);
  append(steps, 0, ownRows, rows);
  append(steps, 0, rows * lanes / kLanesOfLine,
         ownRows * threads / kLanesOfLine);
  return LayoutAttr::get(context, registers, ArrayRef(steps).take_front(5),
                         ArrayRef(steps).drop_front(5));
}

static void reduceRows(Kernel &kernel, const DotShape &shape,
                       const Teams &teams) {
  int64_t length = shape.product.depth;
  ThreadBuilder &builder = kernel.builder;
  IndexSpace &space = builder.space;
  Index team = space.mod(space.floorDiv(builder.getThread(), teams.lanes),
                         teams.rows / teams.ownRows);
  Indices rows = getRun(team * teams.ownRows, teams.ownRows);
  for (Index &row : rows)
    row = builder.min(row, shape.product.rows - 1);
  for (ArrayRef<ReduceOp> level : shape.norm) {
    SmallVector<Accumulator, 2> accumulators;
    for (ReduceOp reduce : level)
      accumulators.emplace_back(kernel, reduce).lines = rows;
    accumulate(kernel, accumulators,
               {.lane = space.mod(builder.getThread(), teams.lanes),
                .lanes = teams.lanes,
                .vector = std::gcd(length, kVector),
                .unroll = std::min(
                    kMostLoads / teams.ownRows,
                    llvm::divideCeilSigned(length, teams.lanes * kVector)),
                .span = length,
                .length = length},
               /*stride=*/1);
    for (const Accumulator &accumulator : accumulators) {
      auto totals =
          llvm::map_to_vector(llvm::seq(teams.ownRows), [&](int64_t row) {
            return accumulator.finish(kernel, row);
          });
      for (OpResult result : accumulator.shape.op->getResults())
        kernel.elements.bindEverywhere(
            result, llvm::map_to_vector(totals, [&](const Values &all) {
              return all[result.getResultNumber()];
            }));
    }
  }
}

int64_t accy::countNormBytes(const Product &product, const Schedule &schedule) {
  return Teams(product, schedule).allLines * kLanesOfLine * kVectorBytes;
}

Place accy::locateNormed(IndexSpace &space, const Product &product,
                         const Index &k) {
  return {space.floorDiv(k, kStretch) * countPaddedRows(product),
          space.mod(k, kStretch)};
}

Value accy::emitNorm(Kernel &kernel, const DotShape &shape,
                     const Multiplier &multiplier) {
  const Product &product = shape.product;
  Teams teams(product, kernel.schedule);
  reduceRows(kernel, shape, teams);
  ThreadBuilder &builder = kernel.builder;
  IndexSpace &space = builder.space;
  MLIRContext *context = builder.getContext();
  TileEmitter tiles(kernel);
  Type element = multiplier.types.left;
  // In panels of one vector, any 8 lines in a row have all the banks.
  Value matrix = tile::AllocOp::create(
      builder,
      tile::MatrixType::get(context, {teams.allLines, kStretch}, element,
                            tile::SwizzleAttr::get(context, 1, kVector, {})),
      IntegerAttr());
  Type type = tile::getTileType({teams.linesAtOnce, kStretch}, element,
                                teams.getLayout(context));
  auto normalize = [&](const Place &place, ValueRange) {
    Index row = builder.min(space.mod(place.row, teams.rows), product.rows - 1);
    Index k = space.floorDiv(place.row, teams.rows) * kStretch + place.column;
    Index vector =
        builder.min(space.floorDiv(k, kVector), product.depth / kVector - 1);
    Value normed = tiles.emitOperandElement(
        multiplier, true,
        product.getLeft(space, 0, row,
                        vector * kVector + space.mod(k, kVector)));
    return Values{builder.select(builder.isLess(k, product.depth), normed,
                                 builder.getZero(element))};
  };
  builder.forEach(0, teams.filledLines / teams.linesAtOnce, {},
                  [&](const Index &trip, ValueRange) {
                    Place origin{trip * teams.linesAtOnce, 0};
                    tiles.store(tiles.map(type, origin,
                                          {teams.filledLines, kStretch}, {}, {},
                                          normalize)[0],
                                matrix, origin);
                    return Values();
                  });
  return matrix;
}

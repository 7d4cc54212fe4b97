//===- Dot.cpp - Checks the work of a dot ---------------------------------===//

#include "Dot.h"
#include "Accy/Analysis/Launches.h"

#include "DotTypes.h"
#include "Norms.h"
#include "WalkTracer.h"
#include "WorkChecker.h"

using namespace mlir;
using namespace accy;

DotShape DotShape::orient(bool swap) const {
  DotShape oriented = *this;
  if (std::exchange(oriented.isSwapped, swap) == swap)
    return oriented;
  oriented.product = Product(product.op, !product.swapped);
  if (twin)
    oriented.twin.emplace(twin->op, !twin->swapped);
  return oriented;
}

int64_t DotShape::countTiles(const Schedule &schedule) const {
  return countBatch() * llvm::divideCeilSigned(product.rows, schedule.tileM) *
         llvm::divideCeilSigned(product.columns, schedule.tileN);
}

Product::Covered DotShape::cover() const {
  Product::Covered covered = product.covered;
  if (twin)
    covered = {covered.batch.unite(twin->covered.batch),
               covered.rows.unite(twin->covered.rows),
               covered.columns.unite(twin->covered.columns), covered.depth};
  if (groups)
    covered = {countBatch(), covered.rows, covered.columns, countDepth()};
  if (halves)
    covered.columns = product.columns;
  if (!norm.empty())
    covered.rows = product.rows;
  return covered;
}

Size DotShape::countCoveredTiles(const Schedule &schedule) const {
  Product::Covered covered = cover();
  auto count = [&](const Coverage &axis) {
    return axis.count() == limit.first ? limit.first.min(limit.second)
                                       : axis.count();
  };
  return count(covered.batch) * count(covered.rows).ceilDiv(schedule.tileM) *
         count(covered.columns).ceilDiv(schedule.tileN);
}

SplitSizes DotShape::getSplitSizes() const {
  auto [batch, rows, columns, depth] = cover();
  return {(!rows.isWhole()      ? rows
           : !columns.isWhole() ? columns
                                : batch)
              .count(),
          depth.count()};
}

Steering DotShape::getSteering(const Schedule &schedule) const {
  auto [batch, rows, columns, depth] = cover();
  // With as many tiles in every call, K decides the number of parts.
  Coverage last = batch.isWhole() && schedule.splits ? depth : batch;
  Steering steering =
      rows.isWhole() && columns.isWhole()
          ? Steering::byOctaves(last.count(), 1)
          : Steering::byOctaves((rows.isWhole() ? columns : rows).count(),
                                batch.count());
  steering.wantsAlignment = true;
  steering.widestVector = kVectorBytes;
  steering.sides = {{columns.count(), 32}, {depth.count(), 32}};
  // So many odd rows leave no tail of a buffer to keep in registers.
  if (columns.isWhole() && depth.isWhole() &&
      product.depth * getElementBytes(product.left.getType()) % 4 != 0)
    steering.multiple = 8;
  return steering;
}

Element DotShape::getOperand(IndexSpace &space, const Product &of, bool isLeft,
                             Index batch, const Index &free, Index k) const {
  if (groups) {
    batch = groups->getBatch(product, batch, space.floorDiv(k, product.depth));
    k = space.mod(k, product.depth);
  }
  Element element = isLeft ? of.getLeft(space, batch, free, k)
                           : of.getRight(space, batch, k, free);
  if (hasRange)
    element.tensor = element.tensor.getDefiningOp()->getOperand(1);
  return element;
}

SmallVector<Element, 2> DotShape::getResults(IndexSpace &space,
                                             const Index &batch,
                                             const Index &row,
                                             const Index &column) const {
  if (groups) {
    Element term = groups->getTerm(
        space, product.getResult(space, groups->getBatch(product, batch, 0),
                                 row, column));
    return {{groups->sum->getResult(0),
             Lines(groups->sum).getLine(space, term.position)}};
  }
  SmallVector<Element, 2> results{product.getResult(space, batch, row, column)};
  if (halves)
    results[0] = halves->getResult(space, results[0]).value_or(results[0]);
  if (twin)
    results.push_back(twin->getResult(space, batch, row, column));
  return results;
}

/// The body gives its scratch outputs back as they are.
static void takeScratch(WorkChecker &check, DotShape &shape) {
  if (check.outputs.size() <= 2 ||
      !llvm::equal(check.outputs.take_back(2),
                   check.work.getOutputArguments().take_back(2)) ||
      !llvm::all_of(check.outputs.take_back(2), std::mem_fn(&Value::hasOneUse)))
    return;
  for (Value output : check.outputs.take_back(2))
    shape.scratch.push_back(cast<RankedTensorType>(output.getType()));
  check.outputs = check.outputs.drop_back(2);
}

static AnalyzedWork finish(WorkChecker &check, DotShape &shape) {
  if (std::optional<Interval> range = getKeyRange(check.work))
    shape.limit = {shape.getSplitSizes().breadth, range->high};
  return share(shape);
}

static AnalyzedWork analyzeTwins(WorkChecker &check, DotGeneralOp first,
                                 DotGeneralOp second) {
  DotShape shape{Product(first)};
  shape.twin.emplace(second);
  takeScratch(check, shape);
  if (failed(check.checkNoHeroUnder(second.getRhs())) ||
      failed(checkNorm(check, shape)) ||
      failed(check.checkSharedEpilogue({first, second})))
    return failure();
  return finish(check, shape);
}

/// Whether an operand of 16 bits is widened from a byte or less of an input.
static bool isQuantized(IndexSpace &space, Value operand) {
  int64_t bytes = 0;
  forEachRead(space, {operand, 0}, [&](const Read &read) {
    Type type = getElementTypeOrSelf(read.tensor);
    if (isa<BlockArgument>(read.tensor) &&
        (type.isInteger() || type.isFloat(8)))
      bytes = std::max(bytes, countBytes(read.tensor));
    return true;
  });
  int64_t count = countElements(operand);
  return getElementBytes(operand.getType()) == 2 && bytes <= count &&
         4 * bytes >= count;
}

static bool isBetterSwapped(WorkChecker &check, const DotShape &shape) {
  constexpr int64_t kLeastWeights = 1 << 19;
  const Product &product = shape.product;
  int64_t rows = product.covered.rows.count().getBound(),
          columns = product.covered.columns.count().getBound();
  // Schedules for few rows and for quantized weights have those on the right.
  // Beside them, the stores take no time.
  if (product.depth > kWidestFfn &&
      std::max(rows, columns) * product.depth >= kLeastWeights) {
    if ((rows <= kFewRows) != (columns <= kFewRows))
      return columns <= kFewRows;
    if (bool swaps = isQuantized(check.space, product.left);
        swaps != isQuantized(check.space, product.right))
      return swaps;
  }
  // Rows are stored in vectors, so they follow the first output's rows.
  auto isNeighbour = [&](int64_t row, int64_t column) {
    auto positionOf = [&](int64_t atRow, int64_t atColumn) {
      return traceForward(check.space,
                          shape.getResults(check.space, 0, atRow,
                                           atColumn)[0])[check.outputs[0]];
    };
    return row < product.rows && column < product.columns &&
           positionOf(row, column) == positionOf(0, 0) + 1;
  };
  return product.columns > 1 && isNeighbour(1, 0) && !isNeighbour(0, 1);
}

static AnalyzedWork analyze(WorkChecker &check) {
  auto dot = check.findLast<DotGeneralOp>();
  if (!dot)
    return failure();
  if (auto first = *check.work.getBody().getOps<DotGeneralOp>().begin();
      areTwins(first, dot))
    return analyzeTwins(check, first, dot);
  DotShape shape{Product(dot)};
  takeScratch(check, shape);
  if (check.heroes.size() > 1)
    shape.groups = GroupSum::match(shape.product);
  if (!shape.groups)
    shape.halves = Halves::match(shape.product);
  check.used[dot] = 0;
  Operation *last = shape.groups   ? shape.groups->sum
                    : shape.halves ? shape.halves->ops.back()
                                   : dot;
  if ((!shape.groups && failed(checkNorm(check, shape))) ||
      failed(check.checkEpilogue(last)))
    return failure();
  if (shape.halves || !shape.norm.empty())
    return finish(check, shape);
  shape.hasRange = !shape.groups && hasDepthRange(shape.product);

  shape.product = Product(dot, isBetterSwapped(check, shape));
  return finish(check, shape);
}

void DotShape::traceWalks(WalkTracer &tracer) const {
  IndexSpace &space = tracer.space;
  Index batch = space.addPosition(countBatch());
  Index row = space.addPosition(product.rows);
  auto traced = traceForward(
      space, getResults(space, batch, row, space.addPosition(product.columns)));
  WalkTracer::Visit visit = tracer.startWalk(1);
  for (auto [write, output] :
       llvm::zip(tracer.writes, tracer.outputs.drop_back(scratch.size())))
    write = {visit.walk, traced[output]};
}

static void prepareOperands(Operation *hero, const Planning &planning) {
  if (auto dot = dyn_cast<DotGeneralOp>(hero))
    undoWidening(dot, planning);
}

namespace accy {
extern const Kind kDotKind = {WorkKind::DotGeneral, analyze,
                              createDotGrouper,     prepareOperands,
                              prepareDot,           expandRaggedDots};
} // namespace accy

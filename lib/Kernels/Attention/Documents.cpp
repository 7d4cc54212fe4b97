//===- Documents.cpp - Ranges of keys for masks that are data -------------===//
//
// Packed documents compare an id of the query with one of the key, and padding
// is a bit of the key. Neither says where the visible keys are. So two small
// reductions find, for each run of queries, the first and the last key that one
// of them may see, and the mask gains comparisons with those. They hide nothing
// new, and a kernel skips by them as it does by lengths. Nothing assumes that
// the ids are sorted.
//
//===----------------------------------------------------------------------===//

#include "Accy/Dialect/Accy/Symbolic.h"
#include "Attention.h"

#include "Masks.h"
#include "Rearrangement.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace accy;

/// With fewer keys, the launches cost more than skipping is likely to save.
static constexpr int64_t kLeastKeys = 1024;
/// The positions that share a range.
static constexpr int64_t kRun = 64;
static constexpr int64_t kMostSharingHeads = 256;

namespace {
/// A condition as a relation between a table of the queries and one of the
/// keys. Each has a row for each `heads` neighbouring heads.
struct Relation {
  /// Without it, the table of the keys says whether each is visible.
  std::optional<Rearrangement> ofQueries;
  Rearrangement ofKeys;
  int64_t heads;
  /// Whether a visible key's entry may be less, or greater, than its query's.
  bool mayBeLess = false, mayBeGreater = false;
  bool isNegated = false;

  bool operator==(const Relation &) const = default;
};

/// The first and the last visible position for each run.
using Ranges = std::array<Value, 2>;

class RangeAdder {
public:
  RangeAdder(Target target, DecisionLog &log) : target(target), log(log) {}
  void run(Operation *op);

private:
  Ranges getRanges(const TensorBuilder &b, const Relation &relation,
                   bool ofQueries);

  Target target;
  DecisionLog &log;
  /// The layers of a model have one mask.
  SmallVector<std::tuple<Relation, bool, Ranges>, 0> built;
};
} // namespace

static std::optional<Relation>
findRelation(const AttentionView &view, IndexSpace &space,
             const Condition &condition, const Index &head,
             const Coordinate &query, const Coordinate &key) {
  int64_t allHeads = view.batch * view.group;
  for (int64_t heads = std::min(allHeads, kMostSharingHeads); heads > 0;
       --heads) {
    if (allHeads % heads != 0)
      continue;
    Coordinate outer{space.addPosition(allHeads / heads), allHeads / heads};
    Index position =
        space.substitute(condition.element.position, head,
                         outer.variable * heads + space.addPosition(heads));
    // The tensor under the broadcasts, if it varies along one of the two.
    auto findTable = [&](Value tensor, const Coordinate &along) {
      Element element{view.getSource(tensor), position};
      std::optional<Rearrangement> table;
      while (element.tensor.getParentBlock() != &view.getBody()) {
        if ((table = Rearrangement::find(space, element, {outer, along})))
          break;
        auto inner = element.tensor.getDefiningOp<ViewOpInterface>();
        if (!inner)
          break;
        element = {inner->getOperand(0),
                   getOperandPosition(space, inner, element.position)};
      }
      return table && space.dependsOn(element.position, key.variable) ==
                          (&along == &key)
                 ? table
                 : std::nullopt;
    };
    if (auto bits = findTable(condition.element.tensor, key))
      return Relation{
          .ofKeys = *bits, .heads = heads, .isNegated = !condition.whenVisible};
    auto compare = condition.element.tensor.getDefiningOp<CompareOp>();
    for (unsigned side : {0, 1}) {
      if (!compare || !getElementTypeOrSelf(compare.getLhs()).isInteger())
        break;
      auto ofKeys = findTable(compare->getOperand(side), key);
      auto ofQueries = findTable(compare->getOperand(1 - side), query);
      auto admits = [&](double entry) {
        return holds(compare.getComparisonDirection(), side ? 0 : entry,
                     side ? entry : 0) == condition.whenVisible;
      };
      if (ofKeys && ofQueries && !(admits(-1) && admits(1)))
        return Relation{ofQueries, *ofKeys, heads, admits(-1), admits(1)};
    }
  }
  return std::nullopt;
}

/// The least and the greatest along the last of three dimensions.
static Ranges reduceToBounds(const TensorBuilder &b, Value lows, Value highs) {
  auto type = cast<IntegerType>(getElementTypeOrSelf(lows));
  auto getExtreme = [&](bool isGreatest) {
    unsigned bits = type.getWidth();
    bool isSigned = !type.isUnsigned() && bits > 1;
    APSInt extreme = isGreatest ? APSInt::getMaxValue(bits, !isSigned)
                                : APSInt::getMinValue(bits, !isSigned);
    return b.splat(RankedTensorType::get({}, type),
                   IntegerAttr::get(type, extreme));
  };
  return {b.reduce<MinOp>(lows, getExtreme(true), 2),
          b.reduce<MaxOp>(highs, getExtreme(false), 2)};
}

/// Bounds each run of a table. A short last run repeats the last entry.
static Ranges boundRuns(const TensorBuilder &b, Value table) {
  int64_t rows = getSizes(table)[0], length = getSizes(table)[1];
  int64_t padded = roundUp(length, kRun);
  if (padded > length) {
    Value last = b.make<SliceOp>(table, ArrayRef<int64_t>{0, length - 1},
                                 getSizes(table), ArrayRef<int64_t>{1, 1});
    table = b.make<ConcatenateOp>(
        ValueRange{table, b.broadcast(last, {rows, padded - length}, {0, 1})},
        1);
  }
  table = b.reshape(table, {rows, padded / kRun, kRun});
  return reduceToBounds(b, table, table);
}

Ranges RangeAdder::getRanges(const TensorBuilder &b, const Relation &relation,
                             bool ofQueries) {
  for (auto &[known, isOfQueries, ranges] : built)
    if (known == relation && isOfQueries == ofQueries)
      return ranges;
  Value other = (ofQueries ? relation.ofKeys : *relation.ofQueries).apply(b);
  SmallVector<int64_t> shape{getSizes(other)[0], 1, getSizes(other)[1]};
  Value mayBeVisible;
  if (!relation.ofQueries) {
    mayBeVisible = b.reshape(other, shape);
    if (relation.isNegated)
      mayBeVisible = b.make<NotOp>(mayBeVisible);
  } else {
    Ranges own = boundRuns(
        b, (ofQueries ? *relation.ofQueries : relation.ofKeys).apply(b));
    shape[1] = getSizes(own[0])[1];
    other = b.broadcast(other, shape, {0, 2});
    for (bool isLow : {true, false}) {
      if (isLow == ofQueries ? relation.mayBeLess : relation.mayBeGreater)
        continue;
      Value within = b.make<CompareOp>(
          other, b.broadcast(own[isLow ? 0 : 1], shape, {0, 1}),
          isLow ? ComparisonDirection::GE : ComparisonDirection::LE);
      mayBeVisible =
          mayBeVisible ? b.make<AndOp>(mayBeVisible, within) : within;
    }
  }
  Value places = b.make<IotaOp>(
      RankedTensorType::get(shape, IntegerType::get(other.getContext(), 32)),
      2);
  auto choose = [&](int64_t otherwise) {
    return b.make<SelectOp>(mayBeVisible, places,
                            b.integerLike(places, otherwise));
  };
  Value firsts = choose(shape[2]);
  Ranges ranges = reduceToBounds(b, firsts, choose(-1));
  built.emplace_back(relation, ofQueries, ranges);
  return ranges;
}

/// Whether each score is within its range. `held` is the dimension of the
/// scores that the runs are along.
static Value compareWithRanges(const TensorBuilder &b,
                               const AttentionView &view, const Ranges &ranges,
                               int64_t heads, int64_t held) {
  std::array<int64_t, 4> scores = view.getScoresShape();
  int64_t rows = getSizes(ranges[0])[0], runs = getSizes(ranges[0])[1];
  int64_t run = runs == 1 ? scores[held] : kRun;
  Value places =
      b.make<IotaOp>(getTensorType(ranges[0]).clone(scores), 5 - held);
  auto compare = [&](Value ends, ComparisonDirection direction) {
    ends = b.reshape(b.broadcast(ends, {rows, heads, runs, run}, {0, 2}),
                     {view.batch, view.group, runs * run});
    ends =
        b.make<SliceOp>(ends, ArrayRef<int64_t>{0, 0, 0},
                        ArrayRef<int64_t>{view.batch, view.group, scores[held]},
                        ArrayRef<int64_t>{1, 1, 1});
    return b.make<CompareOp>(places, b.broadcast(ends, scores, {0, 1, held}),
                             direction);
  };
  Value isAfterFirst = compare(ranges[0], ComparisonDirection::GE);
  return b.make<AndOp>(isAfterFirst,
                       compare(ranges[1], ComparisonDirection::LE));
}

/// Makes the score -inf outside the ranges. `fill` is the greatest finite score
/// that has no weight; it becomes -inf too, which keeps that known.
static void hide(const AttentionView &view, Value isWithin, double fill) {
  Operation *op = view.op;
  op->insertOperands(op->getNumOperands(), isWithin);
  Value side = view.getBody().addArgument(
      getTensorType(isWithin).clone(ArrayRef<int64_t>()), op->getLoc());
  Operation *yield = &view.getBody().back();
  OpBuilder builder(yield);
  TensorBuilder b(builder, op->getLoc());
  Value score = view.getScore(), hidden = b.real(-INFINITY);
  if (std::isfinite(fill))
    score = b.make<SelectOp>(
        b.make<CompareOp>(score, b.real(fill), ComparisonDirection::LE), hidden,
        score);
  yield->setOperand(0, b.make<SelectOp>(side, score, hidden));
}

void RangeAdder::run(Operation *op) {
  AttentionView view(op);
  if (view.keys < kLeastKeys ||
      std::max(view.keys, view.queries) >= kSumBound ||
      countElements(view.getQueries()) == 0)
    return;
  IndexSpace space;
  Index head = space.addPosition(view.batch * view.group);
  Coordinate query{space.addPosition(view.queries), view.queries},
      key{space.addPosition(view.keys), view.keys};
  Masks masks(view, target.fastMath, space,
              (head * view.queries + query.variable) * view.keys +
                  key.variable);
  std::optional<Relation> relation;
  double fill = -INFINITY;
  for (const Condition &condition : masks.conditions) {
    bool isLimit = !condition.excesses.empty() &&
                   llvm::none_of(condition.excesses, [&](const Sum &excess) {
                     return excess.readsAlong(space, key.variable);
                   });
    if (condition.weighsNothing)
      fill = std::max(fill, condition.hidden.high);
    if (condition.weighsNothing && !isLimit && !relation)
      relation = findRelation(view, space, condition, head, query, key);
  }
  if (!relation)
    return;

  OpBuilder builder(op);
  TensorBuilder b(builder, op->getLoc());
  Value isWithin = compareWithRanges(b, view, getRanges(b, *relation, true),
                                     relation->heads, 2);
  if (view.isGradient() && relation->ofQueries)
    isWithin = b.make<AndOp>(
        isWithin, compareWithRanges(b, view, getRanges(b, *relation, false),
                                    relation->heads, 3));
  hide(view, isWithin, fill);
  log.add(op, "causal-mask", true,
          "the mask is data, so reductions first find the range of keys that "
          "each run of queries may see");
}

void accy::addRanges(Block &block, Target target, DecisionLog &log) {
  RangeAdder adder(target, log);
  for (Operation &op : block)
    if (AttentionView::isAttention(&op) && !hasWithin(&op))
      adder.run(&op);
}

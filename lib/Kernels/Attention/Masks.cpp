//===- Masks.cpp - The conditions under which a key is hidden -------------===//
//
// A fill of -inf always hides. A finite one hides only beside a visible score
// that is far above it, so the row must see some key, and no score may reach
// the fill. In precise mode that has to follow from the types, or from a soft
// cap.
//
//===----------------------------------------------------------------------===//

#include "Masks.h"
#include "Accy/Analysis/Demand.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace accy;

/// A fill above this is taken for a bias. It is half the least f16.
static constexpr double kHighestFill = -32752;
/// exp of this is 0 in f32.
static constexpr double kVanishing = -128;
static constexpr size_t kMostTerms = 3, kMostConditions = 32;
static constexpr int kMostDepth = 8;

Sum Sum::operator+(const Sum &other) const {
  Sum sum{affine + other.affine, data, mayWrap || other.mayWrap};
  for (const Term &term : other.data) {
    auto *same = llvm::find_if(sum.data, [&](const Term &known) {
      return known.element == term.element;
    });
    if (same == sum.data.end())
      sum.data.push_back(term);
    else if ((same->factor += term.factor) == 0)
      sum.data.erase(same);
  }
  return sum;
}

Sum Sum::operator*(int64_t factor) const {
  Sum product{affine * factor, data, mayWrap};
  for (Term &term : product.data)
    term.factor *= factor;
  return product;
}

bool Sum::readsAlong(const IndexSpace &space, const Index &variable) const {
  return !variable.isConstant() && llvm::any_of(data, [&](const Term &term) {
    return space.dependsOn(term.element.position, variable);
  });
}

namespace {
/// Reads integers as Sums, inside an op's region and outside.
struct SumReader {
  Element resolve(const Element &element) {
    return skipViews(space, {view.getSource(element.tensor), element.position});
  }
  std::optional<Sum> read(const Element &element, int depth = 0);
  std::optional<Sum> readData(const Element &element);
  SmallVector<Sum, 2> getExcesses(const Element &condition, bool truth);
  /// The tensors of i1 that the sides and the region read at one position.
  SmallVector<Element> findConditions(const Index &position);

  const AttentionView &view;
  IndexSpace &space;
};
} // namespace

std::optional<Sum> SumReader::readData(const Element &element) {
  Type type = getElementTypeOrSelf(element.tensor);
  // The copying warps of a block cannot repeat the branches of a concatenate.
  bool branches = false, isInWork = isa<WorkOp>(view.op->getParentOp());
  forEachRead(space, element, [&](const Read &each) {
    branches |= isa_and_present<ConcatenateOp>(each.tensor.getDefiningOp());
    return isInWork;
  });
  if (!type.isInteger() || type.isInteger(1) || branches ||
      Value(element.tensor).getParentBlock() == &view.getBody())
    return std::nullopt;
  return Sum{0, {{element, 1}}};
}

std::optional<Sum> SumReader::read(const Element &element, int depth) {
  auto [tensor, position] = resolve(element);
  Type type = getElementTypeOrSelf(tensor);
  Operation *op = tensor.getDefiningOp();
  // The bits of the whole numbers that the type holds.
  unsigned bits = type.isSignlessInteger(32) || type.isSignlessInteger(64) ? 32
                  : type.isF32() || type.isF64()                           ? 24
                                                                           : 0;
  auto operand = [&](unsigned number) {
    return read({op->getOperand(number), position}, depth + 1);
  };
  std::optional<Sum> sum;
  if (double number = getSplatNumber(tensor).value_or(NAN);
      std::abs(number) < kSumBound && number == std::floor(number))
    return Sum{static_cast<int64_t>(number)};
  if (!op || depth > kMostDepth || bits == 0)
    return readData({tensor, position});
  if (auto iota = dyn_cast<IotaOp>(op))
    sum = {
        space.delinearize(position, getSizes(tensor))[iota.getIotaDimension()]};
  else if (isa<ConvertOp>(op))
    sum = operand(0);
  else if (auto lhs = isa<NegOp>(op) ? operand(0) : std::nullopt)
    sum = *lhs * -1;
  else if (auto lhs = isa<AddOp, SubOp>(op) ? operand(0) : std::nullopt)
    if (std::optional<Sum> rhs = operand(1))
      sum = isa<AddOp>(op) ? *lhs + *rhs : *lhs - *rhs;
  if (!sum)
    return readData({tensor, position});

  bool widens =
      isa<ConvertOp>(op) &&
      getElementBytes(type) > getElementBytes(op->getOperand(0).getType());
  sum->mayWrap |= !sum->data.empty() && !widens;
  auto [low, high] = space.getRange(sum->affine);
  int64_t weight = 0;
  for (const Sum::Term &term : sum->data)
    weight += std::abs(term.factor);
  int64_t bound = bits == 32 ? kSumBound : int64_t{1} << (bits - 1);
  if (std::max(-low, high) >= bound ||
      weight > (type.isInteger() ? static_cast<int64_t>(kMostTerms) : 0))
    return readData({tensor, position});
  return sum;
}

SmallVector<Sum, 2> SumReader::getExcesses(const Element &condition,
                                           bool truth) {
  using enum ComparisonDirection;
  auto compare = condition.tensor.getDefiningOp<CompareOp>();
  if (!compare || compare.getTotalOrder())
    return {};
  // Whole numbers are ordered, so these say what the direction is.
  auto admits = [&](double lhs) {
    return holds(compare.getComparisonDirection(), lhs, 0) == truth;
  };
  Element lhs{compare.getLhs(), condition.position},
      rhs{compare.getRhs(), condition.position};
  int64_t gap = admits(0) ? 0 : 1;
  if (admits(-1) && admits(1))
    return {};
  if (admits(1))
    std::swap(lhs, rhs);
  // Now lhs + gap <= rhs, and a two-sided window has a distance on the left.
  bool isEquality = !admits(-1) && !admits(1);
  Element inner = resolve(lhs);
  auto distance = isEquality ? AbsOp() : inner.tensor.getDefiningOp<AbsOp>();
  std::optional<Sum> left =
      read(distance ? Element{distance.getOperand(), inner.position} : lhs);
  std::optional<Sum> right = read(rhs);
  if (!left || !right)
    return {};
  SmallVector<Sum, 2> excesses{*right - *left - Sum{gap}};
  if (isEquality)
    excesses.push_back(*left - *right);
  if (distance) {
    left->mayWrap |= !left->data.empty();
    excesses.push_back(*right + *left - Sum{gap});
  }
  for (Sum &excess : excesses) {
    excess.mayWrap |= excess.data.size() > 1;
    // Data that both sides add cancels only while neither overflows.
    for (const Sum::Term &term : left->data)
      if (excess.mayWrap &&
          llvm::none_of(excess.data, [&](const Sum::Term &kept) {
            return kept.element == term.element;
          }))
        excess.data.push_back({term.element, 0});
  }
  return excesses;
}

SmallVector<Element> SumReader::findConditions(const Index &position) {
  auto isBool = [](Value tensor) {
    return getElementTypeOrSelf(tensor).isInteger(1);
  };
  bool isInWork = isa<WorkOp>(view.op->getParentOp());
  llvm::MapVector<Value, std::optional<Index>> positions;
  for (CompareOp compare : view.getBody().getOps<CompareOp>())
    positions[compare] = position;
  for (Value side : view.getSides()) {
    forEachRead(space, {side, position}, [&](const Read &read) {
      Operation *op = read.tensor.getDefiningOp();
      if (isBool(read.tensor) && !getSplatValue(read.tensor) &&
          !isa_and_present<ViewOpInterface, NotOp, AndOp>(op)) {
        auto [entry, isNew] = positions.try_emplace(read.tensor, read.position);
        if (!read.isExact || entry->second != read.position)
          entry->second.reset();
      }
      // Before fusion, the walk would go on into all of the program.
      return isInWork || read.isExact;
    });
  }
  SmallVector<Element> conditions;
  for (auto &[tensor, where] : positions)
    if (where && conditions.size() < kMostConditions)
      conditions.push_back({tensor, *where});
  return conditions;
}

static Spans startSpans(const AttentionView &view, bool fastMath) {
  Spans spans(&view);
  double greatest =
      APFloat::getLargest(
          cast<FloatType>(view.getElementType()).getFloatSemantics())
          .convertToDouble();
  // The 2 allows for the rounding of the sum.
  double bound =
      fastMath ? kOrdinaryProduct
               : 2 * static_cast<double>(view.depth) * greatest * greatest;
  if (bound > std::numeric_limits<float>::max())
    bound = INFINITY;
  spans.assume(view.getProduct(), {-bound, bound});
  return spans;
}

bool Masks::isFarBelow(Span hidden, Span visible) {
  return hidden.high - visible.low < kVanishing;
}

Span Masks::getVisibleScore(ArrayRef<const Condition *> visible) const {
  Spans spans = startSpans(view, fastMath);
  for (const Condition *condition : visible)
    spans.assume(condition->element.tensor, condition->whenVisible);
  return spans.get(view.getScore());
}

/// Whether each query of any call has a key so many places further on.
static bool hasKeyAt(const AttentionView &view, int64_t offset) {
  Coverages within = getWithin(view.op);
  if (within[0].isWhole())
    return true;
  Coverage queries = view.isGradient() && !within[1].isWhole()
                         ? within[1]
                         : getDemand(view.getQueries(), {2});
  return (queries.getEnd() + offset).isAtMost(within[0].count().max(1));
}

/// Most masks let a query see the key at its own place, counted from the first
/// or from the last.
static Span getScoreOfOwnKey(const AttentionView &view, bool fastMath) {
  Span best;
  for (int64_t offset : {int64_t{0}, view.keys - view.queries}) {
    if (view.keys < view.queries)
      break;
    if (!hasKeyAt(view, offset))
      continue;
    IndexSpace space;
    Index head = space.addPosition(view.batch * view.group),
          query = space.addPosition(view.queries),
          key = space.addPosition(view.keys);
    SumReader reader{view, space};
    Spans spans = startSpans(view, fastMath);
    auto isNeverNegative = [&](const Sum &excess) {
      auto atOwnKey = [&](const Index &index) {
        return space.substitute(index, key, query + offset);
      };
      Sum own{atOwnKey(excess.affine)};
      for (const auto &[element, factor] : excess.data)
        if (factor != 0)
          own =
              own +
              Sum{0, {{{element.tensor, atOwnKey(element.position)}, factor}}};
      return own.data.empty() && space.getRange(own.affine).low >= 0 &&
             (!excess.mayWrap || own.affine == Index(0));
    };
    for (const Element &condition :
         reader.findConditions((head * view.queries + query) * view.keys + key))
      for (bool truth : {false, true})
        if (auto excesses = reader.getExcesses(condition, truth);
            !excesses.empty() && llvm::all_of(excesses, isNeverNegative))
          spans.assume(condition.tensor, truth);
    if (Span score = spans.get(view.getScore()); score.low > best.low)
      best = score;
  }
  return best;
}

bool accy::mayFillWholeRow(const AttentionView &view) {
  Spans spans = startSpans(view, /*fastMath=*/true);
  spans.ignoresHidden = true;
  return spans.get(view.getScore()).low <= kHighestFill &&
         getScoreOfOwnKey(view, /*fastMath=*/true).low <= kHighestFill;
}

Masks::Masks(const AttentionView &view, bool fastMath, IndexSpace &space,
             const Index &position)
    : view(view), fastMath(fastMath) {
  SumReader reader{view, space};
  std::optional<Span> own;
  for (const Element &element : reader.findConditions(position)) {
    for (bool whenVisible : {true, false}) {
      Spans spans = startSpans(view, fastMath);
      spans.assume(element.tensor, !whenVisible);
      Span hidden = spans.get(view.getScore());
      if (hidden.high > kHighestFill)
        continue;
      if (!own && !hidden.is(-INFINITY))
        own = getScoreOfOwnKey(view, fastMath);
      conditions.push_back({element, whenVisible, hidden,
                            hidden.is(-INFINITY) || isFarBelow(hidden, *own),
                            reader.getExcesses(element, whenVisible)});
      break;
    }
  }
}

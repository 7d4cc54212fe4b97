//===- SizeValues.cpp - Evaluates the arithmetic of shapes ----------------===//
//
// A truth value is the size 0 or 1. Signed integers of 32 bits or more are
// taken not to wrap, as the frontends take them when they compute a shape.
//
//===----------------------------------------------------------------------===//

#include "Accy/Conversion/SizeTracker.h"
#include "Accy/Support/AttributeNames.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace accy;
using Direction = ComparisonDirection;
using Known = std::optional<Size>;

/// A padding has two for each dimension.
static constexpr int64_t kMostElements = 2 * kMaxRank;
/// Past this a size is unknown, so that none grows without bound.
static constexpr int64_t kMostAtoms = 128;

static bool isSmall(Value value) {
  auto type = dyn_cast<RankedTensorType>(value.getType());
  return type && isSupportedTensor(type) && type.getElementType().isInteger() &&
         type.getNumElements() <= kMostElements;
}

static int64_t countAtoms(const Size &size) {
  int64_t count = 0;
  for (const Size::Term &term : size.getTerms())
    for (const auto &atom : term.atoms)
      count += 1 + countAtoms(atom->lhs) + countAtoms(atom->rhs);
  return count;
}

static bool fits(const Size &size, Type element) {
  unsigned width = element.getIntOrFloatBitWidth();
  if (countAtoms(size) > kMostAtoms || size.getConstant() == INT64_MIN)
    return false;
  if (element.isUnsignedInteger())
    return Size(0).isAtMost(size) && llvm::isUIntN(width, size.getBound());
  return width == 1 || (width >= 32 && !size.isConstant()) ||
         (llvm::isIntN(width, size.getLeast()) &&
          llvm::isIntN(width, size.getBound()));
}

/// What is not negative just where an ordering holds.
static Size getMargin(Direction direction, const Size &lhs, const Size &rhs) {
  bool isLess = direction == Direction::LT || direction == Direction::LE;
  bool isStrict = direction == Direction::LT || direction == Direction::GT;
  return (isLess ? rhs - lhs : lhs - rhs) - (isStrict ? 1 : 0);
}

static Size compare(Direction direction, const Size &lhs, const Size &rhs) {
  if (direction == Direction::NE)
    return 1 - compare(Direction::EQ, lhs, rhs);
  if (direction == Direction::EQ)
    return compare(Direction::LE, lhs, rhs) * compare(Direction::GE, lhs, rhs);
  Size margin = getMargin(direction, lhs, rhs);
  return Size(0).isAtMost(margin) ? 1 : margin.isNotNegative();
}

static Known divide(Size lhs, Size rhs, bool roundsDown, bool wantsRest) {
  int64_t sign = rhs.getBound() < 0 ? -1 : 1;
  lhs = lhs * sign;
  rhs = rhs * sign;
  if (rhs == 0 || !Size(0).isAtMost(rhs))
    return std::nullopt;
  if (roundsDown || Size(0).isAtMost(lhs))
    return wantsRest ? lhs.mod(rhs) * sign : lhs.floorDiv(rhs);
  Size quotient = lhs.max(0).floorDiv(rhs) - (0 - lhs).max(0).floorDiv(rhs);
  return wantsRest ? (lhs - quotient * rhs) * sign : quotient;
}

static Value skipCopies(Value value) {
  while (auto convert = value.getDefiningOp<ConvertOp>()) {
    if (convert.getOperand().getType() != value.getType())
      break;
    value = convert.getOperand();
  }
  return value;
}

using Matcher = std::function<bool(Value)>;

static Matcher is(Value wanted) {
  return [=](Value value) { return skipCopies(value) == skipCopies(wanted); };
}

static Matcher isNumber(int64_t wanted) {
  return [=](Value value) {
    auto number =
        dyn_cast_if_present<IntegerAttr>(getSplatElement(skipCopies(value)));
    return number && number.getValue().trySExtValue() == wanted;
  };
}

template <typename Op>
static Matcher isMade(const Matcher &first, const Matcher &second = nullptr) {
  return [=](Value value) {
    auto op = skipCopies(value).getDefiningOp<Op>();
    return op && first(op->getOperand(0)) &&
           (!second || second(op->getOperand(1)));
  };
}

static Matcher isCompared(Direction direction, const Matcher &lhs,
                          const Matcher &rhs) {
  return [=](Value value) {
    auto op = skipCopies(value).getDefiningOp<CompareOp>();
    return op && op.getComparisonDirection() == direction &&
           isMade<CompareOp>(lhs, rhs)(value);
  };
}

/// The div or the rem that a select corrects to round down, as JAX's `//` and
/// `%` do. Taken op by op, they would give a size that no one could simplify.
static Operation *findFlooring(Operation *op) {
  if (!isa<SelectOp>(op))
    return nullptr;
  Value plain = op->getOperand(2);
  Operation *division = skipCopies(plain).getDefiningOp();
  if (!isa_and_present<DivOp, RemOp>(division))
    return nullptr;
  Matcher lhs = is(division->getOperand(0)), rhs = is(division->getOperand(1)),
          zero = isNumber(0), rest = isMade<RemOp>(lhs, rhs);
  bool isQuotient = isa<DivOp>(division);
  Matcher signsDiffer =
      isQuotient
          ? isCompared(Direction::NE, isMade<SignOp>(lhs), isMade<SignOp>(rhs))
          : isCompared(Direction::NE, isCompared(Direction::LT, rest, zero),
                       isCompared(Direction::LT, rhs, zero));
  Matcher isOff =
      isMade<AndOp>(signsDiffer, isCompared(Direction::NE, rest, zero));
  Matcher moved = isQuotient ? isMade<SubOp>(is(plain), isNumber(1))
                             : isMade<AddOp>(is(plain), rhs);
  return isOff(op->getOperand(0)) && moved(op->getOperand(1)) ? division
                                                              : nullptr;
}

/// The operands that the op's value follows from. A select also takes those of
/// its comparison.
static SmallVector<Value> getInputs(Operation *op) {
  if (Operation *division = findFlooring(op))
    return division->getOperands();
  if (!isa<ElementwiseOpInterface, BroadcastInDimOp, ConcatenateOp, ReshapeOp,
           SliceOp>(op) ||
      op->getDiscardableAttr(kShapeAttrName))
    return {};
  SmallVector<Value> inputs = op->getOperands();
  if (auto test = inputs.front().getDefiningOp<CompareOp>();
      test && isa<SelectOp>(op))
    llvm::append_range(inputs, test->getOperands());
  return inputs;
}

static Known select(Operation *op, ArrayRef<Known> x) {
  if (x[0] && x[0]->isConstant())
    return x[0] == Size(0) ? x[2] : x[1];
  if (!x[0] || !x[1] || !x[2])
    return std::nullopt;
  Size gain = *x[1] - *x[2];
  auto test = op->getOperand(0).getDefiningOp<CompareOp>();
  if (test && x[3] && x[4] && test.getComparisonDirection() != Direction::EQ &&
      test.getComparisonDirection() != Direction::NE) {
    Size margin = getMargin(test.getComparisonDirection(), *x[3], *x[4]);
    if (gain == margin || gain == margin + 1)
      return x[1]->max(*x[2]);
    if (0 - gain == margin || 0 - gain == margin + 1)
      return x[1]->min(*x[2]);
  }
  return *x[2] + *x[0] * gain;
}

static Known computeTruth(Operation *op, const Size &x, const Size &y) {
  return TypeSwitch<Operation *, Known>(op)
      .Case([&](CompareOp own) {
        return compare(own.getComparisonDirection(), x, y);
      })
      .Case([&](ConvertOp) { return compare(Direction::NE, x, 0); })
      .Case([&](NotOp) { return 1 - x; })
      .Case([&](AndOp) { return x * y; })
      .Case([&](OrOp) { return x + y - x * y; })
      .Case([&](XorOp) { return x + y - x * y * 2; })
      .Default(std::nullopt);
}

static Known computeElement(Operation *op, ArrayRef<Known> inputs) {
  Operation *division = findFlooring(op);
  if (isa<SelectOp>(op) && !division)
    return select(op, inputs);
  if (llvm::is_contained(inputs, std::nullopt))
    return std::nullopt;
  const Size &x = *inputs.front(), &y = *inputs.back();
  if (getElementTypeOrSelf(op->getResult(0)).isInteger(1))
    return computeTruth(op, x, y);
  return TypeSwitch<Operation *, Known>(division ? division : op)
      .Case<ConvertOp, BitcastOp>([&](auto) { return x; })
      .Case([&](AddOp) { return x + y; })
      .Case([&](SubOp) { return x - y; })
      .Case([&](MulOp) { return x * y; })
      .Case([&](NegOp) { return 0 - x; })
      .Case([&](AbsOp) { return x.max(0 - x); })
      .Case([&](SignOp) { return x.max(-1).min(1); })
      .Case([&](MinOp) { return x.min(y); })
      .Case([&](MaxOp) { return x.max(y); })
      .Case([&](ClampOp) { return inputs[1]->max(x).min(y); })
      .Case<DivOp, RemOp>([&](auto own) {
        return divide(x, y, division != nullptr, isa<RemOp>(own));
      })
      .Default(std::nullopt);
}

static KnownElements readConstant(ConstantOp op) {
  Type element = op.getType().getElementType();
  bool isSigned = !element.isUnsignedInteger() && !element.isInteger(1);
  return llvm::map_to_vector<1>(
      op.getValue().getValues<APInt>(), [&](const APInt &value) {
        return isSigned ? Known(value.getSExtValue())
                        : Known(static_cast<int64_t>(value.getZExtValue()));
      });
}

/// Empty for an op that is not understood.
static KnownElements compute(Operation *op, ArrayRef<KnownElements> inputs) {
  RankedTensorType type = getTensorType(op->getResult(0));
  if (auto constant = dyn_cast<ConstantOp>(op))
    return op->hasAttr(kShapeAttrName) ? KnownElements()
                                       : readConstant(constant);
  if (auto size = dyn_cast<SizeOp>(op))
    return {size.getValue().getValue()};
  KnownElements result;
  if (inputs.empty())
    return result;
  if (isa<ReshapeOp>(op))
    return inputs[0];
  if (isa<BroadcastInDimOp>(op) && inputs[0].size() == 1)
    result.assign(type.getNumElements(), inputs[0][0]);
  if (auto joined = dyn_cast<ConcatenateOp>(op);
      joined &&
      llvm::product_of(type.getShape().take_front(joined.getDimension())) == 1)
    for (const KnownElements &part : inputs)
      result.append(part);
  if (auto slice = dyn_cast<SliceOp>(op); slice && type.getRank() == 1)
    for (int64_t i : llvm::seq(type.getNumElements()))
      result.push_back(
          inputs[0][slice.getStartIndices()[0] + i * slice.getStrides()[0]]);
  if (isa<ElementwiseOpInterface>(op))
    for (int64_t i : llvm::seq(type.getNumElements()))
      result.push_back(computeElement(
          op, llvm::map_to_vector(
                  inputs, [&](const KnownElements &x) { return x[i]; })));
  return result;
}

KnownElements SizeTracker::evaluate(Value tensor) {
  auto isOpen = [&](Value value) {
    return isSmall(value) && value.getDefiningOp() && !values.contains(value);
  };
  auto lookUp = [&](Value value) {
    KnownElements elements;
    if (value.getDefiningOp() && isSmall(value))
      elements = values.lookup(value);
    elements.resize(getTensorType(value).getNumElements());
    return elements;
  };
  if (!isSmall(tensor) || !areConstant(get(tensor)))
    return {};
  for (SmallVector<Value> open{tensor}; !open.empty();) {
    Value value = open.back();
    if (!isOpen(value)) {
      open.pop_back();
      continue;
    }
    SmallVector<Value> inputs = getInputs(value.getDefiningOp());
    if (llvm::any_of(inputs, isOpen)) {
      llvm::append_range(open, llvm::make_filter_range(inputs, isOpen));
      continue;
    }
    KnownElements &elements = values[value];
    // Such a size is of the source's own symbols, which are not followed here.
    if (symbols.empty() && value.getDefiningOp<SizeOp>())
      continue;
    if (llvm::any_of(inputs, [&](Value input) {
          return getTensorType(input).getNumElements() > kMostElements ||
                 !areConstant(get(input));
        }))
      continue;
    elements =
        compute(value.getDefiningOp(), llvm::map_to_vector(inputs, lookUp));
    for (Known &element : elements)
      if (element && !fits(*element, getElementTypeOrSelf(value)))
        element.reset();
  }
  return lookUp(tensor);
}

Known SizeTracker::evaluateScalar(Value tensor) {
  KnownElements elements = evaluate(tensor);
  return elements.size() == 1 ? elements[0] : std::nullopt;
}

void SizeTracker::setValue(Value tensor, const Size &size) {
  if (countAtoms(size) <= kMostAtoms)
    values[tensor] = {size};
}

static Direction negate(Direction direction) {
  using enum Direction;
  for (auto [one, other] : {std::pair(EQ, NE), {LT, GE}, {GT, LE}})
    if (direction == one || direction == other)
      return direction == one ? other : one;
  llvm_unreachable("there are six directions");
}

LogicalResult SizeTracker::assume(Location loc, Value condition,
                                  StringRef message) {
  SmallVector<std::pair<Value, bool>> facts{{condition, true}};
  DenseSet<std::pair<Value, unsigned>> seen;
  while (!facts.empty()) {
    auto [value, wanted] = facts.pop_back_val();
    Known truth = evaluateScalar(value);
    if (!truth || truth == Size(wanted) || !seen.insert({value, wanted}).second)
      continue;
    Operation *op = skipCopies(value).getDefiningOp();
    Known lhs, rhs;
    if (op->getNumOperands() == 2) {
      lhs = evaluateScalar(op->getOperand(0));
      rhs = evaluateScalar(op->getOperand(1));
    }
    if (isa<NotOp>(op) || (isa<XorOp>(op) && rhs == Size(1))) {
      facts.emplace_back(op->getOperand(0), !wanted);
      continue;
    }
    if (wanted ? isa<AndOp>(op) : isa<OrOp>(op)) {
      for (Value part : op->getOperands())
        facts.emplace_back(part, wanted);
      continue;
    }
    Direction direction = Direction::NE;
    if (auto test = dyn_cast<CompareOp>(op); test && lhs && rhs)
      direction = wanted ? test.getComparisonDirection()
                         : negate(test.getComparisonDirection());
    LogicalResult result =
        direction == Direction::EQ ? symbols.equate(loc, *lhs, *rhs, message)
        : direction == Direction::NE
            ? symbols.require(loc, wanted ? *truth - 1 : 0 - *truth, message)
            : symbols.require(loc, getMargin(direction, *lhs, *rhs), message);
    if (failed(result))
      return failure();
  }
  return success();
}

//===- Trips.cpp - How often a loop with a counter runs -------------------===//

#include "Rules.h"

#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/DynamicAPInt.h"

using namespace mlir;
using namespace accy;
using namespace accy::simplify;
using llvm::DynamicAPInt;

namespace {
/// A carried integer that steps from `first` until it passes `end`.
struct Counter {
  static std::optional<Counter> find(LoopOp loop);
  bool fits(const DynamicAPInt &value) const;

  Value first, end;
  DynamicAPInt step;
  /// 1 if the loop goes on while it is below the end, and -1 if above.
  int64_t sign;
  /// Whether it also goes on at the end.
  bool isClosed;
};
} // namespace

static std::optional<DynamicAPInt> getInteger(Value tensor) {
  auto element = dyn_cast_if_present<IntegerAttr>(getSplatElement(tensor));
  if (!element || element.getType().isInteger(1))
    return std::nullopt;
  const APInt &bits = element.getValue();
  return DynamicAPInt(element.getType().isUnsignedInteger() ? bits.zext(65)
                                                            : bits.sext(65));
}

std::optional<Counter> Counter::find(LoopOp loop) {
  using enum ComparisonDirection;
  auto test = loop.getCondition()
                  .front()
                  .back()
                  .getOperand(0)
                  .getDefiningOp<CompareOp>();
  if (!test || llvm::is_contained({EQ, NE}, test.getComparisonDirection()))
    return std::nullopt;
  unsigned side = isa<BlockArgument>(test.getLhs()) ? 0 : 1;
  auto counter = dyn_cast<BlockArgument>(test->getOperand(side));
  if (!counter || counter.getArgNumber() < loop.getInputs().size())
    return std::nullopt;
  unsigned number = counter.getArgNumber() - loop.getInputs().size();
  Value own = loop.getBody().getArgument(counter.getArgNumber());
  Operation *next =
      loop.getBody().front().back().getOperand(number).getDefiningOp();
  if (!isa_and_present<AddOp, SubOp>(next))
    return std::nullopt;
  unsigned place = isa<AddOp>(next) && next->getOperand(1) == own ? 1 : 0;
  std::optional<DynamicAPInt> step = getInteger(next->getOperand(1 - place));
  if (next->getOperand(place) != own || !step)
    return std::nullopt;
  ComparisonDirection direction = test.getComparisonDirection();
  return Counter{loop.getCarried()[number], test->getOperand(1 - side),
                 isa<SubOp>(next) ? -*step : *step,
                 llvm::is_contained({LT, LE}, direction) == (side == 0) ? 1
                                                                        : -1,
                 llvm::is_contained({LE, GE}, direction)};
}

bool Counter::fits(const DynamicAPInt &value) const {
  Type type = getElementTypeOrSelf(first);
  unsigned bits = type.getIntOrFloatBitWidth() - !type.isUnsignedInteger();
  DynamicAPInt limit(APInt::getOneBitSet(66, bits));
  return value < limit &&
         value >= (type.isUnsignedInteger() ? DynamicAPInt(0) : -limit);
}

static std::optional<Size> countBetweenConstants(const Counter &counter,
                                                 const DynamicAPInt &first,
                                                 const DynamicAPInt &end) {
  DynamicAPInt distance =
                   (end - first) * counter.sign + (counter.isClosed ? 1 : 0),
               stride = counter.step * counter.sign;
  if (distance <= 0)
    return 0;
  if (stride <= 0)
    return std::nullopt;
  // A counter that wraps on its last step goes on.
  DynamicAPInt trips = ceilDiv(distance, stride);
  if (!counter.fits(first + counter.step * trips) || trips > kMaxElements)
    return std::nullopt;
  return static_cast<int64_t>(trips);
}

/// Nothing for one that may wrap, or be so large that a count could overflow.
static std::optional<Size> getSize(const Counter &counter, Value tensor,
                                   int depth = 6) {
  auto isSafe = [&](const DynamicAPInt &value) {
    return counter.fits(value) && abs(value) <= kMaxElements;
  };
  if (std::optional<DynamicAPInt> constant = getInteger(tensor);
      constant && isSafe(*constant))
    return static_cast<int64_t>(*constant);
  std::optional<Size> size;
  Operation *op = tensor.getDefiningOp();
  if (auto own = dyn_cast_if_present<SizeOp>(op)) {
    size = own.getValue().getValue();
  } else if (isa_and_present<AddOp, SubOp, MulOp, MinOp, MaxOp>(op) &&
             depth > 0) {
    std::optional<Size> lhs = getSize(counter, op->getOperand(0), depth - 1),
                        rhs = getSize(counter, op->getOperand(1), depth - 1);
    if (lhs && rhs)
      size = isa<AddOp>(op)   ? *lhs + *rhs
             : isa<SubOp>(op) ? *lhs - *rhs
             : isa<MulOp>(op) ? *lhs * *rhs
             : isa<MinOp>(op) ? lhs->min(*rhs)
                              : lhs->max(*rhs);
  }
  if (!size || !isSafe(DynamicAPInt(size->getLeast())) ||
      !isSafe(DynamicAPInt(size->getBound())))
    return std::nullopt;
  return size;
}

static std::optional<Size> countBetweenSizes(const Counter &counter) {
  std::optional<Size> first = getSize(counter, counter.first),
                      end = getSize(counter, counter.end);
  DynamicAPInt stride = counter.step * counter.sign;
  if (!first || !end || stride <= 0 || stride > kMaxElements)
    return std::nullopt;
  Size past = *end + (counter.isClosed ? counter.sign : 0);
  int64_t furthest = counter.sign > 0 ? past.getBound() : past.getLeast();
  if (!counter.fits(counter.step + (furthest - counter.sign)))
    return std::nullopt;
  return ((past - *first) * counter.sign)
      .max(0)
      .ceilDiv(static_cast<int64_t>(stride));
}

std::optional<Size> simplify::countTrips(LoopOp loop) {
  if (auto known = dyn_cast_if_present<BoolAttr>(
          getSplatElement(loop.getCondition().front().back().getOperand(0))))
    return known.getValue() ? std::nullopt : std::optional<Size>(0);
  std::optional<Counter> counter = Counter::find(loop);
  if (!counter)
    return std::nullopt;
  std::optional<DynamicAPInt> first = getInteger(counter->first),
                              end = getInteger(counter->end);
  return first && end ? countBetweenConstants(*counter, *first, *end)
                      : countBetweenSizes(*counter);
}

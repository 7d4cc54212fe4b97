//===- Indices.cpp - Integers that are affine functions of the loops ------===//

#include "Space.h"

#include "mlir/IR/AffineMap.h"
#include "llvm/Support/CheckedArithmetic.h"

using namespace mlir;
using namespace accy;
using namespace accy::raising;
using Kind = AffineExprKind;

/// Past this many nodes an expression is computed, so that none grows without
/// bound.
static constexpr int64_t kMostNodes = 256;

namespace {
struct Interval {
  int64_t least, most;
  /// The greatest magnitude of any part of the expression.
  int64_t reach;
};
} // namespace

/// Nothing if the expression is not affine, or may overflow.
static std::optional<Interval> bound(AffineExpr expr, ArrayRef<Size> extents) {
  if (auto constant = dyn_cast<AffineConstantExpr>(expr)) {
    int64_t value = constant.getValue();
    return Interval{value, value, std::abs(std::max(value, -INT64_MAX))};
  }
  if (auto loop = dyn_cast<AffineDimExpr>(expr)) {
    int64_t last = extents[loop.getPosition()].getBound() - 1;
    return Interval{0, last, last};
  }
  auto step = cast<AffineBinaryOpExpr>(expr);
  std::optional<Interval> lhs = bound(step.getLHS(), extents),
                          rhs = bound(step.getRHS(), extents);
  Kind kind = step.getKind();
  if (!lhs || !rhs ||
      (kind != Kind::Add && !isa<AffineConstantExpr>(step.getRHS())) ||
      (kind != Kind::Add && kind != Kind::Mul && rhs->least <= 0))
    return std::nullopt;
  std::optional<int64_t> first = 0, second = rhs->most;
  if (kind == Kind::Add) {
    first = llvm::checkedAdd(lhs->least, rhs->least);
    second = llvm::checkedAdd(lhs->most, rhs->most);
  } else if (kind == Kind::Mul) {
    first = llvm::checkedMul(lhs->least, rhs->least);
    second = llvm::checkedMul(lhs->most, rhs->least);
  } else if (kind == Kind::Mod) {
    --*second;
  } else {
    auto divide = [&](int64_t value) {
      return kind == Kind::FloorDiv ? llvm::divideFloorSigned(value, rhs->least)
                                    : llvm::divideCeilSigned(value, rhs->least);
    };
    first = divide(lhs->least);
    second = divide(lhs->most);
  }
  if (!first || !second || first == INT64_MIN || second == INT64_MIN)
    return std::nullopt;
  return Interval{
      std::min(*first, *second), std::max(*first, *second),
      std::max({lhs->reach, rhs->reach, std::abs(*first), std::abs(*second)})};
}

Raised Space::getInteger(const APInt &value) {
  return {.expr = builder.getAffineConstantExpr(value.getSExtValue()),
          .range = ConstantIntRanges::constant(value)};
}

Raised Space::getIndex(const Size &value) {
  auto widen = [](int64_t number) {
    return APInt(64, number, /*isSigned=*/true);
  };
  if (value.isConstant())
    return getInteger(widen(value.getConstant()));
  return {.tensor = tensors().size(value, builder.getI64Type()),
          .range = ConstantIntRanges::fromSigned(widen(value.getLeast()),
                                                 widen(value.getBound()))};
}

std::optional<Size> Space::getSize(const Raised &scalar) {
  // A symbol that has only one value must stay the same size.
  if (scalar.tensor && getShape(scalar.tensor).empty() &&
      !sizes.symbols.empty())
    if (std::optional<Size> size = sizes.evaluateScalar(scalar.tensor))
      return size;
  return scalar.getConstant();
}

std::pair<Size, Size> Space::getReach(const Linear &index) const {
  Size least = index.offset, most = least;
  for (auto [loop, factor] : index.terms) {
    Size &end = factor < 0 ? least : most;
    end = end + (extents[loop] - 1) * factor;
  }
  return {least, most};
}

bool Space::isBelow(const Raised &index, const Size &size) {
  if (index.isBelow(size.getLeast()))
    return true;
  std::optional<Linear> linear =
      sizes.symbols.empty() ? std::nullopt : getLinear(index);
  if (!linear)
    return false;
  auto [least, most] = getReach(*linear);
  return sizes.symbols.holds(least) && sizes.symbols.holds(size - most - 1);
}

RaisedValues Space::getLoopIndices() {
  return llvm::map_to_vector<2>(getAllLoops(), [&](int64_t loop) {
    return *makeAffine(builder.getAffineDimExpr(loop), 64);
  });
}

std::optional<Raised> Space::makeAffine(AffineExpr expr, unsigned width) {
  int64_t nodes = 0;
  expr.walk([&](AffineExpr) { ++nodes; });
  std::optional<Interval> values = bound(expr, extents);
  if (nodes > kMostNodes || !values || !llvm::isIntN(width, values->least) ||
      !llvm::isIntN(width, values->most))
    return std::nullopt;
  return Raised{.expr = expr,
                .range = ConstantIntRanges::fromSigned(
                    APInt(width, values->least, /*isSigned=*/true),
                    APInt(width, values->most, /*isSigned=*/true))};
}

/// `isNatural` says that `lhs` is not negative.
Raised Space::buildStep(Kind kind, const Raised &lhs, const Raised &rhs,
                        bool isNatural) {
  return map({lhs, rhs}, [&](ValueRange x) -> Value {
    TensorBuilder b = tensors();
    if (kind == Kind::Add)
      return b.make<AddOp>(x[0], x[1]);
    if (kind == Kind::Mul)
      return b.make<MulOp>(x[0], x[1]);
    Value quotient = b.make<DivOp>(x[0], x[1]),
          rest = b.make<RemOp>(x[0], x[1]);
    if (isNatural && kind != Kind::CeilDiv)
      return kind == Kind::Mod ? rest : quotient;
    bool isUp = kind == Kind::CeilDiv;
    Value isOff = b.make<CompareOp>(rest, b.integerLike(rest, 0),
                                    isUp ? ComparisonDirection::GT
                                         : ComparisonDirection::LT);
    if (kind == Kind::Mod)
      return b.make<SelectOp>(isOff, b.make<AddOp>(rest, x[1]), rest);
    Value moved = b.make<AddOp>(quotient, b.integerLike(rest, isUp ? 1 : -1));
    return b.make<SelectOp>(isOff, moved, quotient);
  });
}

Raised Space::buildExpr(AffineExpr expr, Type element) {
  SizedBuilder b = tensors();
  if (auto constant = dyn_cast<AffineConstantExpr>(expr))
    return {b.splat(RankedTensorType::get({}, element),
                    builder.getIntegerAttr(element, constant.getValue()))};
  if (auto dim = dyn_cast<AffineDimExpr>(expr)) {
    int64_t loop = dim.getPosition();
    return {b.iota(extents[loop], element, 0), {loop}};
  }
  auto step = cast<AffineBinaryOpExpr>(expr);
  Raised lhs = buildExpr(step.getLHS(), element);
  return buildStep(step.getKind(), lhs, buildExpr(step.getRHS(), element),
                   bound(step.getLHS(), extents)->least >= 0);
}

Raised Space::materialize(const Raised &scalar, Type element) {
  if (scalar.tensor)
    return scalar;
  if (!element)
    element = builder.getIntegerType(scalar.range->smin().getBitWidth());
  unsigned width = element.getIntOrFloatBitWidth();
  if (isa<AffineConstantExpr>(scalar.expr))
    return {tensors().splat(
        RankedTensorType::get({}, element),
        IntegerAttr::get(element, scalar.range->smin().sextOrTrunc(width)))};
  bool isNarrow = width <= 32 && bound(scalar.expr, extents)->reach < INT32_MAX;
  Raised built =
      buildExpr(scalar.expr, builder.getIntegerType(isNarrow ? 32 : 64));
  built.tensor = tensors().convert(built.tensor, element);
  return built;
}

Raised Space::combineIndices(Kind kind, const Raised &lhs, const Raised &rhs) {
  std::optional<int64_t> size = rhs.getConstant();
  if (size && lhs.isBelow(*size) && kind == Kind::Mod)
    return lhs;
  if (size && lhs.isBelow(*size) && kind == Kind::FloorDiv)
    return getIndex(0);
  if (lhs.expr && rhs.expr)
    if (std::optional<Raised> affine =
            makeAffine(getAffineBinaryOpExpr(kind, lhs.expr, rhs.expr), 64))
      return *affine;
  Raised result = buildStep(kind, lhs, rhs, lhs.isBelow(INT64_MAX));
  if (std::optional<Size> left = getSize(lhs), right = getSize(rhs);
      left && right && kind != Kind::Add && kind != Kind::Mul)
    sizes.setValue(result.tensor, kind == Kind::Mod ? left->mod(*right)
                                  : kind == Kind::FloorDiv
                                      ? left->floorDiv(*right)
                                      : left->ceilDiv(*right));
  if (kind == Kind::Mod && size > 0)
    result.range =
        ConstantIntRanges::fromSigned(APInt(64, 0), APInt(64, *size - 1));
  return result;
}

RaisedValues Space::applyMap(AffineMap map, ArrayRef<Raised> operands) {
  std::function<Raised(AffineExpr)> evaluate = [&](AffineExpr expr) {
    if (auto constant = dyn_cast<AffineConstantExpr>(expr))
      return getIndex(constant.getValue());
    if (auto dim = dyn_cast<AffineDimExpr>(expr))
      return operands[dim.getPosition()];
    if (auto symbol = dyn_cast<AffineSymbolExpr>(expr))
      return operands[map.getNumDims() + symbol.getPosition()];
    auto step = cast<AffineBinaryOpExpr>(expr);
    Raised lhs = evaluate(step.getLHS());
    return combineIndices(step.getKind(), lhs, evaluate(step.getRHS()));
  };
  return llvm::map_to_vector<2>(map.getResults(), evaluate);
}

RaisedValues Space::delinearize(Raised linear, ArrayRef<Size> basis) {
  RaisedValues indices(basis.size());
  for (size_t i : llvm::reverse(llvm::seq(basis.size()))) {
    Raised size = getIndex(basis[i].max(1));
    indices[i] = i == 0 ? linear : combineIndices(Kind::Mod, linear, size);
    linear = combineIndices(Kind::FloorDiv, linear, size);
  }
  return indices;
}

static bool addTerms(AffineExpr expr, int64_t factor, Dims &factors,
                     int64_t &offset) {
  if (auto constant = dyn_cast<AffineConstantExpr>(expr)) {
    std::optional<int64_t> sum =
        llvm::checkedMulAdd(factor, constant.getValue(), offset);
    offset = sum.value_or(0);
    return sum.has_value();
  }
  if (auto dim = dyn_cast<AffineDimExpr>(expr)) {
    int64_t &sum = factors[dim.getPosition()];
    return !llvm::AddOverflow(sum, factor, sum);
  }
  auto step = cast<AffineBinaryOpExpr>(expr);
  if (step.getKind() == Kind::Add)
    return addTerms(step.getLHS(), factor, factors, offset) &&
           addTerms(step.getRHS(), factor, factors, offset);
  return step.getKind() == Kind::Mul &&
         !llvm::MulOverflow(factor,
                            cast<AffineConstantExpr>(step.getRHS()).getValue(),
                            factor) &&
         addTerms(step.getLHS(), factor, factors, offset);
}

std::optional<Linear> Space::getLinear(const Raised &index) {
  if (!index.expr)
    return std::nullopt;
  Linear linear;
  Dims factors(extents.size());
  if (!addTerms(index.expr, 1, factors, linear.offset))
    return std::nullopt;
  for (auto [loop, factor] : llvm::enumerate(factors))
    if (factor != 0 && (extents[loop] != 1 || isa<AffineDimExpr>(index.expr)))
      linear.terms.push_back({static_cast<int64_t>(loop), factor});
  return linear;
}

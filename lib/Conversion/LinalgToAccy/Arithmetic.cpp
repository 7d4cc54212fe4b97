//===- Arithmetic.cpp - Raises arith, math and affine, and folds integers -===//

#include "Accy/Conversion/Importing.h"
#include "Raiser.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace accy;
using namespace accy::raising;
using Kind = AffineExprKind;

static unsigned getWidth(Value source) {
  return getElementType(source.getType()).getIntOrFloatBitWidth();
}

static Results raiseConstant(Raiser &r, arith::ConstantOp op) {
  Type element = getElementType(op.getType());
  if (auto integer = dyn_cast<IntegerAttr>(op.getValue()))
    return RaisedValues{r.getInteger(integer.getValue())};
  if (isa<FloatAttr>(op.getValue()))
    return RaisedValues{
        {r.tensors().splat(RankedTensorType::get({}, element), op.getValue())}};
  auto elements = dyn_cast<DenseElementsAttr>(op.getValue());
  if (auto resource = dyn_cast<DenseResourceElementsAttr>(op.getValue());
      resource && !resource.getElementType().isIndex()) {
    if (failed(checkTensorType(r.loc, op.getType())) ||
        !(elements = readResource(resource, [&] { return op.emitOpError(); })))
      return failure();
  }
  if (!elements)
    return op.emitOpError("needs dense elements, or a resource of them");
  return RaisedValues{
      {r.tensors().make<ConstantOp>(elements.bitcast(element))}};
}

/// The result as an affine function, if it is one wherever it is computed.
static std::optional<Raised> foldAffine(Raiser &r, Operation *op,
                                        ArrayRef<Raised> x) {
  unsigned width = getWidth(op->getResult(0));
  if (width == 1 || getWidth(op->getOperand(0)) == 1 ||
      !llvm::all_of(x, [](const Raised &each) { return each.expr; }))
    return std::nullopt;
  bool isNatural = x[0].range->smin().isNonNegative();
  // The factors of wider ones might overflow as they are multiplied out.
  if (llvm::any_of(x, [](const Raised &each) {
        return !each.range->smin().isSignedIntN(32) ||
               !each.range->smax().isSignedIntN(32);
      }))
    return std::nullopt;
  AffineExpr lhs = x.front().expr, rhs = x.back().expr, none;
  AffineExpr expr =
      TypeSwitch<Operation *, AffineExpr>(op)
          .Case([&](arith::AddIOp) { return lhs + rhs; })
          .Case([&](arith::SubIOp) { return lhs - rhs; })
          .Case([&](arith::MulIOp) { return lhs * rhs; })
          .Case<arith::IndexCastOp, arith::ExtSIOp, arith::TruncIOp>(
              [&](auto) { return lhs; })
          .Case<arith::IndexCastUIOp, arith::ExtUIOp>(
              [&](auto) { return isNatural ? lhs : none; })
          .Case([&](arith::FloorDivSIOp) { return lhs.floorDiv(rhs); })
          .Case<arith::DivSIOp, arith::DivUIOp>([&](auto) {
            return isNatural && x[1].getConstant() > 0 ? lhs.floorDiv(rhs)
                                                       : none;
          })
          .Case<arith::RemSIOp, arith::RemUIOp>(
              [&](auto) { return isNatural ? lhs % rhs : none; })
          .Default(none);
  return expr ? r.makeAffine(expr, width) : std::nullopt;
}

/// The operand that a minimum or a maximum always gives.
static std::optional<Raised> foldExtremum(Operation *op, ArrayRef<Raised> x) {
  if (!isa<arith::MinSIOp, arith::MaxSIOp>(op) || !x[0].range || !x[1].range)
    return std::nullopt;
  for (unsigned less : {0, 1})
    if (x[less].range->smax().sle(x[1 - less].range->smin()))
      return x[isa<arith::MinSIOp>(op) ? less : 1 - less];
  return std::nullopt;
}

/// The result as a size, for the ops whose expansions would hide that. They are
/// taken as frontends use them for shapes: a divisor is positive, and what is
/// unsigned is not negative.
static std::optional<Size> foldSizes(Raiser &r, Operation *op,
                                     ArrayRef<Raised> x) {
  if (r.sizes.symbols.empty())
    return std::nullopt;
  std::optional<Size> lhs = r.getSize(x.front()), rhs = r.getSize(x.back());
  if (!lhs || !rhs || rhs->getLeast() < 0 || getWidth(op->getOperand(0)) < 32)
    return std::nullopt;
  return TypeSwitch<Operation *, std::optional<Size>>(op)
      .Case<arith::FloorDivSIOp, arith::DivUIOp>(
          [&](auto) { return lhs->floorDiv(*rhs); })
      .Case<arith::CeilDivSIOp, arith::CeilDivUIOp>(
          [&](auto) { return lhs->ceilDiv(*rhs); })
      .Case([&](arith::RemUIOp) { return lhs->mod(*rhs); })
      .Default(std::nullopt);
}

/// Only for ops whose ranges frontends' indices and assertions come from.
static std::optional<ConstantIntRanges> inferRange(Operation *op,
                                                   ArrayRef<Raised> x) {
  auto inference = dyn_cast<InferIntRangeInterface>(op);
  if (!inference || !op->getOperand(0).getType().isIntOrIndex())
    return std::nullopt;
  SmallVector<ConstantIntRanges> known;
  for (auto [source, operand] : llvm::zip_equal(op->getOperands(), x))
    known.push_back(
        operand.range.value_or(ConstantIntRanges::maxRange(getWidth(source))));
  bool isConstant = llvm::all_of(known, [](const ConstantIntRanges &range) {
    return range.getConstantValue().has_value();
  });
  if (!isConstant &&
      !isa<arith::AddIOp, arith::SubIOp, arith::CmpIOp, arith::MinSIOp,
           arith::MaxSIOp, arith::AndIOp, arith::OrIOp, arith::IndexCastOp>(op))
    return std::nullopt;
  std::optional<ConstantIntRanges> range;
  inference.inferResultRanges(
      known, [&](Value, const ConstantIntRanges &found) { range = found; });
  if (range && range->smin().getBitWidth() != getWidth(op->getResult(0)))
    return std::nullopt;
  return range;
}

/// The low and the high half of a product, or a sum and its carry.
static Values buildExtended(const TensorBuilder &b, Operation *op,
                            ValueRange operands) {
  Type element = getTensorType(operands[0]).getElementType();
  unsigned width = element.getIntOrFloatBitWidth();
  Value x = b.bits(operands[0]), y = b.bits(operands[1]);
  if (isa<arith::AddUIExtendedOp>(op)) {
    Value sum = b.make<AddOp>(x, y);
    return {b.bitcast(sum, element),
            b.make<CompareOp>(sum, x, ComparisonDirection::LT)};
  }
  auto high = [&](Value value) {
    return b.make<ShiftRightLogicalOp>(value, b.integerLike(value, width / 2));
  };
  auto low = [&](Value value) {
    return b.make<AndOp>(value,
                         b.integerLike(value, llvm::maxUIntN(width / 2)));
  };
  auto multiplyAdd = [&](Value lhs, Value rhs, Value rest) {
    return b.make<AddOp>(b.make<MulOp>(lhs, rhs), rest);
  };
  Value middle =
      multiplyAdd(high(x), low(y), high(b.make<MulOp>(low(x), low(y))));
  Value carried = high(multiplyAdd(low(x), high(y), low(middle)));
  Value upper =
      b.make<AddOp>(multiplyAdd(high(x), high(y), high(middle)), carried);
  if (isa<arith::MulSIExtendedOp>(op))
    for (auto [own, other] : {std::pair(x, y), std::pair(y, x)}) {
      Value sign =
          b.make<ShiftRightArithmeticOp>(own, b.integerLike(own, width - 1));
      upper = b.make<SubOp>(upper, b.make<AndOp>(sign, other));
    }
  return {b.bitcast(b.make<MulOp>(x, y), element), b.bitcast(upper, element)};
}

static Results raisePair(Raiser &r, Operation *op, ArrayRef<Raised> x) {
  if (getWidth(op->getOperand(0)) == 1)
    return op->emitOpError("is not supported on i1");
  TensorBuilder b = r.tensors();
  Values pair;
  Raised first = r.map(x, [&](ValueRange tensors) {
    pair = isa<math::SincosOp>(op)
               ? Values{b.make<SinOp>(tensors[0]), b.make<CosOp>(tensors[0])}
               : buildExtended(b, op, tensors);
    return pair[0];
  });
  return RaisedValues{first, {pair[1], first.loops}};
}

Results raising::raiseArithmetic(Raiser &r, Operation *op) {
  if (auto constant = dyn_cast<arith::ConstantOp>(op))
    return raiseConstant(r, constant);
  RaisedValues x = r.getAll(op->getOperands());
  SmallVector<Sizes> shapes;
  for (auto [source, operand] : llvm::zip_equal(op->getOperands(), x))
    if (isa<TensorType>(source.getType()))
      shapes.push_back(r.getSizes(operand.tensor));
  for (const Sizes &shape : shapes)
    if (failed(r.sizes.tieAll(r.loc, shapes.front(), shape)))
      return failure();
  if (!llvm::all_equal(llvm::map_to_vector(shapes, getTypicals)))
    return op->emitOpError("has operands of different shapes");
  if (isa<arith::SelectOp>(op)) {
    if (!shapes.empty() && !x[0].isUniform())
      return op->emitOpError("picks a whole tensor for each element of a "
                             "linalg op, which is not supported");
    return RaisedValues{r.select(x[0], x[1], x[2])};
  }
  if (isa<arith::AddUIExtendedOp, arith::MulSIExtendedOp,
          arith::MulUIExtendedOp, math::SincosOp>(op))
    return raisePair(r, op, x);
  if (!isElementwise(op))
    return refuse(op);
  if (auto narrowing = dyn_cast<arith::TruncFOp>(op);
      narrowing && narrowing.getRoundingmode().value_or(
                       arith::RoundingMode::to_nearest_even) !=
                       arith::RoundingMode::to_nearest_even)
    return op->emitOpError("is supported only with rounding to nearest even");

  std::optional<ConstantIntRanges> range;
  if (op->getResult(0).getType().isIntOrIndex()) {
    range = inferRange(op, x);
    if (range && range->getConstantValue())
      return RaisedValues{r.getInteger(range->smin())};
    if (std::optional<Raised> folded = foldAffine(r, op, x))
      return RaisedValues{*folded};
    if (std::optional<Raised> folded = foldExtremum(op, x))
      return RaisedValues{*folded};
  }
  Raised result = r.map(x, [&](ValueRange tensors) {
    return buildElementwise(r.tensors(), op, tensors);
  });
  result.range = range;
  if (op->getResult(0).getType().isIntOrIndex())
    if (std::optional<Size> size = foldSizes(r, op, x))
      r.sizes.setValue(result.tensor, *size);
  return RaisedValues{result};
}

template <typename Op>
static Raised fold(Raiser &r, ArrayRef<Raised> values) {
  if (llvm::all_of(values, std::mem_fn(&Raised::getConstant))) {
    auto [least, most] = std::ranges::minmax(
        llvm::map_to_vector(values, [](auto &x) { return *x.getConstant(); }));
    return r.getIndex(std::is_same_v<Op, MinOp> ? least : most);
  }
  Raised result = values.front();
  for (const Raised &next : values.drop_front())
    result = r.map({result, next}, [&](ValueRange x) {
      return r.tensors().make<Op>(x[0], x[1]);
    });
  return result;
}

static Results raiseOne(Raiser &r, affine::AffineDelinearizeIndexOp op) {
  FailureOr<Sizes> sizes = r.evaluate(op, op.getEffectiveBasis());
  if (failed(sizes))
    return failure();
  sizes->insert(sizes->begin(), Size(0));
  return r.delinearize(r.get(op.getLinearIndex()), *sizes);
}

static Results raiseOne(Raiser &r, affine::AffineLinearizeIndexOp op) {
  RaisedValues indices = r.getAll(op.getMultiIndex());
  Raised linear = indices.front();
  for (auto [index, size] :
       llvm::zip_equal(llvm::drop_begin(indices), op.getEffectiveBasis()))
    linear = r.combineIndices(
        Kind::Add, r.combineIndices(Kind::Mul, linear, r.getMixed(size)),
        index);
  return RaisedValues{linear};
}

Results raising::raiseAffine(Raiser &r, Operation *op) {
  auto apply = [&](auto typed) {
    return r.applyMap(typed.getAffineMap(), r.getAll(op->getOperands()));
  };
  return TypeSwitch<Operation *, Results>(op)
      .Case<affine::AffineApplyOp>(apply)
      .Case([&](affine::AffineMinOp min) {
        return RaisedValues{fold<MinOp>(r, apply(min))};
      })
      .Case([&](affine::AffineMaxOp max) {
        return RaisedValues{fold<MaxOp>(r, apply(max))};
      })
      .Case<affine::AffineDelinearizeIndexOp, affine::AffineLinearizeIndexOp>(
          [&](auto typed) { return raiseOne(r, typed); })
      .Default(refuse);
}

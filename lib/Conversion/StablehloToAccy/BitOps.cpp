//===- BitOps.cpp - Imports the ops that become work on bits --------------===//

#include "SourceOp.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace accy;
using namespace accy::stablehlo;

static Type getUnsignedType(Builder &builder, unsigned width) {
  return width == 1 ? builder.getI1Type()
                    : builder.getIntegerType(width, /*isSigned=*/false);
}

/// Cuts each element into a last dimension of narrower ones, low bits first.
static Value split(SourceOp &source) {
  SizedBuilder b = source.sized();
  unsigned width = source.getResultType().getElementTypeBitWidth();
  Sizes shape = source.getSizes(0);
  int64_t last = std::ssize(shape);
  shape.push_back(getTensorType(source.operands[0]).getElementTypeBitWidth() /
                  width);
  Value whole = b.broadcast(b.bits(source.operands[0]), shape,
                            llvm::to_vector(llvm::seq(last)));
  Value shift = b.make<MulOp>(b.make<IotaOp>(whole.getType(), last),
                              b.integerLike(whole, width));
  Value part = b.make<AndOp>(b.make<ShiftRightLogicalOp>(whole, shift),
                             b.integerLike(whole, llvm::maxUIntN(width)));
  return b.convert(part, getUnsignedType(source.builder, width));
}

/// The inverse of `split`.
static Value join(SourceOp &source) {
  SizedBuilder b = source.sized();
  RankedTensorType type = source.getResultType();
  Value parts = b.bits(source.operands[0]);
  RankedTensorType partsType = getTensorType(parts);
  Sizes start(partsType.getRank()), column = source.getSizes(0);
  Integers strides(partsType.getRank(), 1);
  column.back() = 1;
  Value whole;
  for (int64_t i : llvm::seq(partsType.getShape().back())) {
    start.back() = i;
    Value part = b.convert(
        b.reshape(b.slice(parts, start, column, strides),
                  ArrayRef(column).drop_back()),
        getUnsignedType(source.builder, type.getElementTypeBitWidth()));
    part = b.make<ShiftLeftOp>(
        part, b.integerLike(part, i * partsType.getElementTypeBitWidth()));
    whole = whole ? b.make<OrOp>(whole, part) : part;
  }
  return whole;
}

static Imported importBitcast(SourceOp &source) {
  if (failed(source.expectOperands(1)))
    return failure();
  RankedTensorType wide = getTensorType(source.operands[0]);
  RankedTensorType narrow = source.getResultType();
  if (wide.getElementTypeBitWidth() == narrow.getElementTypeBitWidth())
    return source.create(BitcastOp::getOperationName(), source.operands);
  bool joins = wide.getElementTypeBitWidth() < narrow.getElementTypeBitWidth();
  if (joins)
    std::swap(wide, narrow);
  Integers shape(wide.getShape());
  shape.push_back(wide.getElementTypeBitWidth() /
                  narrow.getElementTypeBitWidth());
  if (joins &&
      failed(source.sizes.tieDeclared(source.op->getLoc(), source.getSizes(0),
                                      narrow.clone(shape))))
    return failure();
  if (failed(verifyCompatibleShape(narrow.getShape(), shape)))
    return source.error() << "must pair " << wide << " with "
                          << narrow.clone(shape);
  return Values{
      source.tensors().bitcast(joins ? join(source) : split(source),
                               source.getResultType().getElementType())};
}

static LogicalResult expectFloats(SourceOp &source, size_t count) {
  if (failed(source.expectOperands(count)))
    return failure();
  Type type = source.operands[0].getType();
  if (failed(source.sizes.tieAll(source.op->getLoc(), source.getSizes(0),
                                 source.getSizes(count - 1))))
    return failure();
  if (!isa<FloatType>(getElementTypeOrSelf(type)) ||
      getElementTypeOrSelf(type) != source.getResultType().getElementType() ||
      failed(verifyCompatibleShape(type, source.getResultType())) ||
      source.operands.back().getType() != type)
    return source.error() << "needs operands and a result of one float type";
  return success();
}

static Value isNan(TensorBuilder &b, Value x) {
  return b.make<CompareOp>(x, x, ComparisonDirection::NE);
}

static Imported importReducePrecision(SourceOp &source) {
  if (failed(expectFloats(source, 1)))
    return failure();
  FailureOr<int64_t> exponent = source.getInteger("exponent_bits");
  FailureOr<int64_t> mantissa = source.getInteger("mantissa_bits");
  if (failed(exponent) || failed(mantissa))
    return failure();
  if (*exponent < 1 || *mantissa < 0)
    return source.error() << "needs exponent_bits >= 1 and mantissa_bits >= 0";

  TensorBuilder b = source.tensors();
  Value x = source.operands[0], bits = b.bits(x);
  auto type = cast<FloatType>(source.getResultType().getElementType());
  int64_t ownMantissa = type.getFPMantissaWidth() - 1;
  int64_t ownExponent = type.getWidth() - 1 - ownMantissa;
  auto number = [&](uint64_t value) { return b.integerLike(bits, value); };
  auto mask = [&](Value value, uint64_t kept) {
    return b.make<AndOp>(value, number(kept));
  };
  if (*mantissa < ownMantissa) {
    // To nearest even: add just under half, and the lowest bit that stays.
    int64_t dropped = ownMantissa - *mantissa;
    Value odd = mask(b.make<ShiftRightLogicalOp>(bits, number(dropped)), 1);
    Value bias = b.make<AddOp>(odd, number(llvm::maxUIntN(dropped) / 2));
    bits = mask(b.make<AddOp>(bits, bias), ~llvm::maxUIntN(dropped));
  }
  if (*exponent < ownExponent) {
    uint64_t ownBias = llvm::maxUIntN(ownExponent) / 2;
    uint64_t bias = llvm::maxUIntN(*exponent) / 2;
    Value field = mask(bits, llvm::maxUIntN(ownExponent) << ownMantissa);
    Value sign = mask(bits, uint64_t{1} << (type.getWidth() - 1));
    Value infinity = b.make<OrOp>(
        sign, b.bits(b.realLike(x, std::numeric_limits<double>::infinity())));
    Value overflows =
        b.make<CompareOp>(field, number((ownBias + bias) << ownMantissa),
                          ComparisonDirection::GT);
    Value underflows =
        b.make<CompareOp>(field, number((ownBias - bias) << ownMantissa),
                          ComparisonDirection::LE);
    bits = b.make<SelectOp>(underflows, sign,
                            b.make<SelectOp>(overflows, infinity, bits));
  }
  Value rounded = b.bitcast(bits, type);
  return Values{b.make<SelectOp>(isNan(b, x), x, rounded)};
}

static Imported importNextAfter(SourceOp &source) {
  if (failed(expectFloats(source, 2)))
    return failure();
  TensorBuilder b = source.tensors();
  Value x = source.operands[0], toward = source.operands[1];
  Type type = source.getResultType().getElementType();
  Value bits = b.bits(x), one = b.integerLike(bits, 1), zero = b.realLike(x, 0);
  Value rises = b.make<CompareOp>(x, toward, ComparisonDirection::LT);
  Value isNegative = b.make<CompareOp>(x, zero, ComparisonDirection::LT);
  Value grows = b.make<XorOp>(rises, isNegative);
  Value larger = b.make<AddOp>(bits, one), smaller = b.make<SubOp>(bits, one);
  Value result = b.bitcast(b.make<SelectOp>(grows, larger, smaller), type);

  Value least = b.bitcast(one, type);
  Value fromZero = b.make<SelectOp>(rises, least, b.make<NegOp>(least));
  result = b.make<SelectOp>(b.make<CompareOp>(x, zero, ComparisonDirection::EQ),
                            fromZero, result);
  Value stays = b.make<CompareOp>(x, toward, ComparisonDirection::EQ);
  result =
      b.make<SelectOp>(b.make<OrOp>(stays, isNan(b, toward)), toward, result);
  return Values{b.make<SelectOp>(isNan(b, x), x, result)};
}

/// The upper half of an unsigned product, from the products of half words.
static Value multiplyHigh(TensorBuilder &b, Value x, Value y) {
  unsigned half = getTensorType(x).getElementTypeBitWidth() / 2;
  auto high = [&](Value word) {
    return b.make<ShiftRightLogicalOp>(word, b.integerLike(x, half));
  };
  auto low = [&](Value word) {
    return b.make<AndOp>(word, b.integerLike(x, llvm::maxUIntN(half)));
  };
  auto addProduct = [&](Value left, Value right, Value carry) {
    return b.make<AddOp>(b.make<MulOp>(left, right), carry);
  };
  Value x0 = low(x), x1 = high(x), y0 = low(y), y1 = high(y);
  Value first = addProduct(x1, y0, high(b.make<MulOp>(x0, y0)));
  Value second = addProduct(x0, y1, low(first));
  Value upper = addProduct(x1, y1, high(first));
  return b.make<AddOp>(upper, high(second));
}

static Imported importMulhi(SourceOp &source) {
  if (failed(source.expectOperands(2)))
    return failure();
  Value x = source.operands[0], y = source.operands[1];
  Type type = getTensorType(x).getElementType();
  if (!type.isInteger() || type.isInteger(1) || x.getType() != y.getType())
    return source.error() << "needs operands of one integer type";
  TensorBuilder b = source.tensors();
  Value result = multiplyHigh(b, x, y);
  if (type.isUnsignedInteger())
    return Values{result};
  // Read as unsigned, a negative factor added the other one to this half.
  for (auto [factor, other] : {std::pair(x, y), std::pair(y, x)}) {
    Value sign = b.make<ShiftRightArithmeticOp>(
        factor, b.integerLike(x, type.getIntOrFloatBitWidth() - 1));
    result = b.make<SubOp>(result, b.make<AndOp>(sign, other));
  }
  return Values{result};
}

void accy::stablehlo::addBitConverters(Converters &converters) {
  converters["chlo.mulhi"] = importMulhi;
  converters["stablehlo.bitcast_convert"] = importBitcast;
  converters["stablehlo.reduce_precision"] = importReducePrecision;
  converters["chlo.next_after"] = importNextAfter;
}

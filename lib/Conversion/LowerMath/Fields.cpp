//===- Fields.cpp - Packed small integers become floats -------------------===//
//
// A few bits in the fraction of a float whose last place is 1 are that float
// plus their value. So a field takes one logic op and a subtraction, for both
// halves of a register at once. The scales and zero points that follow stay
// packed too. All of it is exact.
//
//===----------------------------------------------------------------------===//

#include "Steps.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace accy;

/// The fraction of a bf16.
static constexpr int64_t kMostFieldBits = 7;
static constexpr int kMostArithmetic = 6;

namespace {
/// An integer that is `width` bits of `word` from `offset` on, plus `bias`.
struct Field {
  Value word;
  int64_t offset, width;
  bool isSigned = false;
  int64_t bias = 0;

  int64_t getLeast() const { return bias - (isSigned ? 1 << (width - 1) : 0); }
  int64_t getMost() const { return getLeast() + (int64_t{1} << width) - 1; }
  /// Within a byte, no type wraps, and each float holds the offsets.
  bool fitsByte() const {
    return llvm::isInt<8>(getLeast()) && llvm::isInt<8>(getMost());
  }
};
} // namespace

static int64_t getWidth(Value value) {
  return value.getType().getIntOrFloatBitWidth();
}

static std::optional<int64_t> getConstantOperand(Operation *op) {
  APInt constant;
  if (op->getNumOperands() != 2 ||
      !matchPattern(op->getOperand(1), m_ConstantInt(&constant)))
    return std::nullopt;
  return constant.trySExtValue();
}

/// Some of the bits of `value`, as bits of what it was taken from.
static Field followBits(Value value, int64_t offset, int64_t width,
                        bool isSigned) {
  for (Operation *op = value.getDefiningOp(); op; op = value.getDefiningOp()) {
    int64_t moved = offset, amount = getConstantOperand(op).value_or(-1);
    if (isa<arith::ShRUIOp, arith::ShRSIOp, arith::ShLIOp>(op) && amount >= 0 &&
        amount < getWidth(value))
      moved += isa<arith::ShLIOp>(op) ? -amount : amount;
    else if (!isa<arith::ExtUIOp, arith::ExtSIOp, arith::TruncIOp>(op))
      break;
    Value source = op->getOperand(0);
    if (moved < 0 || moved + width > getWidth(source) || getWidth(source) > 32)
      break;
    std::tie(value, offset) = std::pair(source, moved);
  }
  return {value, offset, width, isSigned};
}

/// The value as a signed integer, if that is a narrow field.
static std::optional<Field> matchField(Value value) {
  Operation *op = value.getDefiningOp();
  if (!op || !value.getType().isInteger() || getWidth(value) < 8 ||
      getWidth(value) > 32)
    return std::nullopt;
  int64_t bits = getWidth(value);
  if (isa<arith::ExtUIOp, arith::ExtSIOp, arith::TruncIOp>(op)) {
    std::optional<Field> field = matchField(op->getOperand(0));
    return field && isa<arith::ExtUIOp>(op) && field->getLeast() < 0
               ? std::nullopt
               : field;
  }
  std::optional<int64_t> constant = getConstantOperand(op);
  if (!constant)
    return std::nullopt;
  Value operand = op->getOperand(0);
  if (isa<arith::AndIOp>(op) && llvm::isMask_64(*constant) &&
      llvm::isUInt<kMostFieldBits>(*constant))
    return followBits(operand, 0, llvm::popcount<uint64_t>(*constant), false);
  if (isa<arith::ShRUIOp, arith::ShRSIOp>(op) && *constant < bits &&
      *constant >= bits - kMostFieldBits)
    return followBits(operand, *constant, bits - *constant,
                      isa<arith::ShRSIOp>(op));
  if (!isa<arith::AddIOp, arith::SubIOp, arith::XOrIOp>(op) ||
      !llvm::isInt<8>(*constant))
    return std::nullopt;
  std::optional<Field> field = matchField(operand);
  // Flipping its top bit gives a signed field's distance from its least value.
  if (field && isa<arith::XOrIOp>(op)) {
    if (field->isSigned || field->bias || *constant != 1 << (field->width - 1))
      return std::nullopt;
    std::tie(field->isSigned, field->bias) = std::pair(true, *constant);
  } else if (field)
    field->bias += isa<arith::AddIOp>(op) ? *constant : -*constant;
  return field && field->fitsByte() ? field : std::nullopt;
}

/// The field that a float is converted from, perhaps by way of f32. A small
/// whole zero point that is subtracted afterwards joins its bias.
static std::optional<Field> matchConversion(Value value, int depth = 0) {
  if (auto rounded = value.getDefiningOp<arith::TruncFOp>())
    value = rounded.getIn();
  Operation *op = value.getDefiningOp();
  if (APFloat term(0.0);
      isa_and_present<arith::AddFOp, arith::SubFOp>(op) &&
      depth < kMostArithmetic &&
      op->getResultTypes()[0].getIntOrFloatBitWidth() > 8 &&
      matchPattern(op->getOperand(1), m_ConstantFloat(&term))) {
    std::optional<Field> field = matchConversion(op->getOperand(0), depth + 1);
    if (!field || !term.isInteger() || std::abs(term.convertToDouble()) > 128)
      return std::nullopt;
    field->bias += static_cast<int64_t>(term.convertToDouble()) *
                   (isa<arith::AddFOp>(op) ? 1 : -1);
    return field->fitsByte() ? field : std::nullopt;
  }
  if (!isa_and_present<arith::SIToFPOp, arith::UIToFPOp>(op))
    return std::nullopt;
  std::optional<Field> field = matchField(op->getOperand(0));
  return field && isa<arith::UIToFPOp>(op) && field->getLeast() < 0
             ? std::nullopt
             : field;
}

/// Makes the field's word an i32: the whole register, if it is a part of one.
static void widenWord(MathBuilder &b, Field &field) {
  auto lane = field.word.getDefiningOp<vector::ExtractOp>();
  if (lane && isLaneOfWords(lane)) {
    int64_t first = lane.getStaticPosition()[0] * getWidth(lane);
    field.word = getWord(b, lane.getSource(), first / 32);
    field.offset += first % 32;
  } else if (getWidth(field.word) < 32) {
    field.word = b.make<arith::ExtUIOp>(b.getI32Type(), field.word);
  }
}

/// (bits & mask) ^ flipped, which would otherwise be two instructions with a
/// constant each.
static Value maskAndFlip(MathBuilder &b, Value bits, uint32_t mask,
                         uint32_t flipped) {
  return LLVM::InlineAsmOp::create(
             b, b.getI32Type(), ValueRange{bits, b.i32(mask), b.i32(flipped)},
             "lop3.b32 $0, $1, $2, $3, 0x6a;", "=r,r,n,n",
             /*has_side_effects=*/false, /*is_align_stack=*/false,
             LLVM::TailCallKind::None, LLVM::AsmDialectAttr(), ArrayAttr())
      .getResult(0);
}

/// With its sign flipped, a field is its distance from its least value.
static uint32_t getSignBit(const Field &field) {
  return field.isSigned ? 1U << (field.width - 1) : 0;
}

static Value convertPair(MathBuilder &b, Type half, std::array<Field, 2> pair) {
  // Neighbours build the same shifts, which LLVM merges.
  std::array<Value, 2> words;
  uint32_t selector = 0, mask = 0, flipped = 0;
  std::array<Attribute, 2> offsets;
  for (auto [number, field] : llvm::enumerate(pair)) {
    widenWord(b, field);
    words[number] = b.with<arith::ShRUIOp>(field.word, field.offset % 8);
    selector |= (4 * number + field.offset / 8) << 8 * number;
    mask |= llvm::maskTrailingOnes<uint32_t>(field.width) << 16 * number;
    flipped |= ((half.isF16() ? 0x6400 : 0x4300) | getSignBit(field))
               << 16 * number;
    offsets[number] =
        b.getFloatAttr(half, static_cast<double>((half.isF16() ? 1024 : 128) -
                                                 field.getLeast()));
  }
  auto type = VectorType::get(2, half);
  Value bytes = b.intrinsic("llvm.nvvm.prmt", b.getI32Type(),
                            {words[0], words[1], b.i32(selector)});
  return b.make<arith::SubFOp>(
      b.bitcast(type, maskAndFlip(b, bytes, mask, flipped)),
      b.constant(DenseElementsAttr::get(type, offsets)));
}

/// Whether the two are the same arithmetic on fields, or on the halves of one
/// register.
static bool arePaired(Value low, Value high, int depth = 0) {
  if (matchConversion(low) && matchConversion(high))
    return true;
  Operation *first = low.getDefiningOp(), *second = high.getDefiningOp();
  if (!isa_and_present<arith::AddFOp, arith::SubFOp, arith::MulFOp, math::FmaOp,
                       arith::SelectOp>(first) ||
      !second || first->getName() != second->getName() ||
      depth == kMostArithmetic || !low.hasOneUse() || !high.hasOneUse())
    return depth > 0 && isByteOfWords(low) && isByteOfWords(high);
  // Past the edge of a matrix, both are mostly zeros under one condition.
  bool selects = isa<arith::SelectOp>(first);
  if (selects && first->getOperand(0) != second->getOperand(0))
    return false;
  return llvm::any_of(
      llvm::zip_equal(first->getOperands().drop_front(selects),
                      second->getOperands().drop_front(selects)),
      [&](auto operands) {
        auto [left, right] = operands;
        return arePaired(left, right, depth + 1);
      });
}

static Value buildPair(MathBuilder &b, Value low, Value high, int depth = 0) {
  auto type = VectorType::get(2, low.getType());
  std::optional<Field> first = matchConversion(low),
                       second = matchConversion(high);
  if (first && second)
    return convertPair(b, low.getType(), {*first, *second});
  if (!arePaired(low, high, depth) || isByteOfWords(low))
    return b.make<vector::FromElementsOp>(type, ValueRange{low, high});
  Operation *op = low.getDefiningOp();
  SmallVector<Value> operands;
  for (auto [left, right] :
       llvm::zip_equal(op->getOperands(), high.getDefiningOp()->getOperands()))
    operands.push_back(left.getType().isInteger(1)
                           ? left
                           : buildPair(b, left, right, depth + 1));
  return b.create(b.getLoc(), op->getName().getIdentifier(), operands, type)
      ->getResult(0);
}

void accy::convertFields(MathBuilder &b) {
  b.replaceEach<vector::FromElementsOp>([&](vector::FromElementsOp op) {
    for (unsigned i = 0; i + 1 < op->getNumOperands(); i += 2) {
      Value low = op->getOperand(i), high = op->getOperand(i + 1);
      if (!isHalf(low.getType()) || !arePaired(low, high))
        continue;
      Value pair = buildPair(b, low, high);
      for (unsigned lane : {0, 1})
        op->setOperand(i + lane, b.make<vector::ExtractOp>(pair, lane));
    }
    return Value();
  });
  b.replaceEach<arith::SIToFPOp, arith::UIToFPOp>([&](Operation *op) -> Value {
    Value result = op->getResult(0);
    std::optional<Field> field = matchConversion(result);
    if (!field || !(result.getType().isF32() || isHalf(result.getType())))
      return {};
    widenWord(b, *field);
    Value bits =
        maskAndFlip(b, b.with<arith::ShRUIOp>(field->word, field->offset),
                    llvm::maskTrailingOnes<uint32_t>(field->width),
                    0x4b000000 | getSignBit(*field));
    return b.resize(
        result.getType(),
        b.make<arith::SubFOp>(
            b.bitcast(b.getF32Type(), bits),
            b.f32(0x1p23 - static_cast<double>(field->getLeast()))));
  });
}

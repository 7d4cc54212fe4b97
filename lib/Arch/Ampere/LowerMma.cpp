//===- LowerMma.cpp - Products by mma.sync --------------------------------===//

#include "AmpereLowering.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace accy;
using namespace accy::tile;

static NVVM::MMATypes getOperandKind(Type element, bool isUnsigned) {
  if (element.isInteger())
    return isUnsigned ? NVVM::MMATypes::u8 : NVVM::MMATypes::s8;
  if (element.isF32())
    return NVVM::MMATypes::tf32;
  return element.isF16() ? NVVM::MMATypes::f16 : NVVM::MMATypes::bf16;
}

static Value callIntrinsic(ThreadBuilder &builder, Type result, StringRef name,
                           ValueRange operands) {
  return LLVM::CallIntrinsicOp::create(builder, result,
                                       builder.getStringAttr(name), operands)
      .getResult(0);
}

/// One m16n8 instruction.
static Values createMmaSync(ThreadBuilder &builder, MmaOp mma, ValueRange lhs,
                            ValueRange rhs, ValueRange sums) {
  Type lhsType = getElementTypeOrSelf(mma.getLhs());
  Type rhsType = getElementTypeOrSelf(mma.getRhs());
  auto type = LLVM::LLVMStructType::getLiteral(
      builder.getContext(), llvm::to_vector(sums.getTypes()));
  Value result;
  if (lhsType.isFloat(8)) {
    // nvvm.mma.sync rejects fp8.
    auto spell = [](Type fp8) {
      return isa<Float8E5M2Type>(fp8) ? "e5m2" : "e4m3";
    };
    std::string name =
        llvm::formatv("llvm.nvvm.mma.m16n8k32.row.col.f32.{0}.{1}.f32",
                      spell(lhsType), spell(rhsType));
    result =
        callIntrinsic(builder, type, name,
                      llvm::to_vector(llvm::concat<Value>(lhs, rhs, sums)));
  } else {
    std::optional<NVVM::MMAIntOverflow> overflow;
    if (lhsType.isInteger())
      overflow = NVVM::MMAIntOverflow::wrapped;
    result = NVVM::MmaOp::create(
        builder, type, lhs, rhs, sums, {16, 8, 32 / getElementBytes(lhsType)},
        std::nullopt, overflow,
        std::array{getOperandKind(lhsType, mma.getLhsUnsigned()),
                   getOperandKind(rhsType, mma.getRhsUnsigned())},
        std::array{NVVM::MMALayout::row, NVVM::MMALayout::col});
  }
  return llvm::map_to_vector(
      llvm::seq<int64_t>(4), [&](int64_t index) -> Value {
        return LLVM::ExtractValueOp::create(builder, result, index);
      });
}

/// The tensor cores would cut the low bits off instead of rounding.
Value AmpereLowering::roundToTf32(Value scalar) {
  return callIntrinsic(
      builder, builder.getI32Type(),
      roundsToEven() ? "llvm.nvvm.f2tf32.rn" : "llvm.nvvm.f2tf32.rna", scalar);
}

Value AmpereLowering::getOperandWord(MmaOp mma, int operand, Point first) {
  Registers &tile = lookup(mma->getOperand(operand));
  // A thread's words are taken in order, wherever along K its layout has them.
  int contracted = 1 - operand;
  int64_t run = getLayout(mma.getLhs().getType()).getLanes().front().column,
          own = first[contracted] / 4;
  first =
      Point::along(contracted, own / run * 4 * run + own % run, first[operand]);
  if (tile.type.isF32())
    return roundToTf32(getScalar(tile, first));
  // Operand 0 is packed along its rows, and operand 1 along its columns.
  SmallVector<Point> points;
  for (int64_t lane = 0; lane < 4 / getElementBytes(tile.type); ++lane)
    points.push_back(first + Point::along(1 - operand, lane));
  return getWord(tile, points);
}

void AmpereLowering::lowerTensorCoreMma(MmaOp mma) {
  Type element = getElementTypeOrSelf(mma.getLhs());
  int64_t perWord = 4 / getElementBytes(element), depth = 8 * perWord;
  // Warps that lie along K each have a part of it, and rows of their own.
  Point left = getShape(mma.getLhs().getType());
  int64_t contracted = left.column * left.row / getShape(mma.getType()).row;

  std::array<std::map<Point, Value>, 2> words;
  auto getOperandWords = [&](int operand, Point first, ArrayRef<Point> steps) {
    return llvm::map_to_vector(steps, [&](Point step) {
      Value &word = words[operand][first + step];
      if (word)
        return word;
      word = getOperandWord(mma, operand, first + step);
      if (element.isF16())
        word =
            LLVM::BitcastOp::create(builder, VectorType::get(2, element), word);
      return word;
    });
  };
  auto multiply = [&](Point corner, int64_t k, ValueRange sums) {
    Values lhs = getOperandWords(0, {corner.row, k}, getLeftSteps(mma, depth));
    Values rhs =
        getOperandWords(1, {k, corner.column}, {{0, 0}, {depth / 2, 0}});
    return createMmaSync(builder, mma, lhs, rhs, sums);
  };

  // Column by column, so that each fragment of rhs is live only briefly.
  SmallVector<Point> corners =
      getLayout(mma.getType()).getRegisterPoints(getShape(mma.getType()));
  llvm::erase_if(corners, [last = getSumSteps(mma).back()](Point point) {
    return (point.row & last.row) || (point.column & last.column);
  });
  llvm::sort(corners, [](Point lhs, Point rhs) {
    return std::tie(lhs.column, lhs.row) < std::tie(rhs.column, rhs.row);
  });

  Registers &result = define(mma) = lookup(mma.getAccumulator());
  bool promotes = mma.getPromote() && result.type.isF32();
  for (int64_t k = 0; k < (promotes ? 1 : contracted); k += depth) {
    for (Point corner : corners) {
      Values sums = llvm::map_to_vector(getSumSteps(mma), [&](Point step) {
        return getScalar(result, corner + step);
      });
      if (promotes) {
        Values partial(4, builder.getZero(result.type));
        for (int64_t step = 0; step < contracted; step += depth)
          partial = multiply(corner, step, partial);
        for (auto [sum, addend] : llvm::zip_equal(sums, partial))
          sum = arith::AddFOp::create(builder, sum, addend);
      } else {
        sums = multiply(corner, k, sums);
      }
      for (auto [step, sum] : llvm::zip_equal(getSumSteps(mma), sums))
        result.elements[corner + step] = {sum};
    }
  }
}

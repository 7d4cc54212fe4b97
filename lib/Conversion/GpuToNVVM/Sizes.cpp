//===- Sizes.cpp - The sizes of a call become parameters ------------------===//

#include "Accy/Builders/ThreadBuilder.h"
#include "Accy/Dialect/Accy/Symbolic.h"
#include "Patterns.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace accy;

/// The high word of the product.
static Value multiplyHigh(ImplicitLocOpBuilder &builder, Value number,
                          const Size &reciprocal) {
  Type word = builder.getI32Type();
  Value factor = arith::TruncIOp::create(
      builder, word,
      SizeOp::create(builder, builder.getI64Type(),
                     SizeAttr::get(builder.getContext(), reciprocal)));
  Value high =
      arith::MulUIExtendedOp::create(
          builder, arith::IndexCastOp::create(builder, word, number), factor)
          .getHigh();
  return arith::IndexCastOp::create(builder, builder.getIndexType(), high);
}

/// The GPU has no divider, so the host gives a reciprocal. Rounded up, it gives
/// the quotient of any dividend up to `most` if that times the divisor is below
/// 2^31. Rounded down, it gives the quotient or one less.
static std::pair<Value, Value> divide(ImplicitLocOpBuilder &builder,
                                      Value dividend, int64_t most,
                                      SizeOp divisor) {
  constexpr int64_t kScale = int64_t{1} << 31;
  const Size &size = divisor.getValue().getValue();
  bool isExact = most < kScale / std::max<int64_t>(size.getBound(), 1);
  Value quotient =
      isExact
          ? multiplyHigh(builder,
                         arith::AddIOp::create(builder, dividend, dividend),
                         Size(kScale).floorDiv(size) + 1)
          : multiplyHigh(builder, dividend, Size(UINT32_MAX).floorDiv(size));
  Value rest = arith::SubIOp::create(
      builder, dividend, arith::MulIOp::create(builder, quotient, divisor));
  if (isExact)
    return {quotient, rest};
  Value less = arith::SubIOp::create(builder, rest, divisor);
  Value isShort =
      arith::CmpIOp::create(builder, arith::CmpIPredicate::uge, rest, divisor);
  Value more = arith::AddIOp::create(
      builder, quotient, arith::ConstantIndexOp::create(builder, 1));
  return {arith::SelectOp::create(builder, isShort, more, quotient),
          arith::MinUIOp::create(builder, rest, less)};
}

/// The min of a quotient and a size, if the dividend shows that it is the
/// quotient. Only the prover needs such a clamp.
static Operation *findNeedlessClamp(ThreadBuilder &ranges, Operation *op) {
  auto getSize = [](Operation *user) {
    return user->getOperand(1).getDefiningOp<SizeOp>().getValue().getValue();
  };
  if (!isa<arith::DivUIOp>(op) || !op->hasOneUse())
    return nullptr;
  Operation *clamp = *op->user_begin();
  Index dividend = ranges.analyze(op->getOperand(0));
  bool isNeedless =
      isa<arith::MinSIOp>(clamp) &&
      clamp->getOperand(1).getDefiningOp<SizeOp>() &&
      ranges.space.getRange(dividend).low >= 0 &&
      ranges.staysBelow(dividend, (getSize(clamp) + 1) * getSize(op));
  return isNeedless ? clamp : nullptr;
}

static void expandDivisions(gpu::GPUFuncOp kernel, bool isNarrow) {
  SmallVector<Operation *> divisions;
  kernel.walk([&](Operation *op) {
    if (isa<arith::DivUIOp, arith::RemUIOp>(op) &&
        op->getOperand(1).getDefiningOp<SizeOp>() &&
        op->getOperand(1).getType().isIndex())
      divisions.push_back(op);
  });
  if (divisions.empty())
    return;
  ThreadBuilder ranges(kernel);
  auto greatest = llvm::map_to_vector(divisions, [&](Operation *op) {
    return ranges.space.getRange(ranges.analyze(op->getOperand(0))).high;
  });
  for (Operation *clamp : llvm::map_to_vector(
           divisions, std::bind_front(findNeedlessClamp, std::ref(ranges))))
    if (clamp) {
      clamp->getResult(0).replaceAllUsesWith(clamp->getOperand(0));
      clamp->erase();
    }
  for (auto [op, most] : llvm::zip_equal(divisions, greatest)) {
    auto divisor = op->getOperand(1).getDefiningOp<SizeOp>();
    ImplicitLocOpBuilder builder(op->getLoc(), op);
    // A division may have left the guard that keeps its divisor from being 0.
    if (!isNarrow) {
      Size safe = divisor.getValue().getValue().max(1);
      op->setOperand(1, SizeOp::create(builder, builder.getIndexType(),
                                       SizeAttr::get(op->getContext(), safe)));
      continue;
    }
    auto [quotient, rest] = divide(builder, op->getOperand(0), most, divisor);
    op->getResult(0).replaceAllUsesWith(isa<arith::DivUIOp>(op) ? quotient
                                                                : rest);
    op->erase();
  }
}

ArrayAttr accy::collectSizes(gpu::GPUFuncOp kernel, int64_t indexBits) {
  expandDivisions(kernel, indexBits == 32);
  SetVector<Attribute> sizes;
  kernel.walk([&](SizeOp op) {
    if (op->use_empty())
      op.erase();
    else
      sizes.insert(op.getValue());
  });
  return ArrayAttr::get(kernel.getContext(), sizes.getArrayRef());
}

Value accy::appendParameter(LLVM::LLVMFuncOp kernel, Type type,
                            ArrayRef<NamedAttribute> attributes) {
  SmallVector<DictionaryAttr> all;
  kernel.getAllArgAttrs(all);
  all.push_back(DictionaryAttr::get(kernel.getContext(), attributes));
  Value parameter = kernel.front().addArgument(type, kernel.getLoc());
  kernel.setFunctionType(LLVM::LLVMFunctionType::get(
      kernel.getFunctionType().getReturnType(),
      llvm::to_vector(kernel.front().getArgumentTypes())));
  kernel.setAllArgAttrs(all);
  return parameter;
}

void accy::lowerSizes(LLVM::LLVMFuncOp kernel, ArrayAttr sizes) {
  DenseMap<Attribute, Value> parameters;
  for (Attribute size : sizes)
    parameters[size] =
        appendParameter(kernel, IntegerType::get(kernel.getContext(), 64));
  kernel.walk([&](SizeOp op) {
    Value value = parameters.at(op.getValue());
    OpBuilder builder(op);
    if (op.getType().isIndex())
      value =
          arith::IndexCastOp::create(builder, op.getLoc(), op.getType(), value);
    op.replaceAllUsesWith(value);
    op.erase();
  });
}

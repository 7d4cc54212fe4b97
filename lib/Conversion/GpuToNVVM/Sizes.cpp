//===- Sizes.cpp - The sizes of a call become parameters ------------------===//

#include "Accy/Dialect/Accy/Symbolic.h"
#include "Patterns.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace accy;

/// The GPU has no divider. The high word of a product with the reciprocal,
/// which the host computes, is the quotient or one less.
static std::pair<Value, Value> divide(ImplicitLocOpBuilder &builder,
                                      Value dividend, SizeOp divisor) {
  Type word = builder.getI32Type(), index = builder.getIndexType();
  Size reciprocal = Size(UINT32_MAX).floorDiv(divisor.getValue().getValue());
  Value factor = arith::TruncIOp::create(
      builder, word,
      SizeOp::create(builder, builder.getI64Type(),
                     SizeAttr::get(builder.getContext(), reciprocal)));
  Value high =
      arith::MulUIExtendedOp::create(
          builder, arith::IndexCastOp::create(builder, word, dividend), factor)
          .getHigh();
  Value quotient = arith::IndexCastOp::create(builder, index, high);
  Value rest = arith::SubIOp::create(
      builder, dividend, arith::MulIOp::create(builder, quotient, divisor));
  Value less = arith::SubIOp::create(builder, rest, divisor);
  Value isShort =
      arith::CmpIOp::create(builder, arith::CmpIPredicate::uge, rest, divisor);
  Value more = arith::AddIOp::create(
      builder, quotient, arith::ConstantIndexOp::create(builder, 1));
  return {arith::SelectOp::create(builder, isShort, more, quotient),
          arith::MinUIOp::create(builder, rest, less)};
}

static void expandDivisions(gpu::GPUFuncOp kernel, bool isNarrow) {
  kernel.walk([&](Operation *op) {
    auto divisor = isa<arith::DivUIOp, arith::RemUIOp>(op)
                       ? op->getOperand(1).getDefiningOp<SizeOp>()
                       : nullptr;
    if (!divisor || !divisor.getType().isIndex())
      return;
    ImplicitLocOpBuilder builder(op->getLoc(), op);
    // A division may have left the guard that keeps its divisor from being 0.
    if (!isNarrow) {
      Size safe = divisor.getValue().getValue().max(1);
      return op->setOperand(
          1, SizeOp::create(builder, builder.getIndexType(),
                            SizeAttr::get(op->getContext(), safe)));
    }
    auto [quotient, rest] = divide(builder, op->getOperand(0), divisor);
    op->getResult(0).replaceAllUsesWith(isa<arith::DivUIOp>(op) ? quotient
                                                                : rest);
    op->erase();
  });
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

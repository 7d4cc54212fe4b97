//===- Prepare.cpp - Rewrites within Accy, before the conversion ----------===//

#include "Accy/Conversion/AccyToLinalg.h"
#include "LoopBuilder.h"

#include "mlir/IR/PatternMatch.h"

using namespace mlir;
using namespace accy;

void accy::dissolveWorks(Operation *root) {
  IRRewriter rewriter(root->getContext());
  root->walk([&](WorkOp work) {
    if (!work.hasPureTensorSemantics())
      return;
    Operation *yield = work.getBody().front().getTerminator();
    rewriter.inlineBlockBefore(&work.getBody().front(), work,
                               work.getOperands());
    rewriter.replaceOp(work, yield->getOperands());
    rewriter.eraseOp(yield);
  });
}

Value accy::buildSumInF64(OpBuilder &builder, Operation *op, unsigned index,
                          function_ref<Value(Value)> prepare) {
  TensorBuilder b(builder, op->getLoc());
  Type f64 = builder.getF64Type();
  OperationState state(op->getLoc(), op->getName());
  state.addTypes(getTensorType(op->getResult(index)).clone(f64));
  state.addAttributes(op->getAttrs());
  // But for indices or links, operands come in runs of one for each result.
  bool hasIndices = isa<ScatterOp, FoldUpdatesOp>(op);
  unsigned position = 0;
  for (OpOperand &operand : op->getOpOperands()) {
    if (hasIndices && operand.getOperandNumber() == op->getNumResults()) {
      state.addOperands(operand.get());
    } else if (position++ % op->getNumResults() == index) {
      Value wide = b.convert(operand.get(), f64);
      state.addOperands(prepare ? prepare(wide) : wide);
    }
  }
  if (op->getNumRegions() != 0) {
    OpBuilder::InsertionGuard guard(builder);
    Block &block = addCombinerBlock(*state.addRegion(), f64, op->getLoc());
    builder.setInsertionPointToEnd(&block);
    YieldOp::create(builder, op->getLoc(),
                    b.make<AddOp>(block.getArgument(0), block.getArgument(1)));
  }
  return builder.create(state)->getResult(0);
}

void accy::reference::widenSums(Operation *root) {
  IRRewriter rewriter(root->getContext());
  root->walk([&](Operation *op) {
    bool isSum =
        isa<DotGeneralOp>(op) ||
        (isa<ReduceOp, ReduceChunksOp, ScanOp, ScanChunksOp, ScatterOp,
             FoldUpdatesOp>(op) &&
         isa_and_present<AddOp>(getSingleCombinerOp(op->getRegion(0))));
    if (!isSum)
      return;
    rewriter.setInsertionPoint(op);
    TensorBuilder b(rewriter, op->getLoc());
    Type type = getTensorType(op->getResult(0)).getElementType();
    if (isa<FloatType>(type))
      rewriter.replaceOp(op, b.convert(buildSumInF64(rewriter, op, 0), type));
    else if (isa<DotGeneralOp>(op))
      for (OpOperand &operand : op->getOpOperands())
        operand.set(b.convert(operand.get(), type));
  });
}

//===- AttentionView.h - What the ops of attention have in common ---------===//

#ifndef ACCY_DIALECT_ACCY_ATTENTIONVIEW_H
#define ACCY_DIALECT_ACCY_ATTENTIONVIEW_H

#include "Accy/Dialect/Accy/AccyOps.h"

namespace accy {

/// An accy.attention, accy.attention_parts or accy.attention_grad.
struct AttentionView {
  static bool isAttention(mlir::Operation *op) {
    return llvm::isa_and_present<AttentionOp, AttentionPartsOp,
                                 AttentionGradOp>(op);
  }
  explicit AttentionView(mlir::Operation *op);

  mlir::Value getQueries() const { return op->getOperand(0); }
  mlir::Value getKeys() const { return op->getOperand(1); }
  mlir::Value getValues() const { return op->getOperand(2); }
  mlir::OperandRange getSides() const {
    return op->getOperands().drop_front(isGradient() ? 7 : 3);
  }
  bool isGradient() const { return llvm::isa<AttentionGradOp>(op); }
  mlir::Type getElementType() const;
  std::array<int64_t, 4> getScoresShape() const {
    return {batch, group, queries, keys};
  }

  // The values of the region.
  mlir::Block &getBody() const { return op->getRegion(0).front(); }
  mlir::Value getProduct() const { return getBody().getArgument(0); }
  mlir::Block::BlockArgListType getSideArguments() const {
    return getBody().getArguments().take_back(getSides().size());
  }
  mlir::Value getScore() const { return getBody().back().getOperand(0); }
  /// Null if the weights have none.
  mlir::Value getFactor() const;
  /// The side that an argument of the region stands for, or else `value`.
  mlir::Value getSource(mlir::Value value) const;

  mlir::Operation *op;
  int64_t batch, group, queries, keys, depth, valueDepth;
  Precision precision;
};

/// The sums of the rows' weights, or ones where a call has no keys.
mlir::Value guardSums(mlir::OpBuilder &builder, AttentionOp op,
                      mlir::Value sums);

/// Replaces an op of attention with plain ops.
void expandAttention(mlir::Operation *op);

} // namespace accy

#endif // ACCY_DIALECT_ACCY_ATTENTIONVIEW_H

//===- Rules.h - The rewrites of accy-simplify ----------------------------===//

#ifndef ACCY_LIB_TRANSFORMS_SIMPLIFY_RULES_H
#define ACCY_LIB_TRANSFORMS_SIMPLIFY_RULES_H

#include "Accy/Dialect/Accy/TensorBuilder.h"

namespace accy::simplify {

/// The values that replace an op's results; none if the op stays. A rule builds
/// nothing unless it applies, and looks no further than its operands'
/// producers.
using Replacement = llvm::SmallVector<mlir::Value, 1>;

Replacement removeEmptyTensors(mlir::OpBuilder &builder, mlir::Operation *op);

// These see no empty tensors.
Replacement simplifyElementwise(mlir::OpBuilder &builder, mlir::Operation *op);
Replacement simplifyShape(mlir::OpBuilder &builder, mlir::Operation *op);
Replacement simplifyCombining(mlir::OpBuilder &builder, mlir::Operation *op);

/// One round over the loops and branches, which are rewritten in place. Says
/// whether any has changed.
bool simplifyControlFlow(mlir::Operation *root);
/// Of a loop with a condition, if constants and sizes decide them.
std::optional<Size> countTrips(LoopOp loop);

inline Replacement replaceIfSet(mlir::Value value) {
  return value ? Replacement{value} : Replacement{};
}

inline bool isEmpty(mlir::Value value) {
  auto type = llvm::dyn_cast<mlir::RankedTensorType>(value.getType());
  return type && isSupportedTensor(type) && type.getNumElements() == 0;
}

mlir::Value createEmpty(mlir::OpBuilder &builder, mlir::Value like);

} // namespace accy::simplify

#endif // ACCY_LIB_TRANSFORMS_SIMPLIFY_RULES_H

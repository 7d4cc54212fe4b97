//===- Bufferize.h - The pass that gives tensors memory -------------------===//

#ifndef ACCY_TRANSFORMS_BUFFERIZE_H
#define ACCY_TRANSFORMS_BUFFERIZE_H

#include "Accy/Dialect/Accy/AccyOps.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace accy {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "Accy/Transforms/Bufferize.h.inc"

/// Lets upstream's One-Shot Bufferize handle accy.work.
void registerBufferizationModels(mlir::DialectRegistry &registry);

/// The bytes that a slot or constant of this type takes: whole words, because
/// an atomic update of a narrow element swaps its word.
int64_t getBufferBytes(mlir::ShapedType type);

/// Gives the use a copy of its tensor, from a work just before its op.
void giveCopy(mlir::OpOperand &use);

/// Of these neighbouring variants of `count` independent works, brings those
/// together whose kernels suit each other, and marks them to be one launch.
void joinSuited(llvm::ArrayRef<WorkOp> works, size_t count);

} // namespace accy

#endif // ACCY_TRANSFORMS_BUFFERIZE_H

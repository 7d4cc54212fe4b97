//===- Steps.h - The steps of accy-bufferize ------------------------------===//

#ifndef ACCY_LIB_TRANSFORMS_BUFFERIZE_STEPS_H
#define ACCY_LIB_TRANSFORMS_BUFFERIZE_STEPS_H

#include "Accy/Transforms/Bufferize.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace accy {

/// Whether a work writes this destination only in the calls for which the works
/// that give it do not run.
bool isAlternative(mlir::OpOperand &destination);
/// Whether what the destination holds matters to the work's result.
bool isUpdated(mlir::OpOperand &destination);

/// Makes each splat constant a work, so that no file holds its elements.
void fillSplats(mlir::Block &block);

/// For some arguments, the work that is to overwrite each.
using Writers = llvm::DenseMap<mlir::Value, mlir::Operation *>;

/// Delays each writer until all others have read its argument, unless one of
/// them needs the writer's results.
void orderReadersFirst(mlir::Block &block, const Writers &writers);

/// Copies tensors until every work can write its destinations in place, and
/// each result is an argument or has a buffer of its own. A result overwrites
/// no argument but the one that `homes` has for it.
void insertCopies(mlir::func::FuncOp function,
                  llvm::ArrayRef<mlir::Value> homes);

/// Reorders the works, which are on buffers, if fewer bytes are then live.
void orderForArena(mlir::Block &block);

/// Makes independent works neighbours, and marks them to be one launch.
void shareLaunches(mlir::Block &block);

/// Replaces each memref.alloc with a view of a new last parameter.
mlir::LogicalResult packArena(mlir::func::FuncOp function);

} // namespace accy

#endif // ACCY_LIB_TRANSFORMS_BUFFERIZE_STEPS_H

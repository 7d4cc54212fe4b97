//===- TileLoops.h - Facts about loops over tiles -------------------------===//

#ifndef ACCY_BUILDERS_TILELOOPS_H
#define ACCY_BUILDERS_TILELOOPS_H

#include "mlir/Dialect/SCF/IR/SCF.h"

namespace accy::tile {

/// How a loop's global loads pass through a ring. A generator decides, and
/// writes it on the loop as `accy_tile.stages` and `accy_tile.chunk_bytes`.
struct RingShape {
  int64_t stages = 3;
  int64_t chunkBytes = 16384;

  static bool isWrittenOn(mlir::scf::ForOp loop);
  static RingShape read(mlir::scf::ForOp loop);
  void write(mlir::Operation *loop) const;
};

/// The loop whose induction variable this is. Upstream's function of the kind
/// also takes a carried value for one.
mlir::scf::ForOp getLoopOfCounter(mlir::Value value);

std::optional<int64_t> getTripCount(mlir::scf::ForOp loop);

/// The operands of `op` and of the ops in its regions that are defined outside.
llvm::SmallVector<mlir::Value> getUsedValues(mlir::Operation *op);

bool onlyReads(mlir::Operation *op);

/// Whether it is pure. So is a division by a size, whose lowering takes 0 too.
bool isRepeatable(mlir::Operation *op);

/// Whether ops that can be repeated lead from given values to `value`.
bool isComputedFrom(
    mlir::Value value, llvm::function_ref<bool(mlir::Value)> isGiven,
    llvm::function_ref<bool(mlir::Operation *)> canRepeat = isRepeatable);

/// Whether `value` can be computed for a later trip.
bool followsFromTrip(mlir::scf::ForOp loop, mlir::Value value);

/// Clones `op`, after the ops behind its operands that `mapping` lacks and that
/// `isShared` does not leave to the original.
mlir::Operation *
cloneWithOperands(mlir::OpBuilder &builder, mlir::Operation *op,
                  mlir::IRMapping &mapping,
                  llvm::function_ref<bool(mlir::Value)> isShared);

/// Erases the ops under `root` that have no effect and no user.
void eraseDeadOps(mlir::Operation *root);

} // namespace accy::tile

#endif // ACCY_BUILDERS_TILELOOPS_H

//===- Symbolic.h - The passes for programs with symbolic sizes -----------===//

#ifndef ACCY_TRANSFORMS_SYMBOLIC_H
#define ACCY_TRANSFORMS_SYMBOLIC_H

#include "Accy/Kernels/Kind.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace accy {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "Accy/Transforms/Symbolic.h.inc"

/// Makes a program that accy-bound-sizes would take into the static one of its
/// typical sizes.
void fixTypicalSizes(mlir::ModuleOp module);

/// Writes `accy.coverages` on each work of a symbolic module. On tensors these
/// are estimates, and a result of which more is needed than a caller sees gets
/// a work that copies it. On buffers they are how each is laid out.
void coverWorks(mlir::ModuleOp module);

/// Fuses weights into their dot after all, where the typical call is too narrow
/// to gain from storing them. The works are covered, and have no schedules yet.
void fuseWeightsOfNarrowCalls(mlir::ModuleOp module, DecisionLog &log);

/// Splits the works on tensors whose schedules say so, and gives the stages. A
/// work that takes sizes is split for just the calls that gain from it, and the
/// others run a whole copy that follows the stages.
mlir::FailureOr<llvm::SmallVector<WorkOp>>
splitWorks(llvm::ArrayRef<WorkOp> works, Target target);

/// Gives a stage that has no schedule the best one for the calls it runs in.
mlir::LogicalResult scheduleStage(WorkOp stage, Target target);

} // namespace accy

#endif // ACCY_TRANSFORMS_SYMBOLIC_H

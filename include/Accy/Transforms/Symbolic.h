//===- Symbolic.h - The passes for programs with symbolic sizes -----------===//

#ifndef ACCY_TRANSFORMS_SYMBOLIC_H
#define ACCY_TRANSFORMS_SYMBOLIC_H

#include "Accy/Dialect/Accy/AccyOps.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace accy {

struct PlannedWork;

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

/// As `plan.split()`. If some calls need too few parts to gain, those skip
/// these works, and run a copy of the whole one that follows them.
mlir::FailureOr<llvm::SmallVector<WorkOp>>
splitForLongCalls(const PlannedWork &plan);

} // namespace accy

#endif // ACCY_TRANSFORMS_SYMBOLIC_H

//===- Symbolic.h - The passes for programs with symbolic sizes -----------===//

#ifndef ACCY_TRANSFORMS_SYMBOLIC_H
#define ACCY_TRANSFORMS_SYMBOLIC_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace accy {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "Accy/Transforms/Symbolic.h.inc"

/// Makes a program that accy-bound-sizes would take into the static one of its
/// typical sizes.
void fixTypicalSizes(mlir::ModuleOp module);

} // namespace accy

#endif // ACCY_TRANSFORMS_SYMBOLIC_H

//===- Fitting.h - The steps of accy-fit-sizes ----------------------------===//

#ifndef ACCY_LIB_TRANSFORMS_SYMBOLIC_FITTING_H
#define ACCY_LIB_TRANSFORMS_SYMBOLIC_FITTING_H

#include "Accy/Support/ModuleTarget.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace accy::symbolic {

/// Gives each view of the arena a place that follows the sizes of a call.
void layOutArena(mlir::func::FuncOp function);

/// Replaces each work by its variants, of which a call runs one.
mlir::LogicalResult addVariants(mlir::func::FuncOp function, Target target);

} // namespace accy::symbolic

#endif // ACCY_LIB_TRANSFORMS_SYMBOLIC_FITTING_H

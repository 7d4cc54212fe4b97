//===- Estimates.h - How much work a stage has before it ------------------===//

#ifndef ACCY_LIB_COMPILER_ESTIMATES_H
#define ACCY_LIB_COMPILER_ESTIMATES_H

#include "mlir/IR/BuiltinOps.h"

namespace accy {

/// One for each op, and one for each 1,024 elements of a constant.
uint64_t countOps(mlir::ModuleOp module);

/// As `countOps`, but nothing for a static program.
uint64_t countSymbolicOps(mlir::ModuleOp module);

/// As `countOps`, for the largest function once its calls are inlined. This
/// takes linear time even where the result is exponential, and saturates.
uint64_t countInlinedOps(mlir::ModuleOp module);

/// One for each launch. Each distinct work adds its ops, once for each element
/// that its schedule has a thread hold.
uint64_t countKernelOps(mlir::ModuleOp module);

/// As `countOps`, but an op on tiles counts for each element that a thread
/// holds.
uint64_t countThreadOps(mlir::ModuleOp module);

} // namespace accy

#endif // ACCY_LIB_COMPILER_ESTIMATES_H

//===- Demand.h - Which elements of each tensor a call needs --------------===//
//
// From the results' sizes backward. Where an op's needs are not known, all of
// its operand counts as needed: the program is then as right, and only slower.
//
//===----------------------------------------------------------------------===//

#ifndef ACCY_ANALYSIS_DEMAND_H
#define ACCY_ANALYSIS_DEMAND_H

#include "Accy/Dialect/Accy/Symbolic.h"

namespace accy {

/// What is needed of a tensor in a work's body, for the coverages that the work
/// gives its outputs. It is whole if the work has none, and outside a work.
Coverage getDemand(mlir::Value tensor);
/// What is needed of any of these tensors, which have as many elements.
Coverage getDemand(mlir::ValueRange tensors);
/// That of some dimensions, joined in this order.
Coverage getDemand(mlir::Value tensor, llvm::ArrayRef<int64_t> dimensions);

/// What the buffer behind an argument of a work's body holds.
Coverage getStorage(mlir::Value argument);

/// What a typical call moves of such an argument.
int64_t countTypicalBytes(mlir::Value argument);

/// Whether the work's kernel would take any size.
bool takesSizes(WorkOp work);

} // namespace accy

#endif // ACCY_ANALYSIS_DEMAND_H

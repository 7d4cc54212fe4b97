//===- PlanSizes.h - Sizes as the expressions of a plan -------------------===//

#ifndef ACCY_LIB_COMPILER_PLANSIZES_H
#define ACCY_LIB_COMPILER_PLANSIZES_H

#include "Accy/Dialect/Accy/Symbolic.h"
#include "Accy/Runtime/Plan.h"

namespace accy {

/// Gives the plan the symbols, the sizes and the requirements of a signature.
/// Fails if that has other arguments or results.
mlir::LogicalResult addSignature(runtime::Plan &plan,
                                 const Signature &signature);

/// A symbol goes by its name. The plan's verifier refuses one that it lacks.
runtime::Expression getExpression(const runtime::Plan &plan, const Size &size);
std::vector<runtime::Expression> getExpressions(const runtime::Plan &plan,
                                                llvm::ArrayRef<Size> sizes);

} // namespace accy

#endif // ACCY_LIB_COMPILER_PLANSIZES_H

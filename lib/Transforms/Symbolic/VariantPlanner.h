//===- VariantPlanner.h - Which variants a work gets ----------------------===//

#ifndef ACCY_LIB_TRANSFORMS_SYMBOLIC_VARIANTPLANNER_H
#define ACCY_LIB_TRANSFORMS_SYMBOLIC_VARIANTPLANNER_H

#include "Narrowing.h"

namespace accy::symbolic {

struct Variant {
  Narrowing narrowing;
  Schedule schedule;
  /// 1 where it runs, and else 0.
  Size when = 1;
};
using Variants = llvm::SmallVector<Variant, 0>;

/// Each call that the work runs for takes one of them.
mlir::FailureOr<Variants> planVariants(WorkOp work, Target target);

} // namespace accy::symbolic

#endif // ACCY_LIB_TRANSFORMS_SYMBOLIC_VARIANTPLANNER_H

//===- Launches.h - The works that are one launch -------------------------===//

#ifndef ACCY_ANALYSIS_LAUNCHES_H
#define ACCY_ANALYSIS_LAUNCHES_H

#include "Accy/Analysis/IndexSpace.h"
#include "Accy/Dialect/Accy/AccyOps.h"

namespace accy {

/// All that `accy.joins_next` ties to a work, and itself, in their order.
llvm::SmallVector<WorkOp> getLaunchMembers(WorkOp work);

/// 1 in the calls that a work or a launch runs for, and else 0.
Size getCondition(mlir::Operation *op);
/// Makes the work run only where `when`, which is 0 or 1, is also 1.
void requireCondition(WorkOp work, const Size &when);
/// That of `accy.key_range`, if the work has one.
std::optional<Interval> getKeyRange(WorkOp work);

} // namespace accy

#endif // ACCY_ANALYSIS_LAUNCHES_H

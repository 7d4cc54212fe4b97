//===- Launches.h - The works that are one launch -------------------------===//

#ifndef ACCY_ANALYSIS_LAUNCHES_H
#define ACCY_ANALYSIS_LAUNCHES_H

#include "Accy/Dialect/Accy/AccyOps.h"

namespace accy {

/// All that `accy.joins_next` ties to a work, and itself, in their order.
llvm::SmallVector<WorkOp> getLaunchMembers(WorkOp work);

} // namespace accy

#endif // ACCY_ANALYSIS_LAUNCHES_H

//===- ExpandWorks.cpp - The accy-expand-works pass -----------------------===//

#include "Accy/Kernels/Kind.h"
#include "Accy/Transforms/Passes.h"
#include "Accy/Transforms/Symbolic.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace accy {
#define GEN_PASS_DEF_EXPANDWORKSPASS
#include "Accy/Transforms/Passes.h.inc"
} // namespace accy

using namespace mlir;
using namespace accy;

static LogicalResult expand(ModuleOp module, ArrayRef<WorkOp> works,
                            Target target) {
  SmallVector<WorkOp> stages;
  for (WorkOp work : works) {
    FailureOr<PlannedWork> plan = PlannedWork::get(work, target);
    if (failed(plan))
      return failure();
    if (!plan->shape->needsSplitting(plan->schedule))
      continue;
    FailureOr<SmallVector<WorkOp>> own = splitForLongCalls(*plan);
    if (failed(own))
      return failure();
    stages.append(*own);
  }
  if (!stages.empty())
    coverWorks(module);
  for (WorkOp stage : stages) {
    FailureOr<PlannedWork> own = PlannedWork::get(stage, target);
    if (failed(own))
      return failure();
    stage.setScheduleAttr(own->schedule.getAttribute(stage.getContext()));
  }
  return success();
}

namespace {
struct ExpandWorksPass : accy::impl::ExpandWorksPassBase<ExpandWorksPass> {
  void runOnOperation() override {
    std::optional<Target> target = Target::find(getOperation());
    if (!target)
      return signalPassFailure();
    SmallVector<WorkOp> works;
    getOperation().walk([&](WorkOp work) {
      if (Schedule::find(work).value_or(Schedule()).splits &&
          work->getNumResults() > 0)
        works.push_back(work);
    });
    if (failed(expand(getOperation(), works, *target)))
      signalPassFailure();
  }
};
} // namespace

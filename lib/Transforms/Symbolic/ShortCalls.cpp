//===- ShortCalls.cpp - A split that only long calls take -----------------===//
//
// The works of the split and a copy of the whole work run for opposite calls.
// The copy comes last and has the split's results as its destinations, so both
// write the same buffers.
//
//===----------------------------------------------------------------------===//

#include "Narrowing.h"

#include "Accy/Analysis/Launches.h"
#include "Accy/Kernels/Trials.h"
#include "Accy/Support/AttributeNames.h"
#include "Accy/Transforms/Symbolic.h"

using namespace mlir;
using namespace accy;
using namespace accy::symbolic;

namespace {
struct Unsplit {
  /// 1 for the calls that take it, and else 0.
  Size when = 0;
  Schedule schedule;
};
} // namespace

/// It takes the calls of one part, and of twice as many for as long as the cost
/// model would not split those.
static FailureOr<Unsplit> planUnsplit(const PlannedWork &plan) {
  Size parts = plan.shape->countUsefulParts(plan.schedule);
  Unsplit unsplit;
  for (int64_t most = 1;
       most < parts.getBound() && (most == 1 || most < parts.getTypical());
       most *= 2) {
    Size when = (Size(most) - parts).isNotNegative();
    if (when == 0)
      continue;
    FailureOr<NarrowedWork> copy =
        NarrowedWork::get(plan.work, Narrowing::assume(when));
    if (failed(copy))
      return failure();
    Candidates candidates =
        getCandidates(copy->work, *copy->shape, plan.target);
    auto splits = [](const Candidate &each) { return each.schedule.splits; };
    if (candidates.empty() || (most > 1 && splits(candidates[0])))
      break;
    llvm::erase_if(candidates, splits);
    if (failed(tryCandidates(copy->work, copy->shape, plan.target, candidates)))
      return failure();
    if (!candidates.empty())
      unsplit = {when, candidates[0].schedule};
  }
  return unsplit;
}

FailureOr<SmallVector<WorkOp>>
accy::splitForLongCalls(const PlannedWork &plan) {
  WorkOp work = plan.work;
  FailureOr<Unsplit> unsplit =
      work->hasAttr(kWhenAttrName) ? Unsplit() : planUnsplit(plan);
  if (failed(unsplit))
    return failure();
  if (unsplit->when == 0)
    return plan.split();

  OpBuilder builder(work);
  builder.setInsertionPointAfter(work);
  auto whole = cast<WorkOp>(builder.clone(*work));
  work->replaceAllUsesWith(whole);
  whole.getOutputsMutable().assign(work.getResults());
  whole.setScheduleAttr(unsplit->schedule.getAttribute(work.getContext()));
  requireCondition(whole, unsplit->when);
  SmallVector<WorkOp> stages = plan.split();
  for (WorkOp stage : stages)
    requireCondition(stage, 1 - unsplit->when);
  return stages;
}

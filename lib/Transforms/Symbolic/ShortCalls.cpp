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

static bool splits(const Candidate &candidate) {
  return candidate.schedule.splits > 0;
}

/// 1 for the calls of one part, and of twice as many for as long as the cost
/// model would not split those. Otherwise 0.
static FailureOr<Size> findShortCalls(const PlannedWork &plan) {
  Size parts = plan.shape->countUsefulParts(plan.schedule);
  auto haveAtMost = [&](int64_t most) {
    return (most - parts).isNotNegative();
  };
  int64_t most = 1;
  for (; 2 * most < parts.getTypical(); most *= 2) {
    if (haveAtMost(2 * most) == 0)
      continue;
    // Odd rows are slow enough to be split early, but most calls have none.
    Narrowing narrowing = Narrowing::assume(haveAtMost(2 * most));
    for (const Symbol &symbol : parts.getSymbols())
      if (Narrowing aligned = narrowing; aligned.align(symbol, kLongestVector))
        narrowing = aligned;
    FailureOr<NarrowedWork> copy = NarrowedWork::get(plan.work, narrowing);
    if (failed(copy))
      return failure();
    Candidates candidates =
        getCandidates(copy->work, *copy->shape, plan.target);
    if (candidates.empty() || splits(candidates[0]))
      break;
  }
  return haveAtMost(most).isConstant() ? 0 : haveAtMost(most);
}

/// The best candidates that do not split, for the calls of `when`.
static FailureOr<Candidates> listUnsplit(const PlannedWork &plan,
                                         const Size &when) {
  FailureOr<NarrowedWork> copy =
      NarrowedWork::get(plan.work, Narrowing::assume(when));
  if (failed(copy))
    return failure();
  requireCondition(copy->work, when);
  Candidates candidates = getCandidates(copy->work, *copy->shape, plan.target);
  llvm::erase_if(candidates, splits);
  if (failed(tryCandidates(copy->work, copy->shape, plan.target, candidates)))
    return failure();
  return candidates;
}

FailureOr<SmallVector<WorkOp>>
accy::splitForLongCalls(const PlannedWork &plan) {
  WorkOp work = plan.work;
  if (work->hasAttr(kWhenAttrName))
    return work.emitOpError("cannot be split, since it has ") << kWhenAttrName;
  FailureOr<Size> isShort = findShortCalls(plan);
  if (failed(isShort))
    return failure();
  FailureOr<Candidates> candidates =
      *isShort == 0 ? Candidates() : listUnsplit(plan, *isShort);
  if (failed(candidates))
    return failure();
  if (candidates->empty())
    return plan.split();

  OpBuilder builder(work);
  builder.setInsertionPointAfter(work);
  auto whole = cast<WorkOp>(builder.clone(*work));
  work->replaceAllUsesWith(whole);
  whole.getOutputsMutable().assign(work.getResults());
  whole.setScheduleAttr(
      candidates->front().schedule.getAttribute(work.getContext()));
  requireCondition(whole, *isShort);
  SmallVector<WorkOp> stages = plan.split();
  for (WorkOp stage : stages)
    requireCondition(stage, 1 - *isShort);
  return stages;
}

//===- Variants.cpp - Other kernels for other sizes -----------------------===//
//
// A variant is a copy of a work whose symbols are declared more narrowly: with
// a lower bound, another typical size, or a divisor. It is then scheduled and
// emitted as any work is, and runs only for calls that meet those declarations.
//
//===----------------------------------------------------------------------===//

#include "Fitting.h"
#include "VariantPlanner.h"

#include "Accy/Analysis/Demand.h"
#include "Accy/Analysis/Launches.h"
#include "Accy/Support/AttributeNames.h"
#include "Accy/Transforms/Bufferize.h"

using namespace mlir;
using namespace accy;
using namespace accy::symbolic;

/// Narrower symbols can leave a work nothing to do, and no grid may be empty.
static bool isIdle(WorkOp work, Target target) {
  if (llvm::none_of(work.getBody().getArguments(), [](Value argument) {
        return getStorage(argument).count().getBound() == 0;
      }))
    return false;
  FailureOr<PlannedWork> plan = PlannedWork::get(work, target);
  return succeeded(plan) && plan->describe().blocks == 0;
}

static SmallVector<WorkOp> replaceWork(WorkOp work, const Variants &variants,
                                       Target target) {
  OpBuilder builder(work);
  SmallVector<WorkOp> copies;
  for (const Variant &variant : variants) {
    WorkOp copy = copies.emplace_back(cast<WorkOp>(builder.clone(*work)));
    variant.narrowing.applyTo(copy);
    copy.setScheduleAttr(variant.schedule.getAttribute(work.getContext()));
    if (variant.when != 1)
      copy->setAttr(kWhenAttrName,
                    getSizeAttr(work.getContext(), variant.when));
    if (isIdle(copy, target))
      copies.pop_back_val().erase();
  }
  work.erase();
  return copies;
}

LogicalResult symbolic::addVariants(func::FuncOp function, Target target) {
  SmallVector<SmallVector<WorkOp>> launches;
  std::map<std::pair<std::string, Size>, Variants> planned;
  DenseMap<Operation *, const Variants *> variantsOf;
  auto planWork = [&](WorkOp work) -> WalkResult {
    if (launches.empty() || !llvm::is_contained(launches.back(), work))
      launches.push_back(getLaunchMembers(work));
    if (!takesSizes(work))
      return WalkResult::skip();
    auto [entry, isNew] =
        planned.try_emplace({hashWithPeers(work), getCondition(work)});
    variantsOf[work] = &entry->second;
    if (!isNew)
      return WalkResult::skip();
    FailureOr<Variants> variants = planVariants(work, target);
    if (failed(variants))
      return WalkResult::interrupt();
    entry->second = std::move(*variants);
    return WalkResult::skip();
  };
  if (function.walk<WalkOrder::PreOrder>(planWork).wasInterrupted())
    return failure();

  for (ArrayRef<WorkOp> members : launches) {
    SmallVector<WorkOp> all;
    for (WorkOp work : members) {
      if (const Variants *variants = variantsOf.lookup(work))
        all.append(replaceWork(work, *variants, target));
      else
        all.push_back(work);
    }
    if (members.size() > 1)
      joinSuited(all, members.size());
  }
  return success();
}

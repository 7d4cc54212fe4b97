//===- SplitCalls.cpp - A split that only some calls take -----------------===//
//
// A call gains nothing from a split if it is *short*, and so has few parts, or
// *broad*, and so has blocks enough without. Those run a copy of the whole
// work. The copies come last and have the split's results as their
// destinations, so all write the same buffers.
//
//===----------------------------------------------------------------------===//

#include "NarrowForms.h"

#include "Accy/Analysis/Demand.h"
#include "Accy/Analysis/Launches.h"
#include "Accy/Dialect/Accy/Symbolic.h"
#include "Accy/Kernels/Trials.h"
#include "Accy/Support/AttributeNames.h"
#include "Accy/Transforms/Symbolic.h"

using namespace mlir;
using namespace accy;
using namespace accy::symbolic;

static constexpr int64_t kLeastBreadth = 16, kMostBreadth = 1024;
/// A split that the typical call does not take must save so much in another.
static constexpr double kLeastSavedSeconds = 1e-6;

namespace {
struct Form {
  Schedule schedule;
  /// 1 for its calls, and else 0.
  Size when = 1;
};

/// Which calls of a work take a split, and what the others run.
struct Division {
  std::optional<Form> split = std::nullopt;
  /// The typical sizes that the split's schedule is for.
  Narrowing lengthened = {};
  /// A dot's scratch is only for the breadth of the split's calls.
  std::optional<Interval> keyRange = std::nullopt;
  SmallVector<Form, 2> wholes = {};
};

class Divider {
public:
  explicit Divider(const PlannedWork &plan)
      : plan(plan), sizes(plan.shape->getSplitSizes()),
        mostBreadth(sizes.breadth.getBound()) {
    if (std::optional<Interval> range = getKeyRange(plan.work))
      mostBreadth = std::min(mostBreadth, range->high);
  }
  FailureOr<Division> run();

private:
  Size isAtMost(int64_t breadth) const {
    return breadth >= mostBreadth ? 1
                                  : (breadth - sizes.breadth).isNotNegative();
  }
  Narrowing narrow(int64_t breadth) const;
  FailureOr<Candidates> list(const Narrowing &narrowing,
                             function_ref<bool(Schedule)> isWanted = nullptr,
                             const Size &when = 1) const;
  FailureOr<int64_t> findNarrowest(int64_t least, int64_t most) const;
  FailureOr<int64_t> findBroadest(int64_t first) const;
  FailureOr<Size> findShortCalls(const Schedule &schedule, int64_t breadth);
  FailureOr<bool> addWhole(const Size &when);
  LogicalResult confineOwnSplit();
  LogicalResult addSplit();

  const PlannedWork &plan;
  SplitSizes sizes;
  int64_t mostBreadth;
  Division division;
};
} // namespace

static bool splits(const Schedule &schedule) { return schedule.splits > 0; }

static int64_t roundUpBreadth(int64_t breadth) {
  return static_cast<int64_t>(
      llvm::PowerOf2Ceil(std::max(breadth, kLeastBreadth)));
}

/// For the calls up to this breadth, of which the broadest is typical.
Narrowing Divider::narrow(int64_t breadth) const {
  Narrowing narrowing = division.lengthened;
  if (sizes.breadth.isConstant())
    return narrowing;
  narrowing.approach(sizes.breadth, breadth);
  narrowing.restrict(isAtMost(breadth));
  if (plan.schedule.tileK && breadth < mostBreadth)
    narrowing.keyRange = {1, breadth};
  return narrowing;
}

/// Cheapest first. With `isWanted`, just those, of which the first is built to
/// see if it fits.
FailureOr<Candidates> Divider::list(const Narrowing &narrowing,
                                    function_ref<bool(Schedule)> isWanted,
                                    const Size &when) const {
  FailureOr<NarrowedWork> copy = NarrowedWork::get(plan.work, narrowing);
  if (failed(copy))
    return failure();
  requireCondition(copy->work, when);
  Candidates candidates = getCandidates(copy->work, *copy->shape, plan.target);
  if (!isWanted)
    return candidates;
  llvm::erase_if(candidates,
                 [&](Candidate each) { return !isWanted(each.schedule); });
  if (failed(tryCandidates(copy->work, copy->shape, plan.target, candidates)))
    return failure();
  return candidates;
}

/// The first doubling at which a split saves much, or 0 if none does.
FailureOr<int64_t> Divider::findNarrowest(int64_t least, int64_t most) const {
  for (int64_t breadth = least; breadth <= std::min(most, kMostBreadth);
       breadth *= 2) {
    FailureOr<Candidates> candidates = list(narrow(breadth));
    if (failed(candidates))
      return failure();
    auto *whole = llvm::find_if(
        *candidates, [](Candidate each) { return !splits(each.schedule); });
    if (whole != candidates->end() &&
        whole->seconds > candidates->front().seconds + kLeastSavedSeconds)
      return breadth;
  }
  return 0;
}

/// Doubles the breadth for as long as the cost model would split it.
FailureOr<int64_t> Divider::findBroadest(int64_t first) const {
  int64_t breadth = first;
  for (; breadth < mostBreadth; breadth *= 2) {
    FailureOr<Candidates> candidates = list(narrow(2 * breadth));
    if (failed(candidates))
      return failure();
    if (candidates->empty() || !splits(candidates->front().schedule))
      break;
  }
  return breadth;
}

/// 1 for the calls of one part, and of twice as many for as long as the cost
/// model would not split those. Otherwise 0.
FailureOr<Size> Divider::findShortCalls(const Schedule &schedule,
                                        int64_t breadth) {
  FailureOr<NarrowedWork> copy =
      NarrowedWork::get(plan.work, division.lengthened);
  if (failed(copy))
    return failure();
  Size parts = copy->shape->countUsefulParts(schedule);
  auto haveAtMost = [&](int64_t most) {
    return (most - parts).isNotNegative();
  };
  int64_t most = 1;
  for (; 2 * most < parts.getTypical(); most *= 2) {
    if (haveAtMost(2 * most) == 0)
      continue;
    // Odd rows are slow enough to be split early, but most calls have none.
    Narrowing narrowing = Narrowing::assume(
        haveAtMost(2 * most), breadth ? narrow(breadth) : Narrowing());
    for (const Symbol &symbol : parts.getSymbols())
      if (Narrowing aligned = narrowing; aligned.align(symbol, kLongestVector))
        narrowing = aligned;
    FailureOr<Candidates> candidates = list(narrowing);
    if (failed(candidates))
      return failure();
    if (candidates->empty() || splits(candidates->front().schedule))
      break;
  }
  return haveAtMost(most).isConstant() ? 0 : haveAtMost(most);
}

/// Says whether it could.
FailureOr<bool> Divider::addWhole(const Size &when) {
  if (when == 0)
    return false;
  FailureOr<Candidates> candidates =
      list(Narrowing::assume(when), std::not_fn(splits), when);
  if (failed(candidates))
    return failure();
  if (!candidates->empty())
    division.wholes.push_back({candidates->front().schedule, when});
  return !candidates->empty();
}

LogicalResult Divider::confineOwnSplit() {
  Size when = 1;
  if (int64_t typical = sizes.breadth.getTypical(); mostBreadth > 2 * typical) {
    FailureOr<int64_t> breadth = findBroadest(roundUpBreadth(typical));
    FailureOr<bool> hasBroad =
        failed(breadth) ? FailureOr<bool>() : addWhole(1 - isAtMost(*breadth));
    if (failed(hasBroad))
      return failure();
    if (*hasBroad) {
      when = isAtMost(*breadth);
      division.keyRange = narrow(*breadth).keyRange;
    }
  }
  FailureOr<Size> isShort = findShortCalls(plan.schedule, /*breadth=*/0);
  FailureOr<bool> hasShort =
      failed(isShort) ? FailureOr<bool>() : addWhole(when * *isShort);
  if (failed(hasShort))
    return failure();
  division.split = {plan.schedule, *hasShort ? when * (1 - *isShort) : when};
  return success();
}

/// For calls that are narrower or longer than the typical one.
LogicalResult Divider::addSplit() {
  bool isLonger = false;
  for (const Symbol &symbol : sizes.length.getSymbols())
    if (symbol.bound > 2 * symbol.typical &&
        !llvm::is_contained(sizes.breadth.getSymbols(), symbol)) {
      division.lengthened[symbol].typical = roundDown(symbol.bound, symbol);
      isLonger = true;
    }
  int64_t least = roundUpBreadth(sizes.breadth.getLeast());
  FailureOr<int64_t> narrowest =
      findNarrowest(least, isLonger ? std::max(mostBreadth, least)
                                    : sizes.breadth.getTypical() - 1);
  if (failed(narrowest) || *narrowest == 0)
    return LogicalResult(narrowest);
  FailureOr<int64_t> broadest = findBroadest(*narrowest);
  if (failed(broadest))
    return failure();

  // Parts keep their size, which so must suit the narrowest call. But a dot's
  // variants choose their own, within the scratch that this schedule gets.
  int64_t breadth = plan.schedule.tileK ? *broadest : *narrowest;
  // The parts of an atomic reduction have no size but by the typical length.
  FailureOr<Candidates> candidates =
      list(narrow(breadth), [&](Schedule schedule) {
        return splits(schedule) &&
               !(isLonger && schedule.atomic && !schedule.tileK);
      });
  if (failed(candidates) || candidates->empty())
    return LogicalResult(candidates);
  Schedule schedule = candidates->front().schedule;
  FailureOr<Size> isShort = findShortCalls(schedule, *narrowest);
  if (failed(isShort))
    return failure();
  *isShort = isShort->substitute(division.lengthened.undo());
  Size isNarrow = isAtMost(*broadest);
  if (*narrowest > least)
    isNarrow = isNarrow * (1 - isAtMost(*narrowest / 2));
  Size when = isNarrow * (1 - *isShort), others = 1 - isNarrow;

  // The typical call keeps its schedule, which tuning may have chosen.
  if (when.getTypical() != 0)
    when = when * (sizes.length - sizes.length.getTypical() - 1)
                      .max(sizes.breadth.getTypical() - sizes.breadth * 2)
                      .isNotNegative();
  if (when.isConstant() || when.getTypical() != 0)
    return success();
  FailureOr<bool> hasShort =
      addWhole(isNarrow.getTypical() == 0 ? isNarrow * *isShort : 0);
  if (failed(hasShort))
    return failure();
  division.split = {schedule, when};
  division.keyRange = narrow(*broadest).keyRange;
  division.wholes.push_back({plan.schedule, *hasShort ? others : 1 - when});
  return success();
}

FailureOr<Division> Divider::run() {
  if (failed(splits(plan.schedule) ? confineOwnSplit() : addSplit()))
    return failure();
  return division;
}

/// Gives the works of the split.
static FailureOr<SmallVector<WorkOp>> carryOut(const PlannedWork &plan,
                                               const Division &division,
                                               const NarrowForm *narrow) {
  WorkOp work = plan.work, last = work;
  MLIRContext *context = work.getContext();
  OpBuilder builder(work);
  for (const Form &form : division.wholes) {
    builder.setInsertionPointAfter(last);
    auto whole = cast<WorkOp>(builder.clone(*work));
    last->replaceAllUsesWith(whole);
    whole.getOutputsMutable().assign(last.getResults());
    whole.setScheduleAttr(form.schedule.getAttribute(context));
    requireCondition(whole, form.when);
    if (narrow)
      narrow->confine(whole);
    last = whole;
  }
  Narrowing narrowing = division.lengthened;
  narrowing.keyRange = division.keyRange;
  narrowing.applyTo(work);
  work.setScheduleAttr(division.split->schedule.getAttribute(context));
  FailureOr<PlannedWork> own = PlannedWork::get(work, plan.target);
  if (failed(own))
    return failure();
  SmallVector<WorkOp> stages = own->split();
  for (WorkOp stage : stages) {
    division.lengthened.undo().applyTo(stage);
    requireCondition(stage, division.split->when);
    if (narrow)
      narrow->confine(stage);
  }
  return stages;
}

FailureOr<SmallVector<WorkOp>> accy::splitWorks(ArrayRef<WorkOp> works,
                                                Target target) {
  FailureOr<NarrowForms> forms = addNarrowForms(works, target);
  if (failed(forms))
    return failure();
  SmallVector<WorkOp> all(works);
  DenseMap<Operation *, const NarrowForm *> unconfined;
  for (const NarrowForm &form : *forms) {
    all.push_back(form.work);
    unconfined[form.work] = &form;
  }

  // All are decided first, since a split hides a dot from its siblings.
  llvm::StringMap<Division> divisions;
  SmallVector<std::pair<PlannedWork, const Division *>, 0> divided;
  for (WorkOp work : all) {
    bool isSplit = splits(Schedule::find(work).value_or(Schedule()));
    if (!isSplit &&
        !(work.getScheduleAttr() && takesSizes(work) && mayHaveForms(work)))
      continue;
    FailureOr<PlannedWork> plan = PlannedWork::get(work, target);
    if (failed(plan))
      return failure();
    if (isSplit && !plan->shape->needsSplitting(plan->schedule))
      continue;
    if (work->hasAttr(kWhenAttrName))
      return work.emitOpError("cannot be split, since it has ")
             << kWhenAttrName;
    auto [entry, isNew] = divisions.try_emplace(hashWithPeers(work));
    if (isNew) {
      FailureOr<Division> division =
          takesSizes(work) ? Divider(*plan).run()
                           : Division{.split = Form{plan->schedule}};
      if (failed(division))
        return failure();
      entry->second = *division;
    }
    if (entry->second.split)
      divided.emplace_back(*plan, &entry->second);
  }
  SmallVector<WorkOp> stages;
  for (auto &[plan, division] : divided) {
    const NarrowForm *narrow = unconfined.lookup(plan.work);
    unconfined.erase(plan.work);
    FailureOr<SmallVector<WorkOp>> own = carryOut(plan, *division, narrow);
    if (failed(own))
      return failure();
    stages.append(*own);
  }
  for (const NarrowForm *form : llvm::make_second_range(unconfined))
    form->confine(form->work);
  return stages;
}

LogicalResult accy::scheduleStage(WorkOp stage, Target target) {
  FailureOr<NarrowedWork> copy =
      NarrowedWork::get(stage, Narrowing::assume(getCondition(stage)));
  FailureOr<PlannedWork> plan = failed(copy)
                                    ? FailureOr<PlannedWork>()
                                    : PlannedWork::get(copy->work, target);
  if (succeeded(plan))
    stage.setScheduleAttr(plan->schedule.getAttribute(stage.getContext()));
  return LogicalResult(plan);
}

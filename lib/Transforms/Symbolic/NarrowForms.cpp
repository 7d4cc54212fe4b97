//===- NarrowForms.cpp - Other works for the calls of few rows ------------===//

#include "NarrowForms.h"

#include "Accy/Analysis/Demand.h"
#include "Accy/Analysis/Fingerprint.h"
#include "Accy/Analysis/Launches.h"
#include "Accy/Kernels/Trials.h"
#include "Accy/Support/AttributeNames.h"
#include "Accy/Transforms/RegisterUsage.h"
#include "Accy/Transforms/Symbolic.h"

using namespace mlir;
using namespace accy;
using namespace accy::symbolic;

bool symbolic::mayHaveForms(WorkOp work) {
  return work->getNumResults() > 0 && !work->hasAttr(kWhenAttrName) &&
         llvm::all_of(work.getOutputArguments(),
                      std::mem_fn(&Value::use_empty));
}

void NarrowForm::confine(WorkOp part) const {
  narrowing.undo().applyTo(part);
  requireCondition(part, getCondition());
}

/// The works that an FFN is made of, if some calls are faster with those.
static NarrowForms separate(WorkOp work, Target target) {
  int64_t most = 0;
  for (Operation &op : work.getBody().front())
    if (auto rows = op.getAttrOfType<IntegerAttr>(kFusesPastAttrName))
      most = rows.getInt();
  if (most == 0 || work.getKind() != WorkKind::Ffn || !mayHaveForms(work))
    return {};
  QuietTrial quiet(work.getContext());
  AnalyzedWork shape = analyzeWork(work);
  if (failed(shape))
    return {};
  Size breadth = (*shape)->getSplitSizes().breadth;
  if ((most - breadth).isNotNegative().isConstant())
    return {};
  auto copy = cast<WorkOp>(OpBuilder(work).clone(*work));
  SmallVector<WorkOp> stages =
      PlannedWork{copy, target, *analyzeWork(copy), {}}.split();
  if (llvm::any_of(stages,
                   [](WorkOp stage) { return failed(analyzeWork(stage)); })) {
    llvm::for_each(llvm::reverse(stages), eraseWithDestinations);
    return {};
  }
  setDestinations(work, stages.back().getResults());
  NarrowForms forms;
  for (WorkOp stage : stages)
    forms.push_back({stage, breadth, most});
  requireCondition(work, 1 - forms[0].getCondition());
  return forms;
}

FailureOr<NarrowForms> symbolic::addNarrowForms(ArrayRef<WorkOp> works,
                                                Target target) {
  NarrowForms forms;
  for (WorkOp work : works) {
    if (std::optional<NarrowForm> form = fuseStoredWeights(work))
      forms.push_back(*form);
    else
      forms.append(separate(work, target));
  }
  if (!forms.empty())
    coverWorks(works[0]->getParentOfType<ModuleOp>());
  for (NarrowForm &form : forms) {
    form.narrowing.approach(form.breadth, form.most);
    form.narrowing.restrict(form.getCondition());
    if (form.work.getKind() == WorkKind::DotGeneral)
      form.narrowing.keyRange = {1, form.most};
    form.narrowing.applyTo(form.work);
  }
  // Only now does each see its siblings.
  llvm::StringMap<Attribute> schedules;
  for (NarrowForm &form : forms) {
    Attribute &schedule = schedules[hashCanonicalForm(form.work)];
    if (!schedule) {
      AnalyzedWork shape = analyzeWork(form.work);
      if (failed(shape))
        return failure();
      Candidates candidates = getCandidates(form.work, **shape, target);
      if (failed(tryCandidates(form.work, *shape, target, candidates)))
        return failure();
      schedule =
          candidates.front().schedule.getAttribute(form.work.getContext());
    }
    form.work.setScheduleAttr(cast<DictionaryAttr>(schedule));
  }
  return forms;
}

//===- Schedule.cpp - The accy-schedule pass ------------------------------===//

#include "Tuning.h"

#include "Accy/Analysis/Fingerprint.h"
#include "Accy/Dialect/Accy/Symbolic.h"
#include "Accy/Dialect/Tile/TileOps.h"
#include "Accy/Kernels/Trials.h"
#include "Accy/Support/AttributeNames.h"
#include "Accy/Support/OptionFlags.h"
#include "Accy/Transforms/Passes.h"
#include "Accy/Transforms/Prepare.h"
#include "Accy/Transforms/Regions.h"
#include "Accy/Transforms/Symbolic.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace accy {
#define GEN_PASS_DEF_SCHEDULEPASS
#include "Accy/Transforms/Passes.h.inc"
} // namespace accy

using namespace mlir;
using namespace accy;

namespace {
class Chooser {
public:
  Chooser(ModuleOp module, const Planning &planning)
      : planning(planning), list(module) {}

  LogicalResult choose(WorkOp work);

  Tuning tuning;

private:
  const Planning &planning;
  CandidateList list;
  /// By the hashes of their works.
  llvm::StringMap<Schedule> chosen;
};
} // namespace

/// The mark must not count in today's hash.
static StringRef takeFormerHash(WorkOp work) {
  StringRef hash;
  for (Operation &op : work.getBody().front())
    if (Attribute mark = op.removeDiscardableAttr(kFormerWorkAttrName))
      hash = cast<StringAttr>(mark);
  return hash;
}

LogicalResult Chooser::choose(WorkOp work) {
  const auto &[target, options, log] = planning;
  StringRef former = takeFormerHash(work);
  AnalyzedWork analyzed = analyzeWork(work);
  if (failed(analyzed))
    return failure();
  const std::shared_ptr<const WorkShape> &shape = *analyzed;
  shape->explain(log);
  if (work.getScheduleAttr())
    return PlannedWork::get(work, target);

  auto [entry, isNew] = chosen.try_emplace(hashCanonicalForm(work));
  if (isNew) {
    Candidates candidates = getCandidates(work, *shape, target);
    if (candidates.empty())
      return PlannedWork::get(work, target);
    if (failed(shape->restrict(work, options, candidates)) ||
        failed(tryCandidates(work, shape, target, candidates)))
      return failure();
    if (options.listCandidates)
      list.add(work, entry->getKey(), candidates);
    size_t rank = std::max(options.candidate, 0) % candidates.size();
    entry->second = tuning.find(work, entry->getKey(), former, *shape, planning)
                        .value_or(candidates[rank].schedule);
  }
  work.setScheduleAttr(entry->second.getAttribute(work.getContext()));
  return success();
}

static LogicalResult scheduleProgram(func::FuncOp function,
                                     const Planning &planning,
                                     Chooser &chooser) {
  auto groupers = llvm::map_to_vector(
      getKinds(), [](const Kind *kind) { return kind->createGrouper; });
  auto scheduleRegion = [&](func::FuncOp region) {
    return scheduleProgram(region, planning, chooser);
  };
  if (failed(forEachRegion(function, scheduleRegion)) ||
      failed(Fusion(function, planning).run(groupers)))
    return failure();
  removeBarriers(function);
  if (isSymbolic(function))
    return success();
  for (WorkOp work : function.getOps<WorkOp>())
    if (failed(chooser.choose(work)))
      return failure();
  return success();
}

static LogicalResult scheduleModule(ModuleOp module, const Planning &planning) {
  const CompileOptions &options = planning.options;
  Chooser chooser(module, planning);
  Tuning &tuning = chooser.tuning;
  if (!options.tuning.empty() &&
      failed(tuning.parse(options.tuning, options.tuningName, planning.target,
                          module.getContext())))
    return failure();
  if (failed(prepareForFusion(module, planning)))
    return failure();
  module->removeAttr(kPreparedAttrName);

  for (auto function : module.getOps<func::FuncOp>())
    if (failed(scheduleProgram(function, planning, chooser)))
      return failure();
  // What a call needs of a work is known only once all works are.
  coverWorks(module);
  if (isSymbolic(module))
    fuseWeightsOfNarrowCalls(module, planning.log);
  auto choose = [&](WorkOp work) { return WalkResult(chooser.choose(work)); };
  if (isSymbolic(module) && module.walk(choose).wasInterrupted())
    return failure();
  tuning.warnOfUnusedEntries(module.getContext());
  return success();
}

namespace {
struct SchedulePass : accy::impl::SchedulePassBase<SchedulePass> {
  explicit SchedulePass(const CompileOptions &options)
      : flags(*this, kSchedulePass, options) {}
  SchedulePass(const SchedulePass &other)
      : Base(other), flags(*this, kSchedulePass, other.flags.get()) {}

  void runOnOperation() override {
    CompileOptions options = flags.get();
    std::optional<Target> target = Target::assign(getOperation(), options);
    DecisionLog log(getOperation());
    if (!target ||
        failed(scheduleModule(getOperation(), {*target, options, log})))
      signalPassFailure();
  }

  OptionFlags flags;
};
} // namespace

std::unique_ptr<Pass> accy::createSchedulePass(const CompileOptions &options) {
  return std::make_unique<SchedulePass>(options);
}

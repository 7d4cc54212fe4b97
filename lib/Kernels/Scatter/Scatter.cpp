//===- Scatter.cpp - Checks and schedules an update -----------------------===//

#include "Scatter.h"

#include "Kernel.h"
#include "MemoryModel.h"
#include "ScheduleChecker.h"
#include "WorkChecker.h"

#include <numeric>

using namespace mlir;
using namespace accy;

/// Where indices may repeat, operands that a combiner mixes change together.
static bool prepareOp(Operation *op, const Planning &planning) {
  auto scatter = dyn_cast<ScatterOp>(op);
  if (!scatter)
    return false;
  if (replaceWithSelect(scatter, planning.log))
    return true;
  if (scatter.getNumResults() > 1 && !scatter.getUniqueIndices() &&
      !llvm::is_contained(llvm::map_range(scatter.getOperands(), countElements),
                          0) &&
      failed(packScatter(scatter)))
    linkScatter(scatter);
  return true;
}

static AnalyzedWork analyze(WorkChecker &check) {
  // A reshape moves no element, so the op may see its destination in any shape.
  auto skipReshapes = [](ValueRange tensors) {
    return llvm::map_to_vector(tensors, [](Value tensor) {
      auto reshape = tensor.getDefiningOp<ReshapeOp>();
      return reshape && reshape->hasOneUse() ? Value(reshape.getOperand())
                                             : tensor;
    });
  };
  SmallVector<Value> results = skipReshapes(check.outputs);
  Operation *op = results[0].getDefiningOp();
  if (!updatesOperands(op) || !llvm::equal(op->getResults(), results) ||
      !llvm::equal(
          skipReshapes(op->getOperands().take_front(check.outputs.size())),
          check.work.getOutputArguments())) {
    auto *inner = llvm::find_if(check.heroes, updatesOperands);
    if (inner != check.heroes.end() && *inner != op)
      return check.rejectDependency(*inner);
    return check.reject()
           << "yields an accy.scatter or an accy.dynamic_update_slice "
              "of its destinations";
  }
  if (failed(check.checkNoHeroUnder(op->getOperands())))
    return failure();
  auto scatter = dyn_cast<ScatterOp>(op);
  if (scatter && check.outputs.size() > 1 && !scatter.getUniqueIndices())
    return check.reject(op)
           << "needs unique_indices for a scatter of several "
              "operands; accy-schedule rewrites one that stands "
              "outside a work";
  check.used[op] = 0;
  check.updatesInPlace = true;
  if (scatter)
    return share(UpdateShape{op, scatter.getUpdates()});
  return share(UpdateShape{
      op, op->getOperands().slice(isa<FoldUpdatesOp>(op) ? 0 : 1, 1)});
}

/// The length of the runs that move whole from the updates to the destination,
/// and start at a multiple of that length in both.
static int64_t getUpdateRun(const UpdateShape &shape) {
  ArrayRef<int64_t> window = getSizes(shape.updates[0]),
                    whole = getSizes(shape.op->getResult(0));
  if (window.empty() || whole.empty() ||
      isa<LinkUpdatesOp, FoldUpdatesOp>(shape.op))
    return 1;
  auto scatter = dyn_cast<ScatterOp>(shape.op);
  if (!scatter)
    return window.back() == whole.back() ? whole.back() : 1;
  // Neighbouring threads' atomics are best on neighbouring elements.
  int64_t last = std::ssize(whole) - 1;
  bool isPlain =
      scatter.getUniqueIndices() &&
      llvm::is_contained(scatter.getUpdateWindowDims(),
                         std::ssize(window) - 1) &&
      !llvm::is_contained(scatter.getInsertedWindowDims(), last) &&
      !llvm::is_contained(scatter.getInputBatchingDims(), last) &&
      !llvm::is_contained(scatter.getScatterDimsToOperandDims(), last);
  return isPlain ? std::gcd(window.back(), whole.back()) : 1;
}

bool UpdateShape::checkSchedule(ScheduleChecker &check) const {
  return check.takesOnly({"vector"}) && check.hasWholeWarps() &&
         check.hasVector(getUpdateRun(*this));
}

Candidates UpdateShape::listCandidates(WorkOp work, Target target) const {
  MemoryModel model(work, target);
  int64_t size = covered.countTypical();
  int64_t vector =
      std::gcd(kVectorBytes / getElementBytes(updates[0].getType()),
               fitVector(covered, getUpdateRun(*this)));
  Schedule schedule{.threads = std::clamp<int64_t>(
                        roundUpToPowerOfTwo(size / vector), kWarpSize, 256),
                    .vector = vector};
  model.add(schedule, model.estimate(schedule, size / vector, 2, 1));
  return model.candidates;
}

void UpdateShape::describe(KernelDescription &description) const {
  const Schedule &schedule = description.schedule;
  description.sizes = {{"updates", countElements(updates[0])}};
  cover(description, coarsen(covered, schedule.vector).count());
}

namespace accy {
extern const Kind kScatterKind = {WorkKind::Scatter, analyze,
                                  createScatterGrouper, nullptr, prepareOp};
} // namespace accy

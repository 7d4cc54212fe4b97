//===- Schedules.cpp - The tiles of a transpose ---------------------------===//

#include "Transpose.h"

#include "Kernel.h"
#include "MemoryModel.h"
#include "ScheduleChecker.h"

#include <numeric>

using namespace mlir;
using namespace accy;
using llvm::divideCeilSigned;

/// A tile of so few dynamic rows or columns would be mostly empty.
static constexpr int64_t kMostUntiled = 8;

static bool isThin(const Coverage &side) {
  return !side.isWhole() && side.countTypical() <= kMostUntiled;
}

Steering TransposeShape::getSteering(const Schedule &) const {
  return {
      .wantsAlignment = true,
      .sides = {{down.count(), kMostUntiled}, {along.count(), kMostUntiled}}};
}

bool TransposeShape::checkSchedule(ScheduleChecker &check) const {
  const Schedule &schedule = check.schedule;
  if (staged.empty() ||
      (!schedule.tileM && !(down.isWhole() && along.isWhole())))
    return check.takesOnly({"vector"}) && check.hasWholeWarps() &&
           check.hasVector(columns);
  if (!check.takesOnly({"vector", "tile_m"}) ||
      !check.hasVector(std::gcd(std::gcd(columns, run), 8)) ||
      !check.isPowerOfTwo("tile_m", schedule.tileM, 8 * schedule.vector,
                          kWarpSize * schedule.vector))
    return false;
  // A thread takes whole squares.
  int64_t side = schedule.tileM / schedule.vector;
  return check.isPowerOfTwo(
      "threads", schedule.threads,
      std::max(kWarpSize,
               schedule.tileM * schedule.tileM / kMostElementsOfStep),
      side * side);
}

Candidates TransposeShape::listCandidates(WorkOp work, Target target) const {
  MemoryModel model(work, target);
  int64_t size = down.countTypical() * along.countTypical();
  int64_t elementBytes =
      staged.empty() ? getNarrowestElementBytes(work, rows * columns / 2) : 1;
  for (const StagedTensor &each : staged)
    elementBytes =
        std::max(elementBytes, getElementBytes(each.tensor.getType()));
  int64_t vector = fitVector(
      along,
      std::gcd(std::min<int64_t>(kVectorBytes / elementBytes, 8), columns));
  if (staged.empty() || isThin(down) || isThin(along)) {
    Schedule schedule{.threads = 128, .vector = vector};
    model.add(schedule,
              model.estimate(schedule,
                             divideCeilSigned(size, countOwnRows() * vector), 1,
                             1));
    return model.candidates;
  }
  vector = fitVector(down, std::gcd(vector, run));
  // A row of vectors spans the banks once.
  int64_t side = std::clamp<int64_t>(kCacheLineBytes / (vector * elementBytes),
                                     8, kWarpSize);
  Schedule schedule{.threads = std::min<int64_t>(side * side, 256),
                    .vector = vector,
                    .tileM = side * vector};
  // Two squares share a thread's arithmetic of dynamic sizes.
  if (!(down.isWhole() && along.isWhole()) && schedule.threads == side * side &&
      2 * vector * vector <= kMostElementsOfStep)
    schedule.threads /= 2;
  model.add(schedule,
            model.estimate(schedule, divideCeilSigned(size, vector), 1, 1));
  return model.candidates;
}

void TransposeShape::describe(KernelDescription &description) const {
  const Schedule &schedule = description.schedule;
  description.sizes = {{"rows", rows}, {"columns", columns}};
  if (!schedule.tileM)
    return cover(description, coarsen(down, countOwnRows()).count() *
                                  coarsen(along, schedule.vector).count());
  setBlocks(description, down.count().ceilDiv(schedule.tileM) *
                             along.count().ceilDiv(schedule.tileM));
}

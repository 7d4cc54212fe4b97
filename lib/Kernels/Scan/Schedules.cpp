//===- Schedules.cpp - The lanes and the splits of a scan -----------------===//

#include "Scan.h"

#include "Kernel.h"
#include "MemoryModel.h"
#include "ScheduleChecker.h"

#include <numeric>

using namespace mlir;
using namespace accy;
using llvm::divideCeilSigned;

bool ScanShape::checkSchedule(ScheduleChecker &check) const {
  const Schedule &schedule = check.schedule;
  // A sole line may end in part of a vector.
  int64_t run = grain.across ? lines.getRunAcross()
                : lines.count == 1 && lines.length >= kVectorBytes
                    ? 0
                    : lines.length;
  if (!grain.across && lines.chunks > 1)
    run = std::gcd(run, lines.chunkSize);
  return check.takesOnly({"vector", "unroll", "lanes", "splits"}) &&
         check.hasWholeWarps() && check.hasVector(run) &&
         check.hasUnroll(schedule.vector) &&
         check.isPowerOfTwo("lanes", schedule.lanes, 1, kWarpSize) &&
         check.hasSplits(lines.length) &&
         check.require(isa<ScanOp>(lines.op) || !schedule.splits,
                       "only an accy.scan can be split");
}

int64_t ScanShape::fitVector(int64_t most) const {
  if (!grain.across && lines.count == 1 && lines.within.isPrefix())
    return most;
  return accy::fitVector(grain.across ? covered : lines.within, most);
}

Size ScanShape::countUsefulParts(const Schedule &schedule) const {
  return lines.within.count().ceilDiv(
      getSplitSize(lines.within.countTypical(), schedule.splits));
}

Steering ScanShape::getSteering(const Schedule &) const {
  return {.key = lines.chunks > 1 ? 0 : lines.within.count(),
          .ladder = {2, 4, 8, 16, 32, 64},
          .wantsAlignment = true,
          .sides = {{covered.count(), kFewLines}}};
}

Candidates ScanShape::listCandidates(WorkOp work, Target target) const {
  MemoryModel model(work, target);
  int64_t elementBytes =
      getNarrowestElementBytes(work, lines.count * lines.length / 2);
  bool columns = grain.across;
  int64_t vector =
      fitVector(std::min<int64_t>(getWidestVector(grain, elementBytes), 8));
  int64_t length = lines.within.countTypical(),
          span = std::min(lines.chunkSize, length);
  // A sole line starts aligned, whatever its length.
  if (lines.count > 1 || lines.length < kWarpSize * vector)
    vector = std::gcd(vector, columns ? lines.getRunAcross() : lines.length);
  if (!columns && lines.chunks > 1)
    vector = std::gcd(vector, lines.chunkSize);
  int64_t groups =
      divideCeilSigned(length, span) *
      divideCeilSigned(covered.countTypical(), columns ? vector : 1);
  int64_t steps = columns ? span : divideCeilSigned(span, vector);
  for (int64_t lanes : {1, 8, 32}) {
    Schedule schedule{.threads = 128,
                      .vector = vector,
                      .unroll = columns || vector == 1 ? 4 : 1,
                      .lanes = std::min(lanes, roundUpToPowerOfTwo(steps))};
    if (groups * schedule.lanes < std::min(kWarpSize, groups * steps))
      continue;
    double penalty =
        getGrainPenalty(grain, schedule.lanes, kWarpSize / schedule.lanes,
                        vector * elementBytes, span * elementBytes,
                        lines.getRunAcross() * elementBytes);
    auto addSplit = [&](int64_t splits) {
      schedule.splits = splits > 1 ? splits : 0;
      int64_t trips =
          divideCeilSigned(steps, splits * schedule.lanes * schedule.unroll);
      model.add(schedule,
                (splits > 1 ? 2 * (kLaunchSeconds + 2 * kLatencySeconds) : 0) +
                    model.estimate(schedule, groups * splits * schedule.lanes,
                                   trips, penalty * (splits > 1 ? 1.5 : 1)));
    };
    addSplit(1);
    if (isa<ScanOp>(lines.op))
      llvm::for_each(model.getSplits(groups * schedule.lanes, length,
                                     schedule.lanes * schedule.unroll *
                                         (columns ? 1 : vector),
                                     4096),
                     addSplit);
  }
  return model.candidates;
}

void ScanShape::describe(KernelDescription &description) const {
  const Schedule &schedule = description.schedule;
  description.sizes = {{"lines", lines.count}, {"length", lines.length}};
  cover(description, covered.count().floorDiv(
                         grain.across ? fitVector(schedule.vector) : 1) *
                         countChunks() * schedule.lanes);
  planReduction(description, lines.chunks > 1);
}

//===- Schedules.cpp - The lanes and the chunks of a sort -----------------===//

#include "Order.h"

#include "MemoryModel.h"
#include "ScheduleChecker.h"

#include <numeric>

using namespace mlir;
using namespace accy;
using llvm::divideCeilSigned;

/// A thread's items, and the registers that they may fill.
static constexpr int64_t kMostItems = 32, kMostItemWords = 64;
static constexpr int64_t kMostLanes = 512, kMostMerged = 8;
/// Instructions for one word of an item: in a step within a thread, within a
/// warp, and through shared memory.
static constexpr double kOwnCost = 1.5, kShuffledCost = 4, kSharedCost = 6;
/// Of one multiprocessor: every target has 64 lanes, and clocks differ little.
static constexpr double kIntegerOpsPerSecond = 64 * 1.7e9;
/// Fewer threads on a multiprocessor leave those lanes waiting.
static constexpr int64_t kLeastBusyThreads = 256;

static int64_t countItemWords(const SortShape &shape, int64_t capacity) {
  int64_t words = 0;
  for (Type type : Order(shape).getItemTypes(capacity))
    words += divideCeilSigned<int64_t>(getElementBytes(type), 4);
  return words;
}

bool SortShape::checkSchedule(ScheduleChecker &check) const {
  const Schedule &schedule = check.schedule;
  if (merges)
    return check.takesOnly({"vector"}) && check.hasWholeWarps() &&
           check.hasVector(chunkSize);
  int64_t parts = 0;
  if (!check.takesOnly({"vector", "unroll", "lanes", "splits"}) ||
      !check.hasPowerOfTwoThreads() ||
      !check.isPowerOfTwo("lanes", schedule.lanes, 1, schedule.threads) ||
      !check.isPowerOfTwo("unroll", schedule.unroll, 1, kMostItems) ||
      !check.hasVector(
          std::gcd(schedule.unroll, std::gcd(lines.length, chunkSize))))
    return false;
  if (int64_t capacity = schedule.lanes * schedule.unroll; capacity < getSpan())
    parts = divideCeilSigned(getSpan(), capacity);
  return check.require(schedule.splits == parts,
                       "splits must count the chunks of lanes times unroll, or "
                       "be 0 if one holds a line") &&
         check.require(
             !parts ||
                 (isa<SortOp>(op) && schedule.lanes * schedule.unroll > 1),
             "only an accy.sort can be split, in chunks of several") &&
         check.require(countExchangedBytes(*this, schedule) <=
                           check.target.gpu.sharedBytesPerBlock,
                       "its items do not fit in shared memory");
}

static double estimateNetwork(const SortShape &shape, const Schedule &schedule,
                              const Gpu &gpu) {
  auto countSteps = [](int64_t size) {
    int64_t levels = llvm::Log2_64(std::max<int64_t>(size, 1));
    return static_cast<double>(levels * (levels + 1)) / 2;
  };
  int64_t capacity = schedule.lanes * schedule.unroll;
  double across = countSteps(schedule.lanes),
         shared = countSteps(schedule.lanes / kWarpSize);
  double instructions =
      static_cast<double>(schedule.unroll * countItemWords(shape, capacity)) *
      ((countSteps(capacity) - across) * kOwnCost +
       (across - shared) * kShuffledCost + shared * kSharedCost);
  int64_t blocks = divideCeilSigned(
      shape.covered.countTypical() *
          shape.length.ceilDiv(capacity).max(1).getTypical() * schedule.lanes,
      schedule.threads);
  auto threads = static_cast<double>(
      std::max(divideCeilSigned(blocks, gpu.multiprocessors) * schedule.threads,
               kLeastBusyThreads));
  return instructions * threads / kIntegerOpsPerSecond;
}

Steering SortShape::getSteering(const Schedule &) const {
  if (merges)
    return {};
  // The fewer the lines, the more lanes each needs.
  if (length.isConstant())
    return {covered.count(), {16, 128, 1024}};
  // A network does the work of its capacity, which is a power of 2.
  return {chunks == 1 ? length : 0,
          {8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192}};
}

Candidates SortShape::listCandidates(WorkOp work, Target target) const {
  MemoryModel model(work, target);
  int64_t size =
      covered.countTypical() * std::max<int64_t>(length.getTypical(), 1);
  double mergedBytes = 0;
  for (Value input : op->getOperands())
    mergedBytes +=
        2 * static_cast<double>(size * getElementBytes(input.getType()));
  auto estimateMerge = [&](int64_t vector) {
    return model.estimate({.threads = 128}, size / vector + 1,
                          llvm::Log2_64(lines.length) + vector,
                          mergedBytes / model.getBytes());
  };
  if (merges) {
    for (int64_t vector : {kMostMerged, kMostMerged / 2})
      model.add({.threads = 128, .vector = std::min(vector, chunkSize)},
                estimateMerge(vector));
    return model.candidates;
  }
  int64_t wanted = roundUpToPowerOfTwo(getSpan());
  for (int64_t most : {2, 4, 8, 16, 32})
    for (int64_t mostLanes : {kMostLanes, kMostLanes / 4}) {
      int64_t unroll = std::min(most, wanted),
              lanes = std::min(wanted / unroll, mostLanes);
      if ((most > 2 &&
           unroll * countItemWords(*this, wanted) > kMostItemWords) ||
          (lanes == kMostLanes && unroll == kMostItems))
        continue;
      Schedule schedule{
          .threads = std::max<int64_t>(lanes, 128),
          .vector =
              lines.getInner() > 1
                  ? 1
                  : std::gcd(
                        kVectorBytes / getNarrowestElementBytes(work, size / 2),
                        std::gcd(unroll,
                                 std::gcd(length.getDivisor(),
                                          std::gcd(lines.length, chunkSize)))),
          .unroll = unroll,
          .lanes = lanes};
      int64_t parts = divideCeilSigned(getSpan(), lanes * unroll);
      schedule.splits = parts > 1 ? parts : 0;
      if (!findBrokenRule(*this, schedule, target).empty())
        continue;
      model.add(schedule,
                model.estimate(schedule, size / unroll + 1, 1, 1) +
                    estimateNetwork(*this, schedule, target.gpu) +
                    llvm::Log2_64_Ceil(parts) * estimateMerge(kMostMerged));
    }
  return model.candidates;
}

void SortShape::describe(KernelDescription &description) const {
  const Schedule &schedule = description.schedule;
  description.sizes = {{"lines", lines.count}, {"length", lines.length}};
  cover(description, covered.count() * (merges ? length.ceilDiv(schedule.vector)
                                               : chunks * schedule.lanes));
}

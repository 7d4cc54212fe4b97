//===- MemoryModel.cpp - The cost of a kernel that memory bounds ----------===//

#include "MemoryModel.h"
#include "Accy/Analysis/Demand.h"

using namespace mlir;
using namespace accy;
using llvm::divideCeilSigned;

/// A split's parts are multiples of this, which keeps their vectors aligned.
static constexpr int64_t kSplitGranule = 64;

MemoryModel::MemoryModel(WorkOp work, Target target) : target(target) {
  for (Value tensor : work.getBody().getArguments())
    bytes += static_cast<double>(countTypicalBytes(tensor));
}

double MemoryModel::estimate(const Schedule &schedule, int64_t threads,
                             int64_t trips, double traffic) const {
  const Gpu &gpu = target.gpu;
  int64_t blocks = divideCeilSigned(threads, schedule.threads);
  int64_t resident = gpu.multiprocessors * gpu.threadsPerMultiprocessor;
  // A third of the multiprocessors can saturate the memory.
  double share = std::min(1.0, 3.0 * static_cast<double>(blocks) /
                                   static_cast<double>(gpu.multiprocessors));
  double moving = traffic * bytes / (gpu.memoryBytesPerSecond * share);
  double waiting =
      kLatencySeconds *
      static_cast<double>(trips * divideCeilSigned(threads, resident));
  return kLaunchSeconds + std::max(moving, waiting) +
         0.1 * std::min(moving, waiting);
}

void MemoryModel::add(const Schedule &schedule, double seconds) {
  if (llvm::none_of(candidates, [&](const Candidate &other) {
        return other.schedule == schedule;
      }))
    candidates.push_back({schedule, seconds});
}

SmallVector<int64_t> MemoryModel::getSplits(int64_t threads, int64_t length,
                                            int64_t leastPart,
                                            int64_t mostParts) const {
  int64_t wanted = target.gpu.multiprocessors * 1024 / threads;
  int64_t most = std::min(
      {wanted, length / std::max(leastPart, kSplitGranule), mostParts});
  SmallVector<int64_t> splits;
  for (int64_t count : {most, most / 4})
    if (count > 1)
      splits.push_back(divideCeilSigned(length, getSplitSize(length, count)));
  return splits;
}

int64_t accy::getSplitSize(int64_t length, int64_t splits) {
  return divideCeilSigned(length, splits * kSplitGranule) * kSplitGranule;
}

int64_t accy::getNarrowestElementBytes(WorkOp work, int64_t size) {
  int64_t bytes = sizeof(double);
  for (Value tensor : work.getBody().getArguments())
    if (countElements(tensor) >= size)
      bytes = std::min(bytes, getElementBytes(tensor.getType()));
  return bytes;
}

int64_t accy::roundUpToPowerOfTwo(int64_t value) {
  return static_cast<int64_t>(llvm::PowerOf2Ceil(std::max<int64_t>(value, 1)));
}

int64_t accy::countWords(Value tensor, int64_t size) {
  if (countElements(tensor) < size ||
      isa_and_present<BroadcastInDimOp, ConstantOp, IotaOp>(
          tensor.getDefiningOp()))
    return 0;
  return divideCeilSigned<int64_t>(getElementBytes(tensor.getType()), 4);
}

int64_t accy::getWidestVector(Grain grain, int64_t elementBytes) {
  int64_t vector = kVectorBytes / elementBytes;
  return grain.across ? std::min<int64_t>(vector, grain.along ? 4 : 8) : vector;
}

double accy::getCombiningPenalty(int64_t lanes, int64_t vectorsPerLane) {
  return 1 + 0.02 * (llvm::Log2_64(lanes) + (lanes > kWarpSize ? 4 : 0)) /
                 static_cast<double>(vectorsPerLane);
}

/// Lanes that read less than a sector, or a whole line, at once waste the rest.
static double getScatterPenalty(int64_t runBytes, int64_t availableBytes) {
  int64_t wanted = std::min(availableBytes, kCacheLineBytes);
  return runBytes >= wanted
             ? 1
             : std::max(1.1, kSectorBytes / static_cast<double>(runBytes));
}

double accy::getGrainPenalty(Grain grain, int64_t lanes, int64_t beside,
                             int64_t vectorBytes, int64_t lineBytes,
                             int64_t acrossBytes) {
  double penalty =
      grain.across ? getScatterPenalty(beside * vectorBytes, acrossBytes) : 1;
  if (grain.across)
    lanes = std::clamp<int64_t>(kWarpSize / beside, 1, lanes);
  if (grain.along)
    penalty =
        std::max(penalty, getScatterPenalty(lanes * vectorBytes, lineBytes));
  return penalty;
}

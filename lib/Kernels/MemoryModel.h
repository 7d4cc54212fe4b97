//===- MemoryModel.h - The cost of a kernel that memory bounds ------------===//

#ifndef ACCY_LIB_KERNELS_MEMORYMODEL_H
#define ACCY_LIB_KERNELS_MEMORYMODEL_H

#include "Accy/Kernels/Kind.h"

namespace accy {

/// The registers that one thread fills with its share of a row, or with loads.
constexpr int64_t kMostHeldWords = 64;

/// Up to so many lines of a dynamic number get a variant, which can give each
/// more lanes.
constexpr int64_t kFewLines = 16;

/// How long one load takes when nothing hides it.
constexpr double kLatencySeconds = 4e-7;

/// Collects the candidates of one work.
class MemoryModel {
public:
  MemoryModel(WorkOp work, Target target);

  /// A roofline with a latency floor: the traffic at full bandwidth, or as many
  /// latencies as there are `trips` in each wave of threads.
  double estimate(const Schedule &schedule, int64_t threads, int64_t trips,
                  double traffic) const;
  /// The counts of parts worth trying, if `threads` do not fill the GPU.
  llvm::SmallVector<int64_t> getSplits(int64_t threads, int64_t length,
                                       int64_t leastPart,
                                       int64_t mostParts) const;
  /// What the work reads and writes, which is a `traffic` of 1.
  double getBytes() const { return bytes; }
  /// Leaves out a schedule that is already there.
  void add(const Schedule &schedule, double seconds);

  Candidates candidates;

private:
  Target target;
  double bytes = 0;
};

/// The size of each part but the last when a line is cut into about `splits`.
int64_t getSplitSize(int64_t length, int64_t splits);

/// The narrowest element among the tensors of at least `size` elements that a
/// work reads or writes, or the widest element if there is none.
int64_t getNarrowestElementBytes(WorkOp work, int64_t size);

int64_t roundUpToPowerOfTwo(int64_t value);
/// The registers for one element of the tensor, if it has at least `size`.
int64_t countWords(mlir::Value tensor, int64_t size);
/// A thread that reads both ways holds a square of vectors.
int64_t getWidestVector(Grain grain, int64_t elementBytes);

/// Lanes along a line beyond a warp cost a trip through shared memory, and each
/// doubling costs a shuffle for every vector that the lanes hold.
double getCombiningPenalty(int64_t lanes, int64_t vectorsPerLane);
/// For the sectors that a block wastes whose `lanes` share each line, and that
/// has `beside` such teams. Teams that read across lines are interleaved in
/// each warp.
double getGrainPenalty(Grain grain, int64_t lanes, int64_t beside,
                       int64_t vectorBytes, int64_t lineBytes,
                       int64_t acrossBytes);

} // namespace accy

#endif // ACCY_LIB_KERNELS_MEMORYMODEL_H

//===- BlockModel.h - The cost of a tensor-core block ---------------------===//

#ifndef ACCY_LIB_ANALYSIS_BLOCKMODEL_H
#define ACCY_LIB_ANALYSIS_BLOCKMODEL_H

#include "Accy/Support/Gpu.h"

namespace accy {

/// What one block holds, and does in one trip.
struct BlockModel {
  const Gpu &gpu;
  bool usesWarpgroups;
  int64_t threads;
  /// The registers of the tiles that a thread keeps, those of the fragments
  /// that mma.sync also needs, and those of operands on their way to shared
  /// memory.
  int64_t tileRegisters, fragmentRegisters, stagingRegisters;
  int64_t flops, fragmentBytes, copiedBytes;
  int64_t stages = 0, sharedBytes = 0;
  /// What the fused scalar work may want beyond the usual overhead.
  int64_t scalarRegisters = 0;

  /// Takes the deepest ring that fits beside `heldBytes`, and says whether the
  /// block can run then. A second resident block is worth a fourth stage.
  bool fitRing(int64_t heldBytes, int64_t chunkBytes, int64_t mostStages);

  int64_t countResident() const;

  /// How many registers too few a thread has, with `scalarRegisters`.
  int64_t countMissingRegisters() const;

  /// The time of `together` blocks on one multiprocessor. Its units overlap,
  /// but not perfectly.
  double estimateWave(double flopsPerSecond, int64_t together,
                      int64_t trips) const;

  /// The busiest multiprocessor's time.
  double estimate(double flopsPerSecond, int64_t blocks, int64_t trips) const;

  /// The threads that share one read of the right operand.
  static int64_t getReaderSize(bool usesWarpgroups) {
    return usesWarpgroups ? kWarpgroupSize : kWarpSize;
  }
};

} // namespace accy

#endif // ACCY_LIB_ANALYSIS_BLOCKMODEL_H

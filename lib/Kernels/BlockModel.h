//===- BlockModel.h - The cost of a tensor-core block ---------------------===//

#ifndef ACCY_LIB_KERNELS_BLOCKMODEL_H
#define ACCY_LIB_KERNELS_BLOCKMODEL_H

#include "DotTypes.h"
#include "OperandPath.h"

namespace accy {

/// How much faster L2 is than memory.
constexpr double kL2Speedup = 2.5;

/// What one block holds, and does in one trip.
struct BlockModel {
  const Gpu &gpu;
  const Arch &arch;
  int64_t threads;
  /// The exact size of the tiles that a thread holds at once. Its kernel needs
  /// more, which only a trial shows.
  int64_t tileRegisters;
  /// Whether some operand passes through registers.
  bool isStaged;
  int64_t flops, fragmentBytes, copiedBytes;
  int64_t stages = 0, sharedBytes = 0;
  /// What it reads before its first trip, and twice what it writes after its
  /// last, since L2 takes stores at half the rate.
  int64_t edgeBytes = 0;
  /// Whether its first reads overlap the tile before it.
  bool isPersistent = false;
  /// Whether its warps leave the tensor cores idle for a part of each trip.
  bool hasPhases = false;

  /// Takes the deepest ring that fits beside `heldBytes`, and says whether the
  /// block may run then. A second resident block is worth a fourth stage.
  bool fitRing(int64_t heldBytes, int64_t chunkBytes, int64_t mostStages);

  /// No trial of the block needs fewer.
  int64_t countLeastRegisters() const;
  int64_t countResident() const;

  /// The time of `together` blocks on each of `busy` multiprocessors. Their
  /// units overlap, but not perfectly.
  double estimateWave(double flopsPerSecond, int64_t together, int64_t trips,
                      int64_t busy) const;

  /// The busiest multiprocessor's time.
  double estimate(double flopsPerSecond, int64_t blocks, int64_t trips) const;
};

/// `readers` are the warps that load the same fragments of the operand, and the
/// rows of the other operand that each has.
std::optional<OperandPath> findPath(const Product &product, bool left,
                                    const DotTypes &types, const Arch &arch,
                                    RowSplit readers, bool unpacks);
/// The bytes of each copy that takes an operand to shared memory, or 0 if it
/// has to pass through registers. Its `shape` is free, then contracted.
int64_t
getCopyBytes(IndexSpace &space, std::array<int64_t, 2> shape,
             llvm::function_ref<Element(const Index &, const Index &)> locate,
             mlir::Type type, const Arch &arch, RowSplit readers = {1, 16});
/// The bytes that an element of such an operand takes in a ring: 1 if it is
/// copied as it is and widened afterwards, and otherwise those of its type.
int64_t
getRingBytes(IndexSpace &space, std::array<int64_t, 2> shape,
             llvm::function_ref<Element(const Index &, const Index &)> locate,
             mlir::Type type, const Arch &arch, RowSplit readers = {1, 16});
/// A warp widens a fragment in about the time of its products with so many
/// rows.
constexpr int64_t kWideningRows = 16;

/// Infinite if there are none.
double getLeastSeconds(const Candidates &candidates);

/// The rules of every block that multiplies tiles. Its sums are `columns` wide.
bool checkBlock(ScheduleChecker &check, const DotTypes &types, int64_t columns,
                int64_t warpsN, int64_t warpsK = 1);
/// Whether the schedule's ring fits beside `heldBytes`.
bool checkRing(ScheduleChecker &check, int64_t heldBytes, int64_t stageBytes);

} // namespace accy

#endif // ACCY_LIB_KERNELS_BLOCKMODEL_H

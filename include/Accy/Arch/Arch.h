//===- Arch.h - What differs between generations of GPU -------------------===//

#ifndef ACCY_ARCH_ARCH_H
#define ACCY_ARCH_ARCH_H

#include "Accy/Builders/ThreadBuilder.h"
#include "Accy/Dialect/Accy/Schedule.h"
#include "Accy/Dialect/Tile/TileOps.h"
#include "Accy/Support/Gpu.h"

namespace accy {

/// A block's tile of sums, and its grid of warps.
struct DotTile {
  int64_t m, n, warpsM, warpsN;
};

/// A block's warps, each of which owns `warpRows` whole rows.
struct RowSplit {
  int64_t warps, warpRows;

  int64_t getRows() const { return warps * warpRows; }
  int64_t getThreads() const { return warps * kWarpSize; }
};

struct ArchFeatures {
  /// Whether one more warpgroup does the copies, and runs ahead as it can.
  bool hasProducer;
  /// Whether products read their operands from shared memory, and so need no
  /// fragments.
  bool multipliesShared;
  /// Whether its products take fp8 on every GPU of the generation.
  bool multipliesFp8;
  /// The threads that do one product together.
  int64_t productThreads;
  /// The least K of a chain of 16-bit products.
  int64_t leastDepth;
  /// The usual size of a ring's chunks, and what each matrix there is aligned
  /// to.
  int64_t chunkBytes, sharedAlignment;
  /// Shared memory that a kernel needs beside its matrices.
  int64_t reservedSharedBytes;
  /// The blocks that keep one multiprocessor busy, and the most that it takes.
  int64_t busyBlocks, mostResidentBlocks;
};

/// How one generation feeds its tensor cores.
class Arch : public ArchFeatures {
public:
  explicit Arch(const ArchFeatures &features) : ArchFeatures(features) {}
  virtual ~Arch() = default;

  /// The tiles worth listing, from the largest to the smallest.
  virtual llvm::SmallVector<DotTile> getDotTiles() const = 0;
  /// From the smallest to the largest.
  virtual llvm::SmallVector<RowSplit>
  getRowSplits(int64_t leastWarps) const = 0;
  /// Which rule a block of this tile breaks, beyond holding whole fragments.
  virtual llvm::StringRef findBrokenRule(const DotTile &tile,
                                         int64_t stages) const = 0;
  /// The registers that each of `threads` that multiply can have. `isStaged`
  /// says whether some operand passes through registers.
  virtual int64_t getRegisterBudget(int64_t threads, bool isStaged) const = 0;

  /// Whether an operand may lie in shared memory with K across its lines.
  virtual bool transposes(int64_t elementBytes) const = 0;
  /// Whether an asynchronous copy can take a matrix whose runs are whole words.
  virtual bool canCopy(ThreadBuilder &builder, mlir::Value matrix,
                       int minor) const = 0;
  /// The part of a block that a copy through registers takes at a time.
  virtual tile::Point getStagedPiece(tile::Point shape, int minor,
                                     int64_t threads) const = 0;
  virtual tile::SwizzleAttr chooseSwizzle(tile::Point shape, int minor,
                                          int64_t elementBytes,
                                          tile::LayoutAttr writer,
                                          tile::LayoutAttr reader) const = 0;

  /// Writes an instruction on each mma that has none.
  virtual void chooseProducts(mlir::gpu::GPUFuncOp kernel) const = 0;
  /// Leaves what each thread of the kernel does. A trial, whose registers are
  /// counted, keeps each epilogue whole, as ptxas may join its halves again.
  virtual mlir::LogicalResult lowerTiles(mlir::gpu::GPUFuncOp kernel,
                                         bool asTrial) const = 0;
};

/// The one that every GPU can run.
const Arch &getBaseArch();
/// The one that suits the GPU's tensor cores best.
const Arch &getArch(const Gpu &gpu);
/// The one that a schedule asks for.
const Arch &getArch(const Schedule &schedule);
/// That of the kernel that `op` is, or is in.
const Arch &getArch(mlir::Operation *op);

} // namespace accy

#endif // ACCY_ARCH_ARCH_H

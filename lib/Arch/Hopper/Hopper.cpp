//===- Hopper.cpp - wgmma, fed by a producer and TMA ----------------------===//

#include "Hopper.h"

#include "HopperLowering.h"
#include "Products.h"
#include "TensorMap.h"

using namespace mlir;
using namespace accy;
using namespace accy::tile;

/// What one thread of a producer warpgroup holds on the way to shared memory.
static constexpr int64_t kMostStagedElements = 32;

static constexpr ArchFeatures kFeatures = {
    .hasProducer = true,
    .multipliesShared = true,
    .multipliesFp8 = true,
    .productThreads = kWarpgroupSize,
    // ptxas may move the use of a lone 16-bit wgmma's sums above their wait,
    // and then serializes the loop. It does not with two in a chain.
    .leastDepth = 32,
    // Each chunk costs a pair of mbarriers.
    .chunkBytes = 32768,
    // The swizzles of TMA and wgmma repeat every 1024 bytes of address.
    .sharedAlignment = 1024,
    .reservedSharedBytes = kReservedSharedBytes,
    .busyBlocks = 1,
    .mostResidentBlocks = 1,
};

namespace {
class HopperArch final : public Arch {
public:
  HopperArch() : Arch(kFeatures) {}

  SmallVector<DotTile> getDotTiles() const override {
    return {{128, 256, 8, 1}, {128, 128, 8, 1}, {128, 64, 8, 1},
            {64, 128, 4, 1},  {64, 64, 4, 1},   {64, 32, 4, 1}};
  }

  SmallVector<RowSplit> getRowSplits(int64_t leastWarps) const override {
    return {{4, 16}, {8, 16}};
  }

  StringRef findBrokenRule(const DotTile &tile, int64_t stages) const override {
    if (tile.warpsN != 1 || (tile.warpsM != 4 && tile.warpsM != 8))
      return "warpgroups need 128 or 256 threads, with no warps side by side";
    return stages < 2 ? "warpgroups need at least 2 stages" : "";
  }

  int64_t getRegisterBudget(int64_t threads, bool isStaged) const override {
    if (threads <= kWarpgroupSize)
      return kMaxRegistersPerThread;
    return getConsumerRegisters(isStaged ? kStagingRegisters
                                         : kCopyingRegisters);
  }

  bool transposes(int64_t elementBytes) const override {
    return elementBytes == 2;
  }

  bool canCopy(ThreadBuilder &builder, Value matrix, int minor) const override {
    // wgmma needs f32 rounded to tf32, which TMA can do and cp.async cannot.
    auto view = matrix.getDefiningOp<ViewOp>();
    return !cast<MatrixType>(matrix.getType()).getElementType().isF32() ||
           (view && TensorMap(builder, view, minor).refusal.empty());
  }

  Point getStagedPiece(Point shape, int minor, int64_t threads) const override {
    while (shape.row * shape.column > kMostStagedElements * threads &&
           shape[1 - minor] % 16 == 0)
      shape = Point::along(minor, shape[minor], shape[1 - minor] / 2);
    return shape;
  }

  SwizzleAttr chooseSwizzle(Point shape, int minor, int64_t elementBytes,
                            LayoutAttr writer,
                            LayoutAttr reader) const override {
    return getStandardSwizzle(writer.getContext(), shape, minor, elementBytes);
  }

  void chooseProducts(gpu::GPUFuncOp kernel) const override {
    chooseWarpgroupProducts(kernel);
    getBaseArch().chooseProducts(kernel);
  }

  LogicalResult lowerTiles(gpu::GPUFuncOp kernel, bool asTrial) const override {
    if (failed(checkWarpgroupProducts(kernel)))
      return failure();
    return HopperLowering(kernel).run(/*inHalves=*/!asTrial);
  }
};
} // namespace

const Arch &accy::getHopperArch() {
  static const HopperArch arch;
  return arch;
}

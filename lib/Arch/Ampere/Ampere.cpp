//===- Ampere.cpp - mma.sync, fed by cp.async -----------------------------===//

#include "Ampere.h"

#include "AmpereLowering.h"

using namespace mlir;
using namespace accy;
using namespace accy::tile;

static constexpr ArchFeatures kFeatures = {
    .hasProducer = false,
    .multipliesShared = false,
    .multipliesFp8 = false,
    .productThreads = kWarpSize,
    .leastDepth = 16,
    // Each chunk costs a barrier.
    .chunkBytes = 16384,
    .sharedAlignment = 128,
    .reservedSharedBytes = 0,
    .busyBlocks = 2,
    .mostResidentBlocks = 16,
};

namespace {
class AmpereArch final : public Arch {
public:
  AmpereArch() : Arch(kFeatures) {}

  SmallVector<DotTile> getDotTiles() const override {
    return {{128, 256, 2, 4}, {256, 128, 4, 2}, {128, 128, 2, 2},
            {128, 128, 2, 4}, {128, 64, 4, 1},  {64, 128, 2, 2},
            {64, 64, 2, 2},   {64, 32, 4, 1},   {32, 64, 2, 2},
            {16, 128, 1, 4},  {16, 64, 1, 2},   {16, 32, 1, 1}};
  }

  SmallVector<RowSplit> getRowSplits(int64_t leastWarps) const override {
    return {{leastWarps, 16}, {4, 16}, {4, 32}, {8, 16}, {8, 32}};
  }

  StringRef findBrokenRule(const DotTile &tile, int64_t stages) const override {
    return "";
  }

  int64_t getRegisterBudget(int64_t threads, bool isStaged) const override {
    return std::min(kMaxRegistersPerThread,
                    kRegistersPerMultiprocessor / std::max(threads, kWarpSize));
  }

  bool transposes(int64_t elementBytes) const override {
    // ldmatrix cannot transpose bytes.
    return elementBytes > 1;
  }

  bool canCopy(ThreadBuilder &builder, Value matrix, int minor) const override {
    return true;
  }

  Point getStagedPiece(Point shape, int minor, int64_t threads) const override {
    return shape;
  }

  SwizzleAttr chooseSwizzle(Point shape, int minor, int64_t elementBytes,
                            LayoutAttr writer,
                            LayoutAttr reader) const override {
    return tile::chooseSwizzle(shape, minor, elementBytes, writer, reader);
  }

  void chooseProducts(gpu::GPUFuncOp kernel) const override {
    kernel.walk([](MmaOp mma) {
      if (!mma.getInstruction())
        mma.setInstruction(mma.usesTensorCores() ? Instruction::MmaSync
                                                 : Instruction::Fma);
    });
  }

  LogicalResult lowerTiles(gpu::GPUFuncOp kernel, bool asTrial) const override {
    return AmpereLowering(kernel).run(/*inHalves=*/false);
  }
};
} // namespace

const Arch &accy::getAmpereArch() {
  static const AmpereArch arch;
  return arch;
}

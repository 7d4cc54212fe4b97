//===- BlockModel.cpp - The cost of a tensor-core block -------------------===//

#include "BlockModel.h"

#include "OperandPath.h"
#include "ScheduleChecker.h"

#include "Accy/Transforms/RegisterUsage.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace accy;
using llvm::divideCeilSigned;

/// What one multiprocessor reads from shared memory, and its tensor cores.
static constexpr double kSharedBytesPerSecond = 128 * 1.5e9;
static constexpr int64_t kTensorCores = 4;
/// How long a copy takes to arrive.
static constexpr double kCopySeconds = 6e-7;

bool BlockModel::fitRing(int64_t heldBytes, int64_t chunkBytes,
                         int64_t mostStages) {
  heldBytes = roundUp(heldBytes, 1024) + arch.reservedSharedBytes;
  stages =
      std::min(mostStages, (gpu.sharedBytesPerBlock - heldBytes) / chunkBytes);
  sharedBytes = heldBytes + stages * chunkBytes;
  if (stages > 3 && countResident() == 1) {
    BlockModel shallower = *this;
    shallower.sharedBytes -= chunkBytes;
    if (shallower.countResident() > 1) {
      sharedBytes = shallower.sharedBytes;
      --stages;
    }
  }
  return stages >= 2 && countResident() > 0 &&
         countLeastRegisters() <= arch.getRegisterBudget(threads, isStaged);
}

int64_t BlockModel::countLeastRegisters() const {
  return tileRegisters + kSpareNearProducts;
}

int64_t BlockModel::countResident() const {
  int64_t registers = countLeastRegisters();
  return std::min(
      {kRegistersPerMultiprocessor / (threads * roundUp(registers, 8)),
       gpu.sharedBytesPerMultiprocessor / (sharedBytes + 1024),
       gpu.threadsPerMultiprocessor / threads, arch.mostResidentBlocks});
}

double BlockModel::estimateWave(double flopsPerSecond, int64_t together,
                                int64_t trips, int64_t busy) const {
  auto real = [](int64_t value) { return static_cast<double>(value); };
  int64_t warps = together * threads / kWarpSize;
  double used = real(std::min(warps, kTensorCores)) / kTensorCores;
  double computing =
      real(flops * gpu.multiprocessors) / (flopsPerSecond * used);
  double reading = real(fragmentBytes + copiedBytes) / kSharedBytesPerSecond;
  double l2BytesPerSecond =
      std::min(kL2Speedup * gpu.memoryBytesPerSecond / real(busy),
               kSharedBytesPerSecond / 2);
  double copying = real(copiedBytes) / l2BytesPerSecond;
  double waiting = kCopySeconds / real(together * (stages - 1));
  double trip = 0.75 * std::max({computing, reading, copying, waiting}) +
                0.25 * (computing + reading + copying + waiting);
  // One warp for each scheduler has nothing to switch to. Nor have those of a
  // lone block, if its barriers keep them in the same phase.
  if (warps < 2 * kTensorCores || (hasPhases && together == 1))
    trip *= 1.1;
  // Other blocks go on while one reads what it holds, or writes its results.
  double ends = (isPersistent ? 0 : 2 * kCopySeconds) +
                real(edgeBytes) / l2BytesPerSecond;
  return real(together * trips) * trip + ends;
}

double BlockModel::estimate(double flopsPerSecond, int64_t blocks,
                            int64_t trips) const {
  int64_t own = divideCeilSigned(blocks, gpu.multiprocessors);
  int64_t busy = divideCeilSigned(blocks, own);
  int64_t resident = countResident(), waves = own / resident,
          rest = own % resident;
  return kLaunchSeconds +
         static_cast<double>(waves) *
             estimateWave(flopsPerSecond, resident, trips, busy) +
         (rest ? estimateWave(flopsPerSecond, rest, trips, busy) : 0);
}

std::optional<OperandPath> accy::findPath(const Product &product, bool left,
                                          const DotTypes &types,
                                          const Arch &arch, RowSplit readers,
                                          bool unpacks) {
  IndexSpace space;
  Index batch = space.addPosition(product.batch);
  return OperandPath::find(
      space, {left ? product.rows : product.columns, product.depth}, 1,
      [&](const Index &free, const Index &k) {
        return left ? product.getLeft(space, batch, free, k)
                    : product.getRight(space, batch, k, free);
      },
      left ? types.left : types.right, arch, readers, unpacks);
}

int64_t accy::getCopyBytes(IndexSpace &space, std::array<int64_t, 2> shape,
                           OperandPath::Locator locate, Type type,
                           const Arch &arch, RowSplit readers) {
  std::optional<OperandPath> path = OperandPath::find(
      space, {shape[0], shape[1]}, 1, locate, type, arch, readers);
  return path ? path->copyBytes : 0;
}

int64_t accy::getRingBytes(IndexSpace &space, std::array<int64_t, 2> shape,
                           OperandPath::Locator locate, Type type,
                           const Arch &arch, RowSplit readers) {
  std::optional<OperandPath> path = OperandPath::find(
      space, {shape[0], shape[1]}, 1, locate, type, arch, readers);
  return path && path->widens ? 1 : getElementBytes(type);
}

double accy::getLeastSeconds(const Candidates &candidates) {
  double least = INFINITY;
  for (const Candidate &candidate : candidates)
    least = std::min(least, candidate.seconds);
  return least;
}

bool accy::checkBlock(ScheduleChecker &check, const DotTypes &types,
                      int64_t columns, int64_t warpsN, int64_t warpsK) {
  constexpr int64_t kMostRows = 512, kMostStages = 16;
  const Schedule &schedule = check.schedule;
  const Gpu &gpu = check.target.gpu;
  const Arch &arch = getArch(schedule);
  if (!check.hasPowerOfTwoThreads() ||
      !check.isPowerOfTwo("warps_n", warpsN, 1, schedule.threads / kWarpSize))
    return false;
  // Each of the warps along K has sums of its own.
  DotTile tile{schedule.tileM * warpsK, columns,
               schedule.threads / kWarpSize / warpsN, warpsN};
  int64_t warpRows =
      types.usesTensorCores() ? 16 : 4 * kVectorBytes / types.getBytes();
  StringRef rule = arch.findBrokenRule(tile, schedule.stages);
  return check.require(&arch == &getBaseArch() || &arch == &types.getArch(gpu),
                       "warpgroups need a GPU that has them, and a product on "
                       "the tensor cores") &&
         check.require(!types.left.isFloat(8) || gpu.hasFp8Mma ||
                           arch.multipliesFp8,
                       "fp8 needs warpgroups on this GPU") &&
         check.isMultiple("tile_m", tile.m, warpRows * tile.warpsM,
                          kMostRows) &&
         check.isWithin("stages", schedule.stages, 1, kMostStages) &&
         check.require(rule.empty(), rule) &&
         check.require(
             tile.m * tile.n * getElementBytes(types.sums) /
                         (4 * schedule.threads) +
                     kSpareNearProducts <=
                 arch.getRegisterBudget(schedule.threads, /*isStaged=*/false),
             "the sums are past the limit of the registers");
}

bool accy::checkRing(ScheduleChecker &check, int64_t heldBytes,
                     int64_t stageBytes) {
  int64_t bytes = roundUp(heldBytes, 1024) +
                  getArch(check.schedule).reservedSharedBytes +
                  check.schedule.stages * stageBytes;
  int64_t limit = check.target.gpu.sharedBytesPerBlock;
  return check.require(bytes <= limit,
                       "it needs " + Twine(bytes) +
                           " bytes of shared memory, past the limit of " +
                           Twine(limit));
}

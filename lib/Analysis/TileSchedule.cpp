//===- TileSchedule.cpp - Candidates for dot, FFN and attention -----------===//

#include "BlockModel.h"

#include "Accy/Analysis/Schedule.h"
#include "Accy/Analysis/TileLoops.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace accy;
using llvm::divideCeilSigned;

/// ptxas may move the use of a lone 16-bit wgmma's sums above their wait, and
/// then serializes the loop. It does not with two in a chain.
static int64_t getLeastDepth(const Gpu &gpu) {
  return gpu.hasWarpgroups ? 32 : 16;
}

int64_t accy::padToPanels(int64_t size, int64_t elementBytes, const Gpu &gpu) {
  return roundUp(size,
                 size <= 16 && elementBytes > 1 ? getLeastDepth(gpu) : 32);
}

int64_t accy::padHeadDepth(int64_t depth, const Gpu &gpu) {
  return std::max(roundUp(depth, 16), getLeastDepth(gpu));
}

/// The size of a ring's chunks. Each costs a barrier, or a pair of mbarriers.
static int64_t getChunkBytes(const Gpu &gpu) {
  return gpu.hasWarpgroups ? 32768 : 16384;
}

namespace {
/// A block's warps, each of which owns `warpRows` whole rows.
struct RowSplit {
  int64_t warps, warpRows;

  int64_t getRows() const { return warps * warpRows; }
  int64_t getThreads() const { return warps * kWarpSize; }
};
} // namespace

/// From the smallest to the largest.
static SmallVector<RowSplit> getRowSplits(const Gpu &gpu, int64_t leastWarps) {
  if (gpu.hasWarpgroups)
    return {{4, 16}, {8, 16}};
  return {{leastWarps, 16}, {4, 16}, {4, 32}, {8, 16}, {8, 32}};
}

static double getFlopsPerSecond(const DotTypes &types, const Gpu &gpu) {
  return types.usesTensorCores() ? gpu.tensorFlopsPerSecond * 2 /
                                       static_cast<double>(types.getBytes())
                                 : gpu.scalarFlopsPerSecond;
}

/// The bytes of each copy that takes an operand to shared memory, or 0 if it
/// has to pass through registers.
static int64_t getCopyBytes(const Product &product, bool left,
                            const DotTypes &types, const Gpu &gpu) {
  IndexSpace space;
  Index batch = space.addPosition(product.batch);
  auto find = [&](const Index &free, const Index &k) {
    return skipViews(space, left ? product.getLeft(space, batch, free, k)
                                 : product.getRight(space, batch, k, free));
  };
  Value source = find(0, 0).tensor;
  if (getElementTypeOrSelf(source) != (left ? types.left : types.right) ||
      (source.getDefiningOp() &&
       source.getDefiningOp()->getParentOfType<WorkOp>()))
    return 0;
  int64_t bytes = types.getBytes();
  auto getRunBytes = [&](int dimension) -> int64_t {
    auto offsetOf = [&](const Index &free, const Index &k) {
      return find(free, k).position;
    };
    if (offsetOf(1 - dimension, dimension) != offsetOf(0, 0) + 1)
      return 0;
    int64_t run =
        bytes *
        getAlignedWidth(space,
                        {left ? product.rows : product.columns, product.depth},
                        dimension, kVectorBytes / bytes, offsetOf);
    return run >= 4 ? run : 0;
  };
  bool mustBeKMajor = bytes == 1 || (bytes != 2 && gpu.hasWarpgroups &&
                                     types.usesTensorCores());
  return std::max(getRunBytes(1), mustBeKMajor ? 0 : getRunBytes(0));
}

/// Narrow elements may each arrive in a register, and be packed only later.
static int64_t countStagingRegisters(int64_t elements, int64_t threads,
                                     int64_t elementBytes) {
  if (elements == 0)
    return 0;
  return divideCeilSigned(elements * std::max<int64_t>(elementBytes, 4),
                          4 * threads) +
         16;
}

/// A thread's first few accesses of a trip are in the usual overhead.
static int64_t countAddressRegisters(int64_t accesses, int64_t threads) {
  return 2 * std::max<int64_t>(0, accesses / threads - 16);
}

namespace {
struct DotTile {
  int64_t m, n, warpsM, warpsN;
};
} // namespace

/// From the largest to the smallest.
static SmallVector<DotTile> getDotTiles(const DotTypes &types, const Gpu &gpu) {
  // A thread's square of FMA sums is 16 bytes wide.
  if (int64_t side = kVectorBytes / types.getBytes(); !types.usesTensorCores())
    return {{32 * side, 32 * side, 4, 2},
            {16 * side, 16 * side, 2, 2},
            {16 * side, 8 * side, 4, 1},
            {4 * side, 16 * side, 1, 2},
            {4 * side, 8 * side, 1, 1}};
  if (gpu.hasWarpgroups)
    return {{128, 256, 8, 1}, {128, 128, 8, 1}, {128, 64, 8, 1},
            {64, 128, 4, 1},  {64, 64, 4, 1},   {64, 32, 4, 1}};
  return {{128, 256, 2, 4}, {256, 128, 4, 2}, {128, 128, 2, 2},
          {128, 128, 2, 4}, {128, 64, 4, 1},  {64, 128, 2, 2},
          {64, 64, 2, 2},   {64, 32, 4, 1},   {32, 64, 2, 2},
          {16, 128, 1, 4},  {16, 64, 1, 2},   {16, 32, 1, 1}};
}

/// How many parts of K would fill the GPU, or 1.
static int64_t chooseSplits(const Product &product, const Gpu &gpu,
                            int64_t blocks, int64_t trips,
                            int64_t elementBytes) {
  if (2 * blocks > gpu.multiprocessors)
    return 1;
  int64_t most =
      std::min({(gpu.hasWarpgroups ? 1 : 2) * gpu.multiprocessors / blocks,
                trips / 4, int64_t{32}});
  // Parts that divide K evenly need no padding, and so keep direct copies.
  int64_t splits = most;
  while (splits > 1 &&
         product.depth % (splits * kVectorBytes / elementBytes) != 0)
    --splits;
  return std::max<int64_t>(1, 4 * splits < most ? most : splits);
}

static bool hasEpilogue(const Product &product) {
  auto isYield = [](Operation *op) {
    return op->hasTrait<OpTrait::IsTerminator>();
  };
  return !llvm::all_of(product.op->getUsers(), [&](Operation *user) {
    return isYield(user) ||
           (isa<ConvertOp>(user) && llvm::all_of(user->getUsers(), isYield));
  });
}

Candidates accy::getDotCandidates(const Product &product, Target target) {
  const Gpu &gpu = target.gpu;
  DotTypes types = DotTypes::choose(product, gpu, target.fastMath);
  bool warpgroups = gpu.hasWarpgroups && types.usesTensorCores();
  int64_t bytes = types.getBytes(), sumBytes = getElementBytes(types.sums);
  int64_t leftCopy = getCopyBytes(product, true, types, gpu);
  int64_t rightCopy = getCopyBytes(product, false, types, gpu);
  double leastSeconds =
      kLaunchSeconds + static_cast<double>(countBytes(product.left) +
                                           countBytes(product.right)) /
                           gpu.memoryBytesPerSecond;

  bool withEpilogue = hasEpilogue(product);
  Candidates candidates;
  SmallVector<DotTile> tiles = getDotTiles(types, gpu);
  for (auto [m, n, warpsM, warpsN] : tiles) {
    // Half of a tile or more would be padding, and a smaller one exists.
    if ((m >= 2 * product.rows && m > tiles.back().m) ||
        (n >= 2 * product.columns && n > tiles.back().n))
      continue;
    int64_t blocks = product.batch * divideCeilSigned(product.rows, m) *
                     divideCeilSigned(product.columns, n);
    for (int64_t rowBytes : {128, 64}) {
      int64_t k = rowBytes / bytes, trips = divideCeilSigned(product.depth, k);
      bool prefersShort =
          2 * product.depth * bytes <= 128 || !types.usesTensorCores();
      if (rowBytes == 128 ? prefersShort : warpgroups && !prefersShort)
        continue;
      int64_t threads = warpsM * warpsN * kWarpSize,
              stageBytes = (m + n) * rowBytes;
      int64_t readers = threads / BlockModel::getReaderSize(warpgroups);
      int64_t perReader = (warpgroups ? m / readers : m / warpsM) + n / warpsN;
      int64_t sums = m * n * sumBytes / (4 * threads);
      // Two steps of fragments are live, or with promotion all of the left's.
      int64_t fragments = !types.usesTensorCores() ? 64
                          : types.promotes ? m / warpsM * rowBytes / 128 + 24
                                           : perReader / 2;
      int64_t staged = (leftCopy ? 0 : m * k) + (rightCopy ? 0 : n * k);
      int64_t copies = (leftCopy ? m * rowBytes / leftCopy : 0) +
                       (rightCopy ? n * rowBytes / rightCopy : 0);
      BlockModel block{
          gpu,           warpgroups,
          threads,       warpgroups && types.promotes ? 2 * sums : sums,
          fragments,     countStagingRegisters(staged, threads, bytes),
          2 * m * n * k, readers * perReader * rowBytes,
          stageBytes};
      // With roles, the ring runs on across tiles, beside a staged 16-bit
      // result. A long K gains more from that memory as a stage.
      bool fits =
          warpgroups
              ? block.fitRing(trips < 32 ? 2 * m * n : 0, stageBytes, 4)
              : block.fitRing(
                    0, stageBytes,
                    std::min<int64_t>(trips + 1, stageBytes > 16384 ? 3 : 4));
      if (!fits)
        continue;
      block.scalarRegisters =
          warpgroups ? (withEpilogue ? 32 : 0)
                     : countAddressRegisters(staged / 2 + copies, threads);
      // Rows of an odd length give each sum an access of its own.
      if (withEpilogue && product.columns % 2 != 0)
        block.scalarRegisters += sums / 4;

      auto add = [&](int64_t splits, double more) {
        double seconds =
            block.estimate(getFlopsPerSecond(types, gpu), blocks * splits,
                           divideCeilSigned(trips, splits));
        bool persists = warpgroups && blocks > gpu.multiprocessors;
        candidates.push_back(
            {{.threads = block.threads,
              .splits = splits > 1 ? splits : 0,
              .tileM = m,
              .tileN = n,
              .tileK = k,
              .warpsN = warpsN,
              .stages = block.stages,
              .warpgroups = warpgroups,
              .persistent = persists ? gpu.multiprocessors : 0},
             std::max(seconds, leastSeconds) + 0.01 * seconds + more});
      };
      add(1, 0);
      if (int64_t splits = chooseSplits(product, gpu, blocks, trips, bytes);
          splits > 1) {
        int64_t partials =
            splits * product.batch * product.rows * product.columns;
        add(splits,
            kLaunchSeconds + static_cast<double>(2 * partials * sumBytes) /
                                 gpu.memoryBytesPerSecond);
      }
    }
  }
  return candidates;
}

Candidates accy::getFfnCandidates(const Ffn &ffn, Target target) {
  const Gpu &gpu = target.gpu;
  const Product &first = ffn.expansions[0], &last = ffn.contraction;
  DotTypes up = DotTypes::choose(first, gpu, target.fastMath);
  DotTypes down = DotTypes::choose(last, gpu, target.fastMath);
  bool isDirect = getCopyBytes(last, false, down, gpu) != 0,
       warpgroups = gpu.hasWarpgroups;
  for (const Product &expansion : ffn.expansions) {
    DotTypes types = DotTypes::choose(expansion, gpu, target.fastMath);
    if (!types.usesTensorCores() || !down.usesTensorCores() ||
        types.left != up.left)
      return {};
    isDirect &= getCopyBytes(expansion, false, types, gpu) != 0;
  }
  auto gates = static_cast<int64_t>(ffn.expansions.size());
  int64_t in = padToPanels(first.depth, up.getBytes(), gpu),
          out = roundUp(last.columns, 32);
  int64_t slices = divideCeilSigned(last.depth, kFfnSliceWidth);
  int64_t downBytes = kFfnSliceWidth * out * down.getBytes();
  int64_t weightBytes = gates * in * kFfnSliceWidth * up.getBytes() + downBytes;

  Candidates candidates;
  bool hasRoomyCandidate = false;
  for (RowSplit split : getRowSplits(gpu, 2)) {
    int64_t rows = split.getRows(), threads = split.getThreads();
    // Half of the rows or more would be padding.
    if (rows >= 2 * last.rows && hasRoomyCandidate)
      break;
    int64_t inputBytes = rows * in * up.getBytes();
    // Weights that pass through the consumers' registers do so in smaller
    // chunks.
    int64_t chunkBytes =
        isDirect || warpgroups ? getChunkBytes(gpu) : threads * 32;
    int64_t stageBytes = std::max(chunkBytes, downBytes);
    for (auto [residentA, pair] :
         {std::pair(0, 1), std::pair(1, 0), std::pair(0, 0)}) {
      if ((pair && slices < 2) || (residentA && warpgroups))
        continue;
      int64_t registers =
          split.warpRows * (out + (1 + pair) * gates * kFfnSliceWidth) /
              kWarpSize +
          residentA * inputBytes / (4 * threads) +
          (up.promotes || down.promotes ? (warpgroups ? 32 : 16) : 0);
      BlockModel block{gpu,
                       warpgroups,
                       threads,
                       registers,
                       0,
                       isDirect ? 0 : stageBytes / (4 * threads) + 8,
                       2 * rows * kFfnSliceWidth * (gates * in + out),
                       threads / BlockModel::getReaderSize(warpgroups) *
                               weightBytes +
                           (residentA ? 0 : inputBytes / (1 + pair)),
                       weightBytes};
      // Libdevice's functions are long, and many are under way at once.
      block.scalarRegisters = target.fastMath ? 0 : 8 * (1 + pair) * gates;
      if (!warpgroups && !isDirect)
        block.scalarRegisters += stageBytes / (threads * up.getBytes());
      if (!block.fitRing(inputBytes, stageBytes, 4))
        continue;
      hasRoomyCandidate |= block.countMissingRegisters() == 0;
      candidates.push_back(
          {{.threads = threads,
            .tileM = rows,
            .stages = block.stages,
            .chunkBytes = chunkBytes,
            .residentA = residentA,
            .pair = pair,
            .warpgroups = warpgroups},
           block.estimate(getFlopsPerSecond(up, gpu),
                          divideCeilSigned(last.rows, rows), slices)});
    }
  }
  return candidates;
}

/// Whether each score also reads memory, as for a bias or a padding mask.
static bool readsBesideScores(const Attention &attention) {
  IndexSpace space;
  const Product &output = attention.output;
  Index batch = space.addPosition(output.batch);
  Index query = space.addPosition(output.rows);
  bool found = false;
  forEachRead(
      space,
      attention.getScore(space, batch, query, space.addPosition(output.depth)),
      [&](const Read &read) {
        found |= isa<BlockArgument>(read.tensor) &&
                 countElements(read.tensor) >= output.depth;
        return read.tensor.getDefiningOp() != attention.product.op;
      });
  return found;
}

Candidates accy::getAttentionCandidates(const Attention &attention,
                                        Target target) {
  const Gpu &gpu = target.gpu;
  const Product &product = attention.product, &output = attention.output;
  DotTypes first = DotTypes::choose(product, gpu, target.fastMath);
  DotTypes second = DotTypes::choose(output, gpu, target.fastMath);
  if (first.getBytes() != 2 || second.getBytes() != 2)
    return {};
  bool warpgroups = gpu.hasWarpgroups;
  bool isDirect = getCopyBytes(product, false, first, gpu) &&
                  getCopyBytes(output, false, second, gpu);
  int64_t depth = padHeadDepth(product.depth, gpu),
          width = roundUp(output.columns, 16);
  bool hasBias = readsBesideScores(attention);
  IndexSpace space;
  Index batch = space.addPosition(output.batch);
  bool isCausal =
      attention.findCausalMask(space, batch, space.addPosition(output.rows))
          .has_value();

  Candidates candidates;
  for (RowSplit split : getRowSplits(gpu, 1)) {
    int64_t rows = split.getRows(), threads = split.getThreads(),
            queryBytes = 2 * rows * depth;
    if (rows >= 2 * output.rows && !candidates.empty())
      break;
    // A taller tile computes more of the scores that a causal mask hides.
    int64_t seenKeys = output.depth;
    if (isCausal)
      seenKeys -=
          std::max<int64_t>(0, std::min(output.rows, output.depth) - rows) / 2;
    for (int64_t keys : {128, 64, 32, 16}) {
      int64_t keyBytes = 2 * keys * depth, valueBytes = 2 * keys * width;
      int64_t alignment = warpgroups ? 1024 : 128;
      int64_t chunkBytes =
          roundUp(keyBytes, alignment) + roundUp(valueBytes, alignment);
      if (chunkBytes > getChunkBytes(gpu))
        chunkBytes = roundUp(std::max(keyBytes, valueBytes), alignment);
      if (keys > 16 &&
          (keys >= 2 * output.depth || chunkBytes > getChunkBytes(gpu)))
        continue;
      // The queries stay in registers where they fit.
      for (int64_t residentA = warpgroups ? 0 : 1; residentA >= 0;
           --residentA) {
        int64_t registers =
            split.warpRows * (width + keys + keys / 4) / kWarpSize +
            residentA * queryBytes / (4 * threads) + split.warpRows / 2;
        // The softmax's work for a row is the same however few its keys.
        BlockModel block{
            gpu,
            warpgroups,
            threads,
            registers,
            0,
            countStagingRegisters(isDirect ? 0 : chunkBytes / 2, threads, 2),
            2 * rows * (keys + 8) * (depth + width),
            threads / BlockModel::getReaderSize(warpgroups) *
                    (keyBytes + valueBytes) +
                (residentA ? 0 : queryBytes),
            keyBytes + valueBytes};
        block.scalarRegisters = hasBias ? split.warpRows * keys / 64 : 0;
        // Ragged keys give each copy of a wide row a predicate.
        if (width > 192 && !warpgroups && output.depth % keys != 0)
          block.scalarRegisters += 2 * keys;
        if (!block.fitRing(queryBytes, chunkBytes, 4))
          continue;
        candidates.push_back(
            {{.threads = threads,
              .tileM = rows,
              .tileN = keys,
              .stages = block.stages,
              .chunkBytes = chunkBytes,
              .residentA = residentA,
              .warpgroups = warpgroups},
             block.estimate(gpu.tensorFlopsPerSecond,
                            output.batch * divideCeilSigned(output.rows, rows),
                            divideCeilSigned(seenKeys, keys))});
        break;
      }
    }
  }
  return candidates;
}

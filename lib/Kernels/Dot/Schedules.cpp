//===- Schedules.cpp - The tiles of a dot ---------------------------------===//

#include "Dot.h"

#include "Arrivals.h"
#include "BlockModel.h"
#include "DeepWarps.h"
#include "Feeding.h"
#include "Norms.h"
#include "Rules.h"

using namespace mlir;
using namespace accy;
using llvm::divideCeilSigned;

/// What a multiprocessor should have in flight, where few rows meet weights.
static constexpr int64_t kBytesInFlight = 64 << 10;
/// Smaller weights take no longer than a launch.
static constexpr int64_t kLeastStreamedBytes = 1 << 20;

/// A producer moves a line through its registers in about the time of that
/// line's products with so many others.
static constexpr int64_t kProducingRows = 270;

/// A field whose place in its word depends on the lane takes so many times the
/// instructions.
static constexpr int64_t kPickingCost = 3;

/// Blocks of a shared launch are not persistent, which over more waves costs
/// more than the launches that are saved.
static constexpr int64_t kMostSharedWaves = 4;
/// A round trip to L2, and what one block reads from there.
static constexpr double kL2Seconds = 3e-7, kBlockBytesPerSecond = 96e9;

/// From the largest to the smallest.
static SmallVector<DotTile> getDotTiles(const DotTypes &types,
                                        const Arch &arch) {
  // A thread's square of FMA sums is 16 bytes wide.
  if (int64_t side = kVectorBytes / types.getBytes(); !types.usesTensorCores())
    return {{32 * side, 32 * side, 4, 2},
            {16 * side, 16 * side, 2, 2},
            {16 * side, 8 * side, 4, 1},
            {4 * side, 16 * side, 1, 2},
            {4 * side, 8 * side, 1, 1}};
  return arch.getDotTiles();
}

/// The numbers of parts of K that would fill the GPU, or give each
/// multiprocessor one block.
static SmallVector<int64_t> listSplits(const DotShape &shape, const Gpu &gpu,
                                       int64_t blocks, int64_t trips,
                                       int64_t sums) {
  SmallVector<int64_t> counts;
  for (int64_t resident :
       llvm::seq_inclusive<int64_t>(1, getArch(gpu).busyBlocks)) {
    int64_t splits = std::min({resident * gpu.multiprocessors / blocks,
                               trips / kLeastTrips, int64_t{32}});
    if (splits < 2)
      continue;
    // No part is left empty.
    splits = divideCeilSigned(trips, divideCeilSigned(trips, splits));
    while (shape.groups && shape.groups->count % splits != 0)
      --splits;
    counts.push_back(splits);
    // A prime number of parts has no teams.
    if (!shape.groups && planRounds(splits, sums).size() == 1 &&
        planRounds(splits - 1, sums).size() > 1)
      counts.push_back(splits - 1);
  }
  llvm::sort(counts);
  counts.erase(llvm::unique(counts), counts.end());
  llvm::erase(counts, 1);
  return counts;
}

namespace {
class Lister {
public:
  Lister(const DotShape &shape, Target target, const Siblings &siblings)
      : shape(shape), narrow(shape), product(shape.product), gpu(target.gpu),
        types(DotTypes::choose(product, target)), siblings(siblings),
        rights(shape.twin ? 2 : 1) {
    Size breadth = shape.getSplitSizes().breadth;
    narrow.limit = {breadth, breadth.getTypical()};
    Product::Covered covered = shape.cover();
    batches = covered.batch.countTypical();
    rows = covered.rows.countTypical();
    depth = covered.depth.countTypical();
    if (siblings.members.empty() && !covered.columns.isWhole())
      this->siblings.columns = covered.columns.countTypical();
  }
  Candidates run();

private:
  void addTile(const Arch &arch, DotTile tile);
  void addDepth(const Arch &arch, Schedule schedule, const Feeding &feeding);
  void addSplits(Schedule schedule, BlockModel block, int64_t blocks,
                 double readingSeconds, double exposed);
  double estimateReading(const Schedule &schedule, const Feeding &feeding,
                         int64_t blocks, bool isDirect) const;

  const DotShape &shape;
  /// The same, for calls that are no broader than the typical one.
  DotShape narrow;
  const Product &product;
  const Gpu &gpu;
  DotTypes types;
  Siblings siblings;
  int64_t rights;
  /// Those of a typical call.
  int64_t batches, rows, depth;
  /// Whether few rows meet large weights.
  bool streams = false;
  Candidates candidates;
};
} // namespace

/// The least time in which memory gives the operands.
double Lister::estimateReading(const Schedule &schedule, const Feeding &feeding,
                               int64_t blocks, bool isDirect) const {
  double seconds = 0;
  for (const Feeding::Operand &operand : feeding.operands) {
    // DRAM is slower for rows of half a line, and L2 too for shorter ones.
    int64_t rowBytes = operand.countLineBytes(schedule.tileK);
    seconds += static_cast<double>(batches * depth) *
               static_cast<double>((operand.isLeft ? rows : siblings.columns) *
                                   operand.bits) /
               (8 * gpu.memoryBytesPerSecond) *
               (rowBytes >= kCacheLineBytes       ? 1
                : 2 * rowBytes >= kCacheLineBytes ? 1.5
                                                  : 2);
  }
  // With two stages, memory idles from a chunk's arrival to the next request.
  if (streams && isDirect && schedule.stages == 2)
    seconds *= 1.2;
  // Nor can the few multiprocessors that end last keep it busy.
  if (streams && blocks > gpu.multiprocessors)
    seconds *=
        0.85 + 0.15 *
                   static_cast<double>(roundUp(blocks, gpu.multiprocessors)) /
                   static_cast<double>(blocks);
  return seconds;
}

/// Adds the schedule with K whole, and with each way to split it. `exposed` is
/// the part of the shorter of reading and computing that adds to the longer.
void Lister::addSplits(Schedule schedule, BlockModel block, int64_t blocks,
                       double readingSeconds, double exposed) {
  int64_t trips = divideCeilSigned(depth, schedule.tileK),
          sumBytes = getElementBytes(types.sums),
          tileBytes = schedule.tileM * rights * schedule.tileN * sumBytes,
          sums = tileBytes / (4 * schedule.threads);
  auto add = [&](int64_t splits, double more) {
    double seconds =
        block.estimate(types.getFlopsPerSecond(gpu), blocks * splits,
                       divideCeilSigned(trips, splits));
    schedule.splits = splits > 1 ? splits : 0;
    double reading = kLaunchSeconds + readingSeconds,
           hidden = std::min(seconds, reading) - kLaunchSeconds;
    candidates.push_back({schedule, std::max(seconds, reading) + more +
                                        exposed * hidden + 0.01 * seconds});
  };
  // Each wave of blocks first waits for the loads of its norm, in turns.
  int64_t turns =
      divideCeilSigned(countHeldBytes(shape, schedule),
                       schedule.threads * kMostNormLoads * kVectorBytes) *
      divideCeilSigned(blocks, gpu.multiprocessors * block.countResident());
  add(1, static_cast<double>(turns) * 2 * kL2Seconds);
  // Weights stream at the full rate only into all multiprocessors.
  bool isFull = (streams ? 1 : 2) * blocks > gpu.multiprocessors;
  // Broad calls go without the parts, but any other size would multiply them.
  bool staysFew = narrow.countCoveredTiles(schedule).getBound() <= 4 * blocks;
  if (isFull || !staysFew || !canArrive(shape) || siblings.halves ||
      countDeepWarps(types, schedule) > 1)
    return;
  // A block then writes whole sums, and not the narrower results.
  block.edgeBytes = 2 * tileBytes;
  schedule.atomic = true;
  schedule.persistent = 0;
  int64_t pieces =
      countPieces(sums, schedule.tileN, getLeastColumns(types, schedule));
  for (int64_t parts : listSplits(shape, gpu, blocks, trips, sums)) {
    int64_t partials = parts * batches * rows * rights * siblings.columns;
    // The counters' zeros mostly share an earlier launch.
    double seconds =
        kLaunchSeconds / 4 +
        static_cast<double>(partials * sumBytes) / gpu.memoryBytesPerSecond;
    // The last block of a round waits for two fences and its counter, then for
    // the loads of each piece, and reads alone.
    for (int64_t met : planRounds(parts, sums)) {
      int64_t waits = 3 + pieces * met / countPartsAtOnce(met, sums, pieces);
      seconds += static_cast<double>(waits) * kL2Seconds +
                 static_cast<double>(met * tileBytes) / kBlockBytesPerSecond;
    }
    add(parts, seconds);
  }
}

void Lister::addDepth(const Arch &arch, Schedule schedule,
                      const Feeding &feeding) {
  int64_t bytes = types.getBytes(), sumBytes = getElementBytes(types.sums);
  int64_t m = schedule.tileM, n = rights * schedule.tileN, k = schedule.tileK,
          threads = schedule.threads, warpsN = schedule.warpsN,
          warpsK = countDeepWarps(types, schedule),
          warpsM = threads / kWarpSize / warpsN / warpsK;
  int64_t blocks = batches * divideCeilSigned(rows, m) *
                   divideCeilSigned(siblings.columns, schedule.tileN);
  int64_t trips = divideCeilSigned(depth, k);
  int64_t readers = threads / arch.productThreads;
  int64_t widened = 0, staged = 0, perReader = 0, fragmentBytes = 0;
  for (const Feeding::Operand &operand : feeding.operands) {
    int64_t copies = operand.isLeft ? warpsN : warpsM;
    bool takesAll = feeding.spread[!operand.isLeft] >= operand.lines;
    if (operand.bits != 8 * bytes)
      widened += operand.extent * copies *
                 (takesAll || !operand.isPacked ? 1 : kPickingCost);
    staged += operand.isCopied ? 0 : operand.extent;
    int64_t own = operand.extent / (!operand.isLeft         ? warpsN
                                    : arch.multipliesShared ? readers
                                                            : warpsM);
    perReader += own * divideCeilSigned(operand.bits, 8 * bytes);
    fragmentBytes +=
        readers / warpsK * own * k *
        (feeding.neighbours || (takesAll && operand.lines > 1) ? operand.bits
                                                               : 8 * bytes) /
        8;
    // However short the trip, each warp loads a scale for each of its lines.
    if (operand.isPacked && streams)
      fragmentBytes += readers * own * 2 * kSectorBytes;
    else if (operand.isPacked && operand.isAlongK && !arch.multipliesShared)
      fragmentBytes += readers * own * kCacheLineBytes;
  }
  int64_t sums = warpsK * m * n * sumBytes / (4 * threads);
  // The sums that await promotion, or else the operands: two steps of
  // fragments or 16 bytes of each row and column, and what is staged.
  int64_t others = types.promotes ? sums : 0;
  if (!arch.multipliesShared)
    others = (types.usesTensorCores() ? perReader / 2
                                      : m / warpsM + n / warpsN / 2) +
             staged * k * bytes / (4 * threads);
  if (schedule.swap)
    others += rights * k / 4;
  int64_t work = std::max(m * n + widened * kWideningRows,
                          arch.hasProducer * staged * kProducingRows);
  BlockModel block{gpu,           arch,
                   threads,       sums * (shape.groups ? 2 : 1) + others,
                   staged > 0,    2 * work * k,
                   fragmentBytes, feeding.stageBytes};
  // What passes through the consumers' registers is one trip ahead at most.
  int64_t mostStages = staged == m + n ? 2 : feeding.stageBytes > 16384 ? 3 : 4;
  bool unpacks = streams && feeding.operands[1].bits < 8;
  int64_t inFlight =
      divideCeilSigned(blocks, gpu.multiprocessors) * feeding.stageBytes;
  // Unpacking needs resident blocks more than a deep ring.
  if (unpacks && !staged)
    mostStages = std::clamp<int64_t>(1 + kBytesInFlight / inFlight, 3, 8);
  else if (streams && !staged)
    mostStages = std::clamp<int64_t>(
        1 + divideCeilSigned(kBytesInFlight, inFlight), mostStages, 8);
  // With roles, the ring runs on across tiles, beside a staged 16-bit result. A
  // long K gains more from that memory as a stage.
  if (!(arch.hasProducer
            ? block.fitRing(
                  trips < 32 && !schedule.swap ? 2 * m * schedule.tileN : 0,
                  feeding.stageBytes, 4)
            : block.fitRing(countHeldBytes(shape, schedule), feeding.stageBytes,
                            std::min(trips + 1, mostStages))))
    return;

  block.edgeBytes = 2 * m * schedule.tileN * std::max<int64_t>(bytes, 2);
  schedule.stages = block.stages;
  if (arch.hasProducer && siblings.members.empty() &&
      shape.countCoveredTiles(schedule).getTypical() > gpu.multiprocessors)
    schedule.persistent = gpu.multiprocessors;
  // Unpacking takes about as long as reading, and few warps hide neither fully.
  addSplits(schedule, block, blocks,
            estimateReading(schedule, feeding, blocks, !staged),
            unpacks ? 0.25 : 0);
}

void Lister::addTile(const Arch &arch, DotTile tile) {
  Schedule schedule{.threads = tile.warpsM * tile.warpsN * kWarpSize,
                    .tileM = tile.m,
                    .tileN = tile.n / rights,
                    .warpsN = tile.warpsN,
                    .warpgroups = arch.hasProducer,
                    .swap = shape.isSwapped};
  if (schedule.tileN % getLeastColumns(types, schedule) != 0 ||
      !holdsHalves(siblings.halves, types, schedule))
    return;
  Feeding feeding(shape, types, schedule);
  if (schedule.swap && feeding.operands[0].bits == 8 * types.getBytes())
    return;
  int64_t bytes = types.getBytes(), leastBits = 8 * bytes;
  for (const Feeding::Operand &operand : feeding.operands)
    leastBits = std::min(leastBits, operand.bits);
  bool prefersShort = 2 * depth * bytes <= 128 || !types.usesTensorCores();
  for (int64_t rowBytes : {512, 256, 128, 64, 32}) {
    int64_t k = schedule.tileK = rowBytes / bytes;
    // Bytes that are widened later fill a cache line only with more of K.
    bool isWanted = k * leastBits / 8 <= (streams ? 2 : 1) * kCacheLineBytes &&
                    (rowBytes < 512 || streams) && rowBytes >= 64 &&
                    (rowBytes >= 128 ? !prefersShort
                                     : !arch.multipliesShared || prefersShort);
    if (shape.groups)
      isWanted = product.depth % k == 0 &&
                 (isWanted || (rowBytes < 128 && product.depth % (2 * k) != 0));
    feeding.setDepth(k);
    // Warps along K gain only where each still loads whole words.
    if (countDeepWarps(types, schedule) > 1)
      isWanted &= leastBits < 8 &&
                  (feeding.neighbours > 0 || feeding.spread.column > 1) &&
                  schedule.tileN / schedule.warpsN <=
                      std::max<int64_t>(32, 8 * feeding.spread.column);
    if (isWanted && feeding.hasWholeRows)
      addDepth(arch, schedule, feeding);
  }
}

Candidates Lister::run() {
  auto addAll = [&](const Arch &arch) {
    SmallVector<DotTile> tiles = getDotTiles(types, arch);
    DotTile least = tiles.back();
    // More and narrower warps hide the latency of so little work.
    if ((streams || siblings.halves) && !arch.hasProducer)
      tiles.append({{32, 128, 1, 8},
                    {32, 64, 1, 4},
                    {32, 32, 2, 2},
                    {16, 256, 1, 8},
                    {16, 128, 1, 8},
                    {16, 64, 1, 4},
                    {16, 32, 1, 2}});
    if (streams && !arch.hasProducer && !siblings.halves &&
        canDeepen(shape, types))
      tiles.append({{16, 128, 2, 4},
                    {16, 64, 2, 2},
                    {16, 32, 2, 1},
                    {16, 32, 4, 1},
                    {16, 64, 4, 1},
                    {16, 128, 4, 2}});
    // Half of a tile or more would be padding, and a smaller one exists.
    for (DotTile tile : tiles)
      if ((tile.m < 2 * rows || tile.m == least.m) &&
          (tile.n < 2 * rights * siblings.columns ||
           tile.n <= rights * least.n))
        addTile(arch, tile);
  };
  const Arch &best = types.getArch(gpu), &base = getBaseArch();
  if (shape.isSwapped) {
    addAll(best);
    return candidates;
  }
  bool hasFewRows = rows <= kFewRows && types.usesTensorCores() &&
                    (gpu.hasFp8Mma || !types.left.isFloat(8));
  streams = hasFewRows &&
            countBytes(product.right) / product.columns * siblings.columns >=
                kLeastStreamedBytes;
  // Narrow weights would pass through a producer's registers, where mma.sync
  // has them copied.
  bool widens =
      hasFewRows && &best != &base &&
      Feeding(shape, types,
              {.threads = kWarpSize, .tileM = 16, .tileN = 32, .warpsN = 1})
              .operands[1]
              .bits != 8 * types.getBytes();
  bool needsBase = widens || (&best != &base && !shape.norm.empty());
  if (&best != &base && (streams || needsBase))
    addAll(base);
  if (!needsBase)
    addAll(best);
  // Halves may be too narrow for any warpgroup's tile.
  if (candidates.empty() && siblings.halves)
    addAll(base);
  return candidates;
}

Candidates accy::getDotCandidates(const Product &product, Target target,
                                  const std::optional<Halves> &halves) {
  return Lister(DotShape(product), target, {product.columns, halves}).run();
}

/// Adds the candidates whose epilogue overlaps products. They give up the
/// staged store, so they come first only if the epilogue is long beside K.
static void addOverlaps(const DotShape &shape, WorkOp work, const Gpu &gpu,
                        Candidates &candidates) {
  constexpr double kLeastShare = 0.15, kGain = 0.95, kLoss = 1.02;
  DenseSet<Operation *> epilogue{shape.product.op};
  double instructions = 0;
  for (Operation &op : work.getBody().front())
    if (llvm::any_of(op.getOperands(), [&](Value operand) {
          return epilogue.contains(operand.getDefiningOp());
        })) {
      epilogue.insert(&op);
      if (auto elementwise = dyn_cast<ElementwiseOpInterface>(op))
        instructions += elementwise.getCost();
    }
  bool isHeavy = instructions / gpu.scalarFlopsPerSecond >
                 kLeastShare * static_cast<double>(shape.countDepth()) /
                     gpu.tensorFlopsPerSecond;
  for (Candidate candidate : Candidates(candidates))
    if (canOverlap(shape, candidate.schedule) && !candidate.schedule.splits) {
      candidate.schedule.overlap = true;
      candidate.seconds *= isHeavy ? kGain : kLoss;
      candidates.push_back(candidate);
    }
}

/// Every member comes to the same answer. Few rows always gain.
static bool areFasterTogether(const Siblings &siblings, Target target) {
  if (siblings.members.empty())
    return true;
  int64_t rows = siblings.members[0].covered.rows.countTypical();
  if (rows <= kFewRows)
    return true;
  double apart = 0;
  for (const Product &member : siblings.members)
    apart += getLeastSeconds(
        getDotCandidates(member, target, Halves::match(member)));
  Candidates together =
      Lister(DotShape(siblings.members[0]), target, siblings).run();
  if (together.empty())
    return false;
  const Candidate &best =
      *std::ranges::min_element(together, {}, &Candidate::seconds);
  int64_t tiles = divideCeilSigned(rows, best.schedule.tileM) *
                  divideCeilSigned(siblings.columns, best.schedule.tileN);
  return best.seconds < apart &&
         (!best.schedule.warpgroups ||
          tiles <= kMostSharedWaves * target.gpu.multiprocessors);
}

Candidates DotShape::listCandidates(WorkOp work, Target target) const {
  Siblings siblings = findSiblings(work, *this);
  if (!areFasterTogether(siblings, target))
    siblings = {product.columns, halves};
  Candidates candidates = Lister(*this, target, siblings).run();
  addOverlaps(*this, work, target.gpu, candidates);
  if (canSwap(*this, target) && product.covered.rows.countTypical() > kFewRows)
    llvm::append_range(candidates,
                       Lister(orient(true), target, {product.rows}).run());
  return candidates;
}

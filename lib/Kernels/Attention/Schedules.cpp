//===- Schedules.cpp - The held tile, the streamed one, and the splits ----===//

#include "Attention.h"

#include "BlockModel.h"
#include "Kernel.h"
#include "ScheduleChecker.h"
#include "Visibility.h"

#include "Accy/Support/AttributeNames.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace accy;
using llvm::divideCeilSigned;

/// The most columns of sums that one thread can hold beside its scores.
static constexpr int64_t kMostSumColumns = 256;
/// A shorter part spends its time on filling its ring.
static constexpr int64_t kLeastKeysOfPart = 256;
/// Up to so many rows, a warpgroup would mostly multiply padding.
static constexpr int64_t kMostRowsOfWarps = 32;
/// A multiple of most tiles.
static constexpr int64_t kWholeTiles = 128;
/// The held tiles whose ranges stand for all.
static constexpr int64_t kSampledTiles = 8;
/// With two warpgroups that take turns, little is left for overlap to hide, and
/// a short loop does not repay its start.
static constexpr double kOverlapGain = 0.98;
static constexpr int64_t kLeastOverlappedTrips = 4;

int64_t accy::padDepth(int64_t depth, const Arch &arch) {
  return std::max(roundUp(depth, 16), arch.leastDepth);
}

int64_t accy::padWidth(int64_t width, const DotTypes &types) {
  return roundUp(width, types.usesTensorCores() ? 16 : 32);
}

bool accy::fitsKeysAndValues(Type type, int64_t depth, int64_t valueDepth) {
  // Operands of f32 take the registers of a quarter of the sums.
  return roundUp(depth, 32) + roundUp(valueDepth, 32) <=
         kMostSumColumns * (type.isF32() ? 3 : 4) / 4;
}

namespace {
/// The columns of what a kernel holds, streams and sums, on one generation.
struct Widths {
  Widths(Goal goal, const HeadSizes &sizes, Target target, const Arch &arch);

  /// For the tensors of a work, and a block of such warps.
  Widths(const AttentionShape &shape, Target target, const Arch &arch,
         RowSplit split);

  /// What a ring takes at once: both streamed tiles, or else the larger.
  int64_t getChunkBytes(int64_t tileN, bool together) const {
    auto bytes = [&](size_t tensor) {
      return roundUp(tileN * streamed[tensor] * ringBytes[tensor],
                     arch.sharedAlignment);
    };
    return together ? bytes(0) + bytes(1) : std::max(bytes(0), bytes(1));
  }
  bool isWidened() const {
    return *llvm::min_element(ringBytes) < types.getBytes();
  }
  /// The held tiles, and those through which weights pass between threads.
  int64_t getHeldBytes(int64_t tileM, int64_t tileN) const {
    int64_t exchanged = types.usesTensorCores() ? 0 : accumulators * tileN;
    return tileM * (held + exchanged) * types.getBytes();
  }

  const Arch &arch;
  DotTypes types;
  int64_t held, sums, scoreTiles, accumulators;
  /// Those of the two streamed tensors, and what an element takes in the ring.
  std::array<int64_t, 2> streamed, ringBytes;
  /// Whether both reach the ring without passing through registers.
  bool isDirect = true;
  /// The numbers that come with each streamed row: its maximum, sum and delta.
  int64_t ofStreamedRow = 0;
};

struct Tiling {
  Schedule schedule;
  BlockModel block;
};
} // namespace

Widths::Widths(Goal goal, const HeadSizes &sizes, Target target,
               const Arch &arch)
    : arch(arch), types(DotTypes::choose(sizes.type, sizes.precision, target)) {
  bool hasTwoProducts = goal != Goal::Output && goal != Goal::ValuesGrad;
  bool sumsKeys = goal == Goal::QueriesGrad || goal == Goal::KeysGrad ||
                  goal == Goal::KeysAndValuesGrad;
  bool sumsValues = !hasTwoProducts || goal == Goal::KeysAndValuesGrad;
  auto getStreamed = [&](int64_t depth, bool isContracted, bool isSummed) {
    return std::max(isContracted ? padDepth(depth, arch) : 0,
                    isSummed ? padWidth(depth, types) : 0);
  };
  held = padDepth(sizes.depth, arch) +
         hasTwoProducts * padDepth(sizes.valueDepth, arch);
  sums = sumsKeys * padWidth(sizes.depth, types) +
         sumsValues * padWidth(sizes.valueDepth, types);
  scoreTiles = 1 + hasTwoProducts;
  accumulators = sumsKeys + sumsValues;
  ringBytes.fill(types.getBytes());
  streamed = {getStreamed(sizes.depth, true, sumsKeys),
              getStreamed(sizes.valueDepth, hasTwoProducts, sumsValues)};
}

static HeadSizes getHeadSizes(const AttentionView &view) {
  return {view.getElementType(), view.precision, view.depth, view.valueDepth,
          view.isGradient()};
}

Widths::Widths(const AttentionShape &shape, Target target, const Arch &arch,
               RowSplit split)
    : Widths(shape.goal, getHeadSizes(shape.view), target, arch) {
  const AttentionView &view = shape.view;
  std::array<Value, 2> tensors{view.getKeys(), view.getValues()};
  if (shape.holdsKeys()) {
    ofStreamedRow = scoreTiles + !shape.takesLogSumExp;
    tensors = {view.getQueries(),
               cast<AttentionGradOp>(view.op).getOutputGrad()};
  }
  for (auto [tensor, bytes] : llvm::zip_equal(tensors, ringBytes)) {
    IndexSpace space;
    Index batch = space.addPosition(shape.batch);
    int64_t width = getSizes(tensor).back();
    auto locate = [&](const Index &place, const Index &k) -> Element {
      return {tensor, shape.holdsKeys()
                          ? shape.locateRow(space, batch, place, k, width)
                          : shape.locateKey(space, batch, place, k, width)};
    };
    std::array<int64_t, 2> sizes{shape.countStreamed(), width};
    isDirect &= getCopyBytes(space, sizes, locate, types.left, arch, split) > 0;
    bytes = getRingBytes(space, sizes, locate, types.left, arch, split);
  }
}

/// Warpgroups multiply f32 only if it is K-major, which the values are not.
static const Arch &getBestArch(Type type, const Gpu &gpu) {
  return type.isF32() ? getBaseArch() : getArch(gpu);
}

static std::optional<Tiling> fitTiling(const Widths &widths, RowSplit split,
                                       Schedule schedule, const Gpu &gpu) {
  const Arch &arch = widths.arch;
  int64_t bytes = widths.types.getBytes(), tileM = schedule.tileM,
          tileN = schedule.tileN, heldBytes = bytes * tileM * widths.held;
  // Weights are packed as scores die, unless they are those of the trip before.
  int64_t columns = widths.sums + widths.scoreTiles * tileN +
                    tileN / (schedule.overlap ? 2 : 4);
  int64_t registers = split.warpRows * columns / kWarpSize +
                      split.warpRows / 2 +
                      schedule.residentA * heldBytes / (4 * schedule.threads) +
                      widths.ofStreamedRow * tileN / 4;
  int64_t multiplied = widths.held + widths.sums,
          rows = tileM + widths.isWidened() * split.warps * kWideningRows;
  // The softmax's work for a row is the same however few its keys, and so are
  // a warpgroup's waits for its products.
  BlockModel block{
      gpu,
      arch,
      schedule.threads,
      registers,
      !widths.isDirect,
      2 * rows * (tileN + (arch.multipliesShared ? 24 : 8)) * multiplied,
      schedule.threads / arch.productThreads * bytes * tileN * multiplied +
          (schedule.residentA ? 0 : heldBytes),
      widths.getChunkBytes(tileN, true)};
  block.hasPhases = !arch.hasProducer;
  block.edgeBytes = heldBytes + 4 * tileM * widths.sums;
  if (!block.fitRing(widths.getHeldBytes(tileM, tileN), schedule.chunkBytes, 4))
    return std::nullopt;
  schedule.stages = block.stages;
  return Tiling{schedule, block};
}

static std::vector<Tiling> listTilings(Goal goal, const Widths &widths,
                                       RowSplit split, int64_t streamed,
                                       const Gpu &gpu) {
  const Arch &arch = widths.arch;
  bool isGradient = goal != Goal::Output;
  int64_t leastTile = padWidth(1, widths.types);
  std::vector<Tiling> tilings;
  // Widened fragments are in flight twice, as bytes and as floats.
  for (int64_t tileN = widths.isWidened() ? 64 : 128; tileN >= leastTile;
       tileN /= 2) {
    // A gradient reads each streamed tile twice, so they share a chunk.
    int64_t chunkBytes = widths.getChunkBytes(
        tileN,
        isGradient || widths.getChunkBytes(tileN, true) <= arch.chunkBytes);
    if (tileN > leastTile &&
        (tileN >= 2 * streamed ||
         chunkBytes > (isGradient ? 2 : 1) * arch.chunkBytes))
      continue;
    for (auto [residentA, overlap] : {std::pair(true, false),
                                      {false, false},
                                      {true, true},
                                      {false, true}}) {
      if ((residentA && !widths.types.usesTensorCores()) ||
          (overlap && (isGradient || !arch.multipliesShared)))
        continue;
      if (std::optional<Tiling> tiling =
              fitTiling(widths, split,
                        {.threads = split.getThreads(),
                         .tileM = split.getRows(),
                         .tileN = tileN,
                         .chunkBytes = chunkBytes,
                         .residentA = residentA,
                         .warpgroups = arch.hasProducer,
                         .overlap = overlap},
                        gpu))
        tilings.push_back(*tiling);
    }
  }
  return tilings;
}

std::string accy::findLimit(const HeadSizes &sizes, Target target) {
  SmallVector<Goal> goals{Goal::Output};
  if (sizes.hasGradient)
    goals.append({Goal::QueriesGrad,
                  fitsKeysAndValues(sizes.type, sizes.depth, sizes.valueDepth)
                      ? Goal::KeysAndValuesGrad
                      : Goal::ValuesGrad});
  auto fits = [&](Goal goal) {
    for (const Arch *arch :
         {&getBestArch(sizes.type, target.gpu), &getBaseArch()})
      for (RowSplit split : arch->getRowSplits(1))
        if (!listTilings(goal, Widths(goal, sizes, target, *arch), split,
                         INT32_MAX, target.gpu)
                 .empty())
          return true;
    return false;
  };
  if (llvm::all_of(goals, fits))
    return "";
  return llvm::formatv("a head depth of {0} is past the limit of the registers "
                       "or the shared memory of {1}",
                       std::max(sizes.depth, sizes.valueDepth),
                       target.gpu.name);
}

namespace {
/// The time of one tiling, for any number of parts.
class Estimator {
public:
  Estimator(const AttentionShape &shape, const Visibility &visibility,
            const Widths &widths, const Tiling &tiling);
  double estimate(int64_t batches, int64_t parts) const;

  int64_t tiles, meanTrips = 0, mostTrips = 0;

private:
  const AttentionShape &shape;
  const Widths &widths;
  const Schedule &schedule;
  BlockModel block;
};
} // namespace

Estimator::Estimator(const AttentionShape &shape, const Visibility &visibility,
                     const Widths &widths, const Tiling &tiling)
    : shape(shape), widths(widths), schedule(tiling.schedule),
      block(tiling.block) {
  block.isPersistent = schedule.persistent;
  tiles = divideCeilSigned(shape.held.countTypical(), schedule.tileM);
  int64_t samples = std::min(tiles, kSampledTiles);
  for (int64_t sample = 0; sample < samples; ++sample) {
    int64_t tile = sample * (tiles - 1) / std::max<int64_t>(samples - 1, 1);
    int64_t trips = divideCeilSigned(
        visibility.estimate(tile * schedule.tileM, schedule.tileM),
        schedule.tileN);
    meanTrips += trips;
    mostTrips = std::max(mostTrips, trips);
  }
  meanTrips = divideCeilSigned(meanTrips, samples);
}

double Estimator::estimate(int64_t batches, int64_t parts) const {
  const Gpu &gpu = block.gpu;
  auto run = [&](int64_t count, int64_t trips) {
    return block.estimate(widths.types.getFlopsPerSecond(gpu), count,
                          divideCeilSigned(trips, parts));
  };
  // In a small causal grid, the block that sees all keys ends last.
  double computing =
      std::max(run(batches * tiles * parts, meanTrips), run(1, mostTrips));
  if (schedule.overlap)
    computing *= meanTrips >= kLeastOverlappedTrips * parts ? kOverlapGain
                                                            : 1 / kOverlapGain;
  // The keys of a few rows are read once, and so not from L2.
  double reading =
      static_cast<double>(batches * mostTrips * block.copiedBytes) /
      gpu.memoryBytesPerSecond;
  double seconds =
      shape.rows > kMostPackedQueries
          ? computing
          : std::max(computing, reading) + 0.25 * std::min(computing, reading);
  if (parts == 1 || !isa<AttentionOp>(shape.view.op))
    return seconds;
  auto partBytes = static_cast<double>(4 * batches * shape.held.countTypical() *
                                       widths.sums);
  return seconds + kLaunchSeconds +
         2 * static_cast<double>(parts) * partBytes / gpu.memoryBytesPerSecond;
}

Size AttentionShape::countCoveredParts(const Schedule &schedule) const {
  if (isa<AttentionPartsOp>(view.op))
    return getWithin(view.op)[1].count();
  Size tiles = batches.count() * held.count().ceilDiv(schedule.tileM),
       parts = countParts(schedule);
  if (goal == Goal::ScoresGrad)
    return parts;
  if (!tiles.isConstant())
    parts = (parts * countFewestTiles(schedule)).floorDiv(tiles).min(parts);
  if (!streamed.isWhole())
    parts = parts.min(streamed.count().floorDiv(kLeastKeysOfPart));
  return parts.max(1);
}

Steering AttentionShape::getSteering(const Schedule &) const {
  // The first step of packed heads fills the 16 rows of one warp.
  auto first = static_cast<int64_t>(
      llvm::bit_floor<uint64_t>(std::max<int64_t>(16 / packable, 1)));
  Steering steering =
      heldOfHead.isConstant()
          ? Steering::byOctaves(batches.count(), 1)
          : Steering::byOctaves(heldOfHead, batches.count(), first);
  if (packable > 1 && !heldOfHead.isConstant())
    steering.edge = kMostPackedQueries;
  steering.sides = {{streamed.count(), 32, /*gainsFromBound=*/true},
                    {streamed.count(), 64}};
  // A thread loads a bias or a mask for two neighbouring keys.
  steering.wantsAlignment = !holdsKeys() && !view.getSides().empty() &&
                            streamed.count().getDivisor() % 2 != 0;
  steering.widestVector = 2;
  // Each streamed row's numbers would need a clamped address of their own.
  if (holdsKeys() && !held.isWhole() && streamed.count() == held.count())
    steering.multiple = kWholeTiles;
  return steering;
}

Candidates AttentionShape::listCandidates(WorkOp work, Target target) const {
  IndexSpace space;
  Visibility visibility(*this, target.fastMath, space,
                        space.addPosition(batch));
  // The parts' sums grow with the queries.
  bool maySplit =
      isa<AttentionOp>(view.op) && !work->hasAttr(kWhenAttrName) &&
      (held.isWhole() || heldOfHead.getBound() <= kMostPackedQueries);
  Candidates candidates;
  auto addTilings = [&](const Arch &arch, RowSplit split) {
    Widths widths(*this, target, arch, split);
    for (Tiling &tiling : listTilings(goal, widths, split,
                                      streamed.countTypical(), target.gpu)) {
      Schedule &schedule = tiling.schedule;
      if (schedule.warpgroups && schedule.residentA &&
          !holdsThroughRing(schedule))
        continue;
      // Tiles whose lengths are data could not be dealt out evenly beforehand.
      if (holdsThroughRing(schedule) && !visibility.readsData() &&
          countCoveredTiles(schedule).getTypical() > target.gpu.multiprocessors)
        schedule.persistent = target.gpu.multiprocessors;
      Estimator estimator(*this, visibility, widths, tiling);
      // The parts must also suit the smallest batch.
      int64_t typical = batches.countTypical(),
              least = maySplit ? batches.countLeast() : typical;
      auto rank = [&](int64_t splits) {
        Schedule own = schedule;
        own.splits = splits;
        double seconds =
            estimator.estimate(typical, countCoveredParts(own).getTypical());
        if (least != typical)
          seconds =
              std::sqrt(seconds * estimator.estimate(least, countParts(own)));
        return Candidate{own, seconds};
      };
      Candidate best = candidates.emplace_back(rank(0));
      int64_t mostParts =
          maySplit
              ? estimator.mostTrips * tiling.schedule.tileN / kLeastKeysOfPart
              : 1;
      for (int64_t parts = 2; parts <= std::min<int64_t>(mostParts, 256);
           parts += 1 + parts / 8)
        if (Candidate split = rank(parts); split.seconds < best.seconds)
          best = split;
      if (best.schedule.splits)
        candidates.push_back(best);
    }
  };
  auto addAll = [&](const Arch &arch) {
    for (RowSplit split : arch.getRowSplits(1))
      if (candidates.empty() || split.getRows() < 2 * held.countTypical())
        addTilings(arch, split);
  };
  const Arch &best = getBestArch(view.getElementType(), target.gpu);
  if (held.countTypical() > kMostRowsOfWarps || &best == &getBaseArch())
    addAll(best);
  if (candidates.empty())
    addAll(getBaseArch());
  if (candidates.empty())
    addAll(best);
  return candidates;
}

bool AttentionShape::checkSchedule(ScheduleChecker &check) const {
  constexpr int64_t kMostStreamed = 256;
  const Schedule &schedule = check.schedule;
  int64_t warps = std::max<int64_t>(schedule.threads / kWarpSize, 1);
  Widths widths(*this, check.target, getArch(schedule),
                {warps, std::max<int64_t>(schedule.tileM / warps, 16)});
  const DotTypes &types = widths.types;
  return check.takesOnly({"splits", "tile_m", "tile_n", "stages", "chunk_bytes",
                          "resident_a", "warpgroups", "overlap",
                          "persistent"}) &&
         check.require(!schedule.overlap ||
                           (schedule.warpgroups && goal == Goal::Output),
                       "overlap needs warpgroups, and is not for a gradient") &&
         check.require(!schedule.splits || isa<AttentionOp>(view.op),
                       "only an accy.attention can be split") &&
         check.hasSplits(view.keys) &&
         check.require(!schedule.warpgroups || !types.left.isF32(),
                       "warpgroups need operands of 16 bits") &&
         check.isMultiple("tile_n", schedule.tileN, padWidth(1, types),
                          kMostStreamed) &&
         checkBlock(check, types, schedule.tileN, 1) &&
         checkBlock(check, types, widths.sums, 1) &&
         check.isWithin("chunk_bytes", schedule.chunkBytes,
                        widths.getChunkBytes(schedule.tileN, false),
                        check.target.gpu.sharedBytesPerBlock) &&
         checkRing(check,
                   holdsThroughRing(schedule)
                       ? 0
                       : widths.getHeldBytes(schedule.tileM, schedule.tileN),
                   schedule.chunkBytes) &&
         check.require(!schedule.persistent || holdsThroughRing(schedule),
                       "persistent needs warpgroups, resident_a, and chunks "
                       "that hold a tile of tile_m rows") &&
         check.isWithin("persistent", schedule.persistent, 0,
                        held.isWhole() && !interleaves ? countTiles(schedule)
                                                       : kMaxGridX);
}

bool AttentionShape::holdsThroughRing(const Schedule &schedule) const {
  int64_t depth = goal == Goal::Output || goal == Goal::ValuesGrad
                      ? view.depth
                      : std::max(view.depth, view.valueDepth);
  return schedule.warpgroups && schedule.residentA &&
         2 * schedule.tileM * padDepth(depth, getArch(schedule)) <=
             schedule.chunkBytes;
}

void AttentionShape::explain(DecisionLog &log) const {
  IndexSpace space;
  bool skips =
      Visibility(*this, hasFastMath(view.op), space, space.addPosition(batch))
          .hasLimits();
  log.add(view.op, "causal-mask", skips,
          skips ? "the tiles that the mask hides are skipped"
                : "no comparison of positions is known to leave some keys "
                  "without weight, so every tile is computed");
}

void AttentionShape::describe(KernelDescription &description) const {
  const Schedule &schedule = description.schedule;
  description.sizes = {{"batch", batch},
                       {"queries", rows},
                       {"keys", view.keys},
                       {"depth", view.depth},
                       {"value_depth", view.valueDepth}};
  setBlocks(description, countCoveredTiles(schedule));
  bool hasTwoProducts = goal != Goal::Output && goal != Goal::ValuesGrad;
  int64_t multiplied =
      view.depth + view.valueDepth +
      (hasTwoProducts && goal != Goal::ScoresGrad ? view.depth : 0) +
      (goal == Goal::KeysAndValuesGrad ? view.valueDepth : 0);
  description.flops +=
      2 * static_cast<double>(batches.countTypical() * held.countTypical()) *
      static_cast<double>(streamed.countTypical() * multiplied);
}

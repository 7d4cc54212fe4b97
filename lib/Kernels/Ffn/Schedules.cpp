//===- Schedules.cpp - The rows and the ring of an FFN --------------------===//

#include "Ffn.h"

#include "BlockModel.h"
#include "Kernel.h"
#include "ScheduleChecker.h"

#include "Accy/Kernels/Trials.h"
#include "Accy/Transforms/RegisterUsage.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace accy;
using llvm::divideCeilSigned;

int64_t accy::padToPanels(int64_t size, int64_t elementBytes,
                          const Arch &arch) {
  // Steps of 32 bytes are each a short sum of their own, or a small piece that
  // passes through registers. Beside many sums, ptxas spills either.
  if (elementBytes == 1 && size > 192 && !arch.hasProducer)
    return roundUp(size, 64);
  return roundUp(size, size <= 16 && elementBytes > 1 ? arch.leastDepth : 32);
}

bool accy::unpacksWeights(const Product &product, const DotTypes &types) {
  std::optional<OperandPath> path =
      findPath(product, false, types, getBaseArch(), {1, 16}, /*unpacks=*/true);
  return path && !getElementTypeOrSelf(path->source).isF32() &&
         product.depth % kFfnSliceWidth == 0 &&
         product.columns % kFfnSliceWidth == 0 &&
         kFfnSliceWidth * getElementBytes(path->source.getType()) >=
             kVectorBytes * path->packing.row * path->packing.column;
}

static bool hasFittingTypes(const Ffn &ffn, Target target) {
  Type input = DotTypes::chooseNarrowest(ffn.expansions[0], target).left;
  return DotTypes::chooseNarrowest(ffn.contraction, target).usesTensorCores() &&
         llvm::all_of(ffn.expansions, [&](const Product &expansion) {
           DotTypes types = DotTypes::chooseNarrowest(expansion, target);
           return types.usesTensorCores() && types.left == input;
         });
}

Candidates accy::getFfnCandidates(const Ffn &ffn, Target target,
                                  int64_t passes) {
  if (!hasFittingTypes(ffn, target))
    return {};
  const Gpu &gpu = target.gpu;
  const Arch &arch = getArch(gpu);
  const Product &first = ffn.expansions[0], &last = ffn.contraction;
  DotTypes up = DotTypes::chooseNarrowest(first, target);
  DotTypes down = DotTypes::chooseNarrowest(last, target);
  auto gates = static_cast<int64_t>(ffn.expansions.size());
  int64_t in = padToPanels(first.depth, up.getBytes(), arch),
          out = roundUp(divideCeilSigned(last.columns, passes), 32);
  int64_t slices = divideCeilSigned(last.depth, kFfnSliceWidth);
  int64_t downBytes = kFfnSliceWidth * out * down.getBytes();
  int64_t weightBytes = gates * in * kFfnSliceWidth * up.getBytes() + downBytes;

  Candidates candidates;
  for (RowSplit split : arch.getRowSplits(2)) {
    int64_t rows = split.getRows(), threads = split.getThreads();
    bool isDirect = true, hasCopies = arch.hasProducer;
    int64_t flops = 0;
    auto addWeights = [&](const Product &product, int64_t size) {
      DotTypes types = DotTypes::chooseNarrowest(product, target);
      std::optional<OperandPath> path = findPath(
          product, false, types, arch, split, unpacksWeights(product, types));
      bool isCopied = path && path->copyBytes != 0;
      isDirect &= isCopied;
      hasCopies |= isCopied;
      bool widens = path && path->widens;
      flops += 2 * (rows + widens * split.warps * kWideningRows) *
               kFfnSliceWidth * size;
    };
    for (const Product &expansion : ffn.expansions)
      addWeights(expansion, in);
    addWeights(last, out);
    // Half of the rows or more would be padding. That may pay where more
    // threads share the weights that pass through registers.
    if (rows >= 2 * last.covered.rows.countTypical() && !candidates.empty() &&
        (isDirect || arch.hasProducer))
      break;
    int64_t inputBytes = rows * in * up.getBytes();
    // Weights that pass through the consumers' registers do so in smaller
    // chunks, and in yet smaller ones where two passes leave too few.
    int64_t chunkBytes = isDirect || arch.hasProducer
                             ? arch.chunkBytes
                             : threads * (passes > 2 ? 16 : 32);
    int64_t stageBytes = std::max(chunkBytes, downBytes);
    for (auto [residentA, pair] :
         {std::pair(false, true), std::pair(true, false),
          std::pair(false, false)}) {
      if ((pair && slices < 2) || (residentA && arch.multipliesShared))
        continue;
      int64_t registers = split.warpRows *
                              (out + (1 + pair) * gates * kFfnSliceWidth) /
                              kWarpSize +
                          residentA * inputBytes / (4 * threads);
      BlockModel block{gpu,
                       arch,
                       threads,
                       registers,
                       !isDirect,
                       flops,
                       threads / arch.productThreads * weightBytes +
                           (residentA ? 0 : inputBytes / (1 + pair)),
                       weightBytes};
      block.edgeBytes = inputBytes + 4 * rows * out * passes;
      // What passes through registers is one chunk ahead at most. Sums that
      // fill half of them leave no room for further stages' addresses.
      bool isShallow = !hasCopies && 2 * split.warpRows * out / kWarpSize >
                                         kMaxRegistersPerThread;
      if (!block.fitRing(inputBytes, stageBytes, isShallow ? 2 : 4))
        continue;
      candidates.push_back(
          {{.threads = threads,
            .tileM = rows,
            .tileN = passes > 1 ? out : 0,
            .stages = block.stages,
            .chunkBytes = chunkBytes,
            .residentA = residentA,
            .pair = pair,
            .warpgroups = arch.hasProducer},
           block.estimate(
               up.getFlopsPerSecond(gpu),
               last.covered.batch.countTypical() *
                   divideCeilSigned(last.covered.rows.countTypical(), rows),
               passes * slices)});
    }
  }
  return candidates;
}

Candidates FfnShape::listCandidates(WorkOp, Target target) const {
  return getFfnCandidates(ffn, target, passes);
}

bool FfnShape::checkSchedule(ScheduleChecker &check) const {
  const Schedule &schedule = check.schedule;
  const Product &first = ffn.expansions[0], &last = ffn.contraction;
  DotTypes up = DotTypes::chooseNarrowest(first, check.target),
           down = DotTypes::chooseNarrowest(last, check.target);
  int64_t in = padToPanels(first.depth, up.getBytes(), getArch(schedule)),
          out = ffn.countPassColumns(schedule);
  return check.takesOnly({"tile_m", "tile_n", "stages", "chunk_bytes",
                          "resident_a", "pair", "warpgroups"}) &&
         check.require(
             hasFittingTypes(ffn, check.target),
             "the dots must be on the tensor cores, with one type of input") &&
         (!schedule.tileN ||
          (check.isMultiple("tile_n", schedule.tileN, 32,
                            roundUp(last.columns, 32)) &&
           check.require(!schedule.warpgroups,
                         "tile_n cannot go with warpgroups"))) &&
         checkBlock(check, up, kFfnSliceWidth, 1) &&
         checkBlock(check, down, out, 1) &&
         check.isMultiple("chunk_bytes", schedule.chunkBytes, 1024,
                          check.target.gpu.sharedBytesPerBlock / 1024 * 1024) &&
         check.require(!schedule.pair || last.depth > kFfnSliceWidth,
                       "pair needs at least two slices") &&
         checkRing(check, schedule.tileM * in * up.getBytes(),
                   std::max(schedule.chunkBytes,
                            kFfnSliceWidth * out * down.getBytes()));
}

/// Off and require choose alike, among the paired candidates, and so differ in
/// the rewrite alone.
static LogicalResult keepPaired(WorkOp work, const Ffn &ffn, Mode mode,
                                Candidates &candidates) {
  auto isPaired = [](const Candidate &candidate) {
    return candidate.schedule.pair;
  };
  bool canPair = llvm::any_of(candidates, isPaired);
  if (mode == Mode::Require && !canPair)
    return emitError(work.getLoc(), "cannot pair the FFN's slices: ")
           << (ffn.contraction.depth <= kFfnSliceWidth
                   ? "there are fewer than two slices"
                   : "there are too few registers, or too little shared "
                     "memory");
  llvm::erase_if(candidates, [&](const Candidate &candidate) {
    return canPair ? !isPaired(candidate) : candidate.schedule.residentA;
  });
  return success();
}

/// Weights that pass through registers do so in smaller chunks.
static bool isStaged(const Schedule &schedule) {
  return schedule.chunkBytes < getArch(schedule).chunkBytes;
}

/// Promoted products of mma.sync do not depend on each other, so ptxas starts
/// many of a pair's at once, which no count of live values shows. That spills
/// where the sums and the staged weights fill over half of the registers.
static bool crowdsPromotions(const Ffn &ffn, const Schedule &schedule,
                             Target target) {
  auto gates = static_cast<int64_t>(ffn.expansions.size());
  int64_t columns = ffn.countPassColumns(schedule) + 2 * gates * kFfnSliceWidth;
  int64_t words = schedule.tileM * columns +
                  (isStaged(schedule) ? schedule.chunkBytes / 4 : 0);
  return schedule.pair && !schedule.warpgroups &&
         DotTypes::chooseNarrowest(ffn.expansions[0], target).promotes &&
         words / schedule.threads > divideCeilSigned(kMaxRegistersPerThread, 2);
}

/// Whether it has more live values than registers. ptxas still finds room where
/// 16-bit weights are copied, and for a pair of bytes it needs both reserves.
static bool overflows(const Ffn &ffn, const Candidate &candidate,
                      Target target) {
  const Schedule &schedule = candidate.schedule;
  DotTypes types = DotTypes::chooseNarrowest(ffn.expansions[0], target);
  int64_t reserve = schedule.pair && types.getBytes() == 1
                        ? kSpareNearProducts + kSpareElsewhere
                        : 0;
  return candidate.registers + reserve > kMaxRegistersPerThread &&
         !schedule.warpgroups &&
         (isStaged(schedule) || types.promotes || reserve);
}

/// A pass repeats the expansions, so one is added only while the best schedule
/// would spill.
LogicalResult FfnShape::restrict(WorkOp work, const CompileOptions &options,
                                 Candidates &candidates) const {
  Target target = *Target::find(work);
  Mode mode = getMode(options.pairN64);
  auto shape = std::make_shared<FfnShape>(*this);
  int64_t all = divideCeilSigned(ffn.contraction.columns, 32), panels = all;
  for (Candidates next = candidates;;) {
    if (mode != Mode::Auto && failed(keepPaired(work, ffn, mode, next)))
      return failure();
    llvm::erase_if(next, [&](const Candidate &candidate) {
      return crowdsPromotions(ffn, candidate.schedule, target);
    });
    if (failed(tryCandidates(work, shape, target, next)))
      return failure();
    if (!next.empty())
      candidates = next;
    if (panels == 1 || (!next.empty() && !overflows(ffn, next.front(), target)))
      break;
    shape->passes = divideCeilSigned(all, panels - 1);
    panels = divideCeilSigned(all, shape->passes);
    next = getCandidates(work, *shape, target);
  }
  for (Candidate &candidate : candidates)
    candidate.schedule.pair &= mode != Mode::Off;
  return success();
}

bool FfnShape::obeys(const Schedule &schedule,
                     const CompileOptions &options) const {
  Mode mode = getMode(options.pairN64);
  return mode == Mode::Auto ||
         (schedule.pair == (mode == Mode::Require) && !schedule.residentA);
}

Steering FfnShape::getSteering(const Schedule &schedule) const {
  // Only `restrict` lists schedules of several passes.
  if (schedule.tileN)
    return {};
  const Product::Covered &covered = ffn.contraction.covered;
  Steering steering =
      Steering::byOctaves(covered.rows.count(), covered.batch.count());
  // Its blocks are few and long, so the tile that makes one wave of them
  // changes within an octave.
  for (int64_t end : llvm::to_vector(steering.ladder))
    steering.ladder.push_back(end + end / 2);
  llvm::sort(steering.ladder);
  return steering;
}

void FfnShape::describe(KernelDescription &description) const {
  const Schedule &schedule = description.schedule;
  const Product &last = ffn.contraction;
  description.sizes = {{"rows", last.rows},
                       {"input_width", ffn.expansions[0].depth},
                       {"hidden", last.depth},
                       {"output_width", last.columns}};
  if (last.batch > 1)
    description.sizes.insert(description.sizes.begin(), {"batch", last.batch});
  setBlocks(description, last.covered.batch.count() *
                             last.covered.rows.count().ceilDiv(schedule.tileM));
}

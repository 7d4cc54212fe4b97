//===- Schedules.cpp - The lanes and the splits of a reduction ------------===//

#include "Reduction.h"

#include "Kernel.h"
#include "MemoryModel.h"
#include "ScheduleChecker.h"

#include <numeric>

using namespace mlir;
using namespace accy;
using llvm::divideCeilSigned;

/// Up to so many, a row needs a block of its own to fill the GPU.
static constexpr int64_t kFewBlocks = 128;

Coverage ReductionShape::Section::coverLines() const {
  int64_t columns = size / chunks / stride;
  return Coverage::join({results.project(chunks, stride),
                         results.project(chunks * stride, columns)});
}

SectionPlan::SectionPlan(const ReductionShape::Section &section,
                         const Schedule &schedule)
    : chunkSize(section.chunkSize) {
  Coverage covered = section.coverLines();
  int64_t lines = covered.getExtent();
  Size length = section.within.count();
  if (schedule.atomic)
    chunkSize = getSplitSize(section.within.countTypical(), schedule.splits);
  // An empty line has no chunk, but it has a result.
  chunks =
      schedule.atomic || section.chunks > 1 ? length.ceilDiv(chunkSize) : 1;
  // The bound of a polynomial may be loose, and a position must show its line.
  if (section.chunks > 1)
    chunks = chunks.min(section.chunks);
  if (section.grain.across)
    across = fitVector(covered, std::gcd(std::min<int64_t>(schedule.vector, 8),
                                         lines / section.stride));
  if (section.grain.along) {
    // A sole line starts aligned, whatever its length.
    if (lines == 1 && section.length >= kWarpSize * schedule.vector)
      tail = length.mod(schedule.vector);
    if (tail != 0)
      along = schedule.vector;
    else
      along = std::gcd(schedule.vector, length.getDivisor());
    along = chunks != 1 ? std::gcd(along, chunkSize) : along;
    if (tail != 0 && !length.isConstant())
      tail = length.mod(along);
  }
  lanes = std::min(schedule.lanes, static_cast<int64_t>(llvm::PowerOf2Ceil(
                                       divideCeilSigned(chunkSize, along))));
  groups = covered.count().floorDiv(across) * chunks;
  blocks = (groups * lanes).ceilDiv(schedule.threads);
}

Size ReductionShape::countUsefulParts(const Schedule &schedule) const {
  Size parts = 0;
  for (const Section &section : sections)
    parts = parts.max(section.within.count().ceilDiv(
        getSplitSize(section.within.countTypical(), schedule.splits)));
  return parts;
}

Steering ReductionShape::getSteering(const Schedule &schedule) const {
  const Section &section = sections[0];
  Size length = section.within.count(), lines = section.coverLines().count();
  Steering steering;
  // The fewer the lines or the parts, the more lanes each needs.
  if (length.isConstant())
    steering = {.key = lines, .ladder = {kFewLines, 1 << 10, 1 << 14, 1 << 20}};
  else if (section.chunks > 1 || schedule.splits)
    steering = {.key = length, .ladder = {1 << 14, 1 << 17, 1 << 20}};
  else
    steering = Steering::byOctaves(length, 1, 2, 8192);
  steering.wantsAlignment = section.size > section.chunks;
  steering.sides = {{lines, section.grain.across ? kFewLines : kFewBlocks}};
  return steering;
}

bool ReductionShape::mayAccumulate(Target target) const {
  return accumulated ||
         (sole && hasNativeAtomic(sole->getRegion(0), target.fastMath));
}

bool ReductionShape::checkSchedule(ScheduleChecker &check) const {
  const Schedule &schedule = check.schedule;
  bool readsSquares = llvm::any_of(sections, [](const Section &section) {
    return section.grain.along && section.grain.across;
  });
  int64_t length = *llvm::max_element(llvm::map_to_vector(
      sections, [](const Section &section) { return section.length; }));
  return check.takesOnly({"vector", "unroll", "lanes", "splits", "atomic"}) &&
         check.hasPowerOfTwoThreads() && check.hasVector() &&
         check.hasUnroll(
             schedule.vector *
             (readsSquares ? std::min<int64_t>(schedule.vector, 4) : 1)) &&
         check.isPowerOfTwo("lanes", schedule.lanes, 1, schedule.threads) &&
         check.hasSplits(length) &&
         check.require(hasReduce || !schedule.splits,
                       "only an accy.reduce can be split") &&
         check.require(schedule.splits || !schedule.atomic,
                       "atomic needs splits") &&
         check.require(
             !schedule.atomic || mayAccumulate(check.target),
             "atomic needs one reduction with no epilogue, whose combiner an "
             "atomic instruction has in this math mode") &&
         check.require(
             schedule.atomic || !schedule.splits || !accumulated,
             "a reduction into its destination is split only with atomic");
}

Candidates ReductionShape::listCandidates(WorkOp work, Target target) const {
  MemoryModel model(work, target);
  const ReductionShape::Section &section =
      *llvm::max_element(sections, [](auto &lhs, auto &rhs) {
        return lhs.size * lhs.chunkSize < rhs.size * rhs.chunkSize;
      });
  int64_t vector = getWidestVector(section.grain, section.elementBytes);
  int64_t size = section.results.countTypical(),
          length = section.within.countTypical(),
          span = std::min(section.chunkSize, length);
  if (section.grain.across)
    vector = fitVector(section.coverLines(), vector);
  // Columns keep a vector of partial results for each reduction.
  if (section.grain.across &&
      llvm::count_if(llvm::make_pointer_range(work.getBody().front()), isHero) >
          2)
    vector = std::min<int64_t>(vector, 2);
  int64_t across = section.grain.across ? vector : 1,
          along = section.grain.along ? vector : 1;
  int64_t groups = divideCeilSigned(size, across),
          steps = divideCeilSigned(span, along);

  int64_t words = 0;
  for (Value input : work.getInputArguments())
    words += countWords(input, section.size * section.chunkSize / 2);
  // Sections run in blocks of their own, and share no registers.
  words = std::max<int64_t>(1, words / std::ssize(sections));
  int64_t unroll = static_cast<int64_t>(llvm::bit_floor<uint64_t>(
      std::clamp<int64_t>(kMostHeldWords / (words * across * along), 1, 4)));

  for (int64_t lanes : {1, 4, 8, 32, 256}) {
    Schedule schedule{.threads = 256,
                      .vector = vector,
                      .unroll = unroll,
                      .lanes = std::min(lanes, roundUpToPowerOfTwo(steps))};
    // A dynamic line would pay for all the guarded loads of its one step.
    if (!section.within.isWhole())
      schedule.unroll = std::min(
          unroll, roundUpToPowerOfTwo(divideCeilSigned(steps, schedule.lanes)));
    double penalty = getGrainPenalty(
        section.grain, schedule.lanes, schedule.threads / schedule.lanes,
        vector * section.elementBytes, span * section.elementBytes,
        size * section.elementBytes);
    auto addSplit = [&](int64_t splits, bool atomic, double more) {
      schedule.splits = splits > 1 ? splits : 0;
      schedule.atomic = atomic;
      int64_t perLane = divideCeilSigned(steps, splits * schedule.lanes);
      // A split that barely pays is left to calls of fewer lines, which need
      // smaller parts.
      double reserve = splits > 1 && !section.results.isWhole() ? 1.1 : 1;
      model.add(
          schedule,
          more + reserve * getCombiningPenalty(schedule.lanes, perLane) *
                     model.estimate(schedule, groups * splits * schedule.lanes,
                                    divideCeilSigned(perLane, schedule.unroll),
                                    penalty));
    };
    // A line is never left to one thread while the rest of its warp idles.
    if (groups * schedule.lanes < std::min(kWarpSize, groups * steps))
      continue;
    // Nor do blocks share the sectors of columns only to have more lanes.
    if (section.grain.across && schedule.lanes > kWarpSize && penalty >= 2)
      continue;
    addSplit(1, false, 0);
    if (!hasReduce)
      continue;
    int64_t leastPart = schedule.lanes * (section.grain.across ? 4 : vector);
    // Parts keep their size, and shorter calls should still have enough.
    int64_t finer = section.within.isWhole() ? 1 : 16;
    for (int64_t splits :
         model.getSplits(divideCeilSigned(groups * schedule.lanes, finer),
                         length, leastPart, finer * 1024)) {
      if (!accumulated)
        addSplit(splits, false, kLaunchSeconds + 2 * kLatencySeconds);
      if (mayAccumulate(target))
        addSplit(splits, true,
                 kLaunchSeconds + kLatencySeconds +
                     5e-9 * static_cast<double>(splits));
    }
  }
  return model.candidates;
}

void ReductionShape::describe(KernelDescription &description) const {
  const Schedule &schedule = description.schedule;
  Size blocks = 0;
  for (const ReductionShape::Section &section : sections) {
    blocks = blocks + SectionPlan(section, schedule).blocks;
    description.sizes.append({{section.grain.across ? "columns" : "rows",
                               section.size / section.chunks},
                              {"length", section.length}});
  }
  setBlocks(description, blocks);
  planReduction(description, sections[0].chunks > 1);
}

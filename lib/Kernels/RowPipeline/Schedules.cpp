//===- Schedules.cpp - The lanes that hold a row --------------------------===//

#include "RowPipeline.h"

#include "Kernel.h"
#include "MemoryModel.h"
#include "ScheduleChecker.h"

#include <numeric>

using namespace mlir;
using namespace accy;
using llvm::divideCeilSigned;

/// What the warps of a row pipeline may hand each other.
static constexpr int64_t kMostPublishedBytes = 40960;

/// The most registers, for each element of a row, that outlive a reduction.
static int64_t countHeldWords(WorkOp work, int64_t size) {
  DenseSet<Value> live;
  DenseMap<Value, Operation *> firstUsers;
  Block &body = work.getBody().front();
  for (Operation &op : body)
    for (Value operand : op.getOperands())
      firstUsers.try_emplace(operand, &op);
  int64_t words = 0, most = 1;
  for (Operation &op : llvm::reverse(body)) {
    if (isHero(&op))
      most = std::max(most, words);
    for (Value result : op.getResults())
      words -= live.erase(result) ? countWords(result, size) : 0;
    for (Value operand : op.getOperands())
      words += live.insert(operand).second ? countWords(operand, size) : 0;
    // An input is loaded when it is first needed.
    for (Value operand : op.getOperands())
      if (isa<BlockArgument>(operand) && firstUsers[operand] == &op &&
          live.erase(operand))
        words -= countWords(operand, size);
  }
  return most;
}

/// The bytes of all the running results of one line.
static int64_t countStateBytes(const RowShape &shape) {
  int64_t bytes = 0;
  for (ArrayRef<ReduceOp> level : shape.levels)
    for (ReduceOp reduce : level)
      for (Type type : reduce.getResultTypes())
        bytes += getElementBytes(type) + !getIdentity(reduce.getBody());
  return bytes;
}

int64_t RowShape::fitVector(int64_t most) const {
  if (grain.along)
    most = accy::fitVector(places, most);
  return grain.across ? accy::fitVector(lines, most) : most;
}

Size RowShape::countPlaces(int64_t vector) const {
  if (!lengths)
    return places.count();
  Size vectors = places.count().floorDiv(vector);
  return vectors.min(lengths->high / vector)
             .max(divideCeilSigned(lengths->low, vector)) *
         vector;
}

Steering RowShape::getSteering(const Schedule &) const {
  if (places.isWhole())
    return {lines.count(), {256}, /*wantsAlignment=*/true};
  // A row is held only if its bound fits the registers.
  Steering steering =
      Steering::byOctaves(places.count(), lines.count(), 4, 16384);
  steering.wantsAlignment = true;
  steering.gainsFromBound = true;
  return steering;
}

static int64_t chooseVector(const RowShape &shape, int64_t elementBytes) {
  int64_t vector = shape.fitVector(getWidestVector(shape.grain, elementBytes));
  if (shape.grain.along)
    vector = std::gcd(vector, shape.layout.getRunAlong());
  if (!shape.grain.across)
    return vector;
  // A thread keeps the results of each line that its vectors cross.
  while (vector > 1 && vector * countStateBytes(shape) > 2 * kMostHeldWords)
    vector /= 2;
  return std::gcd(vector, shape.layout.getRunAcross());
}

bool RowShape::checkSchedule(ScheduleChecker &check) const {
  const Schedule &schedule = check.schedule;
  int64_t run = std::gcd(grain.along ? layout.getRunAlong() : 0,
                         grain.across ? layout.getRunAcross() : 0);
  return check.takesOnly({"vector", "unroll", "lanes"}) &&
         check.hasPowerOfTwoThreads() && check.hasVector(run) &&
         check.hasUnroll(schedule.vector *
                         (grain.along && grain.across ? schedule.vector : 1)) &&
         check.isPowerOfTwo("lanes", schedule.lanes, 1, schedule.threads);
}

Candidates RowShape::listCandidates(WorkOp work, Target target) const {
  MemoryModel model(work, target);
  int64_t elementBytes =
      getNarrowestElementBytes(work, layout.countElements() / 2);
  int64_t vector = chooseVector(*this, elementBytes);
  int64_t across = grain.across ? vector : 1, along = grain.along ? vector : 1;
  int64_t count = lines.countTypical(),
          length = lengths ? lengths->high : places.countTypical();
  int64_t groups = divideCeilSigned(count, across),
          vectors = divideCeilSigned(length, along);
  // A variant also serves lines of half its length.
  int64_t fewest = places.isWhole() ? vectors : vectors / 2 + 1;
  int64_t words = countHeldWords(work, layout.countElements() / 2);

  auto addBlock = [&](int64_t lanes, int64_t threads) {
    int64_t perLane = divideCeilSigned(vectors, lanes), step = across * along;
    // A thread of a large block has only 64 registers.
    int64_t mostHeld = kMostHeldWords / std::max<int64_t>(threads / 256, 1);
    // Holding a line is worth up to twice the usual registers.
    bool holds = (perLane == 1 && threads <= 256) ||
                 (perLane * step * words <= 2 * mostHeld &&
                  perLane * step <= kMostHeldWords && perLane <= 16);
    int64_t beside = grain.across ? threads / lanes : 1;
    int64_t published = threads / kWarpSize * std::min(beside, kWarpSize) *
                        across * countStateBytes(*this);
    if (threads > kMaxThreadsPerBlock || (!holds && threads < 256) ||
        groups * lanes < std::min(kWarpSize, groups * vectors) ||
        (lanes > 1 && published > kMostPublishedBytes))
      return;
    Schedule schedule{.threads = threads,
                      .vector = vector,
                      .unroll =
                          holds ? perLane : std::max<int64_t>(1, 8 / step),
                      .lanes = lanes};
    int64_t passes = holds ? 1 : static_cast<int64_t>(levels.size()) + 1;
    double waste = getGrainPenalty(grain, lanes, beside, vector * elementBytes,
                                   length * elementBytes, count * elementBytes);
    double idle = static_cast<double>(roundUp(fewest, lanes)) /
                  static_cast<double>(fewest) *
                  static_cast<double>(roundUp(groups, beside)) /
                  static_cast<double>(groups);
    double crowding = 1 + 0.003 * static_cast<double>(schedule.unroll * step);
    // No second block fits beside this one, to load while it computes.
    if (2 * threads * schedule.unroll * step >= kRegistersPerMultiprocessor)
      crowding *= 1.15;
    model.add(
        schedule,
        model.estimate(schedule, groups * lanes,
                       passes * divideCeilSigned(perLane, schedule.unroll),
                       (1 + 0.5 * static_cast<double>(passes - 1)) * waste) *
            getCombiningPenalty(lanes, divideCeilSigned(fewest, lanes)) *
            crowding * (0.9 + 0.1 * idle));
  };
  for (int64_t lanes = 1; lanes < 2 * vectors && lanes <= kMaxThreadsPerBlock;
       lanes *= 2) {
    for (int64_t width : {kCacheLineBytes, kSectorBytes, kVectorBytes}) {
      int64_t beside = std::clamp<int64_t>(width / (across * elementBytes), 1,
                                           roundUpToPowerOfTwo(groups));
      addBlock(lanes,
               std::max<int64_t>(lanes * (grain.across ? beside : 1), 128));
    }
  }
  return model.candidates;
}

void RowShape::describe(KernelDescription &description) const {
  const Schedule &schedule = description.schedule;
  description.sizes = {{grain.across ? "columns" : "rows", layout.count},
                       {"length", layout.length}};
  cover(description,
        lines.count().floorDiv(grain.across ? fitVector(schedule.vector) : 1) *
            schedule.lanes);
  // Such a variant never runs on empty lines, and its grid shows the prover so.
  if (lengths && places.count().getLeast() < 1)
    setBlocks(description, description.blocksOfCall.min(places.count() *
                                                        description.blocks));
  planReduction(description, false);
}

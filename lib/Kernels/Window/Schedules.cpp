//===- Schedules.cpp - The patch of each thread ---------------------------===//

#include "Window.h"

#include "Kernel.h"
#include "MemoryModel.h"
#include "ScheduleChecker.h"

#include <numeric>

using namespace mlir;
using namespace accy;

/// A thread's results, and their taps in one step, which bound its code.
static constexpr int64_t kMostResults = 64, kMostTapsOfStep = 640;
/// What a load from L2 costs beside one from memory.
static constexpr double kRereadShare = 0.25;

Dims WindowShape::getPatch(const Schedule &schedule) const {
  Dims patch(sizes.size(), 1);
  patch.back() = schedule.vector;
  for (auto [axis, extent] : llvm::zip(
           llvm::reverse(sliding), std::array{schedule.tileN, schedule.tileM}))
    patch[axis.first] = extent;
  return patch;
}

Sizes WindowShape::countPatches(const Schedule &schedule) const {
  Sizes counts;
  for (auto [side, dim] : llvm::zip_equal(getPatch(schedule), covered))
    counts.push_back(dim.getEnd().ceilDiv(side));
  return counts;
}

Size WindowShape::countThreads(const Schedule &schedule) const {
  return llvm::product_of(countPatches(schedule), Size(1));
}

static int64_t getLongestSide(const WindowShape &shape, size_t fromLast) {
  return fromLast < shape.sliding.size()
             ? shape.sizes[shape.sliding.rbegin()[fromLast].first]
             : 1;
}

bool WindowShape::checkSchedule(ScheduleChecker &check) const {
  const Schedule &schedule = check.schedule;
  if (!check.takesOnly({"vector", "unroll", "tile_m", "tile_n"}) ||
      !check.hasWholeWarps() || !check.hasVector(sizes.back()) ||
      !check.isWithin(
          "tile_n", schedule.tileN, 1,
          std::min(getLongestSide(*this, 0), kMostResults / schedule.vector)) ||
      !check.isWithin(
          "tile_m", schedule.tileM, 1,
          std::min(getLongestSide(*this, 1),
                   kMostResults / (schedule.vector * schedule.tileN))))
    return false;
  return check.isWithin("unroll", schedule.unroll, 1,
                        kMostTapsOfStep /
                            llvm::product_of(getPatch(schedule))) &&
         check.require(taps % schedule.unroll == 0,
                       "unroll must divide the taps");
}

/// The elements that a patch loads, for each that the whole input has.
static double countRereads(const WindowShape &shape, const Schedule &schedule) {
  Dims patch = shape.getPatch(schedule);
  double rereads = 1;
  int64_t shared = 1;
  for (auto [dimension, axis] : llvm::reverse(shape.sliding)) {
    int64_t side = patch[dimension], loads = side * axis.size;
    // Only the taps of one step share loads.
    if ((shared *= axis.size) <= schedule.unroll)
      loads = std::min(loads, (side - 1) * axis.stride + axis.getSpan());
    rereads *= static_cast<double>(loads) /
               static_cast<double>(side * axis.stride) *
               static_cast<double>(roundUp(shape.sizes[dimension], side)) /
               static_cast<double>(shape.sizes[dimension]);
  }
  return std::max(rereads, 1.0);
}

/// A side that no call fills would mostly compute what is not stored.
static int64_t fitSide(const WindowShape &shape, size_t fromLast,
                       int64_t side) {
  side = std::min(side, getLongestSide(shape, fromLast));
  if (side == 1)
    return 1;
  Size size = shape.covered[shape.sliding.rbegin()[fromLast].first].getEnd();
  return !size.isConstant() && size.getLeast() < side && size.getBound() <= side
             ? 1
             : side;
}

Candidates WindowShape::listCandidates(WorkOp work, Target target) const {
  MemoryModel model(work, target);
  int64_t count = llvm::product_of(sizes);
  int64_t widest =
      std::gcd(std::min<int64_t>(
                   kVectorBytes / getNarrowestElementBytes(work, count / 2), 8),
               sizes.back());
  int64_t words = 0;
  for (Value result : reduce->getResults())
    words += countWords(result, 0);
  for (int64_t vector : {widest, std::max<int64_t>(widest / 2, 1)})
    for (auto [rows, columns] :
         {std::pair(1, 1), {1, 2}, {2, 2}, {1, 4}, {2, 4}, {4, 4}}) {
      Schedule schedule{.threads = 128,
                        .vector = vector,
                        .tileM = fitSide(*this, 1, rows),
                        .tileN = fitSide(*this, 0, columns)};
      int64_t results = llvm::product_of(getPatch(schedule));
      if (results > vector && results * words > kMostResults / 2)
        continue;
      // Whole rows of the window, since those divide the taps.
      schedule.unroll = std::min(taps, kMostTapsOfStep / 2 / results);
      while (taps % schedule.unroll != 0)
        --schedule.unroll;
      double traffic = 1 + kRereadShare * (countRereads(*this, schedule) - 1);
      // Narrow accesses, and many results, both leave fewer bytes in flight.
      traffic *= 1 + 0.05 * (vector < widest) +
                 0.1 * static_cast<double>(results * words) / kMostResults;
      model.add(schedule,
                model.estimate(
                    schedule,
                    std::max<int64_t>(countThreads(schedule).getTypical(), 1),
                    taps / schedule.unroll, traffic));
    }
  return model.candidates;
}

/// A patch that is known to fit needs guards only around its window's edge.
Steering WindowShape::getSteering(const Schedule &schedule) const {
  Steering steering;
  Dims patch = getPatch(schedule);
  for (int64_t dimension : llvm::make_first_range(sliding))
    steering.sides.push_back({covered[dimension].getEnd(), patch[dimension] - 1,
                              /*gainsFromBound=*/true});
  return steering;
}

void WindowShape::describe(KernelDescription &description) const {
  description.sizes = {{"places", llvm::product_of(sizes)}, {"taps", taps}};
  cover(description, countThreads(description.schedule));
}

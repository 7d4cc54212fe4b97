//===- Elementwise.cpp - A vector or two for each thread ------------------===//

#include "Kernel.h"
#include "MemoryModel.h"
#include "ScheduleChecker.h"
#include "WalkTracer.h"
#include "WorkChecker.h"

#include <numeric>

using namespace mlir;
using namespace accy;

namespace {
/// All outputs have `size` elements.
struct ElementwiseShape final : WorkShape {
  int64_t size;
  Coverage covered;
  /// Whether an element's coordinates matter, and not only its number.
  bool hasCoordinates = false;

  int64_t findDistanceInRow(const Schedule &schedule) const;

  Steering getSteering(const Schedule &) const override {
    return {.wantsAlignment = hasCoordinates};
  }
  bool checkSchedule(ScheduleChecker &check) const override;
  Candidates listCandidates(WorkOp work, Target target) const override;
  void traceWalks(WalkTracer &tracer) const override {
    tracer.walkAllOutputs();
  }
  void describe(KernelDescription &description) const override;
  void emit(Kernel &kernel) const override;
};

class ElementwiseGrouper final : public Grouper {
public:
  using Grouper::Grouper;

  std::optional<WorkKind> adoptGroup(const Group &, WorkOp) override {
    return WorkKind::Elementwise;
  }
};
} // namespace

static AnalyzedWork analyze(WorkChecker &check) {
  ElementwiseShape shape;
  shape.size = countElements(check.outputs[0]);
  if (failed(check.checkOutputSizes(shape.size)))
    return failure();
  shape.covered = getDemand(check.outputs);
  shape.hasCoordinates =
      llvm::any_of(check.work.getBody().getOps(), [](Operation &op) {
        if (isa<BroadcastInDimOp>(op))
          return countElements(op.getOperand(0)) > 1;
        return !isa<ElementwiseOpInterface, ReshapeOp, ConstantOp, SizeOp,
                    YieldOp>(op);
      });
  return share(shape);
}

bool ElementwiseShape::checkSchedule(ScheduleChecker &check) const {
  return check.takesOnly({"vector", "unroll"}) && check.hasWholeWarps() &&
         check.hasVector() &&
         check.require(check.schedule.vector <= size,
                       "vector is longer than the outputs") &&
         check.hasUnroll(check.schedule.vector);
}

/// How far apart a thread's vectors are if they lie in one row of a dynamic
/// tensor, and a warp still covers whole cache lines. Otherwise 0.
int64_t ElementwiseShape::findDistanceInRow(const Schedule &schedule) const {
  int64_t step = schedule.unroll * schedule.vector;
  if (covered.isPrefix() || !hasCoordinates ||
      covered.getAlignment() % (kCacheLineBytes / kVectorBytes * step) != 0)
    return 0;
  return std::gcd(covered.getAlignment() / step, kWarpSize) * schedule.vector;
}

Candidates ElementwiseShape::listCandidates(WorkOp work, Target target) const {
  MemoryModel model(work, target);
  int64_t vector = kVectorBytes / getNarrowestElementBytes(work, size / 2);
  // A few elements are not worth a second copy of the body for the tail.
  if (size < 1024)
    vector = std::gcd(vector, size);
  int64_t vectors = std::max<int64_t>(covered.countTypical() / vector, 1);
  for (auto [threads, unroll] : {std::pair(256, 1), std::pair(128, 2)}) {
    if (unroll * vector > 16 || (unroll > 1 && vectors < threads * unroll))
      continue;
    Schedule schedule{.threads = std::clamp<int64_t>(
                          roundUpToPowerOfTwo(vectors), kWarpSize, threads),
                      .vector = vector,
                      .unroll = unroll};
    // With one vector a thread, the memory is already saturated.
    // But two share some of its arithmetic of dynamic sizes.
    bool shares = findDistanceInRow(schedule) ||
                  (hasCoordinates && !covered.isPrefix() && vector <= 4);
    model.add(schedule, model.estimate(schedule, vectors, 1, 1) *
                            (1 + (shares ? -0.01 : 0.01) * unroll));
  }
  return model.candidates;
}

void ElementwiseShape::describe(KernelDescription &description) const {
  const Schedule &schedule = description.schedule;
  description.sizes = {{"elements", size}};
  // Too few elements for a vector still need a thread.
  Size count = covered.count(), vectors = count.floorDiv(schedule.vector);
  if (vectors.getLeast() < 1)
    vectors = count.ceilDiv(schedule.vector);
  cover(description, vectors.ceilDiv(schedule.unroll));
}

void ElementwiseShape::emit(Kernel &kernel) const {
  ThreadBuilder &builder = kernel.builder;
  const Schedule &schedule = kernel.schedule;
  Size count = covered.count(), vectors = count.floorDiv(schedule.vector),
       whole = vectors * schedule.vector, tail = count.mod(schedule.vector);
  Index block = builder.getBlock(), thread = builder.getThread(),
        own = block * schedule.threads + thread;
  auto emitVectors = [&] {
    Indices positions;
    Values conditions;
    for (int64_t step = 0; step < schedule.unroll; ++step) {
      Index vector =
          (block * schedule.unroll + step) * schedule.threads + thread;
      for (int64_t lane = 0; lane < schedule.vector; ++lane) {
        positions.push_back(builder.expand(
            covered,
            builder.confineBelow(vector, vectors) * schedule.vector + lane));
        conditions.push_back(builder.isBelow(vector, vectors));
      }
    }
    kernel.elements.emitOutputs(positions, conditions);
  };
  // Its vectors share one guard, and the divisions that find their row.
  Size threads = vectors.floorDiv(schedule.unroll);
  auto emitInRow = [&] {
    int64_t apart =
        schedule.unroll > 1 ? findDistanceInRow(schedule) / schedule.vector : 1;
    Index number = builder.confineBelow(own, threads),
          first =
              builder.space.floorDiv(number, apart) * apart * schedule.unroll +
              builder.space.mod(number, apart);
    Indices positions;
    for (int64_t step : llvm::seq(schedule.unroll))
      for (const Index &element :
           getRun((first + step * apart) * schedule.vector, schedule.vector))
        positions.push_back(builder.expand(covered, element));
    kernel.elements.emitOutputs(
        positions, Values(positions.size(), builder.getBool(true)));
  };
  if (!count.isConstant() &&
      (schedule.unroll == 1 || findDistanceInRow(schedule)))
    builder.ifThen(builder.isBelow(own, threads), emitInRow);
  else if (tail == 0)
    emitVectors();
  else
    builder.ifThen(builder.isBelow(0, vectors), emitVectors);

  // The first threads also take one each of the elements after the last vector.
  builder.ifThen(builder.isBelow(own, tail), [&] {
    Index element = builder.confineBelow(thread, tail) + builder.getSize(whole);
    kernel.elements.emitOutputs(builder.expand(covered, element),
                                builder.getBool(true));
  });
}

namespace accy {
extern const Kind kElementwiseKind = {WorkKind::Elementwise, analyze,
                                      createGrouper<ElementwiseGrouper>};
} // namespace accy

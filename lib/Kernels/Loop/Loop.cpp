//===- Loop.cpp - A loop whose elements each run in a thread --------------===//
//
// If no element that a loop carries depends on another, no trip needs a launch.
// A thread keeps its own elements in registers, and its own copy of each
// scalar, such as the counter. Only those scalars may steer the loop.
//
//===----------------------------------------------------------------------===//

#include "Kernel.h"
#include "MemoryModel.h"
#include "ScheduleChecker.h"
#include "WorkChecker.h"

#include <numeric>

using namespace mlir;
using namespace accy;

/// The elements that one trip computes for each that it carries.
static constexpr size_t kMostElementsOfTrip = 1024;

namespace {
struct LoopShape final : WorkShape {
  explicit LoopShape(LoopOp loop) : loop(loop) {
    for (Value tensor : loop.getCarried())
      size = std::max(size, countElements(tensor));
    covered = getDemand(llvm::filter_to_vector(
        ValueRange(loop.getResults()),
        [&](Value tensor) { return countElements(tensor) == size; }));
  }
  /// Why its threads would depend on each other, or nothing.
  StringRef findObstacle() const;

  bool checkSchedule(ScheduleChecker &check) const override {
    return check.takesOnly({"vector"}) && check.hasWholeWarps() &&
           check.hasVector(size);
  }
  Candidates listCandidates(WorkOp work, Target target) const override;
  void describe(KernelDescription &description) const override {
    description.sizes = {{"elements", size}};
    // The scalars that it carries need a thread, even with no elements.
    cover(description,
          coarsen(covered, description.schedule.vector).count().max(1));
  }
  void emit(Kernel &kernel) const override;

  mutable LoopOp loop;
  int64_t size = 1;
  Coverage covered;
};
} // namespace

StringRef LoopShape::findObstacle() const {
  for (Value tensor : loop->getOperands())
    if (countElements(tensor) == 0)
      return "it has an empty tensor";
  for (Value tensor : loop.getCarried())
    if (!llvm::is_contained({size, int64_t{1}}, countElements(tensor)))
      return "it carries tensors of several sizes";
  size_t elements = 0;
  for (Region *region : loop.getRegions()) {
    if (region->empty())
      continue;
    for (Operation &op : region->front().without_terminator())
      if (!Fusion::isFusible(&op) || isHero(&op) ||
          countElements(op.getResult(0)) == 0)
        return "its body is more than one elementwise work";
    IndexSpace space;
    for (Value output : region->front().back().getOperands()) {
      Index own = space.addPosition(countElements(output));
      bool readsOthers = false;
      forEachRead(space, {output, own}, [&](const Read &read) {
        auto argument = dyn_cast<BlockArgument>(read.tensor);
        readsOthers |= argument && countElements(argument) > 1 &&
                       argument.getArgNumber() >= loop.getInputs().size() &&
                       (!read.isExact || read.position != own ||
                        countElements(output) == 1);
        elements += !argument && !getSplatValue(read.tensor);
        // Behind a pad or a gather, reads are not told apart.
        if (Operation *op = read.tensor.getDefiningOp();
            isa_and_present<ConcatenateOp, DynamicUpdateSliceOp>(op))
          elements *= 2;
        if (space.getComplexity(read.position) > kMostIndexComplexity)
          elements = kMostElementsOfTrip;
        return elements < kMostElementsOfTrip;
      });
      if (readsOthers)
        return "an element depends on others of what it carries";
      if (elements >= kMostElementsOfTrip)
        return "its body is too long for one kernel";
    }
  }
  return "";
}

Candidates LoopShape::listCandidates(WorkOp work, Target target) const {
  MemoryModel model(work, target);
  int64_t resident =
      target.gpu.multiprocessors * target.gpu.threadsPerMultiprocessor;
  // Its trips are the cost, so first the GPU is filled with threads.
  int64_t vector = size >= 4 * resident ? std::gcd<int64_t>(size, 4) : 1;
  Schedule schedule{.threads = std::clamp<int64_t>(
                        roundUpToPowerOfTwo(size / vector), kWarpSize, 128),
                    .vector = vector};
  model.add(schedule, model.estimate(schedule, size / vector, 1, 1));
  return model.candidates;
}

void LoopShape::emit(Kernel &kernel) const {
  ThreadBuilder &builder = kernel.builder;
  ElementEmitter &elements = kernel.elements;
  int64_t vector = kernel.schedule.vector;
  Coverage vectors = coarsen(covered, vector);
  Size threads = vectors.count();
  Coverage nonEmpty = Coverage::join(
      llvm::map_to_vector(vectors.getRuns(), [](const Coverage::Run &run) {
        return Coverage(run.extent, run.size.max(1));
      }));
  Index thread =
      builder.getBlock() * kernel.schedule.threads + builder.getThread();
  Indices own = getRun(
      builder.expand(nonEmpty, builder.confineBelow(thread, nonEmpty.count())) *
          vector,
      vector);
  auto locate = [&](Value tensor) {
    return countElements(tensor) == 1 ? Indices(1) : own;
  };
  auto emitAll = [&](ValueRange tensors) {
    Values state;
    for (Value tensor : tensors)
      state.append(elements.emit(tensor, locate(tensor)));
    return state;
  };
  auto bindAll = [&](ValueRange tensors, ValueRange state) {
    for (Value tensor : tensors) {
      size_t count = locate(tensor).size();
      elements.bindEverywhere(tensor, state.take_front(count));
      state = state.drop_front(count);
    }
  };
  auto run = [&](Region &region, ValueRange state) {
    bindAll(region.getArguments().take_back(loop->getNumResults()), state);
    return emitAll(region.front().back().getOperands());
  };

  Values state = emitAll(loop.getCarried());
  if (std::optional<int64_t> count = loop.getCount())
    state =
        builder.forEach(0, *count, state, [&](const Index &, ValueRange now) {
          return run(loop.getBody(), now);
        });
  else
    state = builder.doWhile(state, [&](const Values &now) {
      Value goesOn = run(loop.getCondition(), now)[0];
      return std::pair(goesOn,
                       builder.ifThenElse(
                           goesOn, [&] { return run(loop.getBody(), now); },
                           [&] { return now; }));
    });
  bindAll(loop.getResults(), state);
  for (auto [number, output] :
       llvm::enumerate(kernel.work.getYieldedValues())) {
    Indices positions = locate(output);
    elements.emitOutputs(
        number, positions,
        Values(
            positions.size(),
            builder.isBelow(thread, countElements(output) == 1 ? 1 : threads)));
  }
}

static AnalyzedWork analyze(WorkChecker &check) {
  auto loop = check.findLast<LoopOp>();
  if (!loop || failed(check.checkNoHeroUnder(loop->getOperands())))
    return failure();
  for (Value output : check.outputs)
    if (output.getDefiningOp() != loop)
      return check.reject() << "yields only results of its accy.loop";
  LoopShape shape(loop);
  if (StringRef obstacle = shape.findObstacle(); !obstacle.empty())
    return check.reject(loop) << "cannot run this loop: " << obstacle;
  check.used[loop] = 0;
  return share(shape);
}

static bool prepareOp(Operation *op, const Planning &planning) {
  auto loop = dyn_cast<LoopOp>(op);
  if (!loop)
    return false;
  StringRef obstacle = 2 * op->getNumOperands() > kMostKernelArguments
                           ? "it has more operands than a kernel"
                           : LoopShape(loop).findObstacle();
  planning.log.add(op, "loop", obstacle.empty(),
                   obstacle.empty() ? "each thread runs all its trips"
                                    : obstacle);
  auto used =
      llvm::filter_to_vector(ValueRange(op->getResults()),
                             [](Value result) { return !result.use_empty(); });
  if (!obstacle.empty() || used.empty())
    return true;
  OpBuilder builder(op);
  WorkOp work = createWork(builder, WorkKind::Loop, op, used);
  for (auto [result, stored] : llvm::zip_equal(used, work.getResults()))
    result.replaceAllUsesWith(stored);
  op->erase();
  return true;
}

namespace accy {
extern const Kind kLoopKind = {WorkKind::Loop, analyze, createGrouper<Grouper>,
                               nullptr, prepareOp};
} // namespace accy

//===- Kind.h - The interface of a kind of kernel -------------------------===//
//
// Each folder of lib/Kernels defines one Kind. Its hooks come in the order of
// the passes: it prepares ops, groups them, and analyzes each of its works into
// a WorkShape, which lists schedules, splits, and emits the kernel.
//
//===----------------------------------------------------------------------===//

#ifndef ACCY_KERNELS_KIND_H
#define ACCY_KERNELS_KIND_H

#include "Accy/Analysis/KernelDescription.h"
#include "Accy/Transforms/Fusion.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"

namespace accy {

struct Kernel;
class ScheduleChecker;
class Splitter;
class WalkTracer;
class WorkChecker;

struct Candidate {
  Schedule schedule;
  /// The cost model's estimate. It ranks, and is no prediction.
  double seconds;
  /// What its kernel's live values fill, or 0 if it has not been built.
  int64_t registers = 0;
};
using Candidates = llvm::SmallVector<Candidate, 8>;

/// How a kernel depends on the sizes of a call, and so which variants it gets.
struct Steering {
  /// The size that its best schedule depends on most.
  Size key = 0;
  /// The values of that past which another schedule may be better.
  llvm::SmallVector<int64_t, 5> ladder = {};
  /// Whether rows of whole vectors make it faster.
  bool wantsAlignment = false;
  /// Whether a lower bound does, even with the same schedule.
  bool gainsFromBound = false;
  /// The kernel has another form up to this key, even with the same schedule.
  int64_t edge = 0;
  /// A further size, which only multiplies the number of blocks.
  Size batch = 1;
  /// It needs fewer registers if its key is a multiple of this.
  int64_t multiple = 1;
  /// In elements: it gains nothing from an alignment past this.
  int64_t widestVector = 8;

  /// A further size, which calls for other schedules only up to `most`.
  struct Side {
    Size size;
    int64_t most;
    bool gainsFromBound = false;
  };
  llvm::SmallVector<Side, 0> sides = {};

  /// For a kind whose estimates say where the schedule should change.
  static Steering byOctaves(const Size &key, const Size &batch,
                            int64_t first = 16, int64_t last = kMaxElements) {
    Steering steering{.key = key, .batch = batch};
    for (int64_t end = first; end < key.getBound() && end <= last; end *= 2)
      steering.ladder.push_back(end);
    return steering;
  }
};

/// What decides whether a call gains from a split.
struct SplitSizes {
  /// The size that gives it more blocks, and the one that a split divides.
  Size breadth = 1, length = 1;
};

/// What a kind has found in one work's body, and all that follows from it.
class WorkShape {
public:
  virtual ~WorkShape() = default;

  /// Whether the kernel would be right with a schedule.
  virtual bool checkSchedule(ScheduleChecker &check) const = 0;
  /// The legal schedules that are worth trying, in any order.
  virtual Candidates listCandidates(WorkOp work, Target target) const = 0;
  /// Whether its tiles leave so few registers that a candidate has to be built
  /// to see if it fits.
  virtual bool fillsRegisters() const { return false; }
  /// Leaves the candidates that the options allow.
  virtual mlir::LogicalResult restrict(WorkOp work,
                                       const CompileOptions &options,
                                       Candidates &candidates) const {
    return mlir::success();
  }
  /// Whether the options allow a schedule from elsewhere.
  virtual bool obeys(const Schedule &schedule,
                     const CompileOptions &options) const {
    return true;
  }
  /// Logs what follows from the body alone.
  virtual void explain(DecisionLog &log) const {}

  /// Whether the work has to become several, one for each launch.
  virtual bool needsSplitting(const Schedule &schedule) const {
    return schedule.splits > 0;
  }
  virtual void split(Splitter &splitter) const {}
  virtual SplitSizes getSplitSizes() const { return {}; }
  /// How many parts of the schedule's size one call has work for.
  virtual Size countUsefulParts(const Schedule &schedule) const {
    return schedule.splits;
  }

  /// For a work that has this schedule at the typical sizes.
  virtual Steering getSteering(const Schedule &schedule) const { return {}; }
  /// Says which elements the kernel reads and stores together. Without that, it
  /// overwrites none of its inputs.
  virtual void traceWalks(WalkTracer &tracer) const {}

  /// Adds the sizes and the blocks to a description that has its schedule.
  virtual void describe(KernelDescription &description) const = 0;
  /// Whether the kernel takes its outputs as integers, whatever their type.
  virtual bool storesBits(Target target) const { return false; }
  virtual void emit(Kernel &kernel) const = 0;
};

using AnalyzedWork = mlir::FailureOr<std::shared_ptr<const WorkShape>>;

template <typename Shape>
AnalyzedWork share(Shape shape) {
  return std::shared_ptr<const WorkShape>(
      std::make_shared<Shape>(std::move(shape)));
}

struct Kind {
  WorkKind id;
  /// Fails, with a diagnostic, if the kind has no kernel for the body.
  AnalyzedWork (*analyze)(WorkChecker &check);
  GrouperFactory createGrouper;
  /// First in accy-prepare: may give a hero other operands, but keeps all
  /// heroes.
  void (*prepareOperands)(mlir::Operation *hero,
                          const Planning &planning) = nullptr;
  /// Then: may replace an op. Says whether it was one for this kind.
  bool (*prepareOp)(mlir::Operation *op, const Planning &planning) = nullptr;
  /// Before both: may replace plain ops of a function with ops of its own.
  /// Fails, with a diagnostic, if the options require what it cannot do.
  mlir::LogicalResult (*raise)(mlir::func::FuncOp function,
                               const Planning &planning) = nullptr;
  /// Rewrites a work that an earlier release stored into today's form.
  void (*upgrade)(WorkOp work) = nullptr;
};

/// From the most particular to the most general.
llvm::ArrayRef<const Kind *> getKinds();

/// Fails, with a diagnostic, if the work's kind has no kernel for its body. In
/// particular no block of a launch may need what another block computes.
AnalyzedWork analyzeWork(WorkOp work);

/// How much slower a kernel runs that is this many registers short.
double getSpillPenalty(int64_t missing);

/// Cheapest first.
Candidates getCandidates(WorkOp work, const WorkShape &shape, Target target);

/// The rule that a schedule breaks, or nothing if it is legal.
std::string findBrokenRule(const WorkShape &shape, const Schedule &schedule,
                           Target target);

struct PlannedWork {
  WorkOp work;
  Target target;
  std::shared_ptr<const WorkShape> shape;
  Schedule schedule;

  /// Analyzes a work and checks its schedule. If it has none, takes the
  /// cheapest candidate of one launch.
  static mlir::FailureOr<PlannedWork> get(WorkOp work, Target target);

  KernelDescription describe() const;
  /// Replaces the work with one for each launch. The one that does the bulk
  /// keeps the schedule, and the others have none yet.
  llvm::SmallVector<WorkOp> split() const;
  mlir::gpu::GPUFuncOp createKernel(mlir::OpBuilder &builder,
                                    llvm::StringRef name) const;
};

} // namespace accy

#endif // ACCY_KERNELS_KIND_H

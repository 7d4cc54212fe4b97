//===- Attention.h - The kernels of attention and its gradient ------------===//
//
// All of them have one form. A block *holds* a tile of rows, and *streams* the
// keys past them; only the gradient of keys and values does it the other way
// round. A row is a query of one head.
//
//===----------------------------------------------------------------------===//

#ifndef ACCY_LIB_KERNELS_ATTENTION_ATTENTION_H
#define ACCY_LIB_KERNELS_ATTENTION_ATTENTION_H

#include "DotTypes.h"

#include "Accy/Dialect/Accy/AttentionView.h"
#include "Accy/Dialect/Accy/Coverage.h"

namespace accy {

struct FoundAttention;

/// The results of its op that one kernel computes.
enum class Goal : uint8_t {
  Output,
  QueriesGrad,
  KeysGrad,
  ValuesGrad,
  KeysAndValuesGrad,
  ScoresGrad
};

inline bool holdsKeys(Goal goal) {
  return goal == Goal::KeysGrad || goal == Goal::ValuesGrad ||
         goal == Goal::KeysAndValuesGrad;
}

struct AttentionShape final : WorkShape {
  AttentionShape(mlir::Operation *op, Goal goal);

  bool holdsKeys() const { return accy::holdsKeys(goal); }
  int64_t countHeld() const { return holdsKeys() ? view.keys : rows; }
  int64_t countStreamed() const { return holdsKeys() ? rows : view.keys; }
  /// The blocks that share one tile of what is held.
  int64_t countParts(const Schedule &schedule) const;
  int64_t countFewestTiles(const Schedule &schedule) const {
    return batches.countLeast() *
           llvm::divideCeilSigned(held.countLeast(), schedule.tileM);
  }
  /// Those that a call has. A schedule's `splits` are for the fewest tiles, and
  /// more tiles or fewer keys need fewer parts.
  Size countCoveredParts(const Schedule &schedule) const;
  SplitSizes getSplitSizes() const override {
    return {heldOfHead, streamed.count()};
  }
  Size countUsefulParts(const Schedule &schedule) const override {
    return countCoveredParts(schedule);
  }
  /// The blocks, unless they are persistent.
  int64_t countTiles(const Schedule &schedule) const {
    return batch * llvm::divideCeilSigned(countHeld(), schedule.tileM) *
           countParts(schedule);
  }
  Size countCoveredTiles(const Schedule &schedule) const {
    return batches.count() * held.count().ceilDiv(schedule.tileM) *
           countCoveredParts(schedule);
  }
  /// Whether the held tiles pass through the ring into registers, so that the
  /// producer can load the next ones early.
  bool holdsThroughRing(const Schedule &schedule) const;

  // Positions in tensors that are `width` wide, for one of the kernel's batch.
  Index locateRow(IndexSpace &space, const Index &batch, const Index &row,
                  const Index &column, int64_t width) const;
  Index locateKey(IndexSpace &space, const Index &batch, const Index &key,
                  const Index &column, int64_t width) const;

  AttentionView view;
  Goal goal;
  /// The kernel's batch, and the rows of each. These are the queries of one
  /// head, or of all that share their keys.
  int64_t batch, rows;
  int64_t heads = 1;
  /// Whether the heads of a query are neighbours, so that a call needs only the
  /// first rows. Otherwise the queries of a head are.
  bool interleaves = false;
  /// The heads that a variant for few queries would pack.
  int64_t packable = 1;
  /// How many positions of one head a call holds.
  Size heldOfHead;
  /// What a call needs of the batch, and of the held positions up to the last.
  Coverage batches, held;
  /// The streamed positions that take part.
  Coverage streamed;
  /// Whether a gradient may add each row's maximum and the log of its sum.
  bool takesLogSumExp = false;

  bool checkSchedule(ScheduleChecker &check) const override;
  Candidates listCandidates(WorkOp work, Target target) const override;
  bool fillsRegisters() const override { return true; }
  void explain(DecisionLog &log) const override;
  Steering getSteering(const Schedule &schedule) const override;
  void split(Splitter &splitter) const override;
  void traceWalks(WalkTracer &tracer) const override;
  void describe(KernelDescription &description) const override;
  void emit(Kernel &kernel) const override;
};

/// Heads of so few queries share a tile with the others of their group.
constexpr int64_t kMostPackedQueries = 64;

// Forward.cpp and Gradient.cpp
void emitOutput(Kernel &kernel, const AttentionShape &shape);
void emitGradient(Kernel &kernel, const AttentionShape &shape);

// Schedules.cpp
/// The width of a held matrix, and of a tile of sums.
int64_t padDepth(int64_t depth, const Arch &arch);
int64_t padWidth(int64_t width, const DotTypes &types);
/// Whether one kernel has the registers for the gradients of keys and values.
bool fitsKeysAndValues(mlir::Type type, int64_t depth, int64_t valueDepth);

struct HeadSizes {
  mlir::Type type;
  Precision precision;
  int64_t depth, valueDepth;
  bool hasGradient;
};
/// Why no kernel takes such heads, if none does.
std::string findLimit(const HeadSizes &sizes, Target target);

// Raise.cpp
/// Whether f32 weights of 16-bit values are rounded even if the result is not.
bool mayRound(const Planning &planning);
/// The type of the op's operands. Null if a product is not of floats that f32
/// holds.
mlir::Type chooseType(const FoundAttention &found, bool mayRound);
/// Why the match stays plain ops, if it does.
std::string findRefusal(const FoundAttention &found, Target target,
                        bool mayRound);
void raiseAttention(mlir::Block &block, Target target, bool mayRound,
                    DecisionLog *log);

// Within.cpp
/// The keys and the queries that take part in the match's sums. Nothing if a
/// call cuts any other of its sums short.
std::optional<Coverages> findWithin(const FoundAttention &found);

// Separate.cpp
/// Leaves one op for each kernel that a gradient needs.
void separateGradient(AttentionGradOp op);
/// Nothing if the results that are used take several kernels.
std::optional<Goal> findGoal(mlir::Operation *op);

// Documents.cpp
/// Adds comparisons with ranges, which kernels can skip by, to masks that
/// compare or read data of the keys.
void addRanges(mlir::Block &block, Target target, DecisionLog &log);

} // namespace accy

#endif // ACCY_LIB_KERNELS_ATTENTION_ATTENTION_H

//===- Ffn.h - Two dots with elementwise work between ---------------------===//

#ifndef ACCY_LIB_KERNELS_FFN_FFN_H
#define ACCY_LIB_KERNELS_FFN_FFN_H

#include "DotTypes.h"
#include "Patterns.h"
#include "WorkChecker.h"

#include "Accy/Arch/Arch.h"

namespace accy {

/// The width of the hidden slices that an FFN walks.
constexpr int64_t kFfnSliceWidth = 32;

/// `size`, padded to whole panels, or to one fragment if that is all.
int64_t padToPanels(int64_t size, int64_t elementBytes, const Arch &arch);

/// Whether quantized weights are copied as they are stored. A slice of them
/// must be whole vectors in both directions.
bool unpacksWeights(const Product &product, const DotTypes &types);

/// contraction(activation(input W1, ...), W2). A gated FFN has two expansions.
struct Ffn {
  /// Dots in `taken` are not expansions.
  static Match<Ffn> match(DotGeneralOp contraction,
                          llvm::function_ref<bool(mlir::Operation *)> taken);

  /// The columns of the result that one walk over the hidden slices gives.
  int64_t countPassColumns(const Schedule &schedule) const {
    return schedule.tileN ? schedule.tileN : roundUp(contraction.columns, 32);
  }

  llvm::SmallVector<Product, 2> expansions;
  Product contraction;
  /// The expansions and the activation.
  OpSet inner;
};

/// These need no work, so that the fusion can be weighed beforehand. Each
/// of the `passes` computes the hidden tensor again, for its part of the
/// result.
Candidates getFfnCandidates(const Ffn &ffn, Target target, int64_t passes = 1);

/// Whether it has so few rows that its dots are far faster by themselves.
bool leavesGpuIdle(const Ffn &ffn, Target target);
/// A number of rows up to which it would, or 0.
int64_t countMostRowsApart(Ffn ffn, Target target);

struct FfnShape final : WorkShape {
  Ffn ffn;
  /// The reductions over the rows of the input: a norm.
  ReductionLevels levels;
  /// Those of the candidates that it lists.
  int64_t passes = 1;

  bool checkSchedule(ScheduleChecker &check) const override;
  Candidates listCandidates(WorkOp work, Target target) const override;
  bool fillsRegisters() const override { return true; }
  mlir::LogicalResult restrict(WorkOp work, const CompileOptions &options,
                               Candidates &candidates) const override;
  bool obeys(const Schedule &schedule,
             const CompileOptions &options) const override;
  /// Into its dots and its norm, whatever the schedule.
  void split(Splitter &splitter) const override;
  SplitSizes getSplitSizes() const override;
  Steering getSteering(const Schedule &schedule) const override;
  void traceWalks(WalkTracer &tracer) const override;
  void describe(KernelDescription &description) const override;
  void emit(Kernel &kernel) const override;
};

} // namespace accy

#endif // ACCY_LIB_KERNELS_FFN_FFN_H

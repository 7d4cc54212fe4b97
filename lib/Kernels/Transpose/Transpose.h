//===- Transpose.h - Inputs that lie across a work's outputs --------------===//

#ifndef ACCY_LIB_KERNELS_TRANSPOSE_TRANSPOSE_H
#define ACCY_LIB_KERNELS_TRANSPOSE_TRANSPOSE_H

#include "Accy/Dialect/Accy/Coverage.h"
#include "Accy/Kernels/Kind.h"

#include "llvm/ADT/SmallBitVector.h"

namespace accy {

/// A tensor of a work's body that is computed in the order of its inputs, and
/// reaches the outputs through shared memory.
struct StagedTensor {
  mlir::Value tensor;
  /// The widest vectors that its inputs are likely to come in.
  int64_t alignment;
  /// The reads that lead to it from an output, but for those that keep
  /// positions.
  llvm::SmallVector<mlir::OpOperand *> path;
  /// If it is a concatenate, the operands that are read directly instead.
  llvm::SmallBitVector direct;
};

/// The outputs as matrices, whose inputs are cheap to read down the columns.
struct TransposeShape final : WorkShape {
  int64_t rows, columns;
  /// The rows come in runs of this many that are neighbours in memory.
  int64_t run;
  /// Each after those that it reads. Empty if a run is short enough for one
  /// thread to take all of it.
  llvm::SmallVector<StagedTensor, 1> staged;
  /// The rows and the columns that a call needs.
  Coverage down = {}, along = {};

  /// The rows that a thread takes if the schedule has no tile.
  int64_t countOwnRows() const { return staged.empty() ? run : 1; }

  Steering getSteering(const Schedule &schedule) const override;
  bool checkSchedule(ScheduleChecker &check) const override;
  Candidates listCandidates(WorkOp work, Target target) const override;
  void traceWalks(WalkTracer &tracer) const override;
  void describe(KernelDescription &description) const override;
  void emit(Kernel &kernel) const override;
};

} // namespace accy

#endif // ACCY_LIB_KERNELS_TRANSPOSE_TRANSPOSE_H

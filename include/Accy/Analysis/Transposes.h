//===- Transposes.h - Inputs that lie across a work's outputs -------------===//

#ifndef ACCY_ANALYSIS_TRANSPOSES_H
#define ACCY_ANALYSIS_TRANSPOSES_H

#include "Accy/Analysis/Indexing.h"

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
struct TransposeShape {
  int64_t rows, columns;
  /// The rows come in runs of this many that are neighbours in memory.
  int64_t run;
  /// Each after those that it reads. Empty if a run is short enough for one
  /// thread to take all of it.
  llvm::SmallVector<StagedTensor, 1> staged;
};

/// Whether a tensor of a work's body has an input in which `step` leads to a
/// neighbour, and `otherStep` further away.
bool hasInputAlong(mlir::Value tensor, int64_t step, int64_t otherStep);

/// How an elementwise body would gain from tiling, if it does.
std::optional<TransposeShape> findTransposes(WorkOp work);

} // namespace accy

#endif // ACCY_ANALYSIS_TRANSPOSES_H

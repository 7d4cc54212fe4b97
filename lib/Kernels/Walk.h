//===- Walk.h - A thread's share of a line --------------------------------===//

#ifndef ACCY_LIB_KERNELS_WALK_H
#define ACCY_LIB_KERNELS_WALK_H

#include "Kernel.h"

namespace accy {

/// Some of a thread's places, all on the line, and whether each is wanted. A
/// call has them only if it takes the branch.
struct Piece {
  ElementEmitter::Branch branch;
  Indices places = {};
  Values wanted = {};
};
using Pieces = llvm::SmallVector<Piece, 0>;

/// The share that one of `lanes` threads has of the places from `begin` to
/// `begin + span` on lines of `length`.
struct Walk {
  Index lane, begin;
  int64_t lanes, vector, unroll;
  Size span, length;
  /// Each lane takes one run, instead of every `lanes`-th vector.
  bool inRuns = false;
  /// Where a call covers only some places, the numbers above count those.
  Coverage line = {};

  Size countSteps() const;
  /// Takes a step's places, whether each is wanted, and the running values.
  using StepBody = llvm::function_ref<Values(
      llvm::ArrayRef<Index>, mlir::ValueRange, mlir::ValueRange)>;
  Values forEachStep(ThreadBuilder &builder, mlir::ValueRange initial,
                     StepBody body) const;
  /// The places of one step, all on the line, and whether each is wanted.
  std::pair<Indices, Values> locate(ThreadBuilder &builder,
                                    const Index &step) const;
  /// If one step covers a dynamic line, its places in pieces, such that a call
  /// has hardly more than its length needs. Otherwise none.
  Pieces cut(ThreadBuilder &builder) const;
};

} // namespace accy

#endif // ACCY_LIB_KERNELS_WALK_H

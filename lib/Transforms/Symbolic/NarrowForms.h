//===- NarrowForms.h - Other works for the calls of few rows --------------===//
//
// Fusion sees the bounds. Where it would have chosen otherwise for few rows,
// such a call runs other works. They come first, and their results are the
// destinations of the work that they stand for.
//
//===----------------------------------------------------------------------===//

#ifndef ACCY_LIB_TRANSFORMS_SYMBOLIC_NARROWFORMS_H
#define ACCY_LIB_TRANSFORMS_SYMBOLIC_NARROWFORMS_H

#include "Narrowing.h"

namespace accy::symbolic {

/// One of those works. Until `confine`, it is declared and scheduled as if no
/// call were too broad for it.
struct NarrowForm {
  /// 1 for its calls, and else 0.
  Size getCondition() const { return (most - breadth).isNotNegative(); }
  /// For the work, or for each that a split makes of it.
  void confine(WorkOp part) const;

  WorkOp work;
  Size breadth;
  int64_t most;
  Narrowing narrowing = {};
};
using NarrowForms = llvm::SmallVector<NarrowForm, 0>;

/// Gives narrow forms to the works that gain from them, which then run in just
/// the other calls.
mlir::FailureOr<NarrowForms> addNarrowForms(llvm::ArrayRef<WorkOp> works,
                                            Target target);

/// Whether it is on tensors, runs in every call, and reads no destination.
bool mayHaveForms(WorkOp work);

// StoredWeights.cpp
/// A dot that computes its own weights, if the work's are stored by choice.
std::optional<NarrowForm> fuseStoredWeights(WorkOp work);

} // namespace accy::symbolic

#endif // ACCY_LIB_TRANSFORMS_SYMBOLIC_NARROWFORMS_H

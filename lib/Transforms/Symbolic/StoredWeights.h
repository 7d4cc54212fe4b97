//===- StoredWeights.h - Weights that only broad calls store --------------===//

#ifndef ACCY_LIB_TRANSFORMS_SYMBOLIC_STOREDWEIGHTS_H
#define ACCY_LIB_TRANSFORMS_SYMBOLIC_STOREDWEIGHTS_H

#include "Narrowing.h"

namespace accy::symbolic {

/// A copy of a dot's work that computes its own weights. Until `confine`, it is
/// declared and scheduled as if no call were too broad for it.
struct NarrowForm {
  /// For the work, or for each that a split makes of it.
  void confine(WorkOp part) const;

  WorkOp work;
  Narrowing narrowing;
  Size when;
};

/// Puts such a form before each of the works that should have one. The work and
/// what stores its weights then run in the other calls.
mlir::FailureOr<llvm::SmallVector<NarrowForm, 0>>
addNarrowForms(llvm::ArrayRef<WorkOp> works, Target target);

} // namespace accy::symbolic

#endif // ACCY_LIB_TRANSFORMS_SYMBOLIC_STOREDWEIGHTS_H

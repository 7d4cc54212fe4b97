//===- Prover.h - The three verdicts on a kernel --------------------------===//

#ifndef ACCY_CERTIFY_PROVER_H
#define ACCY_CERTIFY_PROVER_H

#include "Accy/Dialect/Accy/Size.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"

namespace accy::certify {

struct Verdict {
  /// From the best news to the worst.
  enum Kind : uint8_t { Proved, Unknown, Refuted };

  Kind kind = Proved;
  std::string reason;
  /// Of the op that `reason` is about, if it is about one.
  std::optional<mlir::Location> location;
};

struct Certificate {
  Verdict inBounds, disjoint, complete;
  int64_t accesses = 0, steps = 0;
};

/// No call has one of the `requirements` negative.
Certificate prove(mlir::gpu::GPUFuncOp kernel,
                  llvm::ArrayRef<Size> requirements, int64_t budget);

/// The same for a kernel that may take sizes. The proof holds for all that
/// their symbols allow, and a refutation names some.
Certificate proveForAllSizes(mlir::gpu::GPUFuncOp kernel,
                             llvm::ArrayRef<Size> requirements, int64_t budget);

} // namespace accy::certify

#endif // ACCY_CERTIFY_PROVER_H

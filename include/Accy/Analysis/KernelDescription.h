//===- KernelDescription.h - What each work's kernel will be --------------===//

#ifndef ACCY_ANALYSIS_KERNELDESCRIPTION_H
#define ACCY_ANALYSIS_KERNELDESCRIPTION_H

#include "Accy/Dialect/Accy/AccyOps.h"
#include "Accy/Dialect/Accy/Schedule.h"
#include "Accy/Dialect/Accy/Size.h"

namespace accy {

struct KernelDescription {
  enum class ReductionPlan { None, OneBlock, TwoStages, Atomic };

  WorkKind kind;
  llvm::SmallVector<mlir::RankedTensorType> inputs, outputs;
  /// The problem's sizes by name, such as `rows` and `length`.
  llvm::SmallVector<std::pair<llvm::StringRef, int64_t>> sizes;
  Schedule schedule;
  ReductionPlan reductionPlan = ReductionPlan::None;
  /// For a work that has yet to be split, the blocks without splitting. For
  /// a persistent one, the most that it may have: one for each tile.
  int64_t blocks = 1;
  /// The same for one call of a symbolic program. `blocks` is then its bound.
  Size blocksOfCall = 1;
  int64_t threads = 0;
  /// Counts each elementwise op as one, and bytes as if each moved once.
  double flops = 0, bytes = 0;
};

llvm::StringRef stringify(KernelDescription::ReductionPlan plan);

/// An analysis of a module that is scheduled, and may be bufferized:
///
///   getAnalysis<KernelDescriptions>().lookup(work)
class KernelDescriptions {
public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(KernelDescriptions)

  /// Emits a diagnostic for each work that has no kernel.
  explicit KernelDescriptions(mlir::Operation *module);

  /// Null for such a work.
  const KernelDescription *lookup(WorkOp work) const;

private:
  llvm::DenseMap<mlir::Operation *, KernelDescription> descriptions;
};

} // namespace accy

#endif // ACCY_ANALYSIS_KERNELDESCRIPTION_H

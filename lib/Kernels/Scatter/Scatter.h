//===- Scatter.h - Scatters and slice updates, in place -------------------===//

#ifndef ACCY_LIB_KERNELS_SCATTER_SCATTER_H
#define ACCY_LIB_KERNELS_SCATTER_SCATTER_H

#include "Accy/Analysis/Demand.h"
#include "Accy/Kernels/Kind.h"

namespace accy {

/// An op that updates the work's destinations in place.
struct UpdateShape final : WorkShape {
  UpdateShape(mlir::Operation *op, mlir::ValueRange updates)
      : op(op), updates(updates), covered(getDemand(updates)) {}

  mlir::Operation *op;
  /// The tensors whose elements the threads take.
  mlir::ValueRange updates;
  Coverage covered;

  bool checkSchedule(ScheduleChecker &check) const override;
  Candidates listCandidates(WorkOp work, Target target) const override;
  /// For compare-and-swap, or an exchange.
  bool storesBits(Target target) const override;
  void describe(KernelDescription &description) const override;
  void emit(Kernel &kernel) const override;
};

std::unique_ptr<Grouper> createScatterGrouper(Fusion &fusion);

/// Says whether it could.
bool replaceWithSelect(ScatterOp scatter, DecisionLog &log);

/// Makes one operand of those that a scatter must update together. Fails if
/// they do not fit one atomic.
mlir::LogicalResult packScatter(ScatterOp scatter);

/// Gathers a scatter's updates in a list for each element, which one thread
/// then applies.
void linkScatter(ScatterOp scatter);

} // namespace accy

#endif // ACCY_LIB_KERNELS_SCATTER_SCATTER_H

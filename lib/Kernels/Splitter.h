//===- Splitter.h - One work for each launch ------------------------------===//

#ifndef ACCY_LIB_KERNELS_SPLITTER_H
#define ACCY_LIB_KERNELS_SPLITTER_H

#include "Accy/Kernels/Kind.h"

namespace accy {

/// A kind rewrites its hero into stages, inside the work's body, and launches
/// each. The last stage gives the `outputs`.
class Splitter {
public:
  explicit Splitter(const PlannedWork &plan)
      : work(plan.work), schedule(plan.schedule), target(plan.target),
        builder(work.getLoc(), work), outputs(work.getYieldedValues()) {}

  /// Moves what computes `values` into a work of its own.
  WorkOp launch(WorkKind kind, llvm::SmallVector<mlir::Value> values,
                mlir::Operation *update = nullptr);
  /// The same for the bulk of the work, which keeps the rest of the schedule.
  WorkOp launchBulk(WorkKind kind, llvm::SmallVector<mlir::Value> values);
  /// Gives the `outputs` for the calls of `when`, in the place of the results
  /// of `other`, which is for other calls or null.
  WorkOp launchInstead(WorkOp other, WorkKind kind, const Size &when);
  /// The whole work, with further outputs that its kernel uses as it likes.
  void launchWithScratch(mlir::ValueRange scratch);
  void replace(mlir::Value old, mlir::Value value);
  void replace(mlir::Operation *op, mlir::ValueRange values);
  mlir::Value splat(mlir::Type type, mlir::Attribute element);
  /// The total of each part of each line.
  ReduceChunksOp createChunks(const Lines &lines, bool reversed);
  /// Erases the work, and gives the stages.
  llvm::SmallVector<WorkOp> finish();

  WorkOp work;
  Schedule schedule;
  Target target;
  mlir::ImplicitLocOpBuilder builder;
  llvm::SmallVector<mlir::Value> outputs;
  /// The stage that kept the schedule, if one did.
  std::optional<PlannedWork> bulk;

private:
  llvm::SmallVector<WorkOp> stages;
};

} // namespace accy

#endif // ACCY_LIB_KERNELS_SPLITTER_H

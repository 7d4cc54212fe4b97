//===- RowPipeline.h - Reduce, broadcast and reduce again -----------------===//

#ifndef ACCY_LIB_KERNELS_ROWPIPELINE_ROWPIPELINE_H
#define ACCY_LIB_KERNELS_ROWPIPELINE_ROWPIPELINE_H

#include "WorkChecker.h"

namespace accy {

/// Each output has an element for each line, or for each place on each line.
struct RowShape final : WorkShape {
  /// That of the outputs. A reduction may have the same lines in another.
  LineLayout layout;
  ReductionLevels levels;
  Grain grain;
  /// The lines that a call needs, and the places on them.
  Coverage lines, places;
  /// How many places a call has, if its variant knows more than they do.
  std::optional<Interval> lengths;

  /// The places, as whole vectors of this width.
  Size countPlaces(int64_t vector) const;
  /// The widest vector, up to `most`, that a call covers whole.
  int64_t fitVector(int64_t most) const;
  Steering getSteering(const Schedule &schedule) const override;

  bool checkSchedule(ScheduleChecker &check) const override;
  Candidates listCandidates(WorkOp work, Target target) const override;
  void traceWalks(WalkTracer &tracer) const override;
  void describe(KernelDescription &description) const override;
  void emit(Kernel &kernel) const override;
};

/// Says whether the op was the sum of a softmax whose rows it has cut.
bool cutLongRows(mlir::Operation *op, const Planning &planning);

} // namespace accy

#endif // ACCY_LIB_KERNELS_ROWPIPELINE_ROWPIPELINE_H

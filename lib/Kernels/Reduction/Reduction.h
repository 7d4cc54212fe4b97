//===- Reduction.h - Row, column and full reductions ----------------------===//

#ifndef ACCY_LIB_KERNELS_REDUCTION_REDUCTION_H
#define ACCY_LIB_KERNELS_REDUCTION_REDUCTION_H

#include "Accy/Dialect/Accy/Coverage.h"
#include "Accy/Kernels/Kind.h"

namespace accy {

/// An output, or an operand of the concatenate that an output is.
struct Leaf {
  mlir::Value tensor;
  unsigned output;
  ConcatenateOp concatenate = {};
  int64_t start = 0;

  Index getOutputPosition(IndexSpace &space, const Index &position) const;
};

struct ReductionShape final : WorkShape {
  /// Leaves of `size` elements whose reductions share their threads.
  struct Section {
    llvm::SmallVector<Leaf> leaves;
    int64_t size, length, chunkSize, chunks;
    Grain grain;
    /// The narrowest element that it reads.
    int64_t elementBytes;
    /// How far apart the results of neighbouring columns are.
    int64_t stride = 1;
    /// The places on a line that take part, and the results that are needed.
    Coverage within = {}, results = {};

    /// The lines, in the order in which the threads take them.
    Coverage coverLines() const;
  };
  llvm::SmallVector<Section, 1> sections;
  /// The reduce of a work that combines it into its destination.
  ReduceOp accumulated = {};
  /// The reduce whose results are the work's, if it has just that one.
  ReduceOp sole = {};
  /// False for the first stage of a split, and for a work without a hero.
  bool hasReduce = false;

  bool mayAccumulate(Target target) const;

  bool checkSchedule(ScheduleChecker &check) const override;
  Candidates listCandidates(WorkOp work, Target target) const override;
  bool needsSplitting(const Schedule &schedule) const override {
    return schedule.splits && !accumulated;
  }
  Steering getSteering(const Schedule &schedule) const override;
  void split(Splitter &splitter) const override;
  SplitSizes getSplitSizes() const override {
    return {sections[0].coverLines().count(), sections[0].within.count()};
  }
  Size countUsefulParts(const Schedule &schedule) const override;
  void traceWalks(WalkTracer &tracer) const override;
  void describe(KernelDescription &description) const override;
  void emit(Kernel &kernel) const override;
};

/// How the threads of a reduction's blocks cover one of its sections.
struct SectionPlan {
  SectionPlan(const ReductionShape::Section &section, const Schedule &schedule);

  /// The elements in one access: of neighbouring lines, or along one line.
  int64_t across = 1, along = 1;
  int64_t lanes, chunkSize;
  Size chunks;
  /// The elements at the end of the line that make no whole vector.
  Size tail = 0;
  /// The lanes of a group share `across` lines, or one chunk of them.
  Size groups, blocks;
};

/// The part of a reduction in fusion.
std::unique_ptr<Grouper> createReductionGrouper(Fusion &fusion);

} // namespace accy

#endif // ACCY_LIB_KERNELS_REDUCTION_REDUCTION_H

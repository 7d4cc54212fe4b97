//===- Kernel.h - A kernel under construction -----------------------------===//

#ifndef ACCY_LIB_KERNELS_KERNEL_H
#define ACCY_LIB_KERNELS_KERNEL_H

#include "ElementEmitter.h"

#include "Accy/Analysis/Demand.h"
#include "Accy/Kernels/Kind.h"

namespace accy {

/// A kernel under construction. Its launch shape is already set.
struct Kernel {
  Kernel(mlir::gpu::GPUFuncOp function, WorkOp work, const Schedule &schedule,
         Target target)
      : builder(function), elements(builder, work), work(work),
        schedule(schedule), target(target) {}

  ThreadBuilder builder;
  ElementEmitter elements;
  WorkOp work;
  Schedule schedule;
  Target target;
};

/// `length` neighbouring indices.
inline Indices getRun(const Index &first, int64_t length) {
  return llvm::map_to_vector(llvm::seq(length),
                             [&](int64_t lane) { return first + lane; });
}

/// Gives the launch enough blocks for this many threads.
void cover(KernelDescription &description, const Size &threads);
void setBlocks(KernelDescription &description, const Size &blocks);

/// The aligned runs of `length` elements that have a covered one.
inline Coverage coarsen(const Coverage &coverage, int64_t length) {
  return coverage.project(length, coverage.getExtent() / length);
}

/// The widest vector, up to `most`, that a call covers whole or not at all.
inline int64_t fitVector(const Coverage &coverage, int64_t most) {
  return coverage.isWhole() ? most : std::gcd(most, coverage.getAlignment());
}
/// `isStage` says whether the work is one launch of a split.
void planReduction(KernelDescription &description, bool isStage);

} // namespace accy

#endif // ACCY_LIB_KERNELS_KERNEL_H

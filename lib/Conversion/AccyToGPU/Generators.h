//===- Generators.h - One generator for each kind of work -----------------===//

#ifndef ACCY_LIB_CONVERSION_ACCYTOGPU_GENERATORS_H
#define ACCY_LIB_CONVERSION_ACCYTOGPU_GENERATORS_H

#include "ElementEmitter.h"

#include "Accy/Analysis/KernelDescription.h"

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

void generate(Kernel &kernel, const ElementwiseShape &shape);
void generate(Kernel &kernel, const TransposeShape &shape);
void generate(Kernel &kernel, const ReductionShape &shape);
void generate(Kernel &kernel, const RowShape &shape);
void generate(Kernel &kernel, const ScanShape &shape);
void generate(Kernel &kernel, const UpdateShape &shape);
void generate(Kernel &kernel, const Product &product);
void generate(Kernel &kernel, const FfnShape &shape);
void generate(Kernel &kernel, const Attention &attention);

/// Whether a scatter updates its destination as integers, by compare-and-swap
/// or exchange.
bool updatesBits(const UpdateShape &shape, Target target);

/// Combines `value` into a buffer's element with the one atomic instruction
/// that `hasNativeAtomic` promises.
void emitNativeAtomic(ThreadBuilder &builder, mlir::Region &combiner,
                      mlir::Value buffer, const Index &position,
                      mlir::Value value);

} // namespace accy

#endif // ACCY_LIB_CONVERSION_ACCYTOGPU_GENERATORS_H

//===- Window.h - Reductions of sliding windows ---------------------------===//
//
// Convolutions and pools first become plain ops on an accy.window. A dot of one
// is for the dot kind. This kind takes the reductions of few taps.
//
//===----------------------------------------------------------------------===//

#ifndef ACCY_LIB_KERNELS_WINDOW_WINDOW_H
#define ACCY_LIB_KERNELS_WINDOW_WINDOW_H

#include "Tensors.h"

#include "Accy/Analysis/Demand.h"
#include "Accy/Kernels/Kind.h"

namespace accy {

/// Each thread has a *patch* of neighbouring results, whose windows share their
/// loads: `tile_m` rows by `tile_n` columns, by a vector of the last dimension.
struct WindowShape final : WorkShape {
  static std::optional<WindowShape> match(ReduceOp reduce);

  /// The patch's extent along each dimension of the results.
  Dims getPatch(const Schedule &schedule) const;
  /// How many patches cover each.
  Sizes countPatches(const Schedule &schedule) const;
  Size countThreads(const Schedule &schedule) const;

  ReduceOp reduce;
  llvm::ArrayRef<int64_t> sizes;
  int64_t taps;
  /// What a call needs of each dimension of the results.
  Coverages covered;
  /// The dimensions along which the window slides, but for the last, and how.
  /// At most two, of which the later one has the columns.
  llvm::SmallVector<std::pair<int64_t, WindowAxis>, 2> sliding;

  bool checkSchedule(ScheduleChecker &check) const override;
  Candidates listCandidates(WorkOp work, Target target) const override;
  Steering getSteering(const Schedule &schedule) const override;
  void describe(KernelDescription &description) const override;
  void emit(Kernel &kernel) const override;

private:
  WindowShape(ReduceOp reduce, int64_t taps)
      : reduce(reduce), sizes(getSizes(reduce.getResult(0))), taps(taps),
        covered(getDemand(reduce.getResults()).split(sizes)) {}
};

/// Pads these dimensions of the tensor with `fill`, and gives its window.
mlir::Value slide(const TensorBuilder &b, mlir::Value tensor,
                  llvm::ArrayRef<int64_t> dimensions,
                  llvm::ArrayRef<WindowAxis> axes, mlir::Value fill);

llvm::SmallVector<mlir::Value> expand(mlir::OpBuilder &builder,
                                      ReduceWindowOp pool);
/// May take the op's one user along, and gives the op that it stands for.
std::pair<mlir::Operation *, mlir::Value> expand(mlir::OpBuilder &builder,
                                                 SelectAndScatterOp op);

/// A convolution's operands and result, whatever their layouts.
struct Convolution {
  /// Batch, spatial dimensions, features.
  mlir::Value input;
  /// Taps, input features, output features.
  mlir::Value kernel;
  WindowAxes axes;
};

/// Has `convolve` do the parts of the result that take the same taps, so that
/// the zeros of a dilated input are not multiplied. All give the input's form.
mlir::Value
convolveInPhases(const TensorBuilder &b, const Convolution &whole,
                 llvm::function_ref<mlir::Value(const Convolution &)> convolve);

/// Puts tensors into memory with another dimension last.
class Layouts {
public:
  /// The tensor, transposed to `order` and in memory in that form. With
  /// `extent`, its last dimension is padded with zeros to that.
  mlir::Value lay(mlir::Value tensor, llvm::ArrayRef<int64_t> order,
                  int64_t extent = 0);

  /// Whether it is in memory anyway, with whole words along the dimension.
  static bool liesAlong(mlir::Value tensor, int64_t dimension);
  static bool isComputed(mlir::Value tensor);

private:
  std::map<std::tuple<void *, Dims, int64_t>, mlir::Value> laid;
};

mlir::Value expand(mlir::OpBuilder &builder, ConvolutionOp op, Layouts &layouts,
                   DecisionLog &log);

} // namespace accy

#endif // ACCY_LIB_KERNELS_WINDOW_WINDOW_H

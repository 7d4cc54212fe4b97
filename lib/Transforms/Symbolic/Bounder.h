//===- Bounder.h - Copies a symbolic function, at its bounds --------------===//

#ifndef ACCY_LIB_TRANSFORMS_SYMBOLIC_BOUNDER_H
#define ACCY_LIB_TRANSFORMS_SYMBOLIC_BOUNDER_H

#include "BoundedBuilder.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace accy::symbolic {

using Tensors = llvm::SmallVector<Bounded, 2>;
using Results = mlir::FailureOr<Tensors>;

/// One op of the source, whose operands are already at their bounds. Each
/// method that fails has emitted an error.
struct Source {
  mlir::Operation *op;
  Tensors operands;
  BoundedBuilder &builder;
  /// Its `accy.shape`, and its `accy.starts`.
  std::optional<Sizes> shape, starts;

  /// Dimension `dim` of the result, as `accy.shape` or else its type has it.
  Size getSize(int64_t dim) const;
  /// The same for a part of `whole`. An op that names no sizes, and takes as
  /// much as the typical call has, takes all.
  Size getSize(int64_t dim, const Dimension &whole) const;

  /// A copy of the op on `operands`, with results of these dimensions.
  Tensors copy(llvm::ArrayRef<Dimensions> results) const;
  /// The same if all results are alike.
  Tensors copy(const Dimensions &dims) const {
    return copy(llvm::SmallVector<Dimensions>(op->getNumResults(), dims));
  }
  mlir::LogicalResult refuse(const llvm::Twine &what) const;
  mlir::LogicalResult requireStatic(const Dimension &dim,
                                    const llvm::Twine &what) const {
    return dim.isStatic() ? mlir::success() : refuse(what);
  }
};

inline mlir::Operation *getOp(const Tensors &results) {
  return results[0].value.getDefiningOp();
}

/// Each gives nothing for an op that is not of its family.
std::optional<Results> boundShapeOp(Source &source);
std::optional<Results> boundIndexingOp(Source &source);
std::optional<Results> boundHero(Source &source);

} // namespace accy::symbolic

#endif // ACCY_LIB_TRANSFORMS_SYMBOLIC_BOUNDER_H

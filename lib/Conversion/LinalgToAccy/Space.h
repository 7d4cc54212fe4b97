//===- Space.h - Scalars of many trips at once, as tensors ----------------===//
//
// The body of a linalg op computes scalars, once for each point of its loops.
// A `Space` holds those loops, and stands for each scalar by one tensor, with a
// dimension for each loop that the scalar varies along:
//
//   for i < 4, j < 8:       tensor           loops   expr
//     %a = x[j, i]          x                [j, i]
//     %b = y[i]             y                [i]
//     %c = %a + %b          transpose + broadcast, add: [i, j]
//     %k = 2 * j + 1        none yet                   d1 * 2 + 1
//     %d = z[%k]            a slice of z     [j]
//
// Indices stay affine for as long as they can, so that reads become views.
//
//===----------------------------------------------------------------------===//

#ifndef ACCY_LIB_CONVERSION_LINALGTOACCY_SPACE_H
#define ACCY_LIB_CONVERSION_LINALGTOACCY_SPACE_H

#include "Accy/Conversion/SizeTracker.h"

#include "mlir/IR/AffineExpr.h"
#include "mlir/Interfaces/InferIntRangeInterface.h"

namespace accy::raising {

using Dims = llvm::SmallVector<int64_t>;
using Values = llvm::SmallVector<mlir::Value>;

/// What stands for a value of the source.
struct Raised {
  /// Null if there is an `expr`.
  mlir::Value tensor;
  /// The loop of each dimension. A tensor of the source has none.
  Dims loops = {};
  /// For an integer that is an affine function of the loops.
  mlir::AffineExpr expr = {};
  /// What is known of an integer. It has one if it has an `expr`.
  std::optional<mlir::ConstantIntRanges> range = std::nullopt;

  std::optional<int64_t> getConstant() const;
  /// Whether it is known to lie in [0, size).
  bool isBelow(int64_t size) const;
  bool isUniform() const;
};
using RaisedValues = llvm::SmallVector<Raised, 2>;

/// An affine function with no division.
struct Linear {
  struct Term {
    int64_t loop, factor;
  };
  llvm::SmallVector<Term, 2> terms;
  int64_t offset = 0;
};

/// Builds a combiner's results from its left and right operands.
using Combiner =
    llvm::function_ref<Values(mlir::ValueRange left, mlir::ValueRange right)>;

/// An index is an i64.
mlir::Type getElementType(mlir::Type source);
/// At the typical sizes. Decisions go by `Space::getSizes`.
inline llvm::ArrayRef<int64_t> getShape(mlir::Value tensor) {
  return getTensorType(tensor).getShape();
}
/// The loops that any of them varies along.
Dims uniteLoops(llvm::ArrayRef<Raised> values);

class Space {
public:
  Space(mlir::MLIRContext *context, Symbols &symbols)
      : sizes(symbols), builder(context, &sizes), loc(builder.getUnknownLoc()) {
  }

  SizedBuilder tensors() { return {builder, loc, sizes}; }
  Sizes getSizes(mlir::Value tensor) { return sizes.get(tensor); }
  Dims getAllLoops() const;
  Sizes getExtents(llvm::ArrayRef<int64_t> loops) const;
  mlir::Value getZeros(llvm::ArrayRef<Size> shape, mlir::Type element);

  /// The tensor of a scalar, along these loops, which include its own.
  mlir::Value spread(const Raised &scalar, llvm::ArrayRef<int64_t> loops);
  /// The same scalar, with a tensor. An `expr` becomes one of `element`, or
  /// else of its own type.
  Raised materialize(const Raised &scalar, mlir::Type element = {});
  /// Applies an elementwise function to scalars.
  Raised map(llvm::ArrayRef<Raised> operands,
             llvm::function_ref<mlir::Value(mlir::ValueRange)> function);
  Raised select(const Raised &condition, const Raised &onTrue,
                const Raised &onFalse);
  void fillCombiner(mlir::Region &region, mlir::TypeRange inputs,
                    Combiner combiner);
  /// A tensor<i1> that says whether `condition` holds anywhere.
  mlir::Value any(const Raised &condition);

  // Indices.cpp

  Raised getInteger(const llvm::APInt &value);
  Raised getIndex(const Size &value);
  /// Nothing unless the arguments' shapes decide the integer.
  std::optional<Size> getSize(const Raised &scalar);
  /// The least and the greatest value of an index, where no loop is empty.
  std::pair<Size, Size> getReach(const Linear &index) const;
  /// Whether it is known to lie in [0, size).
  bool isBelow(const Raised &index, const Size &size);
  RaisedValues getLoopIndices();
  /// Nothing unless `expr` is affine, and always fits a signed integer of that
  /// width.
  std::optional<Raised> makeAffine(mlir::AffineExpr expr, unsigned width);
  /// One step of an affine map, on indices.
  Raised combineIndices(mlir::AffineExprKind kind, const Raised &lhs,
                        const Raised &rhs);
  /// `operands` are the dimensions, and then the symbols.
  RaisedValues applyMap(mlir::AffineMap map, llvm::ArrayRef<Raised> operands);
  RaisedValues delinearize(Raised linear, llvm::ArrayRef<Size> basis);
  /// Nothing unless the index is linear. Loops of one trip are left out of a
  /// sum.
  std::optional<Linear> getLinear(const Raised &index);

  // Accesses.cpp

  /// An element of a tensor. One that is out of bounds is unspecified.
  mlir::FailureOr<Raised> read(mlir::Value tensor,
                               llvm::ArrayRef<Raised> indices);
  /// The tensor with these elements replaced, or else combined with `scalar`
  /// once for each point of the space.
  mlir::FailureOr<mlir::Value> write(mlir::Value tensor,
                                     llvm::ArrayRef<Raised> indices,
                                     const Raised &scalar,
                                     Combiner combiner = nullptr);
  /// Whether the indices visit each element of the tensor once, in which case
  /// this gives their loops.
  std::optional<Dims> findCover(mlir::Value tensor,
                                llvm::ArrayRef<Raised> indices);
  /// Fails if `copies` tensors along these loops are past Accy's limits.
  mlir::LogicalResult checkSize(llvm::ArrayRef<int64_t> loops,
                                int64_t copies = 1);

  SizeTracker sizes;
  mlir::OpBuilder builder;
  mlir::Location loc;
  /// Of each loop, none of which is empty in every call.
  Sizes extents;

private:
  Raised buildExpr(mlir::AffineExpr expr, mlir::Type element);
  Raised buildStep(mlir::AffineExprKind kind, const Raised &lhs,
                   const Raised &rhs, bool isNatural);
  mlir::Value stackIndices(llvm::ArrayRef<Raised> indices,
                           llvm::ArrayRef<int64_t> loops);
};

} // namespace accy::raising

#endif // ACCY_LIB_CONVERSION_LINALGTOACCY_SPACE_H

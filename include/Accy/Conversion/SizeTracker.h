//===- SizeTracker.h - The sizes of the tensors that an import builds -----===//
//
// Types hold typical sizes, at which two dimensions may be equal by chance. An
// import decides by the sizes that it gets here.
//
//===----------------------------------------------------------------------===//

#ifndef ACCY_CONVERSION_SIZETRACKER_H
#define ACCY_CONVERSION_SIZETRACKER_H

#include "Accy/Conversion/Symbols.h"
#include "Accy/Dialect/Accy/TensorBuilder.h"

namespace accy {

inline Sizes toSizes(llvm::ArrayRef<int64_t> shape) {
  return Sizes(shape.begin(), shape.end());
}
llvm::SmallVector<int64_t> getTypicals(llvm::ArrayRef<Size> sizes);
bool areConstant(llvm::ArrayRef<Size> sizes);
Size getProduct(llvm::ArrayRef<Size> sizes);
/// The places of a window with that many taps. The axis gives all else.
Size countPlaces(const Size &size, const Size &taps, const WindowAxis &axis);

/// The elements of a small tensor of integers. Those that depend on data are
/// missing.
using KnownElements = llvm::SmallVector<std::optional<Size>, 1>;

/// It must be the listener of the import's builder, since a new op may lie
/// where an old one did. A method that fails has emitted an error, or else has
/// changed a symbol, so that the import starts again.
class SizeTracker : public mlir::OpBuilder::Listener {
public:
  explicit SizeTracker(Symbols &symbols) : symbols(symbols) {}

  // SizeTracker.cpp

  /// A splat or a broadcast that names no sizes has its type's.
  Sizes get(mlir::Value tensor);
  /// For an argument of a block.
  void set(mlir::Value tensor, llvm::ArrayRef<Size> sizes);
  /// Names the sizes on the tensor's op, unless all that it has are static.
  mlir::Value annotate(mlir::Value tensor, llvm::ArrayRef<Size> sizes);
  /// The same, but only if they do not already follow from the operands.
  mlir::Value claim(mlir::Value tensor, llvm::ArrayRef<Size> sizes);
  /// For an op that is not yet verified: ties its operands, replaces each `?`
  /// of its results, and annotates it. With `areDeclared`, the results' other
  /// sizes are static ones and not just typical.
  mlir::LogicalResult complete(mlir::Operation *op, bool areDeclared);

  void notifyOperationInserted(mlir::Operation *op,
                               mlir::OpBuilder::InsertPoint) override;

  // Ties.cpp. What is constant, and ranks that differ, are left to verifiers.

  mlir::LogicalResult require(mlir::Location loc, const Size &size,
                              const llvm::Twine &message);
  mlir::LogicalResult tie(mlir::Location loc, const Size &lhs, const Size &rhs);
  mlir::LogicalResult tieAll(mlir::Location loc, llvm::ArrayRef<Size> lhs,
                             llvm::ArrayRef<Size> rhs);
  /// Ties only the numbers of elements.
  mlir::LogicalResult tieCounts(mlir::Location loc, Sizes lhs, Sizes rhs);
  /// Ties the sizes to those of a type that are not `?`.
  mlir::LogicalResult tieDeclared(mlir::Location loc,
                                  llvm::ArrayRef<Size> sizes,
                                  mlir::Type declared);

  // SizeValues.cpp

  /// Empty for any tensor but a small one of integers.
  KnownElements evaluate(mlir::Value tensor);
  std::optional<Size> evaluateScalar(mlir::Value tensor);
  /// Says what a scalar is wherever it is valid as a size.
  void setValue(mlir::Value tensor, const Size &size);
  /// Makes a tensor<i1> that `evaluateScalar` knows a fact.
  mlir::LogicalResult assume(mlir::Location loc, mlir::Value condition,
                             llvm::StringRef message);

  Symbols &symbols;

private:
  llvm::SmallVector<Sizes, 1> infer(mlir::Operation *op);
  mlir::LogicalResult tieOperands(mlir::Operation *op);

  llvm::DenseMap<mlir::Value, Sizes> shapes;
  llvm::DenseMap<mlir::Value, KnownElements> values;
};

/// Builds the ops that must name their dynamic sizes.
class SizedBuilder : public TensorBuilder {
public:
  SizedBuilder(mlir::OpBuilder &builder, mlir::Location loc, SizeTracker &sizes)
      : TensorBuilder(builder, loc), sizes(sizes) {}

  /// A tensor of one integer.
  mlir::Value size(const Size &size, mlir::Type element) const;
  /// The size in each element, of any type of numbers.
  mlir::Value sizeLike(mlir::Value like, const Size &size) const;
  mlir::Value fill(llvm::ArrayRef<Size> shape, mlir::Attribute element) const;
  mlir::Value iota(llvm::ArrayRef<Size> shape, mlir::Type element,
                   int64_t dim) const;
  mlir::Value reshape(mlir::Value value, llvm::ArrayRef<Size> shape) const;
  mlir::Value broadcast(mlir::Value value, llvm::ArrayRef<Size> shape,
                        llvm::ArrayRef<int64_t> dims = {}) const;
  mlir::Value slice(mlir::Value value, llvm::ArrayRef<Size> starts,
                    llvm::ArrayRef<Size> shape,
                    llvm::ArrayRef<int64_t> strides) const;
  /// Its leading elements, or itself if it has no more.
  mlir::Value cut(mlir::Value value, llvm::ArrayRef<Size> shape) const;
  mlir::Value dynamicSlice(mlir::Value value, mlir::ValueRange starts,
                           llvm::ArrayRef<Size> shape) const;
  mlir::Value pad(mlir::Value value, mlir::Value filler,
                  llvm::ArrayRef<Size> low, llvm::ArrayRef<Size> shape,
                  llvm::ArrayRef<int64_t> interior) const;

private:
  SizeTracker &sizes;
};

} // namespace accy

#endif // ACCY_CONVERSION_SIZETRACKER_H

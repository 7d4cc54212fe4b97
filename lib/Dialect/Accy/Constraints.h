//===- Constraints.h - Checks that the ops' verifiers share ---------------===//

#ifndef ACCY_LIB_DIALECT_ACCY_CONSTRAINTS_H
#define ACCY_LIB_DIALECT_ACCY_CONSTRAINTS_H

#include "Accy/Dialect/Accy/TensorBuilder.h"

namespace accy {

/// The sizes that `type` has along `dims`.
llvm::SmallVector<int64_t> getSizes(mlir::RankedTensorType type,
                                    llvm::ArrayRef<int64_t> dims);

/// Checks one op. Each method returns whether its constraint holds, and names
/// it in a diagnostic if not, so that a list of them joins with `&&`.
class Constraints {
public:
  /// Reports nothing without a location.
  Constraints(std::optional<mlir::Location> loc, llvm::StringRef opName)
      : loc(loc), opName(opName) {}
  explicit Constraints(mlir::Operation *op)
      : Constraints(op->getLoc(), op->getName().getStringRef()) {}

  template <typename... Parts>
  bool require(bool holds, const Parts &...message) const {
    if (!holds && loc)
      ((mlir::emitError(*loc) << "'" << opName << "' op ") << ... << message);
    return holds;
  }

  bool isDimension(llvm::StringRef name, int64_t dim, int64_t rank) const;
  /// The dimensions are below `rank`, and none is in the lists twice.
  bool areDimensions(llvm::StringRef name, int64_t rank,
                     llvm::ArrayRef<int64_t> dims,
                     llvm::ArrayRef<int64_t> more = {}) const;
  bool isSorted(llvm::StringRef name, llvm::ArrayRef<int64_t> dims) const;
  bool hasLength(llvm::StringRef name, size_t length, size_t expected) const;
  /// Each of `sizes` is between 0 and that of `whole`.
  bool fitsIn(llvm::StringRef name, llvm::ArrayRef<int64_t> sizes,
              llvm::ArrayRef<int64_t> whole) const;
  /// There is at least one value, and all have one shape.
  bool shareShape(llvm::StringRef name, mlir::ValueRange values) const;
  /// There is one value for each input, with this shape and its element type.
  bool matchInputs(llvm::StringRef name, mlir::ValueRange values,
                   mlir::ValueRange inputs,
                   llvm::ArrayRef<int64_t> shape) const;
  /// The operands are inputs of one shape, and an initial value for each.
  template <typename Adaptor>
  bool hasInitValues(Adaptor op) const {
    return require(op.getOperands().size() % 2 == 0,
                   "must have one initial value for each input") &&
           shareShape("inputs", op.getInputs()) &&
           matchInputs("init_values", op.getInitValues(), op.getInputs(), {});
  }

private:
  std::optional<mlir::Location> loc;
  llvm::StringRef opName;
};

} // namespace accy

#endif // ACCY_LIB_DIALECT_ACCY_CONSTRAINTS_H

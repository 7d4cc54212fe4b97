//===- TensorBuilder.h - Shorthand for building Accy ops ------------------===//

#ifndef ACCY_DIALECT_ACCY_TENSORBUILDER_H
#define ACCY_DIALECT_ACCY_TENSORBUILDER_H

#include "Accy/Dialect/Accy/AccyOps.h"
#include "Accy/Dialect/Accy/Size.h"

namespace accy {

inline mlir::RankedTensorType getTensorType(mlir::Value value) {
  return llvm::cast<mlir::RankedTensorType>(value.getType());
}

/// The one element of a splat constant, or null for any other value.
mlir::Attribute getSplatElement(mlir::Value value);

/// Builds ops at one location, and leaves out those that would do nothing.
class TensorBuilder {
public:
  TensorBuilder(mlir::OpBuilder &builder, mlir::Location loc)
      : builder(builder), loc(loc) {}

  template <typename Op, typename... Args>
  mlir::Value make(Args &&...args) const {
    return Op::create(builder, loc, std::forward<Args>(args)...);
  }

  mlir::Value splat(mlir::RankedTensorType type, mlir::Attribute element) const;
  /// A splat of the type of `like`. An integer wraps to it.
  mlir::Value integerLike(mlir::Value like, uint64_t value) const;
  mlir::Value realLike(mlir::Value like, double value) const;
  mlir::Value sizeLike(mlir::Value like, const Size &size) const;

  mlir::Value convert(mlir::Value value, mlir::Type elementType) const;
  mlir::Value bitcast(mlir::Value value, mlir::Type elementType) const;
  /// The bits of each element, as an unsigned integer.
  mlir::Value bits(mlir::Value value) const;
  mlir::Value reshape(mlir::Value value, llvm::ArrayRef<int64_t> shape) const;
  mlir::Value broadcast(mlir::Value value, llvm::ArrayRef<int64_t> shape,
                        llvm::ArrayRef<int64_t> dims = {}) const;
  mlir::Value transpose(mlir::Value value, llvm::ArrayRef<int64_t> order) const;

  /// Reduces with one elementwise op, such as AddOp.
  template <typename Op>
  mlir::Value reduce(mlir::Value value, mlir::Value init,
                     llvm::ArrayRef<int64_t> dims) const {
    auto op = ReduceOp::create(builder, loc, value, init, dims);
    mlir::Block &block = addCombinerBlock(op.getBody(), value.getType(), loc);
    auto inside = mlir::OpBuilder::atBlockEnd(&block);
    mlir::Value combined =
        Op::create(inside, loc, block.getArgument(0), block.getArgument(1));
    YieldOp::create(inside, loc, combined);
    return op.getResult(0);
  }
  /// An f32 constant of rank 0.
  mlir::Value real(double value) const;

  /// Applies a combiner elementwise. Operands of rank 0 are broadcast to the
  /// shape of the last.
  llvm::SmallVector<mlir::Value> combine(mlir::Region &combiner,
                                         mlir::ValueRange lhs,
                                         mlir::ValueRange rhs) const;

  /// A copy of an elementwise op, for operands of another shape.
  mlir::Value cloneElementwise(mlir::Operation *op,
                               mlir::ValueRange operands) const;

private:
  mlir::OpBuilder &builder;
  mlir::Location loc;
};

} // namespace accy

#endif // ACCY_DIALECT_ACCY_TENSORBUILDER_H

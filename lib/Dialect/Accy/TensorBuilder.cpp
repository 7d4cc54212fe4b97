//===- TensorBuilder.cpp - Shorthand for building Accy ops ----------------===//

#include "Accy/Dialect/Accy/TensorBuilder.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace accy;

Attribute accy::getSplatElement(Value value) {
  auto constant = value.getDefiningOp<ConstantOp>();
  if (!constant || !constant.getValue().isSplat() ||
      constant.getValue().empty())
    return {};
  return constant.getValue().getSplatValue<Attribute>();
}

Value TensorBuilder::splat(RankedTensorType type, Attribute element) const {
  return make<ConstantOp>(DenseElementsAttr::get(type, element));
}

Value TensorBuilder::integerLike(Value like, uint64_t value) const {
  RankedTensorType type = getTensorType(like);
  APInt wrapped = APInt(64, value).trunc(type.getElementTypeBitWidth());
  return splat(type, IntegerAttr::get(type.getElementType(), wrapped));
}

Value TensorBuilder::realLike(Value like, double value) const {
  RankedTensorType type = getTensorType(like);
  return splat(type, FloatAttr::get(type.getElementType(), value));
}

Value TensorBuilder::sizeLike(Value like, const Size &size) const {
  if (size.isConstant())
    return integerLike(like, size.getConstant());
  RankedTensorType type = getTensorType(like);
  return broadcast(make<SizeOp>(type.clone(ArrayRef<int64_t>()),
                                SizeAttr::get(like.getContext(), size)),
                   type.getShape());
}

Value TensorBuilder::convert(Value value, Type elementType) const {
  if (getTensorType(value).getElementType() == elementType)
    return value;
  return make<ConvertOp>(value, elementType);
}

Value TensorBuilder::bitcast(Value value, Type elementType) const {
  if (getTensorType(value).getElementType() == elementType)
    return value;
  return make<BitcastOp>(value, elementType);
}

Value TensorBuilder::bits(Value value) const {
  unsigned width = getTensorType(value).getElementTypeBitWidth();
  if (width == 1)
    return value;
  return bitcast(value, builder.getIntegerType(width, /*isSigned=*/false));
}

Value TensorBuilder::reshape(Value value, ArrayRef<int64_t> shape) const {
  if (getTensorType(value).getShape() == shape)
    return value;
  return make<ReshapeOp>(value, shape);
}

Value TensorBuilder::broadcast(Value value, ArrayRef<int64_t> shape,
                               ArrayRef<int64_t> dims) const {
  RankedTensorType type = getTensorType(value);
  if (type.getShape() == shape && llvm::is_sorted(dims))
    return value;
  return make<BroadcastInDimOp>(type.clone(shape), value, dims);
}

Value TensorBuilder::transpose(Value value, ArrayRef<int64_t> order) const {
  return llvm::is_sorted(order) ? value : make<TransposeOp>(value, order);
}

Value TensorBuilder::real(double value) const {
  Type f32 = builder.getF32Type();
  return splat(RankedTensorType::get({}, f32), FloatAttr::get(f32, value));
}

Value TensorBuilder::cloneElementwise(Operation *op,
                                      ValueRange operands) const {
  Type type = getTensorType(op->getResult(0))
                  .clone(getTensorType(operands.front()).getShape());
  return builder
      .create(op->getLoc(), op->getName().getIdentifier(), operands, type,
              op->getAttrs())
      ->getResult(0);
}

SmallVector<Value> TensorBuilder::combine(Region &combiner, ValueRange lhs,
                                          ValueRange rhs) const {
  ArrayRef<int64_t> shape = getTensorType(rhs.back()).getShape();
  IRMapping tensors;
  for (auto [argument, operand] :
       llvm::zip_equal(combiner.getArguments(), llvm::concat<Value>(lhs, rhs)))
    tensors.map(argument, broadcast(operand, shape));
  auto getOperands = [&](Operation &op) {
    return llvm::map_to_vector(
        op.getOperands(), [&](Value value) { return tensors.lookup(value); });
  };
  for (Operation &op : combiner.front().without_terminator()) {
    Value result = op.getResult(0);
    Attribute element = getSplatElement(result);
    tensors.map(result, element
                            ? splat(getTensorType(result).clone(shape), element)
                            : cloneElementwise(&op, getOperands(op)));
  }
  return getOperands(combiner.front().back());
}

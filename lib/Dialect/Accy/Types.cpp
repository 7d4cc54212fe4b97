//===- Types.cpp - The types that Accy supports ---------------------------===//

#include "Accy/Dialect/Accy/AccyOps.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace accy;

bool accy::isSupportedElementType(Type type) {
  if (auto integer = dyn_cast<IntegerType>(type))
    return integer.isSignlessInteger(1) ||
           (!integer.isSigned() &&
            llvm::is_contained({8U, 16U, 32U, 64U}, integer.getWidth()));
  return isa<Float16Type, BFloat16Type, Float32Type, Float64Type,
             Float8E4M3FNType, Float8E5M2Type>(type);
}

/// Sizes of 0 count as 1, so that the strides of an empty tensor fit too.
static bool hasFewEnoughElements(ArrayRef<int64_t> shape) {
  int64_t count = 1;
  for (int64_t size : shape)
    if (llvm::MulOverflow(count, std::max<int64_t>(size, 1), count) ||
        count > kMaxElements)
      return false;
  return true;
}

static bool isSupported(ShapedType type) {
  return type.hasStaticShape() && type.getRank() <= kMaxRank &&
         hasFewEnoughElements(type.getShape()) &&
         isSupportedElementType(type.getElementType());
}

bool accy::isSupportedTensor(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor && !tensor.getEncoding() && isSupported(tensor);
}

bool accy::isSupportedBuffer(Type type) {
  auto buffer = dyn_cast<MemRefType>(type);
  return buffer && isSupported(buffer);
}

LogicalResult accy::checkTensorType(Location loc, Type type) {
  if (isSupportedTensor(type))
    return success();
  auto tensor = dyn_cast<TensorType>(type);
  if (!tensor)
    return emitError(loc) << type << " is not supported: values are tensors";
  if (!tensor.hasRank())
    return emitError(loc) << type
                          << " has a dynamic rank, which is not supported";
  if (!tensor.hasStaticShape())
    return emitError(loc) << type
                          << " has a dynamic shape; Accy's ops have typical "
                             "sizes in their types, and symbols in accy.shape";
  if (tensor.getRank() > kMaxRank)
    return emitError(loc) << "rank " << tensor.getRank()
                          << " is past the limit of " << kMaxRank;
  if (!hasFewEnoughElements(tensor.getShape()))
    return emitError(loc) << type << " is past the limit of 2^40 elements";
  if (!isSupportedElementType(tensor.getElementType()))
    return emitError(loc) << "element type " << tensor.getElementType()
                          << " is not supported";
  return emitError(loc) << type << " has an encoding, which is not supported";
}

RankedTensorType accy::getMaskType(Type tensorType) {
  return RankedTensorType::get(cast<RankedTensorType>(tensorType).getShape(),
                               IntegerType::get(tensorType.getContext(), 1));
}

Type accy::getScalarType(Type elementOrTensorType) {
  Type element = getElementTypeOrSelf(elementOrTensorType);
  if (element.isUnsignedInteger())
    return IntegerType::get(element.getContext(),
                            element.getIntOrFloatBitWidth());
  return element;
}

TypedAttr accy::getScalarAttr(Attribute element) {
  if (auto integer = dyn_cast<IntegerAttr>(element))
    return IntegerAttr::get(getScalarType(integer.getType()),
                            integer.getValue());
  return cast<TypedAttr>(element);
}

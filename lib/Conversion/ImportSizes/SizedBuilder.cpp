//===- SizedBuilder.cpp - Builds the ops that name their dynamic sizes ----===//

#include "Accy/Conversion/SizeTracker.h"
#include "Accy/Support/AttributeNames.h"

using namespace mlir;
using namespace accy;

static void setStarts(Value result, ArrayRef<Size> starts) {
  if (!areConstant(starts))
    result.getDefiningOp()->setDiscardableAttr(
        kStartsAttrName, getSizesAttr(result.getContext(), starts));
}

Value SizedBuilder::size(const Size &size, Type element) const {
  auto type = RankedTensorType::get({}, element);
  if (!size.isConstant())
    return make<SizeOp>(type, SizeAttr::get(element.getContext(), size));
  APInt value(64, size.getConstant(), /*isSigned=*/true);
  return splat(type, IntegerAttr::get(
                         element, value.trunc(type.getElementTypeBitWidth())));
}

Value SizedBuilder::sizeLike(Value like, const Size &value) const {
  Type element = getElementTypeOrSelf(like);
  if (size_t constant = value.getConstant(); value.isConstant())
    return element.isInteger() ? integerLike(like, constant)
                               : realLike(like, static_cast<double>(constant));
  Type integer =
      element.isInteger() ? element : IntegerType::get(like.getContext(), 64);
  return broadcast(convert(size(value, integer), element), sizes.get(like));
}

Value SizedBuilder::fill(ArrayRef<Size> shape, Attribute element) const {
  auto type = RankedTensorType::get(getTypicals(shape),
                                    cast<TypedAttr>(element).getType());
  // A constant with no elements would lose its value.
  if (!areConstant(shape) && llvm::is_contained(type.getShape(), 0))
    return broadcast(fill({}, element), shape);
  return sizes.annotate(splat(type, element), shape);
}

Value SizedBuilder::iota(ArrayRef<Size> shape, Type element,
                         int64_t dim) const {
  return sizes.annotate(
      make<IotaOp>(RankedTensorType::get(getTypicals(shape), element), dim),
      shape);
}

Value SizedBuilder::reshape(Value value, ArrayRef<Size> shape) const {
  if (ArrayRef<Size>(sizes.get(value)) == shape)
    return value;
  return sizes.annotate(make<ReshapeOp>(value, getTypicals(shape)), shape);
}

Value SizedBuilder::broadcast(Value value, ArrayRef<Size> shape,
                              ArrayRef<int64_t> dims) const {
  if (ArrayRef<Size>(sizes.get(value)) == shape && llvm::is_sorted(dims))
    return value;
  Type type = getTensorType(value).clone(getTypicals(shape));
  return sizes.annotate(make<BroadcastInDimOp>(type, value, dims), shape);
}

Value SizedBuilder::slice(Value value, ArrayRef<Size> starts,
                          ArrayRef<Size> shape,
                          ArrayRef<int64_t> strides) const {
  SmallVector<int64_t> first = getTypicals(starts), limits = first,
                       counts = getTypicals(shape);
  for (auto [limit, count, stride] : llvm::zip_equal(limits, counts, strides))
    limit += count > 0 ? (count - 1) * stride + 1 : 0;
  // With its type given, what is out of bounds is a diagnostic.
  Value result = make<SliceOp>(getTensorType(value).clone(counts), value, first,
                               limits, strides);
  setStarts(result, starts);
  return sizes.annotate(result, shape);
}

Value SizedBuilder::cut(Value value, ArrayRef<Size> shape) const {
  if (ArrayRef<Size>(sizes.get(value)) == shape)
    return value;
  return slice(value, Sizes(shape.size()), shape,
               SmallVector<int64_t>(shape.size(), 1));
}

Value SizedBuilder::dynamicSlice(Value value, ValueRange starts,
                                 ArrayRef<Size> shape) const {
  SmallVector<int64_t> counts = getTypicals(shape);
  return sizes.annotate(make<DynamicSliceOp>(getTensorType(value).clone(counts),
                                             value, starts, counts),
                        shape);
}

Value SizedBuilder::pad(Value value, Value filler, ArrayRef<Size> low,
                        ArrayRef<Size> shape,
                        ArrayRef<int64_t> interior) const {
  RankedTensorType type = getTensorType(value);
  SmallVector<int64_t> before = getTypicals(low), counts = getTypicals(shape),
                       after = counts;
  for (auto [rest, start, size, between] :
       llvm::zip_equal(after, before, type.getShape(), interior))
    rest -= start + size + std::max<int64_t>(size - 1, 0) * between;
  Value result =
      make<PadOp>(type.clone(counts), value, filler, before, after, interior);
  setStarts(result, low);
  return sizes.annotate(result, shape);
}

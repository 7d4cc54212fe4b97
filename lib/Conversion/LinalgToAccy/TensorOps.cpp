//===- TensorOps.cpp - Raises the tensor dialect --------------------------===//

#include "Raiser.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace accy;
using namespace accy::raising;
using Tensor = FailureOr<Value>;

static Value getTensor(Raiser &r, Value source) {
  return r.spread(r.get(source), {});
}

static FailureOr<Sizes> getNewShape(Raiser &r, Operation *op,
                                    ArrayRef<OpFoldResult> sizes) {
  FailureOr<Sizes> shape = r.evaluate(op, sizes);
  if (failed(shape) || failed(r.checkShape(op, *shape)))
    return failure();
  return shape;
}

/// The shape of the result, whose `?` are given in order.
static FailureOr<Sizes> getResultShape(Raiser &r, Operation *op,
                                       ValueRange dynamic) {
  return getNewShape(
      r, op, getMixedValues(getShape(op->getResult(0)), dynamic, r.builder));
}

static Tensor reshape(Raiser &r, Operation *op, Value tensor,
                      const FailureOr<Sizes> &shape) {
  if (failed(shape))
    return failure();
  if (failed(r.sizes.tieCounts(r.loc, r.getSizes(tensor), *shape)))
    return failure();
  if (getProduct(*shape).getTypical() != getTensorType(tensor).getNumElements())
    return op->emitOpError("changes the number of elements of a ")
           << tensor.getType();
  return r.tensors().reshape(tensor, *shape);
}

static Tensor raiseOne(Raiser &r, tensor::EmptyOp op) {
  FailureOr<Sizes> shape = getResultShape(r, op, op.getDynamicSizes());
  if (failed(shape))
    return failure();
  return r.getZeros(*shape, getElementType(op.getType()));
}

static Tensor raiseOne(Raiser &r, tensor::SplatOp op) {
  FailureOr<Sizes> shape = getResultShape(r, op, op.getDynamicSizes());
  if (failed(shape))
    return failure();
  return r.tensors().broadcast(getTensor(r, op.getInput()), *shape);
}

static Tensor raiseOne(Raiser &r, tensor::CastOp op) {
  return getTensor(r, op.getSource());
}

static Tensor raiseOne(Raiser &r, tensor::BitcastOp op) {
  return r.tensors().bitcast(getTensor(r, op.getSource()),
                             getElementType(op.getType()));
}

static Sizes multiplyGroups(ArrayRef<Size> sizes,
                            ArrayRef<ReassociationIndices> groups) {
  return llvm::map_to_vector(groups, [&](const ReassociationIndices &group) {
    return getProduct(sizes.slice(group.front(), group.size()));
  });
}

static Tensor raiseOne(Raiser &r, tensor::ExpandShapeOp op) {
  Value source = getTensor(r, op.getSrc());
  FailureOr<Sizes> shape = getNewShape(r, op, op.getMixedOutputShape());
  if (failed(shape))
    return failure();
  for (auto [size, group] :
       llvm::zip(r.getSizes(source), op.getReassociationIndices()))
    if (failed(r.sizes.tie(r.loc, size, multiplyGroups(*shape, group)[0])))
      return failure();
  return reshape(r, op, source, shape);
}

static Tensor raiseOne(Raiser &r, tensor::CollapseShapeOp op) {
  Value source = getTensor(r, op.getSrc());
  return reshape(
      r, op, source,
      multiplyGroups(r.getSizes(source), op.getReassociationIndices()));
}

static Tensor raiseOne(Raiser &r, tensor::ReshapeOp op) {
  Value source = getTensor(r, op.getSource());
  if (op.getType().hasStaticShape())
    return reshape(r, op, source, getResultShape(r, op, {}));
  auto sizes = op.getShape().getDefiningOp<tensor::FromElementsOp>();
  if (!sizes)
    return op.emitOpError(
        "has a dynamic shape that is no tensor.from_elements");
  return reshape(
      r, op, source,
      getNewShape(r, op,
                  llvm::to_vector_of<OpFoldResult>(sizes.getElements())));
}

static Tensor raiseOne(Raiser &r, tensor::FromElementsOp op) {
  SizedBuilder b = r.tensors();
  if (op.getElements().empty())
    return r.getZeros(toSizes(getShape(op)), getElementType(op.getType()));
  Values parts = llvm::map_to_vector(op.getElements(), [&](Value element) {
    return b.reshape(getTensor(r, element), Size(1));
  });
  return b.reshape(b.make<ConcatenateOp>(parts, 0), toSizes(getShape(op)));
}

static Tensor raiseOne(Raiser &r, tensor::ConcatOp op) {
  Values parts = llvm::map_to_vector(
      op.getInputs(), [&](Value part) { return getTensor(r, part); });
  Sizes shape = r.getSizes(parts.front());
  int64_t dim = op.getDim();
  Size length;
  for (Value part : parts) {
    length = length + (shape[dim] = r.getSizes(part)[dim]);
    if (failed(r.sizes.tieAll(r.loc, shape, r.getSizes(part))))
      return failure();
    if (getShape(part) != ArrayRef(getTypicals(shape)))
      return op.emitOpError("has operands whose shapes do not fit together");
  }
  shape[dim] = length;
  if (failed(r.checkShape(op, shape)))
    return failure();
  return r.tensors().make<ConcatenateOp>(parts, dim);
}

static Tensor raiseOne(Raiser &r, tensor::InsertOp op) {
  llvm::SaveAndRestore outside(r.extents, Sizes());
  return r.write(getTensor(r, op.getDest()), r.getAll(op.getIndices()),
                 r.get(op.getScalar()));
}

/// The tensor of what the op's region yields for each index. It has rank 0 if
/// that is always the same.
static Tensor generate(Raiser &r, Operation *op, const Sizes &shape) {
  if (failed(checkOutermost(r, op)))
    return failure();
  if (llvm::is_contained(shape, Size(0)))
    return r.getZeros({}, getElementType(op->getResult(0).getType()));
  llvm::SaveAndRestore inside(r.extents, shape);
  Results element = r.raiseBlock(op->getRegion(0).front(), r.getLoopIndices());
  if (failed(element))
    return failure();
  return r.spread(element->front(),
                  element->front().isUniform() ? Dims() : r.getAllLoops());
}

static Tensor raiseOne(Raiser &r, tensor::GenerateOp op) {
  FailureOr<Sizes> shape = getResultShape(r, op, op.getDynamicExtents());
  if (failed(shape))
    return failure();
  Tensor elements = generate(r, op, *shape);
  if (failed(elements) || !getShape(*elements).empty())
    return elements;
  return r.tensors().broadcast(*elements, *shape);
}

/// `part` with the elements of `rest` around and between its own. `rest` has
/// the shape of the result, or rank 0.
static Value surround(Raiser &r, Value part, Value rest, const Sizes &low,
                      const Sizes &shape, const Dims &interior) {
  SizedBuilder b = r.tensors();
  RankedTensorType type = getTensorType(rest);
  if (Attribute element = getSplatElement(rest))
    rest = b.splat(type.clone(ArrayRef<int64_t>()), element);
  else if (auto fill = rest.getDefiningOp<BroadcastInDimOp>();
           fill && getShape(fill.getOperand()).empty())
    rest = fill.getOperand();
  if (getShape(rest).empty())
    return b.pad(part, rest, low, shape, interior);
  auto pad = [&](Value inner) {
    Value zero = r.getZeros({}, getTensorType(inner).getElementType());
    return b.pad(inner, zero, low, shape, interior);
  };
  Value isPart = pad(b.fill(r.getSizes(part), r.builder.getBoolAttr(true)));
  return b.make<SelectOp>(isPart, pad(part), rest);
}

static Tensor raiseOne(Raiser &r, tensor::PadOp op) {
  Value source = getTensor(r, op.getSource());
  // Upstream's verifier lets a constant pass that has the value of a `?`.
  if (llvm::count_if(op.getStaticLow(), ShapedType::isDynamic) !=
          std::ssize(op.getLow()) ||
      llvm::count_if(op.getStaticHigh(), ShapedType::isDynamic) !=
          std::ssize(op.getHigh()))
    return op.emitOpError("has a size past the limit of 2^40");
  FailureOr<Sizes> low = r.evaluate(op, op.getMixedLowPad());
  if (failed(low))
    return failure();
  FailureOr<Sizes> high = r.evaluate(op, op.getMixedHighPad());
  if (failed(high))
    return failure();
  Sizes shape = r.getSizes(source);
  for (auto [size, before, after] : llvm::zip_equal(shape, *low, *high))
    size = size + before + after;
  if (failed(r.checkShape(op, shape)))
    return failure();
  Tensor rest = generate(r, op, shape);
  if (failed(rest))
    return failure();
  return surround(r, source, *rest, *low, shape, Dims(shape.size()));
}

namespace {
/// The operands of an op that takes or replaces a slice.
struct Slice {
  static FailureOr<Slice> of(Raiser &r, Operation *op, Value whole);

  /// Of each element, where the space is `sizes`.
  RaisedValues getIndices(Raiser &r) const;
  Values getStarts(Raiser &r) const {
    return llvm::map_to_vector(
        offsets, [&](const Raised &offset) { return r.spread(offset, {}); });
  }

  Dims getStrides() const {
    return llvm::map_to_vector(
        steps, [](const Raised &step) { return *step.getConstant(); });
  }

  RaisedValues offsets, steps;
  Sizes sizes;
  /// From the first element to the last, if all steps are positive constants.
  std::optional<Sizes> spans = Sizes();
  /// The offsets, if none depends on data.
  std::optional<Sizes> starts = Sizes();
};
} // namespace

/// Requires that the elements from `first` to `first + reach` are there.
static LogicalResult fitRange(Raiser &r, Operation *op, Value whole,
                              const std::optional<Size> &first,
                              const Size &reach, bool rises,
                              const Size &extent) {
  Size span = rises ? reach : 0 - reach;
  Size least = !first ? 0 : rises ? *first : *first + reach;
  for (const Size &room : {least, extent - least - span - 1}) {
    if (room.isConstant() && room.getConstant() < 0)
      return op->emitOpError("runs out of bounds of a ") << whole.getType();
    if (!room.isConstant() &&
        failed(r.sizes.require(r.loc, room,
                               "a slice from " + least.str() + " up to " +
                                   (least + span + 1).str() +
                                   " is outside the size " + extent.str())))
      return failure();
  }
  return success();
}

FailureOr<Slice> Slice::of(Raiser &r, Operation *op, Value whole) {
  auto operands = cast<OffsetSizeAndStrideOpInterface>(op);
  FailureOr<Sizes> sizes = getNewShape(r, op, operands.getMixedSizes());
  if (failed(sizes))
    return failure();
  Slice slice{.sizes = *sizes};
  if (llvm::is_contained(*sizes, Size(0)))
    return slice;
  for (auto [offset, stride, size, extent] :
       llvm::zip_equal(operands.getMixedOffsets(), operands.getMixedStrides(),
                       *sizes, r.getSizes(whole))) {
    slice.offsets.push_back(r.getMixed(offset));
    slice.steps.push_back(size == 1 ? r.getIndex(1) : r.getMixed(stride));
    std::optional<Size> first = r.getSize(slice.offsets.back());
    int64_t step = slice.steps.back().getConstant().value_or(0);
    Size reach = (size - 1) * step;
    // With a step that is not known, an empty slice may start anywhere.
    if ((step != 0 || size.isConstant()) &&
        failed(fitRange(r, op, whole, first, reach, step > 0, extent)))
      return failure();
    if (!first)
      slice.starts.reset();
    else if (slice.starts)
      slice.starts->push_back(*first);
    if (step <= 0)
      slice.spans.reset();
    else if (slice.spans)
      slice.spans->push_back(step == 1 ? size : (reach + 1).max(0));
  }
  return slice;
}

RaisedValues Slice::getIndices(Raiser &r) const {
  RaisedValues indices = r.getLoopIndices();
  for (auto [index, offset, step] : llvm::zip_equal(indices, offsets, steps))
    index = r.combineIndices(AffineExprKind::Add,
                             r.combineIndices(AffineExprKind::Mul, index, step),
                             offset);
  return indices;
}

static Tensor raiseOne(Raiser &r, tensor::ExtractSliceOp op) {
  Value source = getTensor(r, op.getSource());
  FailureOr<Slice> slice = Slice::of(r, op, source);
  if (failed(slice))
    return failure();
  Sizes shape;
  llvm::SmallBitVector dropped = op.getDroppedDims();
  for (auto [dim, size] : llvm::enumerate(slice->sizes))
    if (!dropped[dim])
      shape.push_back(size);
  if (llvm::is_contained(shape, Size(0)))
    return r.getZeros(shape, getElementType(op.getType()));
  SizedBuilder b = r.tensors();
  if (slice->starts && slice->spans && !r.sizes.symbols.empty())
    return b.reshape(
        b.slice(source, *slice->starts, slice->sizes, slice->getStrides()),
        shape);
  if (!slice->starts && slice->spans) {
    source = b.dynamicSlice(source, slice->getStarts(r), *slice->spans);
    llvm::fill(slice->offsets, r.getIndex(0));
  }
  llvm::SaveAndRestore inside(r.extents, slice->sizes);
  FailureOr<Raised> element = r.read(source, slice->getIndices(r));
  if (failed(element))
    return failure();
  return b.reshape(r.spread(*element, r.getAllLoops()), shape);
}

Tensor raising::insertSlice(Raiser &r, Operation *op, Value source,
                            Value whole) {
  FailureOr<Slice> slice = Slice::of(r, op, whole);
  if (failed(slice))
    return failure();
  Tensor part = reshape(r, op, source, slice->sizes);
  if (failed(part))
    return failure();
  if (llvm::is_contained(slice->sizes, Size(0)))
    return whole;
  bool isDense = slice->spans == slice->sizes;
  if (slice->spans && slice->starts && (!isDense || getSplatElement(whole))) {
    Dims interior = slice->getStrides();
    for (int64_t &between : interior)
      --between;
    return surround(r, *part, whole, *slice->starts, r.getSizes(whole),
                    interior);
  }
  if (isDense)
    return r.tensors().make<DynamicUpdateSliceOp>(whole, *part,
                                                  slice->getStarts(r));
  llvm::SaveAndRestore inside(r.extents, slice->sizes);
  return r.write(whole, slice->getIndices(r), {*part, r.getAllLoops()});
}

static Tensor raiseOne(Raiser &r, tensor::InsertSliceOp op) {
  return insertSlice(r, op, getTensor(r, op.getSource()),
                     getTensor(r, op.getDest()));
}

static Results extract(Raiser &r, tensor::ExtractOp op) {
  FailureOr<Raised> element =
      r.read(getTensor(r, op.getTensor()), r.getAll(op.getIndices()));
  if (failed(element))
    return failure();
  auto known =
      dyn_cast_if_present<IntegerAttr>(getSplatElement(element->tensor));
  return RaisedValues{known && known.getType().isSignlessInteger()
                          ? r.getInteger(known.getValue())
                          : *element};
}

static Results measure(Raiser &r, tensor::DimOp op) {
  Sizes shape = r.getSizes(getTensor(r, op.getSource()));
  Raised dim = r.get(op.getIndex());
  if (!dim.getConstant() || !dim.isBelow(std::ssize(shape)))
    return op.emitOpError("must name a dimension by a constant");
  return RaisedValues{r.getIndex(shape[*dim.getConstant()])};
}

Results raising::raiseTensorOp(Raiser &r, Operation *op) {
  if (auto element = dyn_cast<tensor::ExtractOp>(op))
    return extract(r, element);
  if (auto size = dyn_cast<tensor::DimOp>(op))
    return measure(r, size);
  if (auto rank = dyn_cast<tensor::RankOp>(op))
    return RaisedValues{
        r.getIndex(std::ssize(getShape(getTensor(r, rank.getTensor()))))};
  if (!uniteLoops(r.getAll(op->getOperands())).empty())
    return checkOutermost(r, op);
  Tensor result =
      TypeSwitch<Operation *, Tensor>(op)
          .Case<tensor::BitcastOp, tensor::CastOp, tensor::CollapseShapeOp,
                tensor::ConcatOp, tensor::EmptyOp, tensor::ExpandShapeOp,
                tensor::ExtractSliceOp, tensor::FromElementsOp,
                tensor::GenerateOp, tensor::InsertOp, tensor::InsertSliceOp,
                tensor::PadOp, tensor::ReshapeOp, tensor::SplatOp>(
              [&](auto typed) { return raiseOne(r, typed); })
          .Default(refuse);
  if (failed(result))
    return failure();
  return RaisedValues{{*result}};
}

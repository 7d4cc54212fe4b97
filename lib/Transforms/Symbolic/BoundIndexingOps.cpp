//===- BoundIndexingOps.cpp - Ops that index by data, at the bounds -------===//
//
// These ops clamp their starts to an extent. Here they first get a clamp to the
// size, after which the other changes nothing.
//
//===----------------------------------------------------------------------===//

#include "Accy/Support/AttributeNames.h"
#include "Bounder.h"

#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace accy;
using namespace accy::symbolic;

/// The same indices in a signed type that holds any coordinate of `tensor`.
static Value widen(BoundedBuilder &builder, Value indices, Value tensor) {
  TensorBuilder b = builder.tensors();
  Type type = getElementTypeOrSelf(indices);
  if (type.isUnsignedInteger(64))
    indices = b.make<MinOp>(indices, b.integerLike(indices, INT64_MAX));
  bool isNarrow = llvm::isInt<30>(getTensorType(tensor).getNumElements()) &&
                  !type.isInteger(64) && !type.isUnsignedInteger(32);
  return b.convert(indices, builder.getIntegerType(isNarrow ? 32 : 64));
}

static void requireRoom(BoundedBuilder &builder, const Size &window,
                        const Size &whole) {
  builder.require(whole - window, "a window of " + window.str() +
                                      " is larger than the size " +
                                      whole.str());
}

static Value clampStart(BoundedBuilder &builder, Value start,
                        const Size &most) {
  TensorBuilder b = builder.tensors();
  return b.make<MinOp>(b.make<MaxOp>(start, b.integerLike(start, 0)),
                       builder.tensors().sizeLike(start, most));
}

/// `start + i`, or with `negates` then `i - start`.
static Value countFrom(BoundedBuilder &builder, Value start, int64_t extent,
                       bool negates) {
  TensorBuilder b = builder.tensors();
  Value numbers = b.make<IotaOp>(getTensorType(start).clone(extent), 0);
  start = b.broadcast(start, extent);
  return negates ? b.make<SubOp>(numbers, start)
                 : b.make<AddOp>(numbers, start);
}

static Results bound(Source &source, DynamicSliceOp) {
  BoundedBuilder &builder = source.builder;
  Bounded &tensor = source.operands[0];
  Value original = tensor.value;
  Dimensions dims = tensor.dims;
  for (int64_t dim : llvm::seq<int64_t>(std::ssize(dims))) {
    Size whole = dims[dim].getSize(), size = source.getSize(dim, dims[dim]);
    Value &start = source.operands[1 + dim].value;
    start = widen(builder, start, original);
    if (size == whole)
      continue;
    dims[dim] = {coverPrefix(size)};
    if (size.isConstant() && whole.isConstant())
      continue;
    requireRoom(builder, size, whole);
    builder.makePrefix(tensor, dim);
    start = clampStart(builder, start, whole - size);
    int64_t extent = dims[dim].coverage.getExtent();
    if (!size.isConstant() || extent > tensor.dims[dim].coverage.getExtent())
      builder.take(tensor, dim, countFrom(builder, start, extent, false),
                   dims[dim].coverage);
  }
  Tensors results = source.copy(dims);
  cast<DynamicSliceOp>(getOp(results)).setSliceSizes(getExtents(dims));
  setCoverages(getOp(results), kReadsAttrName, getCoverages(tensor.dims));
  return results;
}

static Results bound(Source &source, DynamicUpdateSliceOp) {
  BoundedBuilder &builder = source.builder;
  TensorBuilder b = builder.tensors();
  Bounded &tensor = source.operands[0], &update = source.operands[1];
  Value original = tensor.value;
  // Where the update has a dynamic size, it is spread over the whole dimension.
  SmallVector<std::pair<int64_t, Value>> masks;
  for (int64_t dim : llvm::seq<int64_t>(std::ssize(tensor.dims))) {
    Size whole = tensor.dims[dim].getSize(), size = update.dims[dim].getSize();
    Value &start = source.operands[2 + dim].value;
    start = widen(builder, start, original);
    if (size == whole) {
      if (failed(builder.agree({{&tensor, dim}, {&update, dim}})))
        return failure();
      continue;
    }
    if (size.isConstant() && whole.isConstant())
      continue;
    requireRoom(builder, size, whole);
    builder.makePrefix(tensor, dim);
    builder.makePrefix(update, dim);
    start = clampStart(builder, start, whole - size);
    if (size.isConstant())
      continue;
    const Coverage &all = tensor.dims[dim].coverage;
    Value places = countFrom(builder, start, all.getExtent(), true);
    builder.take(update, dim, places, all);
    masks.emplace_back(dim, b.make<CompareOp>(b.bits(places),
                                              b.bits(b.sizeLike(places, size)),
                                              ComparisonDirection::LT));
  }
  Dimensions dims = tensor.dims;
  for (Dimension &dim : dims)
    dim.isUniform = false;
  Tensors results = source.copy(dims);
  setCoverages(getOp(results), kReadsAttrName, getCoverages(update.dims));
  for (auto [dim, mask] : masks)
    results[0].value =
        b.make<SelectOp>(b.broadcast(mask, getExtents(dims), dim),
                         results[0].value, tensor.value);
  return results;
}

/// A tensor like the indices, with a size for each component of their vectors.
static Value spreadComponents(BoundedBuilder &builder, Value indices,
                              int64_t vectorDim, ArrayRef<Size> sizes) {
  if (sizes.size() == 1)
    return builder.tensors().sizeLike(indices, sizes[0]);
  TensorBuilder b = builder.tensors();
  RankedTensorType type = getTensorType(indices);
  Value one = b.make<IotaOp>(type.clone(ArrayRef<int64_t>{1}), 0);
  auto parts = llvm::map_to_vector(sizes, [&](const Size &size) {
    return builder.tensors().sizeLike(one, size);
  });
  return b.broadcast(b.make<ConcatenateOp>(parts, 0), type.getShape(),
                     vectorDim);
}

static Results bound(Source &source, GatherOp op) {
  BoundedBuilder &builder = source.builder;
  Bounded &tensor = source.operands[0], &indices = source.operands[1];
  int64_t vectorDim = op.getIndexVectorDim();
  if (vectorDim < std::ssize(indices.dims) &&
      failed(source.requireStatic(indices.dims[vectorDim], "index vector")))
    return failure();
  for (auto [own, other] : llvm::zip_equal(op.getOperandBatchingDims(),
                                           op.getStartIndicesBatchingDims()))
    if (failed(builder.agree({{&tensor, own}, {&indices, other}})))
      return failure();

  int64_t rank = op.getType().getRank();
  Dimensions dims(rank);
  for (auto [from, to] :
       llvm::zip_equal(getOtherDimensions(std::ssize(indices.dims), vectorDim),
                       getOtherDimensions(rank, op.getOffsetDims())))
    dims[to] = {indices.dims[from].coverage, false, indices.dims[from].origin};

  Sizes window(op.getSliceSizes().begin(), op.getSliceSizes().end());
  SmallVector<int64_t> extents(op.getSliceSizes());
  for (auto [from, to] :
       llvm::zip_equal(getOtherDimensions(std::ssize(tensor.dims),
                                          op.getCollapsedSliceDims(),
                                          op.getOperandBatchingDims()),
                       op.getOffsetDims())) {
    window[from] = source.getSize(to, tensor.dims[from]);
    dims[to] = window[from] == tensor.dims[from].getSize()
                   ? tensor.dims[from]
                   : Dimension{coverPrefix(window[from])};
    extents[from] = dims[to].coverage.getExtent();
  }

  Sizes lastStarts;
  for (const auto &[dim, size] : llvm::zip_equal(tensor.dims, window))
    lastStarts.push_back(dim.getSize() - size);
  Value original = tensor.value;
  for (int64_t dim : getOtherDimensions(std::ssize(tensor.dims),
                                        op.getOperandBatchingDims())) {
    if (lastStarts[dim] == 0)
      continue;
    Size whole = tensor.dims[dim].getSize();
    // With no index, a call may leave nothing to pick from.
    if (!llvm::is_contained(op.getCollapsedSliceDims(), dim))
      requireRoom(builder, window[dim], whole);
    builder.makePrefix(tensor, dim);
    bool moves = llvm::is_contained(op.getStartIndexMap(), dim);
    int64_t needed = (moves ? lastStarts[dim].getBound() : 0) + extents[dim];
    if (needed > tensor.dims[dim].coverage.getExtent())
      builder.resize(tensor, dim, {needed, whole});
  }
  auto limits = llvm::map_to_vector(
      op.getStartIndexMap(), [&](int64_t dim) { return lastStarts[dim]; });
  if (!llvm::all_of(limits, std::mem_fn(&Size::isConstant))) {
    Value wide = widen(builder, indices.value, original);
    indices.value = builder.tensors().make<MinOp>(
        wide, spreadComponents(builder, wide, vectorDim, limits));
  }
  Tensors results = source.copy(dims);
  cast<GatherOp>(getOp(results)).setSliceSizes(extents);
  setCoverages(getOp(results), kReadsAttrName, getCoverages(tensor.dims));
  return results;
}

static void moveLast(BoundedBuilder &builder, Bounded &tensor, int64_t dim) {
  SmallVector<int64_t> order = getOtherDimensions(std::ssize(tensor.dims), dim);
  order.push_back(dim);
  tensor.value = builder.tensors().transpose(tensor.value, order);
  std::rotate(tensor.dims.begin() + dim, tensor.dims.begin() + dim + 1,
              tensor.dims.end());
}

/// The same dimensions, once `gone` is moved behind them.
static SmallVector<int64_t> renumber(ArrayRef<int64_t> dims, int64_t gone) {
  SmallVector<int64_t> left;
  for (int64_t dim : dims)
    if (dim != gone)
      left.push_back(dim - (dim > gone));
  return left;
}

/// Changes the op and its operands so that each element along `window`, which
/// runs over `dim` of the inputs, has an index vector of its own.
static void indexWindow(Source &source, ScatterOp op, int64_t window,
                        int64_t dim) {
  BoundedBuilder &builder = source.builder;
  TensorBuilder b = builder.tensors();
  size_t count = op.getNumResults();
  Bounded &indices = source.operands[count];
  for (Bounded &update : MutableArrayRef(source.operands).take_back(count)) {
    builder.makePrefix(update, window);
    moveLast(builder, update, window);
  }
  int64_t vectorDim = op.getIndexVectorDim();
  indices.value = widen(builder, indices.value, source.operands[0].value);
  if (vectorDim == std::ssize(indices.dims)) {
    indices.dims.push_back({1});
    indices.value = b.reshape(indices.value, getExtents(indices.dims));
  }
  moveLast(builder, indices, vectorDim);

  int64_t last = std::ssize(indices.dims) - 1;
  SmallVector<int64_t> map(op.getScatterDimsToOperandDims());
  if (!llvm::is_contained(map, dim)) {
    map.push_back(dim);
    builder.resize(indices, last, std::ssize(map));
  }
  indices.dims.insert(indices.dims.begin() + last,
                      {source.operands.back().dims.back().coverage});
  indices.value = b.broadcast(indices.value, getExtents(indices.dims),
                              getOtherDimensions(last + 2, last));
  Type type = indices.value.getType();
  Value isOwn = b.make<CompareOp>(
      b.make<IotaOp>(type, last + 1),
      b.integerLike(indices.value, llvm::find(map, dim) - map.begin()),
      ComparisonDirection::EQ);
  indices.value = b.make<AddOp>(
      indices.value, b.make<SelectOp>(isOwn, b.make<IotaOp>(type, last),
                                      b.integerLike(indices.value, 0)));

  SmallVector<int64_t> inserted(op.getInsertedWindowDims());
  inserted.insert(llvm::lower_bound(inserted, dim), dim);
  op.setInsertedWindowDims(inserted);
  op.setUpdateWindowDims(renumber(op.getUpdateWindowDims(), window));
  op.setScatterIndicesBatchingDims(
      renumber(op.getScatterIndicesBatchingDims(), vectorDim));
  op.setScatterDimsToOperandDims(map);
  op.setIndexVectorDim(last + 1);
}

static Results bound(Source &source, ScatterOp op) {
  BoundedBuilder &builder = source.builder;
  TensorBuilder b = builder.tensors();
  size_t count = op.getNumResults();
  MutableArrayRef<Bounded> inputs =
      MutableArrayRef(source.operands).take_front(count);
  MutableArrayRef<Bounded> updates =
      MutableArrayRef(source.operands).take_back(count);
  Bounded &indices = source.operands[count];
  if (failed(builder.agreeAll(inputs)) || failed(builder.agreeAll(updates)))
    return failure();
  if (op.getIndexVectorDim() < std::ssize(indices.dims) &&
      failed(source.requireStatic(indices.dims[op.getIndexVectorDim()],
                                  "index vector")))
    return failure();
  int64_t rank = std::ssize(inputs[0].dims);
  SmallVector<int64_t> spanned = getOtherDimensions(
      rank, op.getInsertedWindowDims(), op.getInputBatchingDims());
  for (auto [window, dim] :
       llvm::zip_equal(op.getUpdateWindowDims(), spanned)) {
    Size size = updates[0].dims[window].getSize(),
         whole = inputs[0].dims[dim].getSize();
    if (size.isConstant() ||
        (size == whole &&
         !llvm::is_contained(op.getScatterDimsToOperandDims(), dim)))
      continue;
    // What the update has past its size would land on elements that count.
    requireRoom(builder, size, whole);
    OwningOpRef<ScatterOp> indexed = op.clone();
    indexWindow(source, *indexed, window, dim);
    llvm::SaveAndRestore<Operation *> replaced(source.op, *indexed);
    return bound(source, *indexed);
  }

  SmallVector<BoundedBuilder::Side> sides;
  auto add = [&](MutableArrayRef<Bounded> tensors, int64_t dim) {
    for (Bounded &tensor : tensors)
      sides.emplace_back(&tensor, dim);
  };
  auto agree = [&] { return builder.agree(std::exchange(sides, {})); };

  SmallVector<int64_t> batches =
      getOtherDimensions(std::ssize(indices.dims), op.getIndexVectorDim());
  for (auto [own, other] :
       llvm::zip_equal(batches, getOtherDimensions(std::ssize(updates[0].dims),
                                                   op.getUpdateWindowDims()))) {
    add(indices, own);
    add(updates, other);
    for (auto [batch, input] : llvm::zip_equal(
             op.getScatterIndicesBatchingDims(), op.getInputBatchingDims()))
      if (batch == own)
        add(inputs, input);
    if (failed(agree()))
      return failure();
  }
  for (int64_t dim : op.getScatterDimsToOperandDims())
    for (Bounded &input : inputs)
      builder.makePrefix(input, dim);
  for (auto [window, dim] :
       llvm::zip_equal(op.getUpdateWindowDims(), spanned)) {
    Size size = updates[0].dims[window].getSize(),
         whole = inputs[0].dims[dim].getSize();
    if (size == whole) {
      add(inputs, dim);
      add(updates, window);
      if (failed(agree()))
        return failure();
      continue;
    }
    requireRoom(builder, size, whole);
    for (Bounded &input : inputs)
      builder.makePrefix(input, dim);
  }

  // An update that is not covered goes where it is skipped.
  for (int64_t dim : batches) {
    if (indices.dims[dim].isStatic() ||
        llvm::is_contained(op.getScatterIndicesBatchingDims(), dim))
      continue;
    if (op.getScatterDimsToOperandDims().empty())
      return source.refuse("number of updates that have no index");
    indices.value = widen(builder, indices.value, inputs[0].value);
    RankedTensorType scalar =
        getTensorType(indices.value).clone(ArrayRef<int64_t>());
    int64_t outside = -*llvm::max_element(getExtents(inputs[0].dims));
    builder.fillOutside(indices, dim,
                        b.splat(scalar, builder.getIntegerAttr(
                                            scalar.getElementType(), outside)));
  }
  Dimensions dims = inputs[0].dims;
  for (Dimension &dim : dims)
    dim.isUniform = false;
  Tensors results = source.copy(dims);
  setCoverages(getOp(results), kReadsAttrName, getCoverages(updates[0].dims));
  return results;
}

std::optional<Results> symbolic::boundIndexingOp(Source &source) {
  return TypeSwitch<Operation *, std::optional<Results>>(source.op)
      .Case<DynamicSliceOp, DynamicUpdateSliceOp, GatherOp, ScatterOp>(
          [&](auto op) { return bound(source, op); })
      .Default(std::nullopt);
}

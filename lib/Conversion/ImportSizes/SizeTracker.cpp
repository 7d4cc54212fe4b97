//===- SizeTracker.cpp - Infers the sizes of Accy's ops -------------------===//
//
// The formulas are those of accy-bound-sizes, which must find the same forms.
//
//===----------------------------------------------------------------------===//

#include "Accy/Support/AttributeNames.h"
#include "OpReader.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace accy;

/// For a `?` that nothing decides.
static constexpr int64_t kUnknown = -1;

SmallVector<int64_t> accy::getTypicals(ArrayRef<Size> sizes) {
  return llvm::map_to_vector(sizes, [](const Size &size) {
    return size.isConstant() ? size.getConstant() : size.getTypical();
  });
}

bool accy::areConstant(ArrayRef<Size> sizes) {
  return llvm::all_of(sizes, std::mem_fn(&Size::isConstant));
}

Size accy::getProduct(ArrayRef<Size> sizes) {
  return llvm::accumulate(sizes, Size(1), std::multiplies<>());
}

Size accy::countPlaces(const Size &size, const Size &taps,
                       const WindowAxis &axis) {
  if (taps == 1 && axis.stride == 1 && axis.baseDilation == 1 &&
      axis.low == 0 && axis.high == 0)
    return size;
  Size padded = size + (size - 1).max(0) * (Size(axis.baseDilation) - 1) +
                axis.low + axis.high;
  if (padded == 0)
    return 0;
  Size span = taps == 0 ? 0 : (taps - 1) * axis.dilation + 1;
  return ((padded - span).floorDiv(axis.stride) + 1).max(0);
}

static Sizes getDeclared(Value tensor) {
  auto type = dyn_cast<RankedTensorType>(tensor.getType());
  return llvm::map_to_vector(
      type ? type.getShape() : ArrayRef<int64_t>(),
      [](int64_t size) { return Size(std::max(size, kUnknown)); });
}

/// A splat that names no sizes takes those of the others.
static Sizes merge(ArrayRef<Sizes> all) {
  Sizes merged = all.empty() ? Sizes() : all.front();
  for (const Sizes &sizes : all)
    for (auto [kept, size] : llvm::zip(merged, sizes))
      if (kept.isConstant() && !size.isConstant())
        kept = size;
  return merged;
}

static Sizes pick(const OpReader &op, size_t operand, ArrayRef<int64_t> dims) {
  return llvm::map_to_vector(
      dims, [&](int64_t dim) { return op.getSize(operand, dim); });
}

static void setSize(Sizes &sizes, int64_t dim, const Size &size) {
  if (dim >= 0 && dim < std::ssize(sizes))
    sizes[dim] = size;
}

static Sizes inferBroadcast(const OpReader &op) {
  Sizes sizes = getDeclared(op.op->getResult(0));
  for (auto [size, dim] :
       llvm::zip(op.getSizes(0), op.getList("broadcast_dimensions")))
    if (size != 1)
      setSize(sizes, dim, size);
  return sizes;
}

static Sizes inferSlice(const OpReader &op) {
  Sizes sizes;
  for (auto [start, limit, stride] :
       llvm::zip(op.getList("start_indices"), op.getList("limit_indices"),
                 op.getList("strides")))
    sizes.push_back((Size(limit) - start).ceilDiv(stride));
  return sizes;
}

static Sizes inferPad(const OpReader &op) {
  Sizes sizes = op.getSizes(0);
  for (auto [size, low, high, between] : llvm::zip(
           sizes, op.getList("edge_padding_low"),
           op.getList("edge_padding_high"), op.getList("interior_padding")))
    size = size + (size - 1).max(0) * between + low + high;
  return sizes;
}

static Sizes inferConcatenation(const OpReader &op) {
  int64_t dim = op.getInteger("dimension", 0);
  Size total;
  for (size_t operand : llvm::seq(op.operands.size()))
    total = total + op.getSize(operand, dim);
  Sizes sizes = merge(op.operands);
  setSize(sizes, dim, total);
  return sizes;
}

static Sizes inferDot(const OpReader &op) {
  Sizes sizes = pick(op, 0, op.getList("lhs_batching_dimensions"));
  for (auto [operand, side] : llvm::enumerate(std::array{"lhs", "rhs"}))
    sizes.append(
        pick(op, operand,
             getOtherDimensions(
                 std::ssize(op.getSizes(operand)),
                 op.getList(side + std::string("_batching_dimensions")),
                 op.getList(side + std::string("_contracting_dimensions")))));
  return sizes;
}

static WindowAxis readAxis(const OpReader &op, size_t place, StringRef ofBase,
                           StringRef ofTaps) {
  return {.stride = op.getEntry("window_strides", place, 1),
          .dilation = op.getEntry(ofTaps, place, 1),
          .low = op.getEntry("padding_low", place, 0),
          .high = op.getEntry("padding_high", place, 0),
          .baseDilation = op.getEntry(ofBase, place, 1)};
}

static Sizes inferConvolution(const OpReader &op) {
  Sizes sizes = getDeclared(op.op->getResult(0));
  for (auto [place, dim] : llvm::enumerate(op.getList("result_dimensions"))) {
    auto get = [&](size_t operand, StringRef name, size_t entry) {
      return op.getSize(operand, op.getEntry(name, entry, -1));
    };
    Size size = get(0, "lhs_dimensions", place);
    if (place == 0)
      size = size.floorDiv(op.getInteger("batch_group_count", 1));
    else if (place == 1)
      size = get(1, "rhs_dimensions", 0);
    else
      size = countPlaces(
          size, get(1, "rhs_dimensions", place),
          readAxis(op, place - 2, "lhs_dilations", "rhs_dilations"));
    setSize(sizes, dim, size);
  }
  return sizes;
}

static Sizes inferPool(const OpReader &op) {
  Sizes sizes = merge(op.getAlike());
  for (auto [dim, size] : llvm::enumerate(sizes))
    size = countPlaces(size, op.getEntry("window_dimensions", dim, 1),
                       readAxis(op, dim, "base_dilations", "window_dilations"));
  return sizes;
}

static Sizes inferReduction(const OpReader &op) {
  Sizes sizes = merge(op.getAlike());
  return llvm::map_to_vector(
      getOtherDimensions(std::ssize(sizes), op.getList("dimensions")),
      [&](int64_t dim) { return sizes[dim]; });
}

static Sizes inferSort(const OpReader &op) {
  Sizes sizes = merge(op.getAlike());
  if (op.op->getAttr("limit"))
    setSize(sizes, op.getInteger("dimension", 0), op.getInteger("limit", 0));
  return sizes;
}

static Sizes inferRaggedDot(const OpReader &op) {
  if (op.getSizes(1).size() == 2)
    return {op.getSize(2, 0), op.getSize(0, 1), op.getSize(1, 1)};
  return {op.getSize(0, 0), op.getSize(1, 2)};
}

/// For an op whose results all have one shape.
static std::optional<Sizes> inferShared(const OpReader &op) {
  return TypeSwitch<Operation *, std::optional<Sizes>>(op.op)
      .Case<ElementwiseOpInterface, ReverseOp, DynamicUpdateSliceOp, ScatterOp,
            ScanOp, SelectAndScatterOp>(
          [&](auto) { return merge(op.getAlike()); })
      .Case([&](BroadcastInDimOp) { return inferBroadcast(op); })
      .Case([&](TransposeOp) { return pick(op, 0, op.getList("permutation")); })
      .Case([&](SliceOp) { return inferSlice(op); })
      .Case([&](DynamicSliceOp) { return toSizes(op.getList("slice_sizes")); })
      .Case([&](PadOp) { return inferPad(op); })
      .Case([&](ConcatenateOp) { return inferConcatenation(op); })
      .Case([&](DotGeneralOp) { return inferDot(op); })
      .Case([&](RaggedDotOp) { return inferRaggedDot(op); })
      .Case([&](ConvolutionOp) { return inferConvolution(op); })
      .Case([&](ReduceWindowOp) { return inferPool(op); })
      .Case([&](ReduceOp) { return inferReduction(op); })
      .Case([&](SortOp) { return inferSort(op); })
      .Default(std::nullopt);
}

SmallVector<Sizes, 1> SizeTracker::infer(Operation *op) {
  size_t count = op->getNumResults();
  std::optional<Sizes> shared =
      readSizes(op->getDiscardableAttr(kShapeAttrName));
  if (!shared && count > 0)
    shared = inferShared(OpReader(*this, op));
  if (shared)
    return SmallVector<Sizes, 1>(count, *shared);
  ValueRange models;
  if (isa<OptimizationBarrierOp, LoopOp>(op))
    models = op->getOperands().take_back(count);
  else if (isa<CaseOp>(op) && op->getNumRegions() > 0)
    models = op->getRegion(0).front().back().getOperands();
  if (models.size() != count)
    return llvm::map_to_vector<1>(op->getResults(), getDeclared);
  return llvm::map_to_vector<1>(models,
                                [&](Value model) { return get(model); });
}

Sizes SizeTracker::get(Value tensor) {
  auto isPlain = [](Value value) {
    auto type = dyn_cast<RankedTensorType>(value.getType());
    return !type || type.getRank() == 0;
  };
  if (symbols.empty() || isPlain(tensor))
    return getDeclared(tensor);
  auto isOpen = [&](Value value) {
    return value.getDefiningOp() && !isPlain(value) && !shapes.contains(value);
  };
  // A chain of ops may be too long for recursion.
  for (SmallVector<Value> open{tensor}; !open.empty();) {
    Operation *op = open.back().getDefiningOp();
    if (!isOpen(open.back())) {
      open.pop_back();
    } else if (llvm::any_of(op->getOperands(), isOpen)) {
      llvm::append_range(open,
                         llvm::make_filter_range(op->getOperands(), isOpen));
    } else {
      SmallVector<Sizes, 1> all = infer(op);
      for (auto [result, sizes] : llvm::zip_equal(op->getResults(), all))
        shapes[result] = std::move(sizes);
    }
  }
  auto found = shapes.find(tensor);
  return found == shapes.end() ? getDeclared(tensor) : found->second;
}

void SizeTracker::set(Value tensor, ArrayRef<Size> sizes) {
  if (!symbols.empty())
    shapes[tensor] = Sizes(sizes);
}

Value SizeTracker::annotate(Value tensor, ArrayRef<Size> sizes) {
  Operation *op = tensor.getDefiningOp();
  auto isStatic = [&](Value operand) { return areConstant(get(operand)); };
  if (symbols.empty() ||
      (areConstant(sizes) && llvm::all_of(op->getOperands(), isStatic) &&
       !op->hasAttr(kStartsAttrName)))
    op->removeDiscardableAttr(kShapeAttrName);
  else
    op->setDiscardableAttr(kShapeAttrName,
                           getSizesAttr(op->getContext(), sizes));
  set(tensor, sizes);
  return tensor;
}

Value SizeTracker::claim(Value tensor, ArrayRef<Size> sizes) {
  if (areConstant(sizes) || !areConstant(get(tensor)))
    return tensor;
  return annotate(tensor, sizes);
}

LogicalResult SizeTracker::complete(Operation *op, bool areDeclared) {
  auto isStatic = [](Type type) {
    return cast<ShapedType>(type).hasStaticShape();
  };
  if (symbols.empty() && !op->getDiscardableAttr(kShapeAttrName) &&
      llvm::all_of(op->getResultTypes(), isStatic))
    return success();
  Location loc = op->getLoc();
  SmallVector<Sizes, 1> all = infer(op);
  bool isNamed = op->getDiscardableAttr(kShapeAttrName) != nullptr;
  for (auto [result, sizes] : llvm::zip_equal(op->getResults(), all)) {
    RankedTensorType type = getTensorType(result);
    if (areDeclared && failed(tieDeclared(loc, sizes, type)))
      return failure();
    sizes.resize(type.getRank(), 1);
    SmallVector<int64_t> shape(type.getShape());
    for (auto [dim, size] : llvm::enumerate(sizes)) {
      if (failed(require(loc, size,
                         "the size " + size.str() + " must not be negative")))
        return failure();
      int64_t typical = size.getTypical();
      if (type.isDynamicDim(dim) && typical < 0)
        return op->emitOpError("gives no valid size to its dynamic dimension ")
               << dim;
      if (type.isDynamicDim(dim))
        shape[dim] = typical;
      else if (isNamed && shape[dim] != typical)
        return op->emitOpError("gives dimension ")
               << dim << " the size " << typical << ", but is a " << type;
    }
    result.setType(type.clone(shape));
    if (failed(checkTensorType(loc, result.getType())))
      return failure();
    set(result, sizes);
  }
  if (failed(tieOperands(op)))
    return failure();
  if (op->getNumResults() == 1 &&
      isa<BroadcastInDimOp, DynamicSliceOp, GatherOp, IotaOp, PadOp, ReshapeOp,
          SliceOp>(op))
    annotate(op->getResult(0), all.front());
  return success();
}

void SizeTracker::notifyOperationInserted(Operation *op,
                                          OpBuilder::InsertPoint) {
  for (Value result : op->getResults()) {
    shapes.erase(result);
    values.erase(result);
  }
}

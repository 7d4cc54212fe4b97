//===- BoundShapeOps.cpp - Elementwise ops and shape ops at the bounds ----===//

#include "Accy/Support/AttributeNames.h"
#include "Bounder.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"

#include <deque>

using namespace mlir;
using namespace accy;
using namespace accy::symbolic;

/// Those of a result that repeats its elements along every dimension.
static Dimensions getUniformDimensions(const Source &source) {
  return llvm::map_to_vector<1>(
      llvm::seq(getTensorType(source.op->getResult(0)).getRank()),
      [&](int64_t dim) {
        return Dimension{coverFactors(source.getSize(dim)), /*isUniform=*/true};
      });
}

static Results bound(Source &source, ElementwiseOpInterface) {
  FailureOr<Dimensions> dims = source.builder.agreeAll(source.operands);
  return failed(dims) ? Results() : source.copy(*dims);
}

static Results bound(Source &source, OptimizationBarrierOp) {
  return source.copy(
      llvm::map_to_vector(source.operands, std::mem_fn(&Bounded::dims)));
}

static Results bound(Source &source, tensor::EmptyOp) {
  return source.copy(getUniformDimensions(source));
}

static Results bound(Source &source, ConstantOp op) {
  Dimensions dims = getUniformDimensions(source);
  Attribute element = getSplatElement(op);
  RankedTensorType type = op.getType().clone(getExtents(dims));
  if (element && isSupportedTensor(type))
    return Tensors{{source.builder.tensors().splat(type, element), dims}};
  for (Dimension &dim : dims) {
    if (!element && failed(source.requireStatic(dim, "size, unless a splat")))
      return failure();
    dim.isUniform = false;
  }
  return source.copy(dims);
}

static Results bound(Source &source, IotaOp op) {
  Dimensions dims = getUniformDimensions(source);
  int64_t dim = op.getIotaDimension();
  dims[dim] = {coverPrefix(source.getSize(dim))};
  return source.copy(dims);
}

static Results bound(Source &source, BroadcastInDimOp op) {
  Dimensions dims = getUniformDimensions(source);
  Bounded &operand = source.operands[0];
  for (auto [from, to] : llvm::enumerate(op.getBroadcastDimensions())) {
    const Dimension &own = operand.dims[from];
    if (own.coverage == 1)
      continue;
    if (source.shape && own.getSize() != source.getSize(to) &&
        failed(source.builder.conform(operand, static_cast<int64_t>(from),
                                      dims[to].coverage)))
      return failure();
    dims[to] = own;
  }
  return source.copy(dims);
}

static Results bound(Source &source, TransposeOp op) {
  return source.copy(
      llvm::map_to_vector<1>(op.getPermutation(), [&](int64_t dim) {
        return source.operands[0].dims[dim];
      }));
}

/// Cuts a coverage into dimensions of these sizes, if its runs fall that way.
static std::optional<Coverages> cut(const Coverage &whole,
                                    ArrayRef<Size> sizes) {
  std::deque<Coverage::Run> runs(whole.getRuns().begin(),
                                 whole.getRuns().end());
  Coverages dims;
  for (Size left : sizes) {
    Coverages parts;
    while (left != 1) {
      if (runs.empty())
        return std::nullopt;
      Coverage::Run &run = runs.front();
      if (std::optional<Size> rest = left.divideExactly(run.size)) {
        parts.emplace_back(run.extent, run.size);
        left = *rest;
        runs.pop_front();
      } else if (run.isWhole() && left.isConstant() &&
                 run.extent % left.getConstant() == 0) {
        parts.emplace_back(left.getConstant());
        run.size = run.extent /= left.getConstant();
        left = 1;
      } else {
        return std::nullopt;
      }
    }
    dims.push_back(Coverage::join(parts));
  }
  return runs.empty() ? std::optional(dims) : std::nullopt;
}

/// The sizes of a reshape that names none, and keeps each dynamic dimension.
static std::optional<Sizes> guessSizes(ReshapeOp op, ArrayRef<Dimension> from) {
  ArrayRef<int64_t> typical = op.getType().getShape();
  Sizes sizes(typical.begin(), typical.end());
  int64_t before = 1, passed = 1;
  size_t next = 0;
  for (auto [dim, size] :
       llvm::zip_equal(from, op.getOperand().getType().getShape())) {
    if (!dim.isStatic()) {
      while (next < sizes.size() && (passed < before || typical[next] == 1))
        passed *= typical[next++];
      if (size < 2 || next == sizes.size() || passed != before ||
          typical[next] != size)
        return std::nullopt;
      sizes[next] = dim.getSize();
    }
    before *= size;
  }
  return sizes;
}

static Results bound(Source &source, ReshapeOp op) {
  BoundedBuilder &builder = source.builder;
  Bounded tensor = source.operands[0];
  Dimensions &dims = tensor.dims;
  std::optional<Sizes> sizes =
      source.shape ? source.shape : guessSizes(op, dims);
  if (!sizes)
    return op.emitOpError("changes a dynamic dimension, and so needs ")
           << kShapeAttrName;
  if (llvm::is_contained(getExtents(dims), 0))
    return source.copy(llvm::map_to_vector<1>(*sizes, [](const Size &size) {
      return Dimension{coverFactors(size)};
    }));
  auto reshape = [&] {
    tensor.value = builder.tensors().reshape(tensor.value, getExtents(dims));
  };

  // Takes the fewest dimensions from each side that have one product. Those
  // before `first` are done.
  for (size_t first = 0; first < sizes->size() || first < dims.size();) {
    size_t from = first, to = first;
    Size had = 1, wanted = 1;
    while ((had != wanted || (from == first && to == first)) &&
           (from < dims.size() || to < sizes->size())) {
      if (from < dims.size() &&
          (to == sizes->size() || wanted.divideExactly(had)))
        had = had * dims[from++].getSize();
      else if (to < sizes->size())
        wanted = wanted * (*sizes)[to++];
    }
    ArrayRef<Dimension> group = ArrayRef(dims).slice(first, from - first);
    ArrayRef<Size> parts = ArrayRef(*sizes).slice(first, to - first);
    Dimension joined{Coverage::join(getCoverages(group)),
                     llvm::all_of(group, [](const Dimension &dim) {
                       return dim.isUniform || dim.coverage == 1;
                     })};
    if (group.size() == 1)
      joined.origin = group[0].origin;
    dims.erase(dims.begin() + first, dims.begin() + from);
    dims.insert(dims.begin() + first, joined);
    std::optional<Coverages> pieces = cut(joined.coverage, parts);
    if (!pieces) {
      pieces = llvm::map_to_vector(parts, coverFactors);
      reshape();
      if (failed(builder.conform(tensor, static_cast<int64_t>(first),
                                 Coverage::join(*pieces))))
        return failure();
    }
    dims.erase(dims.begin() + first);
    for (const Coverage &piece : *pieces)
      dims.insert(dims.begin() + first++,
                  {piece, joined.isUniform,
                   parts.size() == 1 ? joined.origin : std::nullopt});
  }
  reshape();
  return Tensors{tensor};
}

/// The op's own amounts, unless `accy.starts` has others.
static FailureOr<Sizes> getStarts(const Source &source, ArrayRef<int64_t> own) {
  Sizes starts = source.starts.value_or(Sizes(own.begin(), own.end()));
  if (!llvm::equal(llvm::map_range(starts, std::mem_fn(&Size::getTypical)),
                   own))
    return source.op->emitOpError() << "needs " << kStartsAttrName << " to be ["
                                    << own << "] at the typical sizes";
  return starts;
}

static bool isStatic(const Source &source) {
  auto areConstant = [](const std::optional<Sizes> &sizes) {
    return !sizes || llvm::all_of(*sizes, std::mem_fn(&Size::isConstant));
  };
  return areConstant(source.shape) && areConstant(source.starts) &&
         llvm::all_of(source.operands, [](const Bounded &operand) {
           return llvm::all_of(operand.dims, std::mem_fn(&Dimension::isStatic));
         });
}

static Results bound(Source &source, SliceOp op) {
  FailureOr<Sizes> starts = getStarts(source, op.getStartIndices());
  if (failed(starts))
    return failure();
  BoundedBuilder &builder = source.builder;
  Bounded tensor = source.operands[0];
  for (auto [number, start, step] : llvm::enumerate(*starts, op.getStrides())) {
    auto dim = static_cast<int64_t>(number);
    Size whole = tensor.dims[dim].getSize(),
         size = source.getSize(dim, tensor.dims[dim]);
    if (start == 0 && step == 1 && size == whole)
      continue;
    Size end = start + (size - 1) * step + 1;
    builder.require(start, "a slice cannot start at " + start.str());
    builder.require(whole - end, "a slice up to " + end.str() +
                                     " is past the size " + whole.str());
    builder.shift(tensor, dim, start, coverPrefix(size), step);
  }
  return Tensors{tensor};
}

static Results bound(Source &source, ReverseOp op) {
  Bounded &tensor = source.operands[0];
  SmallVector<int64_t> fixed;
  for (int64_t dim : op.getDimensions()) {
    Size size = tensor.dims[dim].getSize();
    if (size.isConstant())
      fixed.push_back(dim);
    else
      source.builder.shift(tensor, dim, size - 1, coverPrefix(size), -1);
  }
  Tensors results = source.copy(tensor.dims);
  cast<ReverseOp>(getOp(results)).setDimensions(fixed);
  return results;
}

static Results bound(Source &source, PadOp op) {
  FailureOr<Sizes> lows = getStarts(source, op.getEdgePaddingLow());
  if (failed(lows))
    return failure();
  BoundedBuilder &builder = source.builder;
  TensorBuilder b = builder.tensors();
  Bounded tensor = source.operands[0];
  Value filler = source.operands[1].value;
  size_t rank = tensor.dims.size();
  SmallVector<int64_t> low(rank), high(rank);
  // For the dimensions whose ends a call decides, what the operand fills.
  SmallVector<std::tuple<int64_t, Size, Size>> filled;
  Dimensions padded = tensor.dims;
  for (auto [number, start, after, between] : llvm::enumerate(
           *lows, op.getEdgePaddingHigh(), op.getInteriorPadding())) {
    auto dim = static_cast<int64_t>(number);
    Size own = tensor.dims[dim].getSize(),
         spread = own + (own - 1).max(0) * between;
    Size size = source.shape ? source.getSize(dim) : start + spread + after;
    if (start == 0 && between == 0 && size == own)
      continue;
    builder.makePrefix(tensor, dim);
    builder.require(size, "padding leaves the size " + size.str());
    int64_t extent = tensor.dims[dim].coverage.getExtent();
    extent += std::max<int64_t>(extent - 1, 0) * between;
    padded[dim] = {Coverage(extent, spread)};
    if (start.isConstant()) {
      padded[dim] = {coverPrefix(size)};
      low[dim] = start.getConstant();
      high[dim] = padded[dim].coverage.getExtent() - low[dim] - extent;
    }
    if (!start.isConstant() ||
        (!own.isConstant() && !size.isAtMost(start + spread)))
      filled.emplace_back(dim, size, start + spread);
  }
  tensor = {
      b.make<PadOp>(tensor.value, filler, low, high, op.getInteriorPadding()),
      padded};
  for (const auto &[dim, size, end] : filled) {
    const Size &start = (*lows)[dim];
    if (!start.isConstant())
      builder.shift(tensor, dim, start * -1, coverPrefix(size));
    Value inside = builder.isBetween(tensor.dims, dim,
                                     start.isConstant() ? 0 : start, end);
    tensor.value = b.make<SelectOp>(
        inside, tensor.value, b.broadcast(filler, getExtents(tensor.dims)));
    tensor.dims[dim].isUniform = false;
  }
  for (Dimension &dim : tensor.dims)
    dim.isUniform = false;
  return Tensors{tensor};
}

static Results bound(Source &source, ConcatenateOp op) {
  BoundedBuilder &builder = source.builder;
  TensorBuilder b = builder.tensors();
  MutableArrayRef<Bounded> parts = source.operands;
  int64_t along = op.getDimension();
  Dimensions dims = parts[0].dims;
  for (int64_t dim : getOtherDimensions(std::ssize(dims), along)) {
    FailureOr<Dimension> agreed =
        builder.agree(llvm::map_to_vector(parts, [&](Bounded &part) {
          return BoundedBuilder::Side(&part, dim);
        }));
    if (failed(agreed))
      return failure();
    dims[dim] = *agreed;
  }
  Size total = 0;
  for (Bounded &part : parts) {
    builder.makePrefix(part, along);
    total = total + part.dims[along].getSize();
  }
  Coverage whole = coverPrefix(total);

  // Up to the first of a dynamic size, each part has a fixed place.
  Size start = 0;
  SmallVector<Value> leading;
  for (; !parts.empty() && start.isConstant(); parts = parts.drop_front()) {
    leading.push_back(parts[0].value);
    start = start + parts[0].dims[along].getSize();
  }
  Bounded joined{b.make<ConcatenateOp>(leading, along), dims};
  joined.dims[along] = {getTensorType(joined.value).getDimSize(along)};
  builder.resize(joined, along, whole);
  for (Bounded &part : parts) {
    Size size = part.dims[along].getSize();
    if (size.isConstant()) {
      Value scalar = b.splat(RankedTensorType::get({}, builder.getI64Type()),
                             builder.getI64IntegerAttr(0));
      if (llvm::isInt<32>(whole.getExtent()))
        scalar = b.convert(scalar, builder.getI32Type());
      SmallVector<Value> starts(dims.size(), scalar);
      starts[along] = builder.tensors().sizeLike(scalar, start);
      joined.value =
          b.make<DynamicUpdateSliceOp>(joined.value, part.value, starts);
      setCoverages(joined.value.getDefiningOp(), kReadsAttrName,
                   getCoverages(part.dims));
    } else {
      builder.shift(part, along, start * -1, whole);
      Value isEarlier = builder.isBetween(joined.dims, along, 0, start);
      joined.value = b.make<SelectOp>(isEarlier, joined.value, part.value);
    }
    start = start + size;
  }
  return Tensors{joined};
}

std::optional<Results> symbolic::boundShapeOp(Source &source) {
  // Taken a dimension at a time, these would be several ops.
  if (isa<SliceOp, PadOp>(source.op) && isStatic(source) && !source.starts)
    return std::nullopt;
  return TypeSwitch<Operation *, std::optional<Results>>(source.op)
      .Case<ElementwiseOpInterface, OptimizationBarrierOp, tensor::EmptyOp,
            ConstantOp, IotaOp, BroadcastInDimOp, TransposeOp, ReshapeOp,
            SliceOp, ReverseOp, PadOp, ConcatenateOp>(
          [&](auto op) { return bound(source, op); })
      .Default(std::nullopt);
}

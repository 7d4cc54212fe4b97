//===- BoundedBuilder.cpp - Builds on tensors that are at their bounds ----===//

#include "BoundedBuilder.h"

#include "Accy/Support/AttributeNames.h"

using namespace mlir;
using namespace accy;
using namespace accy::symbolic;

/// No vector then straddles two runs.
static constexpr int64_t kExtentStep = 16;

Coverage symbolic::coverFactors(const Size &size) {
  // Such a type is refused, and its extent must not overflow before that.
  if (size.getBound() > kMaxElements)
    return {kMaxElements + 1, size};
  Coverages runs;
  std::vector<Size> factors = size.factorize();
  // Two factors may be negative together.
  auto mayBeNegative = [](const Size &factor) { return factor.getLeast() < 0; };
  if (llvm::count_if(factors, mayBeNegative) > 1)
    factors = {size};
  for (const Size &factor : factors) {
    // Rewrites may drop a dimension of extent 1.
    int64_t extent = std::clamp<int64_t>(factor.getBound(), 2, kMaxElements);
    if (factor.isConstant())
      extent = std::max<int64_t>(factor.getConstant(), 0);
    else if (extent > kExtentStep)
      extent = llvm::divideCeilSigned(extent, kExtentStep) * kExtentStep;
    runs.emplace_back(extent, factor.isConstant() ? extent : factor);
  }
  return Coverage::join(runs);
}

Coverage symbolic::coverPrefix(const Size &size) {
  int64_t extent = coverFactors(size).getExtent();
  return {extent, size.isConstant() ? extent : size};
}

SmallVector<int64_t> symbolic::getExtents(ArrayRef<Dimension> dims) {
  return llvm::map_to_vector(
      dims, [](const Dimension &dim) { return dim.coverage.getExtent(); });
}

Coverages symbolic::getCoverages(ArrayRef<Dimension> dims) {
  return llvm::map_to_vector(dims, std::mem_fn(&Dimension::coverage));
}

Value BoundedBuilder::count(int64_t extent, const Size &start, int64_t step) {
  // Room for a difference of two coordinates.
  bool isNarrow = llvm::isInt<30>(extent * step) &&
                  llvm::isInt<30>(start.getBound()) &&
                  llvm::isInt<30>(start.getLeast());
  TensorBuilder b = tensors();
  Value numbers = b.make<IotaOp>(
      RankedTensorType::get(extent, getIntegerType(isNarrow ? 32 : 64)), 0);
  if (step != 1)
    numbers = b.make<MulOp>(numbers, b.sizeLike(numbers, step));
  return start == 0 ? numbers
                    : b.make<AddOp>(numbers, b.sizeLike(numbers, start));
}

Value BoundedBuilder::isBetween(ArrayRef<Dimension> dims, int64_t dim,
                                const Size &begin, const Size &end) {
  TensorBuilder b = tensors();
  Value place = count(dims[dim].coverage.getExtent());
  Value inside =
      b.make<CompareOp>(place, b.sizeLike(place, end), ComparisonDirection::LT);
  if (begin.getBound() > 0)
    inside =
        b.make<AndOp>(inside, b.make<CompareOp>(place, b.sizeLike(place, begin),
                                                ComparisonDirection::GE));
  return b.broadcast(inside, getExtents(dims), dim);
}

Value BoundedBuilder::isCovered(ArrayRef<Dimension> dims, int64_t dim) {
  const Coverage &coverage = dims[dim].coverage;
  if (coverage.isPrefix())
    return isBetween(dims, dim, 0, coverage.count());
  TensorBuilder b = tensors();
  Dimensions runs;
  for (const Coverage::Run &run : coverage.getRuns())
    runs.push_back({run.extent});
  Value inside;
  for (auto [number, run] : llvm::enumerate(coverage.getRuns())) {
    if (run.isWhole())
      continue;
    Value own = isBetween(runs, static_cast<int64_t>(number), 0, run.size);
    inside = inside ? b.make<AndOp>(inside, own) : own;
  }
  return b.broadcast(b.reshape(inside, coverage.getExtent()), getExtents(dims),
                     dim);
}

void BoundedBuilder::resize(Bounded &tensor, int64_t dim, const Coverage &to,
                            int64_t start) {
  TensorBuilder b = tensors();
  SmallVector<int64_t> limits = getExtents(tensor.dims), zeros(limits.size()),
                       low = zeros, high = zeros;
  int64_t added = start + to.getExtent() - limits[dim];
  if (start < 0 || added > 0) {
    Type element = getElementTypeOrSelf(tensor.value);
    low[dim] = -start;
    high[dim] = added;
    tensor.value = b.make<PadOp>(
        tensor.value,
        b.splat(RankedTensorType::get({}, element), getZeroAttr(element)), low,
        high, zeros);
  } else if (start > 0 || added < 0) {
    low[dim] = start;
    limits[dim] += added;
    tensor.value = b.make<SliceOp>(tensor.value, low, limits,
                                   SmallVector<int64_t>(limits.size(), 1));
  }
  tensor.dims[dim] = {to};
}

/// Along the other dimensions, a reader may need what was filled in.
static void limitReads(Operation *op, const Bounded &tensor, int64_t dim) {
  auto reads = llvm::to_vector_of<Coverage>(getExtents(tensor.dims));
  reads[dim] = tensor.dims[dim].coverage;
  setCoverages(op, kReadsAttrName, reads);
}

void BoundedBuilder::take(Bounded &tensor, int64_t dim, Value indices,
                          const Coverage &to) {
  SmallVector<int64_t> window = getExtents(tensor.dims);
  if (llvm::is_contained(window, 0))
    return resize(tensor, dim, to);
  window[dim] = 1;
  auto gather = GatherOp::create(*this, tensor.value, indices,
                                 getOtherDimensions(std::ssize(window), dim),
                                 ArrayRef(dim), ArrayRef<int64_t>(),
                                 ArrayRef<int64_t>(), ArrayRef(dim), 1, window);
  limitReads(gather, tensor, dim);
  tensor.value = gather;
  tensor.dims[dim] = {to};
}

/// Repeats the first element along a dimension.
static void repeat(BoundedBuilder &builder, Bounded &tensor, int64_t dim,
                   const Coverage &to) {
  if (tensor.dims[dim].coverage.getExtent() != to.getExtent()) {
    builder.resize(tensor, dim, 1);
    tensor.dims[dim] = {to};
    tensor.value = builder.tensors().broadcast(
        tensor.value, getExtents(tensor.dims),
        llvm::to_vector(llvm::seq<int64_t>(std::ssize(tensor.dims))));
  }
  tensor.dims[dim] = {to, /*isUniform=*/true};
}

void BoundedBuilder::shift(Bounded &tensor, int64_t dim, const Size &start,
                           const Coverage &to, int64_t step) {
  if (tensor.dims[dim].isUniform || tensor.dims[dim].coverage == 1)
    return repeat(*this, tensor, dim, to);
  makePrefix(tensor, dim);
  if (!start.isConstant() || step < 0 || to.getExtent() == 0) {
    take(tensor, dim, count(to.getExtent(), start, step), to);
    if (auto gather = tensor.value.getDefiningOp<GatherOp>();
        gather && to.getExtent() > 0)
      gather->setAttr(kShiftsAttrName, getUnitAttr());
    return;
  }
  resize(tensor, dim, step == 1 ? to : (to.getExtent() - 1) * step + 1,
         start.getConstant());
  if (step == 1)
    return;
  SmallVector<int64_t> limits = getExtents(tensor.dims),
                       strides(limits.size(), 1);
  strides[dim] = step;
  tensor.value = tensors().make<SliceOp>(
      tensor.value, SmallVector<int64_t>(limits.size()), limits, strides);
  tensor.dims[dim] = {to};
}

void BoundedBuilder::rearrange(Bounded &tensor, int64_t dim,
                               const Coverage &to) {
  Dimension from = tensor.dims[dim];
  if (from.coverage == to)
    return;
  if (from.isUniform)
    return repeat(*this, tensor, dim, to);
  if (from.coverage.isPrefix() && to.isPrefix())
    return resize(tensor, dim, to);
  if (from.origin && from.getSize() == to.count())
    wishes.try_emplace(*from.origin, to);

  TensorBuilder b = tensors();
  Value place = count(std::max(to.getExtent(), from.coverage.getExtent()));
  place = b.make<IotaOp>(getTensorType(place).clone(to.getExtent()), 0);
  auto number = [&](const Size &size) {
    return b.sizeLike(place, size.max(1));
  };
  auto addDigit = [&](Value sum, Value digit, const Size &weight) {
    return b.make<AddOp>(sum, b.make<MulOp>(digit, number(weight)));
  };
  auto listInnerRuns = [](const Coverage &coverage) {
    ArrayRef<Coverage::Run> runs = coverage.getRuns();
    return llvm::reverse(runs.drop_front(!runs.empty()));
  };
  // To the place in the dense order, and from that to the other coverage's.
  // What is left is the outermost digit, which the gather keeps in range.
  Value dense = b.integerLike(place, 0), source = dense;
  Size denseStride = 1;
  for (const Coverage::Run &run : listInnerRuns(to)) {
    dense =
        addDigit(dense, b.make<RemOp>(place, number(run.extent)), denseStride);
    place = b.make<DivOp>(place, number(run.extent));
    denseStride = denseStride * run.size;
  }
  dense = addDigit(dense, place, denseStride);
  int64_t stride = 1;
  for (const Coverage::Run &run : listInnerRuns(from.coverage)) {
    source = addDigit(source, b.make<RemOp>(dense, number(run.size)), stride);
    dense = b.make<DivOp>(dense, number(run.size));
    stride *= run.extent;
  }
  take(tensor, dim, addDigit(source, dense, stride), to);
}

void BoundedBuilder::makePrefix(Bounded &tensor, int64_t dim) {
  if (!tensor.dims[dim].coverage.isPrefix())
    rearrange(tensor, dim, coverPrefix(tensor.dims[dim].getSize()));
}

void BoundedBuilder::fillOutside(Bounded &tensor, int64_t dim, Value scalar) {
  if (tensor.dims[dim].isStatic())
    return;
  TensorBuilder b = tensors();
  Value inside = isCovered(tensor.dims, dim);
  tensor.value = b.make<SelectOp>(inside, tensor.value,
                                  b.broadcast(scalar, getExtents(tensor.dims)));
  limitReads(tensor.value.getDefiningOp(), tensor, dim);
  tensor.dims[dim].isUniform = false;
}

LogicalResult BoundedBuilder::conform(Bounded &tensor, int64_t dim,
                                      const Coverage &to) {
  const Dimension &from = tensor.dims[dim];
  Size own = from.getSize(), wanted = to.count();
  // A splat or a broadcast need not name its sizes.
  if (own != wanted && !(from.isUniform && from.isStatic())) {
    if (own.isConstant() || wanted.isConstant())
      return emitError("a dimension of size ")
             << own.str() << " meets one of size " << wanted.str()
             << "; a dynamic size cannot stand for a static one";
    for (const Size &difference : {own - wanted, wanted - own})
      require(difference, own.str() + " must equal " + wanted.str());
  }
  rearrange(tensor, dim, to);
  return success();
}

FailureOr<Dimension> BoundedBuilder::agree(ArrayRef<Side> sides) {
  auto dims = llvm::map_to_vector(
      sides, [](const Side &side) { return side.first->dims[side.second]; });
  // The one that is dearest to change stays.
  Dimension kept = *llvm::min_element(dims, [](const Dimension &lhs,
                                               const Dimension &rhs) {
    auto rank = [](const Dimension &dim) {
      return std::tuple(dim.isUniform, dim.isStatic(), dim.origin.has_value());
    };
    return rank(lhs) < rank(rhs);
  });
  for (auto [tensor, dim] : sides)
    if (failed(conform(*tensor, dim, kept.coverage)))
      return failure();
  return kept;
}

FailureOr<Dimensions> BoundedBuilder::agreeAll(MutableArrayRef<Bounded> all) {
  Dimensions dims;
  for (int64_t dim : llvm::seq<int64_t>(std::ssize(all[0].dims))) {
    FailureOr<Dimension> agreed = agree(llvm::map_to_vector(
        all, [&](Bounded &tensor) { return Side(&tensor, dim); }));
    if (failed(agreed))
      return failure();
    dims.push_back(*agreed);
  }
  return dims;
}

void BoundedBuilder::require(const Size &size, const Twine &message) {
  if (!Size(0).isAtMost(size) &&
      llvm::none_of(requirements,
                    [&](const Requirement &each) { return each.size == size; }))
    requirements.push_back({size, message.str()});
}

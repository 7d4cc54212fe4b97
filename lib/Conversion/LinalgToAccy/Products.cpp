//===- Products.cpp - Reductions that are dots, convolutions or pools -----===//

#include "Nest.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace accy;
using namespace accy::raising;

namespace {
/// One dimension of an input, whose index is `place * stride + tap * dilation`.
struct Axis {
  /// With no tap, this is the whole index, and need not be kept.
  int64_t place = 0;
  std::optional<int64_t> tap;
  int64_t stride = 1, dilation = 1;
  /// Negative where the windows leave enough for another over.
  int64_t high = 0;
  /// Those that the input has room for, of which a dynamic loop may take fewer.
  Size places = 0;
};
using Axes = SmallVector<Axis>;
} // namespace

static int64_t findPlace(ArrayRef<int64_t> loops, int64_t loop) {
  return llvm::find(loops, loop) - loops.begin();
}

static Dims findPlaces(ArrayRef<int64_t> loops, ArrayRef<int64_t> wanted) {
  return llvm::map_to_vector(
      wanted, [&](int64_t loop) { return findPlace(loops, loop); });
}

static Dims join(const Dims &first, const Dims &second) {
  return llvm::to_vector(llvm::concat<const int64_t>(first, second));
}

/// The input whose element the value is, as it is or widened with its sign.
static std::optional<unsigned> findInput(const Nest &nest, Value value) {
  if (isa_and_present<arith::ExtFOp, arith::ExtSIOp>(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  auto argument = dyn_cast<BlockArgument>(value);
  if (!argument || argument.getOwner() != nest.body ||
      value.getType().isInteger(1))
    return std::nullopt;
  return argument.getArgNumber();
}

/// Nothing unless the input is read by windows, within its bounds.
static std::optional<Axes> findAxes(Raiser &r, const Nest &nest, unsigned input,
                                    const Dims &kept) {
  AffineMap map = nest.inputMaps[input];
  Axes axes;
  DenseSet<int64_t> seen;
  for (auto [dim, index, size] :
       llvm::enumerate(r.applyMap(map, r.getLoopIndices()),
                       r.getSizes(nest.inputs[input].tensor))) {
    std::optional<Linear> linear = r.getLinear(index);
    Dims loops = uniteLoops(index);
    if (!linear || linear->offset != 0 || !r.isBelow(index, size) ||
        loops.empty() || loops.size() > 2 ||
        !llvm::all_of(loops,
                      [&](int64_t loop) { return seen.insert(loop).second; }))
      return std::nullopt;
    Axis &axis = axes.emplace_back(Axis{loops.front()});
    axis.places = size;
    if (isa<AffineDimExpr>(index.expr))
      continue;
    if (!llvm::is_contained(kept, loops.front()))
      std::ranges::reverse(loops);
    if (!llvm::is_contained(kept, loops.front()) ||
        llvm::is_contained(kept, loops.back()))
      return std::nullopt;
    axis = {loops.front(), loops.back()};
    for (auto [loop, factor] : linear->terms)
      (loop == axis.place ? axis.stride : axis.dilation) = factor;
    Size over = size - 1 - r.getReach(*linear).second;
    if (over.isConstant() && over.getConstant() >= axis.stride)
      axis.high = -over.getConstant();
    axis.places = countPlaces(
        size, r.extents[*axis.tap],
        {.stride = axis.stride, .dilation = axis.dilation, .high = axis.high});
  }
  if (llvm::none_of(axes, [](const Axis &axis) { return axis.tap; }))
    return std::nullopt;
  return axes;
}

std::optional<Raised> raising::raisePool(Raiser &r, const Nest &nest,
                                         Value term, const Dims &kept,
                                         Value init, Combiner combiner) {
  std::optional<unsigned> input = findInput(nest, term);
  std::optional<Axes> axes =
      input ? findAxes(r, nest, *input, kept) : std::nullopt;
  if (!axes)
    return std::nullopt;
  Dims loops, sizes, strides, high, dilations;
  Dims others = getReducedLoops(r, {}, kept);
  Sizes places;
  for (const Axis &axis : *axes) {
    Size taps = axis.tap ? r.extents[*axis.tap] : 1;
    if (!llvm::is_contained(kept, axis.place) || !taps.isConstant())
      return std::nullopt;
    places.push_back(axis.places);
    llvm::erase(others, axis.tap);
    loops.push_back(axis.place);
    sizes.push_back(taps.getConstant());
    strides.push_back(axis.stride);
    high.push_back(axis.high);
    dilations.push_back(axis.dilation);
  }
  if (!others.empty())
    return std::nullopt;
  Value tensor = r.tensors().convert(nest.inputs[*input].tensor,
                                     getElementType(term.getType()));
  auto pool = ReduceWindowOp::create(
      r.builder, r.loc, getTensorType(tensor).clone(getTypicals(places)),
      tensor, init, sizes, strides, Dims(loops.size()), high,
      Dims(loops.size(), 1), dilations);
  r.fillCombiner(pool.getBody(), tensor.getType(), combiner);
  return Raised{r.tensors().cut(pool.getResult(0), r.getExtents(loops)), loops};
}

static bool isWidening(ConvertOp convert) {
  Type from = getElementType(convert.getOperand().getType()),
       to = getElementType(convert.getType());
  return isa<FloatType>(from) == isa<FloatType>(to) && !from.isInteger(1) &&
         !to.isUnsignedInteger() &&
         from.getIntOrFloatBitWidth() < to.getIntOrFloatBitWidth();
}

static bool padsWithZero(Operation *op) {
  auto pad = dyn_cast_if_present<PadOp>(op);
  Attribute padding = pad ? getSplatElement(pad.getPaddingValue()) : nullptr;
  return padding &&
         padding == Builder(op).getZeroAttr(getElementType(pad.getType()));
}

/// The same numbers, as they were before they were widened. A product widens
/// its own operands, and so can give them to the tensor cores.
static Value narrow(Raiser &r, Value tensor, int steps = 16) {
  Operation *op = tensor.getDefiningOp();
  if (auto convert = dyn_cast_if_present<ConvertOp>(op))
    return isWidening(convert) ? narrow(r, convert.getOperand(), steps)
                               : tensor;
  if (steps == 0 ||
      (!isa_and_present<accy::ViewOpInterface>(op) && !padsWithZero(op)))
    return tensor;
  Values operands{narrow(r, op->getOperand(0), steps - 1)};
  if (operands[0] == op->getOperand(0))
    return tensor;
  Type element = getElementType(operands[0].getType());
  if (isa<PadOp>(op))
    operands.push_back(r.getZeros({}, element));
  Type type = getTensorType(tensor).clone(element);
  return r.builder
      .create(op->getLoc(), op->getName().getIdentifier(), operands, type,
              op->getAttrs())
      ->getResult(0);
}

static bool areSingle(ArrayRef<Dims> groups) {
  return llvm::all_of(groups,
                      [](const Dims &group) { return group.size() == 1; });
}

/// Gives each group of the tensor's loops one dimension, and says which.
static std::pair<Value, Dims>
arrange(Raiser &r, Value tensor, const Dims &loops, ArrayRef<Dims> groups) {
  Dims order;
  Sizes shape, own = r.getSizes(tensor);
  for (const Dims &group : groups) {
    shape.push_back(1);
    for (int64_t dim : findPlaces(loops, group)) {
      order.push_back(dim);
      shape.back() = shape.back() * own[dim];
    }
  }
  if (areSingle(groups))
    return {tensor, order};
  SizedBuilder b = r.tensors();
  return {b.reshape(b.transpose(tensor, order), shape),
          to_vector(llvm::seq<int64_t>(groups.size()))};
}

static std::optional<Raised> raiseConvolution(Raiser &r, const Nest &nest,
                                              Operation *product,
                                              const Dims &kept) {
  std::optional<unsigned> first = findInput(nest, product->getOperand(0)),
                          second = findInput(nest, product->getOperand(1));
  if (!nest.convolution || !first || !second || first == second)
    return std::nullopt;
  Value input = nest.inputs[0].tensor, kernel = nest.inputs[1].tensor;
  std::optional<Axes> axes = findAxes(r, nest, 0, kept);
  std::optional<Dims> kernelLoops =
      r.findCover(kernel, r.applyMap(nest.inputMaps[1], r.getLoopIndices()));
  if (!axes || !kernelLoops ||
      !areConstant(r.getExtents(nest.convolution->shared)))
    return std::nullopt;

  const auto &[groups, batch, outputs, features] = *nest.convolution;
  SmallVector<Dims> ofInput{batch, join(groups, features)},
      ofKernel{join(groups, outputs), features},
      ofResult{batch, join(groups, outputs)};
  Dims inputLoops, strides, high, dilations;
  Sizes places = r.extents;
  for (const Axis &axis : *axes) {
    inputLoops.push_back(axis.place);
    if (!axis.tap)
      continue;
    places[axis.place] = axis.places;
    ofInput.push_back({axis.place});
    ofKernel.push_back({*axis.tap});
    ofResult.push_back({axis.place});
    strides.push_back(axis.stride);
    high.push_back(axis.high);
    dilations.push_back(axis.dilation);
  }
  auto flatten = [](ArrayRef<Dims> parts) {
    return llvm::accumulate(parts, Dims(), join);
  };
  if (!std::ranges::is_permutation(flatten(ofInput), inputLoops) ||
      !std::ranges::is_permutation(flatten(ofKernel), *kernelLoops) ||
      !std::ranges::is_permutation(flatten(ofResult), kept))
    return std::nullopt;

  auto [lhs, lhsDims] = arrange(r, narrow(r, input), inputLoops, ofInput);
  auto [rhs, rhsDims] = arrange(r, narrow(r, kernel), *kernelLoops, ofKernel);
  Dims loops = areSingle(ofResult) ? kept : flatten(ofResult);
  Type element = getElementType(product->getResult(0).getType());
  Sizes shape =
      llvm::map_to_vector(loops, [&](int64_t loop) { return places[loop]; });
  auto [like, resultDims] =
      arrange(r, r.getZeros(shape, element), loops, ofResult);
  SizedBuilder b = r.tensors();
  Value sums = b.make<ConvolutionOp>(
      like.getType(), lhs, rhs, lhsDims, rhsDims, resultDims, strides,
      Dims(strides.size()), high, Dims(strides.size(), 1), dilations,
      getProduct(r.getExtents(groups)).getConstant());
  return Raised{b.cut(b.reshape(sums, shape), r.getExtents(loops)), loops};
}

static Raised getFactor(Raiser &r, Value source) {
  Raised factor = r.materialize(r.get(source));
  return {narrow(r, factor.tensor), factor.loops};
}

static std::optional<Raised> raiseDot(Raiser &r, Operation *product,
                                      const Dims &kept) {
  std::array factors = {getFactor(r, product->getOperand(0)),
                        getFactor(r, product->getOperand(1))};
  Dims reduced = getReducedLoops(r, factors, kept);
  auto isReduced = [&](int64_t loop) {
    return llvm::is_contained(reduced, loop);
  };
  SmallVector<AffineMap> maps;
  auto addMap = [&](const Dims &loops) {
    maps.push_back(AffineMap::getMultiDimMapWithTargets(
        r.extents.size(), llvm::to_vector_of<unsigned>(loops),
        product->getContext()));
  };
  for (Raised &factor : factors) {
    if (llvm::none_of(factor.loops, isReduced))
      return std::nullopt;
    Dims loops = factor.loops;
    for (int64_t loop : reduced)
      if (!llvm::is_contained(factor.loops, loop))
        loops.push_back(loop);
    factor = {r.spread(factor, loops), loops};
    addMap(loops);
  }
  addMap(kept);
  std::optional<Roles> roles = inferContraction(maps);
  // With no element used twice, as in a norm, it is a plain reduction.
  if (!roles || (roles->left.empty() && roles->right.empty()))
    return std::nullopt;
  const auto &[lhs, rhs] = factors;
  Dims loops = roles->shared;
  for (int64_t loop : join(lhs.loops, rhs.loops))
    if (!isReduced(loop) && !llvm::is_contained(roles->shared, loop))
      loops.push_back(loop);
  return Raised{r.tensors().make<DotGeneralOp>(
                    lhs.tensor, rhs.tensor,
                    findPlaces(lhs.loops, roles->shared),
                    findPlaces(rhs.loops, roles->shared),
                    findPlaces(lhs.loops, roles->contracted),
                    findPlaces(rhs.loops, roles->contracted),
                    getElementType(product->getResult(0).getType())),
                loops};
}

std::optional<Raised> raising::raiseProduct(Raiser &r, const Nest &nest,
                                            Value term, const Dims &kept) {
  Operation *product = term.getDefiningOp();
  // Accy's sum of i1 is an or.
  if (!isa_and_present<arith::MulFOp, arith::MulIOp>(product) ||
      term.getType().isInteger(1))
    return std::nullopt;
  if (std::optional<Raised> sums = raiseConvolution(r, nest, product, kept))
    return sums;
  return raiseDot(r, product, kept);
}

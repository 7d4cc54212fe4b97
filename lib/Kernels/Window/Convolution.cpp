//===- Convolution.cpp - A convolution as a dot of a window ---------------===//
//
// A copy takes 16 bytes of one tap at a time, so the input's features must be
// neighbours in memory. In a kernel's gradient the roles turn: the window is
// as large as the image, the "batch" has the features, and so that comes last.
//
//===----------------------------------------------------------------------===//

#include "Window.h"

#include "Accy/Dialect/Accy/Symbolic.h"
#include "Accy/Support/AttributeNames.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace accy;

/// A group with no more pairs of features would leave the tensor cores idle.
static constexpr int64_t kMostThinPairs = 16;
/// With fewer products, a launch that stores an operand anew does not pay.
static constexpr double kLeastLaidProducts = 1 << 21;

namespace {
class Expander {
public:
  Expander(OpBuilder &builder, ConvolutionOp op);
  Value run(Layouts &layouts, DecisionLog &log);

private:
  Value absorbPad(Value lhs);
  void layOperands(Layouts &layouts, Value lhs, DecisionLog &log);
  std::pair<Value, Value> getOperands(const Convolution &part, Type type);
  Coverages coverSum(const Convolution &part);
  Value multiply(const Convolution &part);
  Value sumProducts(const Convolution &part);

  ConvolutionOp op;
  TensorBuilder b;
  Convolution whole;
  int64_t spatial, groups, batch, features, outputs;
  /// From the layouts of the op to those of `whole`.
  Dims inputOrder, kernelOrder, resultOrder;
  Type element;
  bool isGradient;
};
} // namespace

/// Batch, spatial dimensions, features.
static Dims getOrder(ArrayRef<int64_t> dimensions) {
  Dims order(dimensions);
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

Expander::Expander(OpBuilder &builder, ConvolutionOp op)
    : op(op), b(builder, op.getLoc()), whole{.axes = op.getAxes()},
      spatial(std::ssize(whole.axes)),
      groups(op.getFeatureGroupCount() * op.getBatchGroupCount()),
      inputOrder(getOrder(op.getLhsDimensions())),
      kernelOrder(op.getRhsDimensions().drop_front(2)),
      resultOrder(getOrder(op.getResultDimensions())),
      element(op.getType().getElementType()) {
  ArrayRef<int64_t> dimensions = op.getRhsDimensions();
  kernelOrder.append({dimensions[1], dimensions[0]});
  batch = getSizes(op)[resultOrder[0]];
  features = getSizes(op.getRhs())[dimensions[1]];
  outputs = getSizes(op.getRhs())[dimensions[0]] / groups;
  isGradient = op.getFeatureGroupCount() == 1 &&
               (groups > 1 ||
                (batch > 1 &&
                 getExtent(op.getRhs(), dimensions.drop_front(2)) >
                     getExtent(op, op.getResultDimensions().drop_front(2)) &&
                 !Layouts::liesAlong(op.getLhs(), inputOrder.back())));
}

Value Expander::absorbPad(Value lhs) {
  auto pad = lhs.getDefiningOp<PadOp>();
  if (!pad || !isZeroSplat(pad.getPaddingValue()))
    return lhs;
  WindowAxes axes = whole.axes;
  for (auto [number, dimension] : llvm::enumerate(inputOrder)) {
    int64_t low = pad.getEdgePaddingLow()[dimension],
            high = pad.getEdgePaddingHigh()[dimension];
    if (pad.getInteriorPadding()[dimension] > 0 || std::min(low, high) < 0)
      return lhs;
    if (low + high == 0)
      continue;
    if (number == 0 || number > axes.size())
      return lhs;
    WindowAxis &axis = axes[number - 1];
    axis.extent -= low + high;
    axis.low += low * axis.baseDilation;
    axis.high += high * axis.baseDilation;
  }
  whole.axes = axes;
  return pad.getOperand();
}

/// Whole vectors, or else the fewest whole words.
static int64_t getPaddedExtent(int64_t extent, Value tensor) {
  int64_t bytes = getElementBytes(tensor.getType());
  return extent * bytes > kVectorBytes
             ? roundUp(extent, kVectorBytes / bytes)
             : std::max<int64_t>(llvm::PowerOf2Ceil(extent * bytes), 4) / bytes;
}

void Expander::layOperands(Layouts &layouts, Value lhs, DecisionLog &log) {
  Value rhs = op.getRhs();
  auto lay = [&](Value tensor, Dims order, int64_t minor, int64_t extent) {
    log.add(op, "operand", true,
            "it is stored with its features last, for 16-byte copies");
    int64_t last = spatial + 1;
    Dims moving = getMovingOrder(last + 1, minor, last);
    // In memory an image's batch comes first, whichever role that has here.
    if (minor == 0)
      moving = applyPermutation(moving, getMovingOrder(last + 1, spatial, 0));
    Value stored = layouts.lay(tensor, applyPermutation(order, moving), extent);
    return b.transpose(stored, invertPermutationVector(moving));
  };
  int64_t minor = isGradient ? 0 : spatial + 1, padded = 0;
  bool isPointwise = llvm::all_of(whole.axes, [](const WindowAxis &axis) {
    return axis.size == 1 && axis.low == 0 && axis.high == 0 &&
           axis.baseDilation == 1;
  });
  // A plain dot decides for itself what its prologue computes.
  bool isPlain = isPointwise && inputOrder[minor] == spatial + 1;
  if (!isPlain && !Layouts::liesAlong(lhs, inputOrder[minor])) {
    int64_t extent = getSizes(lhs)[inputOrder[minor]];
    if (groups == 1 && getWithin(op)[0].isPrefix() &&
        getPaddedExtent(extent, lhs) > extent)
      padded = getPaddedExtent(extent, lhs);
    whole.input = lay(lhs, inputOrder, minor, padded);
  }

  if (isGradient) {
    if (!Layouts::liesAlong(rhs, kernelOrder.back()))
      whole.kernel = b.transpose(
          layouts.lay(
              rhs, applyPermutation(kernelOrder,
                                    getMovingOrder(spatial + 2, spatial, 0))),
          getMovingOrder(spatial + 2, 0, spatial));
  } else if (padded ||
             !(isPointwise || Layouts::liesAlong(rhs, kernelOrder[spatial]) ||
               Layouts::liesAlong(rhs, kernelOrder.back()))) {
    Dims moving = getMovingOrder(spatial + 2, spatial + 1, 0);
    whole.kernel = b.transpose(
        layouts.lay(rhs, applyPermutation(kernelOrder, moving), padded),
        invertPermutationVector(moving));
  }
}

/// The window, as batch, places, group, features and taps. And the kernel, as
/// taps, features, group and outputs.
std::pair<Value, Value> Expander::getOperands(const Convolution &part,
                                              Type type) {
  Value input = op.getBatchGroupCount() > 1
                    ? moveDimension(b, splitDimension(b, part.input, 0, groups),
                                    0, spatial + 1)
                    : splitDimension(b, part.input, spatial + 1, groups);
  Value kernel = splitDimension(b, part.kernel, spatial + 1, groups);
  if (type)
    for (Value *operand : {&input, &kernel})
      *operand = b.convert(*operand, type);
  return {slide(b, input, to_vector(llvm::seq<int64_t>(1, spatial + 1)),
                part.axes, createZero(b, input)),
          kernel};
}

/// The features, and then the taps. Past its size a kernel has zeros along the
/// taps, so a phase, which has fewer, may cover as many.
Coverages Expander::coverSum(const Convolution &part) {
  Coverages within = getWithin(op);
  ArrayRef<int64_t> shape = getSizes(part.kernel);
  for (auto [number, own] : llvm::enumerate(within))
    if (int64_t extent = shape[number ? number - 1 : spatial];
        extent != own.getExtent())
      own = own.isWhole() ? extent : Coverage(extent, own.count().min(extent));
  return within;
}

Value Expander::multiply(const Convolution &part) {
  auto [window, kernel] = getOperands(part, Type());
  int64_t group = spatial + 1;
  Dims contracted = to_vector(llvm::seq(group + 2, group + 2 + spatial)),
       taps = to_vector(llvm::seq(spatial));
  // What is last in memory is last in the rows or in K.
  contracted.insert(isGradient ? contracted.begin() : contracted.end(),
                    group + 1);
  taps.insert(isGradient ? taps.begin() : taps.end(), spatial);
  if (isGradient)
    window = moveDimension(b, window, 0, spatial);
  Value sums =
      b.make<DotGeneralOp>(window, kernel, ArrayRef(group), ArrayRef(group),
                           contracted, taps, element, op.getPrecision());
  Coverages within = coverSum(part);
  if (!isGradient)
    std::rotate(within.begin(), within.begin() + 1, within.end());
  setCoverages(sums.getDefiningOp(), kWithinAttrName, within);
  sums = joinDimensions(b, moveDimension(b, sums, 0, group), group);
  if (isGradient)
    sums = moveDimension(b, sums, spatial, 0);
  return sliceAlong(b, sums, 0, 0, batch);
}

/// In the layout of the op's result, so that its epilogue reads them in place.
Value Expander::sumProducts(const Convolution &part) {
  Type type = element;
  if (isa<FloatType>(element)) {
    Builder types(op);
    auto isDouble = [](Value each) {
      return getElementTypeOrSelf(each).isF64();
    };
    type = isDouble(op) || llvm::any_of(op->getOperands(), isDouble)
               ? types.getF64Type()
               : types.getF32Type();
  }
  auto [window, kernel] = getOperands(part, type);
  // The result's dimensions, with its features as two, then features and taps.
  Dims places = llvm::map_to_vector(resultOrder, [&](int64_t dimension) {
    return dimension + (dimension > resultOrder.back());
  });
  int64_t group = places.back(), rank = spatial + 3;
  Dims taps = to_vector(llvm::seq(rank + 1, rank + 1 + spatial)),
       ofKernel = taps;
  places.push_back(rank);
  places.append(taps);
  ofKernel.append({rank, group, group + 1});
  Dims shape(rank + 1 + spatial, outputs);
  for (auto [dimension, size] : llvm::zip_equal(places, getSizes(window)))
    shape[dimension] = size;
  window = b.broadcast(window, shape, places);
  Value sums = b.make<MulOp>(window, b.broadcast(kernel, shape, ofKernel));
  if (ArrayRef<int64_t> kept = ArrayRef(shape).take_front(rank);
      countElements(sums) == llvm::product_of(kept) && !hasWithin(op)) {
    sums = b.reshape(sums, kept);
  } else {
    sums = b.reduce<AddOp>(sums, createZero(b, sums),
                           to_vector(llvm::seq(rank, std::ssize(shape))));
    setCoverages(sums.getDefiningOp(), kWithinAttrName, coverSum(part));
  }
  return b.transpose(b.convert(joinDimensions(b, sums, group), element),
                     resultOrder);
}

Value Expander::run(Layouts &layouts, DecisionLog &log) {
  Value lhs = absorbPad(op.getLhs());
  whole.input = b.transpose(lhs, inputOrder);
  whole.kernel = b.transpose(op.getRhs(), kernelOrder);
  bool isThin = (isGradient ? batch : features) * outputs <= kMostThinPairs;
  if (isThin)
    log.add(op, "tensor-cores", false,
            "so few features make it bound by memory, and it runs as a "
            "reduction");
  else if (static_cast<double>(countElements(op)) *
               static_cast<double>(countElements(op.getRhs())) /
               static_cast<double>(groups * outputs) >=
           kLeastLaidProducts)
    layOperands(layouts, lhs, log);
  Value result = convolveInPhases(b, whole, [&](const Convolution &part) {
    return isThin ? sumProducts(part) : multiply(part);
  });
  return b.transpose(result, invertPermutationVector(resultOrder));
}

Value accy::expand(OpBuilder &builder, ConvolutionOp op, Layouts &layouts,
                   DecisionLog &log) {
  return Expander(builder, op).run(layouts, log);
}

//===- BoundHeroes.cpp - Ops that combine elements, at the bounds ---------===//

#include "Accy/Dialect/Accy/AttentionView.h"
#include "Accy/Support/AttributeNames.h"
#include "Bounder.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace accy;
using namespace accy::symbolic;

using Side = BoundedBuilder::Side;

static Dimensions pick(ArrayRef<Dimension> dims, ArrayRef<int64_t> numbers) {
  return llvm::map_to_vector<1>(numbers,
                                [&](int64_t number) { return dims[number]; });
}

static Tensors copyWithin(const Source &source, ArrayRef<Dimensions> results,
                          ArrayRef<Dimension> combined) {
  Tensors tensors = source.copy(results);
  setCoverages(getOp(tensors), kWithinAttrName, getCoverages(combined));
  return tensors;
}

static MutableArrayRef<Bounded> getInputs(Source &source) {
  return MutableArrayRef(source.operands)
      .take_front(source.op->getNumResults());
}

static Results bound(Source &source, ReduceOp op) {
  FailureOr<Dimensions> dims = source.builder.agreeAll(getInputs(source));
  if (failed(dims))
    return failure();
  Dimensions kept =
      pick(*dims, getOtherDimensions(std::ssize(*dims), op.getDimensions()));
  return copyWithin(source, SmallVector<Dimensions>(op.getNumResults(), kept),
                    pick(*dims, op.getDimensions()));
}

static Results bound(Source &source, ScanOp op) {
  FailureOr<Dimensions> dims = source.builder.agreeAll(source.operands);
  if (failed(dims))
    return failure();
  Dimension &along = (*dims)[op.getDimension()];
  along.isUniform = false;
  return copyWithin(source, SmallVector<Dimensions>(op.getNumResults(), *dims),
                    along);
}

static Results bound(Source &source, DotGeneralOp op) {
  Bounded &lhs = source.operands[0], &rhs = source.operands[1];
  Dimensions dims, contracted;
  auto pair = [&](ArrayRef<int64_t> left, ArrayRef<int64_t> right,
                  Dimensions &agreed) {
    for (auto [own, other] : llvm::zip_equal(left, right)) {
      FailureOr<Dimension> dim =
          source.builder.agree({{&lhs, own}, {&rhs, other}});
      if (failed(dim))
        return false;
      agreed.push_back(*dim);
    }
    return true;
  };
  if (!pair(op.getLhsBatchingDimensions(), op.getRhsBatchingDimensions(),
            dims) ||
      !pair(op.getLhsContractingDimensions(), op.getRhsContractingDimensions(),
            contracted))
    return failure();
  dims.append(pick(lhs.dims, op.getLhsFreeDimensions()));
  dims.append(pick(rhs.dims, op.getRhsFreeDimensions()));
  return copyWithin(source, dims, contracted);
}

/// Its groups say which rows take part.
static Results bound(Source &source, RaggedDotOp op) {
  BoundedBuilder &builder = source.builder;
  Bounded &lhs = source.operands[0], &rhs = source.operands[1];
  for (Bounded &operand : source.operands)
    for (auto [number, dim] : llvm::enumerate(operand.dims))
      if ((number > 0 ||
           !(&operand == &lhs || (&operand == &rhs && op.sumsRows()))) &&
          failed(source.requireStatic(dim, "size other than its rows")))
        return failure();
  builder.makePrefix(lhs, 0);
  Dimensions dims;
  for (int64_t size : op.getType().getShape())
    dims.push_back({size});
  if (!op.sumsRows()) {
    dims[0] = {lhs.dims[0].coverage};
    Tensors results = source.copy(dims);
    setCoverages(getOp(results), kReadsAttrName, getCoverages(lhs.dims));
    return results;
  }
  if (failed(builder.conform(rhs, 0, lhs.dims[0].coverage)))
    return failure();
  for (Bounded *operand : {&lhs, &rhs}) {
    Type element = getElementTypeOrSelf(operand->value);
    builder.fillOutside(
        *operand, 0,
        builder.tensors().splat(RankedTensorType::get({}, element),
                                builder.getZeroAttr(element)));
  }
  return source.copy(dims);
}

static Results bound(Source &source, SortOp op) {
  BoundedBuilder &builder = source.builder;
  int64_t along = op.getDimension();
  builder.makePrefix(source.operands[0], along);
  for (Bounded &operand : source.operands)
    if (operand.dims[along].getSize() ==
        source.operands[0].dims[along].getSize())
      builder.rearrange(operand, along,
                        source.operands[0].dims[along].coverage);
  FailureOr<Dimensions> agreed = builder.agreeAll(source.operands);
  if (failed(agreed))
    return failure();
  Dimensions dims = *agreed;
  dims[along].isUniform = false;
  if (std::optional<int64_t> limit = op.getLimit()) {
    builder.require(dims[along].getSize() - *limit,
                    "a sort keeps more elements than its size " +
                        dims[along].getSize().str());
    dims[along] = {*limit};
  }
  return copyWithin(source, SmallVector<Dimensions>(op.getNumResults(), dims),
                    (*agreed)[along]);
}

/// Gives the places of a window whose taps may be dynamic too, and changes
/// `axis.high` to match. What lies past the size becomes padding.
static Dimension slide(BoundedBuilder &builder,
                       MutableArrayRef<Bounded> tensors,
                       ArrayRef<Bounded> padding, int64_t dim, WindowAxis &axis,
                       const Coverage &taps) {
  Size size = tensors[0].dims[dim].getSize();
  if (taps == 1 && axis.stride == 1 && axis.baseDilation == 1 &&
      axis.low == 0 && axis.high == 0)
    return tensors[0].dims[dim];
  if (size.isConstant() && taps.isWhole())
    return {axis.countPlaces()};
  Size padded =
      size + (size - 1).max(0) * (axis.baseDilation - 1) + axis.low + axis.high;
  Size span = (taps.count() - 1) * axis.dilation + 1;
  Coverage places =
      coverPrefix(((padded - span).floorDiv(axis.stride) + 1).max(0));
  for (auto [tensor, filler] : llvm::zip_equal(tensors, padding)) {
    builder.makePrefix(tensor, dim);
    if (axis.high > 0 || !taps.isWhole())
      builder.fillOutside(tensor, dim, filler.value);
  }
  axis.extent = tensors[0].dims[dim].coverage.getExtent();
  axis.size = taps.getExtent();
  axis.high += (places.getExtent() - 1) * axis.stride + axis.getSpan() -
               axis.getPaddedExtent();
  return {places};
}

static SmallVector<int64_t> getHighs(const WindowAxes &axes) {
  return llvm::map_to_vector(axes, std::mem_fn(&WindowAxis::high));
}

static Results bound(Source &source, ConvolutionOp op) {
  BoundedBuilder &builder = source.builder;
  Bounded &lhs = source.operands[0], &rhs = source.operands[1];
  ArrayRef<int64_t> left = op.getLhsDimensions(), right = op.getRhsDimensions(),
                    result = op.getResultDimensions();
  auto getZero = [&](const Bounded &like) {
    Type element = getElementTypeOrSelf(like.value);
    return Bounded{builder.tensors().splat(RankedTensorType::get({}, element),
                                           builder.getZeroAttr(element)),
                   {}};
  };
  Dimensions dims;
  for (int64_t size : op.getType().getShape())
    dims.push_back({size});
  auto areStatic = [&](ArrayRef<Dimension> grouped) {
    return llvm::all_of(grouped, [&](const Dimension &dim) {
      return succeeded(source.requireStatic(dim, "size that is cut in groups"));
    });
  };
  bool groupsFeatures = op.getFeatureGroupCount() > 1,
       groupsBatch = op.getBatchGroupCount() > 1;
  if ((groupsFeatures && !areStatic({lhs.dims[left[1]], rhs.dims[right[1]]})) ||
      (groupsBatch && !areStatic(lhs.dims[left[0]])) ||
      ((groupsFeatures || groupsBatch) && !areStatic(rhs.dims[right[0]])))
    return failure();
  if (!groupsFeatures &&
      failed(builder.agree({{&lhs, left[1]}, {&rhs, right[1]}})))
    return failure();
  if (!groupsBatch)
    dims[result[0]] = {lhs.dims[left[0]].coverage};
  dims[result[1]] = {rhs.dims[right[0]].coverage};

  WindowAxes axes = op.getAxes();
  for (auto [axis, from, taps, to] :
       llvm::zip_equal(axes, left.drop_front(2), right.drop_front(2),
                       result.drop_front(2))) {
    builder.makePrefix(rhs, taps);
    builder.fillOutside(rhs, taps, getZero(rhs).value);
    dims[to] = {
        slide(builder, lhs, getZero(lhs), from, axis, rhs.dims[taps].coverage)
            .coverage};
  }
  Tensors results =
      copyWithin(source, dims, pick(rhs.dims, right.drop_front()));
  cast<ConvolutionOp>(getOp(results)).setPaddingHigh(getHighs(axes));
  return results;
}

static Results bound(Source &source, ReduceWindowOp op) {
  MutableArrayRef<Bounded> inputs = getInputs(source);
  if (failed(source.builder.agreeAll(inputs)))
    return failure();
  WindowAxes axes = op.getAxes();
  Dimensions dims;
  for (auto [dim, axis] : llvm::enumerate(axes))
    dims.push_back({slide(source.builder, inputs,
                          ArrayRef(source.operands).take_back(inputs.size()),
                          static_cast<int64_t>(dim), axis, axis.size)
                        .coverage});
  Tensors results = source.copy(dims);
  cast<ReduceWindowOp>(getOp(results)).setPaddingHigh(getHighs(axes));
  return results;
}

static Results bound(Source &source, WindowOp op) {
  Bounded &tensor = source.operands[0];
  Dimensions dims = tensor.dims;
  WindowAxes axes = op.getAxes();
  for (auto [dim, axis] : llvm::zip_equal(op.getDimensions(), axes)) {
    dims[dim] = slide(source.builder, tensor, tensor, dim, axis, axis.size);
    dims.push_back({axis.size});
    if (axis.high != 0)
      source.builder.resize(tensor, dim, axis.extent + axis.high);
  }
  return source.copy(dims);
}

/// A place past the size sends the initial value, which changes nothing.
static Results bound(Source &source, SelectAndScatterOp op) {
  BoundedBuilder &builder = source.builder;
  Bounded &tensor = source.operands[0], &sent = source.operands[1],
          &initial = source.operands[2];
  WindowAxes axes = op.getAxes();
  for (auto [number, axis] : llvm::enumerate(axes)) {
    auto dim = static_cast<int64_t>(number);
    if (axis.size == 1 && axis.stride == 1 && axis.low == 0 && axis.high == 0) {
      if (failed(builder.agree({{&tensor, dim}, {&sent, dim}})))
        return failure();
    } else {
      if (axis.high > 0 &&
          failed(source.requireStatic(tensor.dims[dim], "size that it pads")))
        return failure();
      Dimension places = slide(builder, tensor, initial, dim, axis, axis.size);
      if (failed(builder.conform(sent, dim, places.coverage)))
        return failure();
      builder.fillOutside(sent, dim, initial.value);
    }
    tensor.dims[dim].isUniform = false;
  }
  Tensors results = source.copy(tensor.dims);
  cast<SelectAndScatterOp>(getOp(results)).setPaddingHigh(getHighs(axes));
  return results;
}

static Results boundAttention(Source &source) {
  bool isGradient = isa<AttentionGradOp>(source.op);
  // A letter for each dimension of each operand, as the op's page has them.
  SmallVector<StringRef> names{"BGMD", "BND", "BNE"};
  if (isGradient)
    names.append({"BGME", "BGM", "BGM", "BGM"});
  names.resize(source.operands.size(), "BGMN");
  std::map<char, Dimension> dims;
  for (char letter : StringRef("BGMNDE")) {
    SmallVector<Side> sides;
    for (auto [operand, name] : llvm::zip_equal(source.operands, names))
      if (name.contains(letter))
        sides.emplace_back(&operand, name.find(letter));
    if (letter == 'M' || letter == 'N')
      for (auto [operand, dim] : sides)
        source.builder.makePrefix(*operand, dim);
    FailureOr<Dimension> agreed = source.builder.agree(sides);
    if (failed(agreed) ||
        (StringRef("GDE").contains(letter) &&
         failed(source.requireStatic(*agreed, "depth or group of heads"))))
      return failure();
    dims[letter] = {agreed->coverage};
  }
  auto spell = [&](StringRef name) {
    return llvm::map_to_vector<1>(name,
                                  [&](char letter) { return dims[letter]; });
  };
  if (isGradient)
    return copyWithin(
        source, {spell("BGMD"), spell("BND"), spell("BNE"), spell("BGMN")},
        spell("NM"));
  return copyWithin(source, {spell("BGME"), spell("BGM"), spell("BGM")},
                    spell("N"));
}

std::optional<Results> symbolic::boundHero(Source &source) {
  return TypeSwitch<Operation *, std::optional<Results>>(source.op)
      .Case<ReduceOp, ScanOp, DotGeneralOp, RaggedDotOp, SortOp, ConvolutionOp,
            ReduceWindowOp, WindowOp, SelectAndScatterOp>(
          [&](auto op) { return bound(source, op); })
      .Case<AttentionOp, AttentionGradOp>(
          [&](auto) { return boundAttention(source); })
      .Default(std::nullopt);
}

//===- DynamicOps.cpp - Imports the shape ops that take sizes as operands -===//

#include "Accy/Support/AttributeNames.h"
#include "SourceOp.h"

using namespace mlir;
using namespace accy;
using namespace accy::stablehlo;

/// For an op whose last operand is the shape of its result.
static Imported createShaped(SourceOp &source, StringRef name, size_t operands,
                             ArrayRef<NamedAttribute> attributes = {}) {
  if (failed(source.expectOperands(operands + 1)))
    return failure();
  FailureOr<Sizes> shape = source.evaluate(
      source.operands.back(), source.getResultType().getRank(), "shape");
  if (failed(shape))
    return failure();
  return source.createSized(name, ArrayRef(source.operands).drop_back(), *shape,
                            attributes);
}

static Imported importBroadcast(SourceOp &source) {
  FailureOr<Integers> dims = source.getIntegers("broadcast_dimensions");
  FailureOr<Integers> expanding =
      source.getIntegers("known_expanding_dimensions", Integers());
  if (failed(dims) || failed(expanding) || failed(source.expectOperands(2)))
    return failure();
  // Any other dynamic size is taken to be the result's.
  for (auto [dim, size] : llvm::enumerate(source.getSizes(0)))
    if (llvm::is_contained(*expanding, static_cast<int64_t>(dim)) &&
        failed(source.sizes.tie(source.op->getLoc(), size, 1)))
      return failure();
  return createShaped(
      source, BroadcastInDimOp::getOperationName(), 1,
      NamedAttribute("broadcast_dimensions",
                     source.builder.getDenseI64ArrayAttr(*dims)));
}

static Imported importIota(SourceOp &source) {
  FailureOr<int64_t> dim = source.getInteger("iota_dimension");
  if (failed(dim))
    return failure();
  return createShaped(
      source, IotaOp::getOperationName(), 0,
      NamedAttribute("iota_dimension", source.builder.getI64IntegerAttr(*dim)));
}

static Imported importReshape(SourceOp &source) {
  return createShaped(source, ReshapeOp::getOperationName(), 1);
}

/// Typical values, and `accy.starts` for the first list if a call changes it.
static NamedAttrList
listAmounts(const SourceOp &source,
            ArrayRef<std::pair<StringRef, ArrayRef<Size>>> lists) {
  NamedAttrList attributes;
  for (auto [name, sizes] : lists)
    attributes.set(name,
                   source.builder.getDenseI64ArrayAttr(getTypicals(sizes)));
  if (ArrayRef<Size> starts = lists.front().second; !areConstant(starts))
    attributes.set(kStartsAttrName,
                   getSizesAttr(source.op->getContext(), starts));
  return attributes;
}

static Imported importPad(SourceOp &source) {
  if (failed(source.expectOperands(5)))
    return failure();
  Sizes shape = source.getSizes(0);
  ArrayRef<Value> operands = source.operands;
  FailureOr<Sizes> low, high;
  FailureOr<Integers> interior;
  if (failed(low = source.evaluate(operands[2], shape.size(), "padding")) ||
      failed(high = source.evaluate(operands[3], shape.size(), "padding")) ||
      failed(interior = source.evaluateStatic(operands[4], shape.size(),
                                              "interior padding")))
    return failure();
  for (auto [size, before, after, between] :
       llvm::zip_equal(shape, *low, *high, *interior))
    size = before + size + (size - 1).max(0) * between + after;
  return source.createSized(
      PadOp::getOperationName(), operands.take_front(2), shape,
      listAmounts(source, {{"edge_padding_low", *low},
                           {"edge_padding_high", *high},
                           {"interior_padding", toSizes(*interior)}}));
}

/// What the limits add to the starts, where they are written as such a sum.
static Value findLengths(Value starts, Value limits) {
  auto sum = limits.getDefiningOp<AddOp>();
  if (!sum || !llvm::is_contained(sum->getOperands(), starts))
    return nullptr;
  return sum->getOperand(sum->getOperand(0) == starts);
}

/// A slice whose starts depend on data.
static Imported createMovingSlice(SourceOp &source, Value lengths) {
  FailureOr<Sizes> shape =
      source.evaluate(lengths, source.getSizes(0).size(), "sizes");
  if (failed(shape))
    return failure();
  SizedBuilder b = source.sized();
  Value starts = b.reshape(source.operands[1], Size(std::ssize(*shape)));
  Values operands{source.operands[0]};
  for (auto [dim, start] : llvm::enumerate(source.sizes.evaluate(starts)))
    operands.push_back(
        start ? b.size(*start, getElementTypeOrSelf(starts))
              : b.reshape(b.slice(starts, Size(dim), Size(1), 1), {}));
  return source.createSized(
      DynamicSliceOp::getOperationName(), operands, *shape,
      NamedAttrList({{"slice_sizes", source.builder.getDenseI64ArrayAttr(
                                         getTypicals(*shape))}}));
}

static Imported importSlice(SourceOp &source) {
  if (failed(source.expectOperands(4)))
    return failure();
  ArrayRef<Value> operands = source.operands;
  size_t rank = source.getSizes(0).size();
  FailureOr<Integers> strides =
      source.evaluateStatic(operands[3], rank, "strides");
  if (failed(strides))
    return failure();
  if (Value lengths = findLengths(operands[1], operands[2]);
      lengths && llvm::count(*strides, 1) == std::ssize(*strides) &&
      llvm::is_contained(source.sizes.evaluate(operands[1]), std::nullopt))
    return createMovingSlice(source, lengths);
  FailureOr<Sizes> starts, limits;
  if (failed(starts = source.evaluate(operands[1], rank, "starts")) ||
      failed(limits = source.evaluate(operands[2], rank, "limits")))
    return failure();
  Sizes shape;
  for (auto [start, limit, stride] :
       llvm::zip_equal(*starts, *limits, *strides))
    shape.push_back((limit - start).ceilDiv(stride));
  return source.createSized(
      SliceOp::getOperationName(), operands[0], shape,
      listAmounts(source, {{"start_indices", *starts},
                           {"limit_indices", *limits},
                           {"strides", toSizes(*strides)}}));
}

/// The first part of JAX's message. The rest lists values that only a call has.
static std::string describeAssertion(SourceOp &source) {
  auto given =
      dyn_cast_if_present<StringAttr>(source.getAttribute("error_message"));
  StringRef text = given ? given.strref() : "an assertion on shapes fails";
  for (StringRef rest :
       {", but found {", " Using the following", " Please see"})
    text = text.split(rest).first;
  std::string message;
  while (!text.empty()) {
    auto [field, rest] = text.drop_front().split('}');
    size_t number = 0;
    if (text.front() != '{' || field.getAsInteger(10, number) ||
        number >= source.operands.size() - 1) {
      message += text.front();
      text = text.drop_front();
      continue;
    }
    std::optional<Size> value =
        source.sizes.evaluateScalar(source.operands[1 + number]);
    message += value ? value->str() : "?";
    text = rest;
  }
  return message;
}

static Imported importAssertion(SourceOp &source) {
  if (source.operands.empty() || source.op->getNumResults() != 0 ||
      source.operands[0].getType() !=
          RankedTensorType::get({}, source.builder.getI1Type()))
    return source.error() << "needs a tensor<i1> first, and no result";
  if (failed(source.evaluate(source.operands[0], 1, "condition")) ||
      failed(source.sizes.assume(source.op->getLoc(), source.operands[0],
                                 describeAssertion(source))))
    return failure();
  return Values();
}

void accy::stablehlo::addDynamicConverters(Converters &converters) {
  converters["stablehlo.dynamic_broadcast_in_dim"] = importBroadcast;
  converters["stablehlo.dynamic_iota"] = importIota;
  converters["stablehlo.dynamic_pad"] = importPad;
  converters["stablehlo.dynamic_reshape"] = importReshape;
  converters["stablehlo.real_dynamic_slice"] = importSlice;
  converters["@shape_assertion"] = importAssertion;
}

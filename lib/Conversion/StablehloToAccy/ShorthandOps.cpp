//===- ShorthandOps.cpp - Imports the ops that stand for a few others -----===//

#include "Accy/Support/AttributeNames.h"
#include "SourceOp.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace accy;
using namespace accy::stablehlo;

/// Where the dimensions of an operand go. By default they are the last ones.
static FailureOr<Integers> findPlaces(SourceOp &source, Value operand) {
  int64_t rank = source.getResultType().getRank(),
          added = rank - getTensorType(operand).getRank();
  if (added < 0)
    return source.error() << "has an operand of a higher rank than its result";
  Integers last = llvm::to_vector(llvm::seq(added, rank));
  return added > 0 ? source.getIntegers("broadcast_dimensions", last) : last;
}

static LogicalResult widen(SourceOp &source, Value &operand,
                           const Sizes &shape) {
  if (source.sizes.get(operand) == shape)
    return success();
  FailureOr<Integers> dims = findPlaces(source, operand);
  if (failed(dims))
    return failure();
  Imported wide = source.createAs(
      getTensorType(operand).clone(getTypicals(shape)),
      BroadcastInDimOp::getOperationName(), operand,
      {{"broadcast_dimensions", source.builder.getDenseI64ArrayAttr(*dims)},
       {kShapeAttrName, getSizesAttr(operand.getContext(), shape)}});
  if (failed(wide))
    return failure();
  operand = wide->front();
  return success();
}

/// Each `?` of the result is the size of an operand that has more than 1 there.
static FailureOr<Sizes> findCommonShape(SourceOp &source) {
  RankedTensorType type = source.getResultType();
  Sizes shape = toSizes(type.getShape());
  llvm::replace(shape, Size(ShapedType::kDynamic), Size(1));
  for (Value operand : source.operands) {
    FailureOr<Integers> dims = findPlaces(source, operand);
    if (failed(dims))
      return failure();
    for (auto [size, dim] : llvm::zip(source.sizes.get(operand), *dims))
      if (size != 1 && dim >= 0 && dim < type.getRank() &&
          type.isDynamicDim(dim))
        shape[dim] = size;
  }
  return shape;
}

static Converter afterBroadcast(Converter converter) {
  return [converter = std::move(converter)](SourceOp &source) -> Imported {
    if (source.op->getNumResults() != 1)
      return source.error() << "must have one result";
    FailureOr<Sizes> shape = findCommonShape(source);
    if (failed(shape))
      return failure();
    for (Value &operand : source.operands)
      if (failed(widen(source, operand, *shape)))
        return failure();
    return converter(source);
  };
}

static Imported importBroadcast(SourceOp &source) {
  FailureOr<Integers> added = source.getIntegers("broadcast_sizes");
  if (failed(added) || failed(source.expectOperands(1)))
    return failure();
  Value operand = source.operands[0];
  Sizes shape = toSizes(*added);
  shape.append(source.getSizes(0));
  if (llvm::any_of(*added, [](int64_t size) { return size < 0; }) ||
      failed(verifyCompatibleShape(source.getResultType().getShape(),
                                   getTypicals(shape))))
    return source.error() << "needs a result of shape [" << getTypicals(shape)
                          << "]";
  if (failed(widen(source, operand, shape)))
    return failure();
  return Values{operand};
}

static Imported importConstantLike(SourceOp &source) {
  if (failed(source.expectOperands(1)))
    return failure();
  Type element = source.getResultType().getElementType();
  Attribute value = source.getAttribute("value");
  if (!isa_and_present<IntegerAttr, FloatAttr>(value) ||
      cast<TypedAttr>(value).getType() != element)
    return source.error() << "needs a 'value' of type " << element;
  return Values{source.sized().fill(source.getSizes(0), value)};
}

static FailureOr<int64_t> getDimension(SourceOp &source, StringRef name) {
  FailureOr<int64_t> dim = source.getInteger(name);
  int64_t rank = getTensorType(source.operands[0]).getRank();
  if (succeeded(dim) && (*dim < 0 || *dim >= rank))
    return source.error() << "has a '" << name << "' outside rank " << rank;
  return dim;
}

static Imported importDimensionSize(SourceOp &source) {
  if (failed(source.expectOperands(1)))
    return failure();
  FailureOr<int64_t> dim = getDimension(source, "dimension");
  if (failed(dim))
    return failure();
  Size size = source.getSizes(0)[*dim];
  if (!llvm::isInt<32>(size.getBound()) && source.sizes.symbols.isBounded(size))
    return source.error() << "gives a size past the limit of i32";
  return Values{source.sized().size(size, source.builder.getI32Type())};
}

namespace {
/// The steps of the three batch norms, in at least f32.
class BatchNorm {
public:
  explicit BatchNorm(SourceOp &source) : source(source), b(source.sized()) {}

  /// Operands have the first one's type, or one element for each feature.
  /// `kinds` has an `x` or an `f` for each.
  LogicalResult read(StringRef kinds, size_t results);

  Values infer(Value mean, Value variance) const {
    Value scaled = b.make<MulOp>(normalize(mean, variance), spread(in[1]));
    return {b.make<AddOp>(scaled, spread(in[2]))};
  }

  Values train() const {
    Value mean = average(sum(in[0]));
    Value centered = b.make<SubOp>(in[0], spread(mean));
    Value variance = average(sum(b.make<MulOp>(centered, centered)));
    return {infer(mean, variance)[0], mean, variance};
  }

  Values differentiate() const {
    Value normal = normalize(in[2], in[3]), gradient = in[4];
    Value ofScale = sum(b.make<MulOp>(gradient, normal)),
          ofOffset = sum(gradient);
    Value rest = b.make<SubOp>(gradient, spread(average(ofOffset)));
    rest = b.make<SubOp>(rest, b.make<MulOp>(normal, spread(average(ofScale))));
    Value gain = b.make<DivOp>(in[1], getDeviation(in[3]));
    return {b.make<MulOp>(rest, spread(gain)), ofScale, ofOffset};
  }

  Values narrow(Values results) const {
    for (Value &result : results)
      result = b.convert(result, type.getElementType());
    return results;
  }

  /// The operands, widened.
  Values in;

private:
  Value spread(Value features) const {
    return b.broadcast(features, shape, feature);
  }
  Value sum(Value x) const {
    Value zero = b.convert(b.real(0), getTensorType(x).getElementType());
    return b.reduce<AddOp>(x, zero,
                           getOtherDimensions(type.getRank(), feature));
  }
  Value average(Value total) const {
    Sizes others = shape;
    others[feature] = 1;
    return b.make<DivOp>(total, b.sizeLike(total, getProduct(others)));
  }
  Value getDeviation(Value variance) const {
    return b.make<SqrtOp>(
        b.make<AddOp>(variance, b.realLike(variance, epsilon)));
  }
  Value normalize(Value mean, Value variance) const {
    Value centered = b.make<SubOp>(in[0], spread(mean));
    return b.make<DivOp>(centered, spread(getDeviation(variance)));
  }

  SourceOp &source;
  SizedBuilder b;
  RankedTensorType type;
  Sizes shape;
  int64_t feature = 0;
  double epsilon = 0;
};
} // namespace

LogicalResult BatchNorm::read(StringRef kinds, size_t results) {
  if (failed(source.expectOperands(kinds.size(), results)))
    return failure();
  FailureOr<int64_t> dim = getDimension(source, "feature_index");
  if (failed(dim))
    return failure();
  auto given = source.op->getAttrOfType<FloatAttr>("epsilon");
  type = getTensorType(source.operands[0]);
  if (!given || !isa<FloatType>(type.getElementType()))
    return source.error() << "needs floats, and an 'epsilon'";
  shape = source.getSizes(0);
  feature = *dim;
  epsilon = given.getValueAsDouble();
  Type wide = type.getElementType().isF64() ? source.builder.getF64Type()
                                            : source.builder.getF32Type();
  for (auto [operand, kind] : llvm::zip_equal(source.operands, kinds)) {
    Type wanted = kind == 'x' ? type : type.clone(type.getDimSize(feature));
    if (failed(
            source.sizes.tieAll(source.op->getLoc(), source.sizes.get(operand),
                                kind == 'x' ? shape : Sizes{shape[feature]})))
      return failure();
    if (operand.getType() != wanted)
      return source.error()
             << "needs " << wanted << " as operand #" << in.size();
    in.push_back(b.convert(operand, wide));
  }
  return success();
}

static Converter batchNorm(StringRef kinds, size_t results,
                           std::function<Values(const BatchNorm &)> compute) {
  return [=, compute = std::move(compute)](SourceOp &source) -> Imported {
    BatchNorm norm(source);
    if (failed(norm.read(kinds, results)))
      return failure();
    return norm.narrow(compute(norm));
  };
}

void accy::stablehlo::addShorthandConverters(Converters &converters) {
  auto addBroadcast = [&](StringRef dialect, StringRef name) {
    Converter plain = converters.at((dialect + "." + name).str());
    converters[("chlo.broadcast_" + name).str()] =
        afterBroadcast(std::move(plain));
  };
  for (StringRef name :
       {"add", "and", "atan2", "compare", "divide", "maximum", "minimum",
        "multiply", "or", "power", "remainder", "select", "shift_left",
        "shift_right_arithmetic", "shift_right_logical", "subtract", "xor"})
    addBroadcast("stablehlo", name);
  for (StringRef name : {"next_after", "polygamma", "zeta"})
    addBroadcast("chlo", name);
  converters["chlo.constant_like"] = importConstantLike;
  converters["stablehlo.broadcast"] = importBroadcast;
  converters["stablehlo.get_dimension_size"] = importDimensionSize;
  converters["stablehlo.batch_norm_grad"] =
      batchNorm("xfffx", 3, &BatchNorm::differentiate);
  converters["stablehlo.batch_norm_training"] =
      batchNorm("xff", 3, &BatchNorm::train);
  converters["stablehlo.batch_norm_inference"] =
      batchNorm("xffff", 1, [](const BatchNorm &norm) {
        return norm.infer(norm.in[3], norm.in[4]);
      });
}

//===- TensorOps.cpp - Imports elementwise ops and shape ops --------------===//

#include "Accy/Conversion/Importing.h"
#include "Slicings.h"

#include "mlir/IR/DialectResourceBlobManager.h"

using namespace mlir;
using namespace accy;
using namespace accy::stablehlo;

/// Converts to `Op`, and copies the attributes that are lists or integers.
template <typename Op>
static Converter direct(SmallVector<StringRef> lists = {},
                        StringRef integer = "") {
  return [=](SourceOp &source) -> Imported {
    NamedAttrList attributes;
    for (StringRef name : lists) {
      FailureOr<Integers> list = source.getIntegers(name);
      if (failed(list))
        return failure();
      attributes.set(name, source.builder.getDenseI64ArrayAttr(*list));
    }
    if (!integer.empty()) {
      FailureOr<int64_t> value = source.getInteger(integer);
      if (failed(value))
        return failure();
      attributes.set(integer, source.builder.getI64IntegerAttr(*value));
    }
    return source.create(Op::getOperationName(), source.operands, attributes);
  };
}

/// A clamp's bounds and a select's predicate may be of rank 0.
template <typename Op>
static Imported broadcastScalars(SourceOp &source) {
  if (failed(source.expectOperands(3)))
    return failure();
  Sizes shape = source.getSizes(1);
  for (Value &operand : source.operands)
    if (getTensorType(operand).getRank() == 0)
      operand = source.sized().broadcast(operand, shape);
  return source.create(Op::getOperationName(), source.operands);
}

static Imported importCompare(SourceOp &source) {
  if (failed(source.expectOperands(2)))
    return failure();
  auto relation = source.getCase<hlo::DirectionAttr, hlo::chlo::DirectionAttr>(
      source.getAttribute("comparison_direction"));
  std::optional<ComparisonDirection> direction =
      relation ? symbolizeComparisonDirection(stringifyEnum(*relation).lower())
               : std::nullopt;
  if (!direction)
    return source.error() << "needs a 'comparison_direction'";
  NamedAttrList attributes;
  attributes.set("comparison_direction",
                 source.builder.getAttr<ComparisonDirectionAttr>(*direction));

  using hlo::Order;
  Type type = getTensorType(source.operands[0]).getElementType();
  Order natural = isa<FloatType>(type) ? Order::FLOAT : Order::SIGNED;
  if (type.isUnsignedInteger() || type.isInteger(1))
    natural = Order::UNSIGNED;
  Attribute written = source.getAttribute("compare_type");
  auto order = source.getCase<hlo::OrderAttr, hlo::chlo::OrderAttr>(written);
  if (order == Order::TOTALORDER)
    attributes.set("total_order", source.builder.getUnitAttr());
  else if (written && order != natural && order != Order::NOTYPE)
    return source.error() << "has a 'compare_type' that does not suit " << type;
  return source.create(CompareOp::getOperationName(), source.operands,
                       attributes);
}

DenseElementsAttr
accy::readResource(DenseResourceElementsAttr resource,
                   function_ref<InFlightDiagnostic()> emitError) {
  ShapedType type = resource.getType();
  ArrayRef<char> data = resource.getData();
  size_t bytes = type.getNumElements() *
                 llvm::divideCeil(type.getElementTypeBitWidth(), 8);
  if (data.size() != bytes) {
    emitError() << "needs " << bytes << " bytes, but its resource has "
                << data.size();
    return nullptr;
  }
  return type.getElementType().isInteger(1)
             ? DenseElementsAttr::get(
                   type, SmallVector<bool>(data.begin(), data.end()))
             : DenseElementsAttr::getFromRawBuffer(type, data);
}

Imported stablehlo::importValue(const SourceOp &source, Type wanted) {
  Attribute value = source.getAttribute("value");
  auto elements = dyn_cast_if_present<ElementsAttr>(value);
  if (!elements || elements.getType() != wanted)
    return source.error() << "needs a 'value' of type " << wanted;
  if (auto resource = dyn_cast<DenseResourceElementsAttr>(value))
    value = readResource(resource, [&] { return source.error(); });
  if (!value)
    return failure();
  return source.createAs(wanted, ConstantOp::getOperationName(), {},
                         NamedAttribute("value", value));
}

static Imported importConstant(SourceOp &source) {
  if (failed(source.expectOperands(0)))
    return failure();
  return importValue(source, source.getResultType());
}

static Imported createGather(SourceOp &source, ArrayRef<Size> window) {
  auto dims = source.get<hlo::GatherAttr>("dimension_numbers");
  if (failed(dims))
    return failure();
  NamedAttrList attributes = dims->getFields(source.builder);
  attributes.set("slice_sizes",
                 source.builder.getDenseI64ArrayAttr(getTypicals(window)));
  ValueRange operands = ArrayRef(source.operands).take_front(2);
  RankedTensorType type = source.getResultType();
  if (source.sizes.symbols.empty() && type.hasStaticShape())
    return source.create(GatherOp::getOperationName(), operands, attributes);

  // The verifier finds any fault in the dimensions.
  Sizes shape(type.getRank(), 1), indices = source.getSizes(1);
  for (auto [from, to] : llvm::zip(
           getOtherDimensions(std::ssize(indices), dims->getIndexVectorDim()),
           getOtherDimensions(type.getRank(), dims->getOffsetDims())))
    shape[to] = indices[from];
  for (auto [from, to] : llvm::zip(
           getOtherDimensions(std::ssize(window), dims->getCollapsedSliceDims(),
                              dims->getOperandBatchingDims()),
           dims->getOffsetDims()))
    if (to >= 0 && to < type.getRank())
      shape[to] = window[from];
  return source.createSized(GatherOp::getOperationName(), operands, shape,
                            attributes);
}

static Imported importGather(SourceOp &source) {
  FailureOr<Integers> window = source.getIntegers("slice_sizes");
  if (failed(window) || failed(source.expectOperands(2)))
    return failure();
  return raiseSlicing(source, createGather(source, toSizes(*window)));
}

static Imported importDynamicGather(SourceOp &source) {
  if (failed(source.expectOperands(3)))
    return failure();
  FailureOr<Sizes> window = source.evaluate(
      source.operands[2], source.getSizes(0).size(), "slice sizes");
  return failed(window) ? Imported()
                        : raiseSlicing(source, createGather(source, *window));
}

/// With dynamic shapes, JAX gives a custom call those of its results too.
static Imported forwardOperands(SourceOp &source) {
  if (source.getAttribute("indices_of_shape_operands"))
    return Values(
        ArrayRef(source.operands).take_front(source.op->getNumResults()));
  return source.operands;
}

/// Splats go around it, since the import of some ops needs to see them. In a
/// combiner there is nothing to order.
static Imported importBarrier(SourceOp &source) {
  Values results = source.operands;
  auto tied = llvm::make_filter_range(
      results, [](Value tensor) { return !getSplatElement(tensor); });
  auto places = llvm::to_vector(llvm::make_pointer_range(tied));
  Values operands(tied.begin(), tied.end());
  if (operands.empty() || source.isInCombiner)
    return results;
  auto barrier =
      OptimizationBarrierOp::create(source.builder, source.op->getLoc(),
                                    ValueRange(operands).getTypes(), operands);
  for (auto [place, result] : llvm::zip_equal(places, barrier.getResults()))
    *place = result;
  return results;
}

void accy::stablehlo::addTensorConverters(Converters &converters) {
  auto add = [&](StringRef name, Converter converter) {
    converters[("stablehlo." + name).str()] = std::move(converter);
  };
  add("abs", direct<AbsOp>());
  add("add", direct<AddOp>());
  add("and", direct<AndOp>());
  add("atan2", direct<Atan2Op>());
  add("cbrt", direct<CbrtOp>());
  add("ceil", direct<CeilOp>());
  add("clamp", broadcastScalars<ClampOp>);
  add("compare", importCompare);
  add("convert", direct<ConvertOp>());
  add("cosine", direct<CosOp>());
  add("count_leading_zeros", direct<ClzOp>());
  add("divide", direct<DivOp>());
  add("exponential", direct<ExpOp>());
  add("exponential_minus_one", direct<Expm1Op>());
  add("floor", direct<FloorOp>());
  add("is_finite", direct<IsFiniteOp>());
  add("log", direct<LogOp>());
  add("log_plus_one", direct<Log1pOp>());
  add("logistic", direct<LogisticOp>());
  add("maximum", direct<MaxOp>());
  add("minimum", direct<MinOp>());
  add("multiply", direct<MulOp>());
  add("negate", direct<NegOp>());
  add("not", direct<NotOp>());
  add("or", direct<OrOp>());
  add("popcnt", direct<PopcntOp>());
  add("power", direct<PowOp>());
  add("remainder", direct<RemOp>());
  add("round_nearest_afz", direct<RoundOp>());
  add("round_nearest_even", direct<RoundEvenOp>());
  add("rsqrt", direct<RsqrtOp>());
  add("select", broadcastScalars<SelectOp>);
  add("shift_left", direct<ShiftLeftOp>());
  add("shift_right_arithmetic", direct<ShiftRightArithmeticOp>());
  add("shift_right_logical", direct<ShiftRightLogicalOp>());
  add("sign", direct<SignOp>());
  add("sine", direct<SinOp>());
  add("sqrt", direct<SqrtOp>());
  add("subtract", direct<SubOp>());
  add("tan", direct<TanOp>());
  add("tanh", direct<TanhOp>());
  add("xor", direct<XorOp>());

  add("broadcast_in_dim", direct<BroadcastInDimOp>({"broadcast_dimensions"}));
  add("concatenate", direct<ConcatenateOp>({}, "dimension"));
  add("constant", importConstant);
  add("dynamic_gather", importDynamicGather);
  add("dynamic_slice", direct<DynamicSliceOp>({"slice_sizes"}));
  add("dynamic_update_slice", direct<DynamicUpdateSliceOp>());
  add("gather", importGather);
  add("iota", direct<IotaOp>({}, "iota_dimension"));
  add("pad", direct<PadOp>({"edge_padding_low", "edge_padding_high",
                            "interior_padding"}));
  add("reshape", direct<ReshapeOp>());
  add("reverse", direct<ReverseOp>({"dimensions"}));
  add("slice", direct<SliceOp>({"start_indices", "limit_indices", "strides"}));
  add("transpose", direct<TransposeOp>({"permutation"}));

  add("optimization_barrier", importBarrier);
  converters["sdy.sharding_constraint"] = forwardOperands;
  converters["sdy.reshard"] = forwardOperands;
  converters["@Sharding"] = forwardOperands;
  converters["@LayoutConstraint"] = forwardOperands;
  converters["@mhlo.erf"] = direct<ErfOp>();
  converters["chlo.constant"] = importConstant;
  converters["chlo.erf"] = direct<ErfOp>();
  converters["chlo.erfc"] = direct<ErfcOp>();
  converters["chlo.tan"] = direct<TanOp>();
}

//===- SourceOp.cpp - One StableHLO op on its way to Accy -----------------===//

#include "SourceOp.h"

#include "Accy/Support/AttributeNames.h"

#include "mlir/AsmParser/AsmParser.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Support/DebugStringHelper.h"

using namespace mlir;
using namespace accy;
using namespace accy::stablehlo;

Attribute AttributeBridge::translate(Attribute attribute) {
  if (!attribute)
    return nullptr;
  Dialect &dialect = attribute.getDialect();
  if (isa<hlo::StablehloDialect, hlo::chlo::ChloDialect>(dialect) ||
      (dialect.getNamespace() == "builtin" && !isa<OpaqueAttr>(attribute)))
    return attribute;
  if (!context) {
    DialectRegistry registry;
    hlo::registerDialects(registry);
    context = std::make_unique<MLIRContext>(registry,
                                            MLIRContext::Threading::DISABLED);
  }
  ScopedDiagnosticHandler quiet(context.get(), [](Diagnostic &) {});
  size_t length = 0;
  return parseAttribute(debugString(attribute), context.get(), {}, &length);
}

LogicalResult SourceOp::expectOperands(size_t count, size_t results) const {
  if (operands.size() != count || op->getNumResults() != results)
    return error() << "must have " << count << " operands and " << results
                   << (results == 1 ? " result" : " results");
  return success();
}

Attribute SourceOp::getAttribute(StringRef name) const {
  if (Attribute attribute = op->getAttr(name))
    return attribute;
  for (StringRef holder : {"composite_attributes", "mhlo.attributes",
                           "mhlo.backend_config", "backend_config"})
    if (auto nested = op->getAttrOfType<DictionaryAttr>(holder);
        nested && nested.contains(name))
      return nested.get(name);
  return nullptr;
}

FailureOr<int64_t> SourceOp::getInteger(StringRef name) const {
  if (std::optional<int64_t> value = hlo::readInteger(getAttribute(name)))
    return *value;
  return error() << "needs an integer '" << name << "'";
}

FailureOr<Integers>
SourceOp::getIntegers(StringRef name, std::optional<Integers> fallback) const {
  Attribute attribute = getAttribute(name);
  if (!attribute && fallback)
    return std::move(*fallback);
  if (std::optional<Integers> list = hlo::readIntegers(attribute))
    return std::move(*list);
  return error() << "needs a list of 64-bit integers '" << name << "'";
}

FailureOr<Sizes> SourceOp::evaluate(Value tensor, size_t count,
                                    StringRef what) const {
  RankedTensorType type = getTensorType(tensor);
  if (!type.getElementType().isInteger() ||
      std::cmp_not_equal(type.getNumElements(), count))
    return error() << "needs " << count << " integers as its " << what;
  KnownElements elements = sizes.evaluate(tensor);
  if (elements.size() != count || llvm::is_contained(elements, std::nullopt))
    return error() << "takes its dynamic " << what
                   << " from data, or from arithmetic past the limit; a size "
                      "must follow from the arguments' shapes";
  Sizes known;
  for (const std::optional<Size> &element : elements)
    if (std::abs(known.emplace_back(*element).getTypical()) > kMaxElements)
      return error() << "has " << element->str() << " in its " << what
                     << ", which is past the limit of 2^40";
  return known;
}

FailureOr<Integers> SourceOp::evaluateStatic(Value tensor, size_t count,
                                             StringRef what) const {
  FailureOr<Sizes> known = evaluate(tensor, count, what);
  if (failed(known))
    return failure();
  if (!areConstant(*known))
    return error() << "is not supported with dynamic " << what;
  return getTypicals(*known);
}

FailureOr<Precision> SourceOp::getPrecision() const {
  Attribute config = getAttribute("precision_config");
  if (!config)
    return Precision::Default;
  if (!isa<ArrayAttr>(config))
    return error() << "needs a list 'precision_config'";
  Precision precision = Precision::Default;
  for (Attribute entry : cast<ArrayAttr>(config)) {
    // A composite spells it as a string.
    auto name = dyn_cast<StringAttr>(entry);
    std::optional<hlo::Precision> asked =
        name ? hlo::symbolizePrecision(name)
             : getCase<hlo::PrecisionAttr, hlo::chlo::PrecisionAttr>(entry);
    if (!asked)
      return error() << "has an unknown precision " << entry;
    if (asked == hlo::Precision::HIGHEST)
      precision = Precision::Highest;
    else if (asked == hlo::Precision::HIGH)
      precision = std::max(precision, Precision::Tf32);
  }
  return precision;
}

static Imported createChecked(const SourceOp &source,
                              const OperationState &state,
                              bool hasDeclaredTypes) {
  Operation *created = source.builder.create(state);
  if (failed(source.sizes.complete(created, hasDeclaredTypes)) ||
      failed(verify(created)))
    return failure();
  return Values(created->getResults());
}

Imported SourceOp::createAs(TypeRange types, StringRef name,
                            ValueRange newOperands,
                            ArrayRef<NamedAttribute> attributes,
                            MutableArrayRef<OwnedRegion> regions) const {
  return createChecked(*this,
                       OperationState(op->getLoc(), name, newOperands, types,
                                      attributes, {}, regions),
                       /*hasDeclaredTypes=*/false);
}

Imported SourceOp::create(StringRef name, ValueRange newOperands,
                          ArrayRef<NamedAttribute> attributes,
                          MutableArrayRef<OwnedRegion> regions) const {
  return createChecked(*this,
                       OperationState(op->getLoc(), name, newOperands,
                                      op->getResultTypes(), attributes, {},
                                      regions),
                       /*hasDeclaredTypes=*/true);
}

Imported SourceOp::createSized(StringRef name, ValueRange newOperands,
                               ArrayRef<Size> shape,
                               NamedAttrList attributes) const {
  attributes.set(kShapeAttrName, getSizesAttr(op->getContext(), shape));
  return create(name, newOperands, attributes);
}

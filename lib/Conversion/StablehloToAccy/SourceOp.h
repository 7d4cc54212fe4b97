//===- SourceOp.h - One StableHLO op on its way to Accy -------------------===//

#ifndef ACCY_LIB_CONVERSION_STABLEHLOTOACCY_SOURCEOP_H
#define ACCY_LIB_CONVERSION_STABLEHLOTOACCY_SOURCEOP_H

#include "Accy/Conversion/SizeTracker.h"
#include "Accy/Dialect/Stablehlo/Stablehlo.h"

#include "llvm/ADT/StringMap.h"

namespace accy::stablehlo {

using Values = llvm::SmallVector<mlir::Value>;
using Imported = mlir::FailureOr<Values>;
using Integers = llvm::SmallVector<int64_t>;
using OwnedRegion = std::unique_ptr<mlir::Region>;

/// An embedder's context may hold the real StableHLO in place of Accy's. Its
/// attributes are then parsed again, in a context that has Accy's.
class AttributeBridge {
public:
  /// The result may be of another context, and is null if it does not parse.
  mlir::Attribute translate(mlir::Attribute attribute);

private:
  std::unique_ptr<mlir::MLIRContext> context;
};

enum class RegionRole : uint8_t {
  /// Works on scalars, and gets copies of the constants that it captures.
  Combiner,
  /// Works on tensors, and still uses the values that it captures.
  Body
};

/// An op that nothing may have verified, with its operands already imported.
/// All its types are supported tensors, but those of its results may have `?`.
/// Each method that fails has emitted an error.
struct SourceOp {
  mlir::Operation *op;
  Values operands;
  mlir::OpBuilder &builder;
  SizeTracker &sizes;
  AttributeBridge &bridge;
  bool isInCombiner;
  llvm::function_ref<OwnedRegion(unsigned, RegionRole, llvm::ArrayRef<Sizes>)>
      regionImporter;

  /// Imports the region of that number, as yet unverified. Null on failure.
  /// `arguments` has the sizes for those that its block takes with a `?`.
  OwnedRegion importRegion(unsigned number, RegionRole role,
                           llvm::ArrayRef<Sizes> arguments = {}) const {
    return regionImporter(number, role, arguments);
  }

  mlir::InFlightDiagnostic error() const { return op->emitOpError(); }
  TensorBuilder tensors() const { return {builder, op->getLoc()}; }
  SizedBuilder sized() const { return {builder, op->getLoc(), sizes}; }
  Sizes getSizes(size_t operand) const { return sizes.get(operands[operand]); }
  mlir::RankedTensorType getResultType(unsigned number = 0) const {
    return getTensorType(op->getResult(number));
  }

  mlir::LogicalResult expectOperands(size_t count, size_t results = 1) const;

  /// Also looks where composites and custom calls keep their attributes.
  mlir::Attribute getAttribute(llvm::StringRef name) const;

  mlir::FailureOr<int64_t> getInteger(llvm::StringRef name) const;
  /// Reads an array or a dense tensor, which may be absent if there is a
  /// `fallback`.
  mlir::FailureOr<Integers>
  getIntegers(llvm::StringRef name,
              std::optional<Integers> fallback = std::nullopt) const;

  /// Evaluates a tensor of `count` sizes, which are the op's `what`.
  mlir::FailureOr<Sizes> evaluate(mlir::Value tensor, size_t count,
                                  llvm::StringRef what) const;
  /// The same for amounts that no call may change.
  mlir::FailureOr<Integers> evaluateStatic(mlir::Value tensor, size_t count,
                                           llvm::StringRef what) const;

  /// Reads one of the attributes that Stablehlo.h declares.
  template <typename Attr>
  mlir::FailureOr<Attr> get(llvm::StringRef name) const {
    if (auto attribute = llvm::dyn_cast_if_present<Attr>(
            bridge.translate(getAttribute(name))))
      return attribute;
    return error() << "needs a #" << Attr::name << " as '" << name << "'";
  }

  /// The fields of dimension numbers, which Accy's ops name alike.
  template <typename Attr>
  mlir::FailureOr<mlir::NamedAttrList> getFields(llvm::StringRef name) const {
    mlir::FailureOr<Attr> attribute = get<Attr>(name);
    if (failed(attribute))
      return mlir::failure();
    return attribute->getFields(builder);
  }

  /// The case of an enum that StableHLO and CHLO both have.
  template <typename Attr, typename ChloAttr>
  auto getCase(mlir::Attribute attribute) const
      -> std::optional<decltype(Attr().getValue())> {
    attribute = bridge.translate(attribute);
    if (auto own = llvm::dyn_cast_if_present<Attr>(attribute))
      return own.getValue();
    if (auto own = llvm::dyn_cast_if_present<ChloAttr>(attribute))
      return own.getValue();
    return std::nullopt;
  }

  /// The `precision` of an op of Accy, from a `precision_config`.
  mlir::FailureOr<Precision> getPrecision() const;

  /// Makes and verifies an Accy op. A size in `types` may be a typical one.
  Imported createAs(mlir::TypeRange types, llvm::StringRef name,
                    mlir::ValueRange newOperands,
                    llvm::ArrayRef<mlir::NamedAttribute> attributes = {},
                    llvm::MutableArrayRef<OwnedRegion> regions = {}) const;
  /// The same, with this op's result types.
  Imported create(llvm::StringRef name, mlir::ValueRange newOperands,
                  llvm::ArrayRef<mlir::NamedAttribute> attributes = {},
                  llvm::MutableArrayRef<OwnedRegion> regions = {}) const;
  /// The same for an op that must name the sizes of its result.
  Imported createSized(llvm::StringRef name, mlir::ValueRange newOperands,
                       llvm::ArrayRef<Size> shape,
                       mlir::NamedAttrList attributes = {}) const;
};

/// Imports the combiner of an op whose operands are its inputs, `extra` others,
/// and one more for each input. StableHLO lets a combiner work in wider types,
/// so the operands are converted to the results' element types.
OwnedRegion importCombiner(SourceOp &source, size_t extra);

/// Gives the block's argument `order[i]` the place `i`.
void permuteArguments(mlir::Block &block, llvm::ArrayRef<unsigned> order);

/// A constant of the op's `value`, which has this type.
Imported importValue(const SourceOp &source, mlir::Type type);

using Converter = std::function<Imported(SourceOp &)>;
/// By the op's name, or a custom call's by `@` and its target.
using Converters = llvm::StringMap<Converter>;

void addBitConverters(Converters &converters);
void addChloConverters(Converters &converters);
void addCombiningConverters(Converters &converters);
void addControlConverters(Converters &converters);
void addDotConverters(Converters &converters);
void addDynamicConverters(Converters &converters);
void addOrderConverters(Converters &converters);
void addRaggedDotConverters(Converters &converters);
void addRandomConverters(Converters &converters);
void addScanConverters(Converters &converters);
void addTensorConverters(Converters &converters);
void addWindowConverters(Converters &converters);
/// These build on the others, and so come last.
void addShorthandConverters(Converters &converters);

} // namespace accy::stablehlo

#endif // ACCY_LIB_CONVERSION_STABLEHLOTOACCY_SOURCEOP_H

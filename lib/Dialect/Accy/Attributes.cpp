//===- Attributes.cpp - Verifies accy.* attributes of other ops -----------===//

#include "Accy/Dialect/Accy/AccyOps.h"
#include "Accy/Dialect/Accy/Schedule.h"
#include "Accy/Dialect/Accy/Symbolic.h"
#include "Accy/Support/Assertions.h"
#include "Accy/Support/AttributeNames.h"
#include "Accy/Support/Gpu.h"
#include "Accy/Support/Options.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Interfaces/FunctionInterfaces.h"

using namespace mlir;
using namespace accy;

namespace {
/// What an attribute may stand on, as bits.
enum Owner : uint16_t {
  kModule = 1,
  kFunction = 2,
  kKernel = 4,
  kLaunch = 8,
  kArgument = 16,
  kHero = 32,
  kWork = 64,
  kResult = 128,
  kTensorOp = 256,
  kTensorWork = 512,
  kSlot = 1024,
  kTileOp = 2048,
  kLoop = 4096
};

struct Rule {
  StringLiteral name;
  unsigned owners;
  /// Says what is wrong with the value, if anything is.
  std::string (*findFault)(Attribute);
};
} // namespace

template <typename Wanted>
static bool isArrayOf(Attribute value) {
  auto array = dyn_cast<ArrayAttr>(value);
  return array && llvm::all_of(array, llvm::IsaPred<Wanted>);
}

static std::string mustBe(bool holds, const Twine &what) {
  return holds ? "" : ("must be " + what).str();
}

static std::string checkUnit(Attribute value) {
  return mustBe(isa<UnitAttr>(value), "a unit attribute");
}

static std::string checkString(Attribute value) {
  return mustBe(isa<StringAttr>(value), "a string");
}

/// Nothing unless the value is an integer that a signed 64-bit one can stand
/// for.
static std::optional<int64_t> getInteger(Attribute value) {
  auto integer = dyn_cast<IntegerAttr>(value);
  if (!integer || !integer.getType().isSignlessIntOrIndex())
    return std::nullopt;
  return integer.getValue().trySExtValue();
}

template <int64_t Least, int64_t Most = INT32_MAX>
static std::string checkInteger(Attribute value) {
  int64_t number = getInteger(value).value_or(Least - 1);
  return mustBe(number >= Least && number <= Most,
                "an integer from " + Twine(Least) + " to " + Twine(Most));
}

static std::string checkTarget(Attribute value) {
  auto name = dyn_cast<StringAttr>(value);
  if (!name)
    return checkString(value);
  llvm::Error error = lookupGpu(name).takeError();
  return error ? "is an " + llvm::toString(std::move(error)) : "";
}

static std::string checkMath(Attribute value) {
  auto name = dyn_cast<StringAttr>(value);
  return mustBe(name && parseChoice<MathMode>(name), R"("precise" or "fast")");
}

static std::string checkReport(Attribute value) {
  auto sections = dyn_cast<DictionaryAttr>(value);
  return mustBe(sections && llvm::all_of(sections,
                                         [](NamedAttribute section) {
                                           return isArrayOf<DictionaryAttr>(
                                               section.getValue());
                                         }),
                "a dictionary of arrays of dictionaries");
}

static std::string checkResults(Attribute value) {
  return mustBe(isa<DenseI64ArrayAttr>(value), "an array<i64>");
}

static std::string checkRange(Attribute value) {
  auto ends = dyn_cast<DenseI64ArrayAttr>(value);
  return mustBe(ends && ends.size() == 2 && 1 <= ends[0] &&
                    ends[0] <= ends[1] && ends[1] <= kMaxElements,
                "an array<i64> of a least and a greatest positive size");
}

static std::string checkSignature(Attribute value) {
  auto type = dyn_cast<TypeAttr>(value);
  return mustBe(type && isa<FunctionType>(type.getValue()), "a function type");
}

static std::string checkStrings(Attribute value) {
  return mustBe(isArrayOf<StringAttr>(value), "an array of strings");
}

static std::string checkIndexBits(Attribute value) {
  return mustBe(getInteger(value) == 32 || getInteger(value) == 64, "32 or 64");
}

static std::string checkSchedule(Attribute value) {
  llvm::Error error = Schedule::parse(value).takeError();
  return error ? llvm::toString(std::move(error)) : "";
}

static std::string checkTensorMaps(Attribute value) {
  return mustBe(isArrayOf<DictionaryAttr>(value), "an array of dictionaries");
}

static std::string checkSize(Attribute value) {
  return mustBe(readSize(value).has_value(), "a size");
}

static std::string checkSymbol(Attribute value) {
  return mustBe(readSize(value).value_or(0).asSymbol(), "a symbol");
}

static std::string checkSizes(Attribute value) {
  return mustBe(readSizes(value).has_value(), "an array of sizes");
}

static std::string checkSlot(Attribute value) {
  return mustBe(readSizes(value).value_or(Sizes()).size() == 2,
                "an offset and a size");
}

static std::string checkCoverages(Attribute value) {
  return mustBe(readCoverages(value).has_value(), "an array of coverages");
}

static std::string checkRequirements(Attribute value) {
  return mustBe(readRequirements(value).has_value(),
                "an array of dictionaries, each with a size and a message");
}

static std::string checkSymbolicSignature(Attribute value) {
  return mustBe(Signature::read(value).has_value(),
                "a dictionary of arguments, results and requires");
}

static constexpr Rule kRules[] = {
    {kTargetAttrName, kModule, checkTarget},
    {kMathAttrName, kModule, checkMath},
    {kReportAttrName, kModule, checkReport},
    {kStageAttrName, kModule, checkString},
    {kPreparedAttrName, kModule, checkUnit},
    {kArgumentNamesAttrName, kModule, checkStrings},
    {kResultNamesAttrName, kModule, checkStrings},
    {kNameAttrName, kArgument | kResult, checkString},
    {kWritableAttrName, kArgument, checkUnit},
    {kDonatedAttrName, kArgument, checkUnit},
    {kHoldsResultAttrName, kArgument, checkInteger<0>},
    {kArgumentCountAttrName, kFunction, checkInteger<0>},
    {kPackedAttrName, kFunction, checkSignature},
    {kAssertionsAttrName, kFunction, checkStrings},
    {kResultsAttrName, kFunction, checkResults},
    {kFormerWorkAttrName, kHero, checkString},
    {kSharedBytesAttrName, kKernel, checkInteger<0>},
    {kMinBlocksAttrName, kKernel, checkInteger<0, 32>},
    {kIndexBitsAttrName, kKernel, checkIndexBits},
    {kMaxBlocksAttrName, kKernel | kLaunch, checkInteger<1>},
    {kScheduleAttrName, kKernel, checkSchedule},
    {kKindAttrName, kKernel | kLaunch, checkString},
    {kJoinsNextAttrName, kLaunch | kWork, checkUnit},
    {kDependentAttrName, kLaunch, checkUnit},
    {kTensorMapsAttrName, kLaunch, checkTensorMaps},
    {kShapeAttrName, kArgument | kTensorOp, checkSizes},
    {kStartsAttrName, kTensorOp, checkSizes},
    {kValueAttrName, kArgument, checkSymbol},
    {kRequiresAttrName, kFunction, checkRequirements},
    {kSignatureAttrName, kModule, checkSymbolicSignature},
    {kWithinAttrName, kHero, checkCoverages},
    {kShiftsAttrName, kTensorOp, checkUnit},
    {kReadsAttrName, kTensorOp, checkCoverages},
    {kCoveragesAttrName, kKernel | kWork | kTensorWork | kTileOp,
     checkCoverages},
    {kWhenAttrName, kLaunch | kWork | kTensorWork, checkSize},
    {kKeyRangeAttrName, kWork | kTensorWork, checkRange},
    {kStoresPastAttrName, kHero, checkInteger<0, INT64_MAX>},
    {kFusesPastAttrName, kHero, checkInteger<1, kMaxElements>},
    {kTripsAttrName, kLoop, checkSize},
    {kBlocksAttrName, kKernel | kLaunch, checkSize},
    {kScalarsAttrName, kLaunch, checkSizes},
    {kSlotAttrName, kSlot | kFunction, checkSlot},
    {kMapSizesAttrName, kTileOp, checkSizes},
};

/// The extents that an attribute of coverages must have, where its op says.
static std::optional<SmallVector<int64_t>> getCoveredExtents(Operation *op,
                                                             StringRef name) {
  auto count = [](Type type) {
    auto shaped = dyn_cast<ShapedType>(type);
    return shaped && shaped.hasStaticShape() ? shaped.getNumElements() : 0;
  };
  if (auto kernel = dyn_cast<gpu::GPUFuncOp>(op))
    return llvm::map_to_vector(kernel.getArgumentTypes(), count);
  if (isa<WorkOp>(op))
    return llvm::map_to_vector(op->getOperandTypes(), count);
  if (name == kCoveragesAttrName)
    return std::nullopt;
  return getCombinedExtents(op);
}

static LogicalResult verifyAttribute(Operation *op, unsigned owner,
                                     NamedAttribute attribute) {
  auto refuse = [&] {
    return emitError(op->getLoc(), "'")
           << attribute.getName().getValue() << "' ";
  };
  const Rule *rule = llvm::find_if(kRules, [&](const Rule &each) {
    return each.name == attribute.getName();
  });
  if (rule == std::end(kRules))
    return refuse() << "is no attribute of Accy";
  if (!(rule->owners & owner)) {
    constexpr StringLiteral kOwners[] = {"a module",
                                         "a function",
                                         "a kernel",
                                         "a launch",
                                         "a function's argument",
                                         "a hero",
                                         "a work",
                                         "a result",
                                         "an op of Accy",
                                         "a work",
                                         "a view of the arena",
                                         "an op on tiles",
                                         "a loop"};
    return refuse() << "belongs on "
                    << kOwners[llvm::countr_zero(rule->owners)];
  }
  std::string fault = rule->findFault(attribute.getValue());
  return fault.empty() ? success() : refuse() << fault;
}

/// The verifier of gpu.container_module reads launches and kernels before they
/// are verified, and crashes on malformed ones. Attributes are verified in the
/// order of their names, so this comes first.
static LogicalResult verifyLaunchesAndKernels(Operation *module) {
  auto verify = [](Operation *op) {
    if (!isa<gpu::GPUFuncOp, gpu::LaunchFuncOp>(op))
      return WalkResult::advance();
    return failed(op->getName().verifyInvariants(op)) ? WalkResult::interrupt()
                                                      : WalkResult::skip();
  };
  return failure(module->walk<WalkOrder::PreOrder>(verify).wasInterrupted());
}

LogicalResult AccyDialect::verifyOperationAttribute(Operation *op,
                                                    NamedAttribute attribute) {
  if (attribute.getName() == kTargetAttrName &&
      op->hasAttr(gpu::GPUDialect::getContainerModuleAttrName()) &&
      failed(verifyLaunchesAndKernels(op)))
    return failure();
  unsigned owner = 0;
  if (isa<ModuleOp, gpu::GPUModuleOp>(op))
    owner = kModule;
  else if (isa<gpu::LaunchFuncOp>(op))
    owner = kLaunch;
  else if (isa<FunctionOpInterface>(op))
    owner = op->getParentOfType<gpu::GPUModuleOp>() ? kKernel : kFunction;
  else if (op->hasTrait<Hero>())
    owner = kHero;
  else if (isa<WorkOp>(op) && op->getNumResults() == 0)
    owner = kWork;
  else if (isa<WorkOp>(op))
    owner = kTensorWork;
  else if (op->getName().getStringRef() == "memref.view")
    owner = kSlot;
  else if (op->getName().getDialectNamespace() == "accy_tile")
    owner = kTileOp;
  if (isa<LoopOp>(op) || op->getName().getStringRef() == "scf.for")
    owner |= kLoop;
  if (op->getDialect() == this && !isa<WorkOp>(op))
    owner |= kTensorOp;
  if (failed(verifyAttribute(op, owner, attribute)))
    return failure();

  StringRef name = attribute.getName();
  if (name != kWithinAttrName && name != kCoveragesAttrName)
    return success();
  // Attributes are verified before their op.
  if (failed(op->getName().verifyInvariants(op)))
    return failure();
  auto extents = llvm::map_to_vector(
      readCoverages(attribute.getValue()).value_or(Coverages()),
      std::mem_fn(&Coverage::getExtent));
  std::optional<SmallVector<int64_t>> wanted = getCoveredExtents(op, name);
  if (wanted && extents != *wanted)
    return emitError(op->getLoc(), "'")
           << name << "' must have the extents [" << *wanted << "]";
  return success();
}

LogicalResult AccyDialect::verifyRegionArgAttribute(Operation *op,
                                                    unsigned /*region*/,
                                                    unsigned /*argument*/,
                                                    NamedAttribute attribute) {
  return verifyAttribute(op, kArgument, attribute);
}

LogicalResult
AccyDialect::verifyRegionResultAttribute(Operation *op, unsigned /*region*/,
                                         unsigned /*result*/,
                                         NamedAttribute attribute) {
  return verifyAttribute(op, kResult, attribute);
}

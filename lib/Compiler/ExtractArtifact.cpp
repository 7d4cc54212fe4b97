//===- ExtractArtifact.cpp - The plan and constants of a module -----------===//

#include "Accy/Conversion/Backend.h"
#include "Accy/Dialect/Accy/AccyOps.h"
#include "Accy/Support/Assertions.h"
#include "Accy/Support/AttributeNames.h"
#include "Accy/Support/ModuleTarget.h"
#include "Accy/Target/Passes.h"
#include "Accy/Transforms/Bufferize.h"
#include "Extract.h"
#include "PlanSizes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;
using namespace accy;
using runtime::BufferRef;
using runtime::Step;

/// Little-endian, with a byte for each i1.
static void appendElements(std::string &bytes, DenseElementsAttr elements) {
  static_assert(llvm::endianness::native == llvm::endianness::little);
  if (elements.getElementType().isInteger(1)) {
    for (bool element : elements.getValues<bool>())
      bytes.push_back(static_cast<char>(element));
    return;
  }
  ArrayRef<char> raw = elements.getRawData();
  int64_t copies = elements.isSplat() ? elements.getNumElements() : 1;
  for (int64_t i = 0; i < copies; ++i)
    bytes.append(raw.data(), raw.size());
}

static runtime::TensorType getTensorType(Type shaped) {
  auto type = cast<ShapedType>(shaped);
  std::string name;
  llvm::raw_string_ostream(name) << type.getElementType();
  return {runtime::parseDType(name).value_or(runtime::DType()),
          type.getShape().vec()};
}

/// What is missing from `fields` is left for the plan's verifier to refuse.
static std::optional<runtime::TensorMap>
getTensorMap(Attribute description, ArrayRef<BufferRef> operands,
             const runtime::Plan &plan) {
  auto fields = dyn_cast<DictionaryAttr>(description);
  if (!fields)
    return std::nullopt;
  auto integer = [&](StringRef key) {
    auto value = fields.getAs<IntegerAttr>(key);
    return value ? value.getValue().trySExtValue().value_or(-1) : -1;
  };
  auto expressions = [&](StringRef key) {
    return getExpressions(plan, readSizes(fields.get(key)).value_or(Sizes()));
  };
  auto integers = [&](StringRef key) {
    auto values = fields.getAs<DenseI64ArrayAttr>(key);
    return values ? values.asArrayRef().vec()
                  : std::vector<int64_t>(expressions(key).size());
  };
  auto operand = static_cast<size_t>(integer("buffer"));
  if (operand >= operands.size())
    return std::nullopt;
  return runtime::TensorMap{.buffer = operands[operand],
                            .offset = integer("offset"),
                            .elementBytes = integer("element_bytes"),
                            .sizes = integers("sizes"),
                            .strides = integers("strides"),
                            .box = integers("box"),
                            .swizzle = integer("swizzle"),
                            .roundsToTf32 = fields.contains("rounds_to_tf32"),
                            .sizesAtLaunch = expressions("sizes"),
                            .stridesAtLaunch = expressions("strides")};
}

/// A kernel with roles is built to have a multiprocessor to itself.
static std::array<runtime::Expression, 3> getGrid(runtime::Expression blocks,
                                                  bool isPersistent) {
  using Kind = runtime::Expression::Kind;
  runtime::Expression one{Kind::Constant, 1};
  if (isPersistent)
    blocks = {.kind = Kind::Min, .operands = {blocks, {Kind::Multiprocessors}}};
  return {blocks, one, one};
}

namespace {

/// Since IR can be edited between stages, nothing here is taken on trust.
class Extractor {
public:
  Extractor(ModuleOp module, runtime::Artifact &artifact)
      : symbols(module), artifact(artifact), plan(artifact.plan) {}

  LogicalResult read(func::FuncOp function) {
    if (failed(readSignature(function)) || failed(readSymbols(function)))
      return failure();
    runtime::Steps steps;
    if (failed(read(function.front(), steps)))
      return failure();
    if (llvm::any_of(steps, [](const Step &step) {
          return step.kind != Step::Kind::Launch;
        }))
      plan.steps = std::move(steps);
    return success();
  }

private:
  LogicalResult read(Block &block, runtime::Steps &steps) {
    for (Operation &op : block) {
      if (isa<gpu::LaunchFuncOp>(op))
        steps.push_back({Step::Kind::Launch, std::ssize(plan.launches)});
      LogicalResult result =
          llvm::TypeSwitch<Operation *, LogicalResult>(&op)
              .Case<gpu::LaunchFuncOp, memref::ViewOp, memref::GetGlobalOp,
                    StorageOp>([&](auto known) { return read(known); })
              .Case<scf::ForOp, scf::WhileOp, scf::IndexSwitchOp>(
                  [&](auto flow) { return read(flow, steps.emplace_back()); })
              // These count only where a loop or a branch uses them.
              .Case<arith::ConstantOp, arith::IndexCastOp, memref::LoadOp,
                    func::ReturnOp, scf::YieldOp, scf::ConditionOp>(
                  [](auto) { return success(); })
              .Default([](Operation *other) {
                return emitError(other->getLoc())
                       << "'" << other->getName() << "' is not part of a plan";
              });
      if (failed(result))
        return failure();
    }
    return success();
  }

  LogicalResult readBlocks(ArrayRef<Region *> regions, Step &step) {
    return success(llvm::all_of(regions, [&](Region *region) {
      return succeeded(read(region->front(), step.blocks.emplace_back()));
    }));
  }

  /// The plan reads the buffer when `user` runs, so no launch may come between.
  LogicalResult readSteering(Value value, unsigned bits, Operation *user,
                             Step &step) {
    auto load = value ? value.getDefiningOp<memref::LoadOp>() : nullptr;
    Operation *next = load ? load->getNextNode() : nullptr;
    while (next && next != user && isMemoryEffectFree(next))
      next = next->getNextNode();
    if (next != user || !load.getIndices().empty() ||
        !value.getType().isInteger(bits) || !buffers.contains(load.getMemref()))
      return user->emitOpError("must be steered by the i")
             << bits << " of a buffer of rank 0 that is loaded just before";
    step.buffer = buffers.at(load.getMemref());
    return success();
  }

  LogicalResult read(scf::ForOp loop, Step &step) {
    std::optional<APInt> trips = loop.getStaticTripCount();
    if (!trips || !trips->isIntN(63))
      return loop.emitOpError("must have constant bounds");
    step = {Step::Kind::Repeat, static_cast<int64_t>(trips->getZExtValue())};
    if (std::optional<Size> own = readSize(loop->getAttr(kTripsAttrName)))
      step.numberAtLaunch = getExpression(plan, *own);
    return readBlocks(&loop.getRegion(), step);
  }

  LogicalResult read(scf::WhileOp loop, Step &step) {
    step.kind = Step::Kind::While;
    scf::ConditionOp condition = loop.getConditionOp();
    return failure(
        failed(readBlocks({&loop.getBefore(), &loop.getAfter()}, step)) ||
        failed(readSteering(condition.getCondition(), 1, condition, step)));
  }

  LogicalResult read(scf::IndexSwitchOp choice, Step &step) {
    step.kind = Step::Kind::Case;
    if (!llvm::equal(choice.getCases(),
                     llvm::seq<int64_t>(choice.getNumCases())))
      return choice.emitOpError("must number its cases from 0");
    auto regions = to_vector(llvm::make_pointer_range(choice.getCaseRegions()));
    regions.push_back(&choice.getDefaultRegion());
    auto cast = choice.getArg().getDefiningOp<arith::IndexCastOp>();
    return failure(
        failed(readSteering(cast ? cast.getIn() : Value(), 32, choice, step)) ||
        failed(readBlocks(regions, step)));
  }

  LogicalResult readSignature(func::FuncOp function) {
    auto count = function->getAttrOfType<IntegerAttr>(kArgumentCountAttrName);
    auto results = function->getAttrOfType<DenseI64ArrayAttr>(kResultsAttrName);
    auto malformed = [&] {
      return emitError(function.getLoc(),
                       "the signature is not one that accy-bufferize writes");
    };
    if (!count || !results || !function.getBody().hasOneBlock() ||
        count.getValue().uge(function.getNumArguments()) ||
        !llvm::all_of(function.getArgumentTypes(), isSupportedBuffer))
      return malformed();

    size_t argumentCount = count.getValue().getZExtValue();
    arena = function.getArguments().back();
    plan.arenaBytes = cast<MemRefType>(arena.getType()).getNumElements();
    for (Value argument : function.getArguments().take_front(argumentCount)) {
      buffers[argument] = {BufferRef::Kind::Argument, plan.arguments.size()};
      if (function.getArgAttr(plan.arguments.size(), kDonatedAttrName))
        plan.donatedArguments.push_back(plan.arguments.size());
      plan.arguments.push_back(getTensorType(argument.getType()));
    }
    for (size_t parameter : results.asArrayRef()) {
      if (parameter >= function.getNumArguments() - 1)
        return malformed();
      Value buffer = function.getArgument(parameter);
      BufferRef reference{BufferRef::Kind::Result, plan.results.size()};
      runtime::PlanResult &result = plan.results.emplace_back();
      result.type = getTensorType(buffer.getType());
      if (parameter < argumentCount)
        result.aliases = parameter;
      else if (!buffers.try_emplace(buffer, reference).second)
        return malformed();
    }
    auto packed = function->getAttrOfType<TypeAttr>(kPackedAttrName);
    if (packed && !declareNibbles(cast<FunctionType>(packed.getValue())))
      return emitError(function.getLoc(), "the signature does not match ")
             << kPackedAttrName;
    auto messages = function->getAttrOfType<ArrayAttr>(kAssertionsAttrName);
    if (!messages)
      return success();
    if (results.empty() ||
        plan.results.back().type != runtime::TensorType{runtime::DType::I32})
      return emitError(function.getLoc(), "with ")
             << kAssertionsAttrName
             << ", the last result must be a tensor<i32>";
    hideFlag(function.getArgument(results.asArrayRef().back()), messages);
    return success();
  }

  LogicalResult readSymbols(func::FuncOp function) {
    std::optional<Signature> signature = Signature::find(function);
    if (!signature)
      return success();
    std::optional<Sizes> whole = readSizes(function->getAttr(kSlotAttrName));
    if (!whole || failed(addSignature(plan, *signature)))
      return emitError(function.getLoc(), "the function does not match ")
             << kSignatureAttrName;
    if (!plan.isSymbolic())
      return success();
    // The one slot so far is the flag of assertions.
    Size bytes = whole->back();
    for (const runtime::ByteRange &flag : plan.slots) {
      addSlot(bytes, flag.bytes);
      bytes = bytes + flag.bytes;
    }
    plan.arenaBytesAtLaunch = getExpression(plan, bytes);
    return success();
  }

  void addSlot(const Size &offset, const Size &bytes) {
    plan.slotsAtLaunch.push_back(
        {getExpression(plan, offset), getExpression(plan, bytes)});
  }

  /// Callers know nothing of the flag, so it goes behind the arena's slots.
  void hideFlag(Value buffer, ArrayAttr messages) {
    BufferRef &flag = buffers[buffer];
    if (!plan.results.back().aliases) {
      runtime::ByteRange slot{static_cast<int64_t>(llvm::alignTo(
                                  plan.arenaBytes, runtime::kRangeAlignment)),
                              sizeof(int32_t)};
      flag = {BufferRef::Kind::Slot, plan.slots.size()};
      plan.slots.push_back(slot);
      plan.arenaBytes = slot.offset + slot.bytes;
    }
    plan.results.pop_back();
    plan.assertions = {flag};
    for (StringRef message : messages.getAsValueRange<StringAttr>())
      plan.assertions->messages.push_back(message.str());
  }

  bool declareNibbles(FunctionType declared) {
    auto declare = [](Type type, runtime::TensorType &stored) {
      auto tensor = dyn_cast<RankedTensorType>(type);
      if (!tensor || !tensor.getElementType().isInteger(4))
        return true;
      int64_t bytes = stored.getBytes();
      stored = getTensorType(tensor);
      return tensor.hasStaticShape() && stored.getBytes() == bytes;
    };
    return std::ranges::equal(declared.getInputs(), plan.arguments, declare) &&
           std::ranges::equal(declared.getResults(), plan.results,
                              [&](Type type, runtime::PlanResult &result) {
                                return declare(type, result.type);
                              });
  }

  LogicalResult read(memref::ViewOp view) {
    std::optional<int64_t> offset = getConstantIntValue(view.getByteShift());
    if (view.getSource() != arena || !offset ||
        !isSupportedBuffer(view.getType()))
      return view.emitOpError("must be a constant part of the arena");
    buffers[view] = {BufferRef::Kind::Slot, plan.slots.size()};
    plan.slots.push_back({*offset, getBufferBytes(view.getType())});
    if (std::optional<Sizes> slot = readSizes(view->getAttr(kSlotAttrName));
        slot && plan.isSymbolic())
      addSlot((*slot)[0], (*slot)[1]);
    return success();
  }

  LogicalResult read(memref::GetGlobalOp use) {
    auto global = symbols.lookup<memref::GlobalOp>(use.getName());
    auto elements = dyn_cast_if_present<DenseElementsAttr>(
        global ? global.getInitialValueAttr() : Attribute());
    if (!elements || !isSupportedBuffer(use.getType()))
      return use.emitOpError("must name a dense constant");
    auto [entry, isNew] = constants.try_emplace(global, plan.constants.size());
    buffers[use] = {BufferRef::Kind::Constant, entry->second};
    if (!isNew)
      return success();
    std::string &bytes = artifact.constants;
    bytes.resize(llvm::alignTo(bytes.size(), runtime::kRangeAlignment));
    runtime::ByteRange range{static_cast<int64_t>(bytes.size()),
                             getBufferBytes(use.getType())};
    appendElements(bytes, elements);
    bytes.resize(range.offset + range.bytes);
    plan.constants.push_back(range);
    return success();
  }

  LogicalResult read(StorageOp storage) {
    if (auto found = buffers.find(storage.getBuffer());
        found != buffers.end()) {
      BufferRef reference = found->second;
      buffers[storage] = reference;
    }
    return success();
  }

  LogicalResult read(gpu::LaunchFuncOp op) {
    runtime::Launch &launch = plan.launches.emplace_back();
    launch.kernel = op.getKernelName().str();
    if (auto kind = op->getAttrOfType<StringAttr>(kKindAttrName))
      launch.kind = kind.str();
    launch.isDependent = op->hasAttr(kDependentAttrName);
    // The plan's verifier refuses -1.
    auto size = [](Value value) {
      return value ? getConstantIntValue(value).value_or(-1) : 0;
    };
    launch.grid = {size(op.getGridSizeX()), size(op.getGridSizeY()),
                   size(op.getGridSizeZ())};
    if (auto most = op->getAttrOfType<IntegerAttr>(kMaxBlocksAttrName)) {
      if (launch.grid[1] != 1 || launch.grid[2] != 1 ||
          most.getValue().ult(launch.grid[0]))
        return op.emitOpError("has more blocks than its kernel allows");
      launch.gridAtLaunch = getGrid(
          getExpression(plan, most.getValue().trySExtValue().value_or(-1)),
          /*isPersistent=*/true);
    }
    if (std::optional<Size> blocks = readSize(op->getAttr(kBlocksAttrName)))
      launch.gridAtLaunch = getGrid(getExpression(plan, *blocks),
                                    op->hasAttr(kMaxBlocksAttrName));
    if (std::optional<Size> when = readSize(op->getAttr(kWhenAttrName)))
      launch.when = getExpression(plan, *when);
    launch.scalars = getExpressions(
        plan, readSizes(op->getAttr(kScalarsAttrName)).value_or(Sizes()));
    launch.block = {size(op.getBlockSizeX()), size(op.getBlockSizeY()),
                    size(op.getBlockSizeZ())};
    launch.sharedBytes = size(op.getDynamicSharedMemorySize());
    for (Value operand : op.getKernelOperands()) {
      auto found = buffers.find(operand);
      if (found == buffers.end())
        return op.emitOpError("must take only arguments, results, views of "
                              "the arena and constants");
      launch.arguments.push_back(found->second);
    }
    auto maps = op->getAttrOfType<ArrayAttr>(kTensorMapsAttrName);
    for (Attribute description :
         maps ? maps.getValue() : ArrayRef<Attribute>()) {
      std::optional<runtime::TensorMap> map =
          getTensorMap(description, launch.arguments, plan);
      if (!map)
        return op.emitOpError("has a tensor map of none of its operands");
      launch.tensorMaps.push_back(std::move(*map));
    }
    return success();
  }

  SymbolTable symbols;
  runtime::Artifact &artifact;
  runtime::Plan &plan;
  Value arena;
  DenseMap<Value, BufferRef> buffers;
  DenseMap<Operation *, size_t> constants;
};

} // namespace

static std::vector<std::string> getNames(ModuleOp module, StringRef key,
                                         size_t count) {
  std::vector<std::string> names;
  if (auto all = module->getAttrOfType<ArrayAttr>(key)) {
    for (StringRef name : all.getAsValueRange<StringAttr>())
      names.push_back(name.str());
    names.resize(count);
  }
  return names;
}

FailureOr<runtime::Artifact> accy::extractArtifact(ModuleOp module) {
  const Gpu *gpu = getTarget(module);
  if (!gpu)
    return failure();
  std::optional<StringRef> ptx = getEmittedPtx(module);
  auto functions = module.getOps<func::FuncOp>();
  if (!ptx || !llvm::hasSingleElement(functions))
    return emitError(module.getLoc(), "expected one function and its PTX");

  runtime::Artifact artifact;
  artifact.ptx = ptx->str();
  // Growing would hold the constants twice for a moment.
  size_t constantBytes = 0;
  for (auto global : module.getOps<memref::GlobalOp>())
    if (auto elements = dyn_cast_if_present<DenseElementsAttr>(
            global.getInitialValueAttr()))
      constantBytes += elements.getRawData().size() + runtime::kRangeAlignment;
  artifact.constants.reserve(constantBytes);
  artifact.plan.target = gpu->name.str();
  if (failed(Extractor(module, artifact).read(*functions.begin())))
    return failure();
  runtime::Plan &plan = artifact.plan;
  plan.entry = (*functions.begin()).getName().str();
  plan.argumentNames =
      getNames(module, kArgumentNamesAttrName, plan.arguments.size());
  plan.resultNames =
      getNames(module, kResultNamesAttrName, plan.results.size());
  runtime::Status status = plan.isSymbolic()
                               ? fillTypicalValues(plan, gpu->multiprocessors)
                               : runtime::Status();
  if (status)
    status = runtime::verifyArtifact(artifact);
  if (!status)
    return emitError(module.getLoc(), status.error().message);
  return artifact;
}

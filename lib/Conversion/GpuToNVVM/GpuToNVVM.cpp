//===- GpuToNVVM.cpp - Kernels to the LLVM dialect ------------------------===//

#include "Accy/Conversion/Atomics.h"
#include "Accy/Conversion/Backend.h"
#include "Accy/Dialect/Accy/AccyOps.h"
#include "Accy/Dialect/Tile/TileOps.h"
#include "Accy/Support/AttributeNames.h"
#include "Accy/Support/Gpu.h"
#include "Accy/Support/Grid.h"
#include "Patterns.h"

#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/NVVMToLLVM/NVVMToLLVM.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Conversion/UBToLLVM/UBToLLVM.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVM.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Transforms/DialectConversion.h"

#include <map>

using namespace mlir;

namespace accy {
#define GEN_PASS_DEF_CONVERTACCYGPUTONVVMPASS
#include "Accy/Conversion/Backend.h.inc"
} // namespace accy

using namespace accy;

/// Enough for the widest swizzle of a TMA tile.
static constexpr unsigned kSharedAlignment = 1024;

static int64_t getInteger(Operation *op, StringRef name, int64_t otherwise) {
  auto attr = op->getAttrOfType<IntegerAttr>(name);
  return attr ? attr.getValue().getSExtValue() : otherwise;
}

static int64_t getIndexBits(gpu::GPUFuncOp kernel) {
  return getInteger(kernel, kIndexBitsAttrName, 64);
}

/// Ops that LLVM would approximate, round twice or fail to select.
static bool needsLowerMath(Operation *op) {
  if (isa<math::MathDialect>(op->getDialect()))
    return !isa<math::AbsFOp, math::AbsIOp, math::CeilOp, math::CopySignOp,
                math::CountLeadingZerosOp, math::CountTrailingZerosOp,
                math::CtPopOp, math::FloorOp, math::FmaOp, math::IsFiniteOp,
                math::IsNaNOp, math::RoundEvenOp, math::SqrtOp, math::TruncOp>(
        op);
  auto isFp8 = [](Type type) { return getElementTypeOrSelf(type).isFloat(8); };
  if (isa<arith::ArithDialect>(op->getDialect()) &&
      !isa<arith::BitcastOp, arith::SelectOp, arith::ConstantOp>(op) &&
      (llvm::any_of(op->getOperandTypes(), isFp8) ||
       llvm::any_of(op->getResultTypes(), isFp8)))
    return true;
  return isa<arith::RemFOp>(op);
}

/// Whether a thread can hold the type, or a kernel address it.
static bool isThreadType(Type type) {
  constexpr int64_t kMaxVectorElements = 256;
  constexpr unsigned kMaxIntegerBits = 128;
  if (auto buffer = dyn_cast<MemRefType>(type))
    return getPointerType(buffer) && isThreadType(buffer.getElementType());
  if (auto vector = dyn_cast<VectorType>(type))
    return vector.getRank() == 1 && !vector.isScalable() &&
           vector.getNumElements() <= kMaxVectorElements &&
           isThreadType(vector.getElementType());
  if (auto integer = dyn_cast<IntegerType>(type))
    return integer.getWidth() > 0 && integer.getWidth() <= kMaxIntegerBits;
  if (isa<FloatType>(type))
    return isSupportedElementType(type);
  return type.isIndex() || LLVM::isCompatibleOuterType(type);
}

static LogicalResult verifyThreadOp(Operation *op) {
  if (op->getName().getDialectNamespace() == "accy_tile" &&
      !isa<tile::TmaLoadOp, tile::TmaStoreOp>(op))
    return op->emitOpError("works on tiles; run accy-lower-tiles first");
  for (Type type : op->getResultTypes())
    if (!isThreadType(type))
      return op->emitOpError("gives ")
             << type << ", which a thread cannot hold";
  if (op->getDialect() && needsLowerMath(op))
    return op->emitOpError("has no instruction; accy-lower-math lowers it, "
                           "if it is on scalars");
  return success();
}

static LogicalResult verifyKernel(gpu::GPUFuncOp kernel) {
  if (!kernel.isKernel() || !kernel.getKnownBlockSize() ||
      !getLargestGrid(kernel) ||
      kernel.getNumArguments() != kernel.front().getNumArguments())
    return kernel.emitOpError("must be a kernel with known block and grid "
                              "sizes, and no memory attributions");
  ArrayRef<int32_t> block = kernel.getKnownBlockSizeAttr();
  if (*llvm::min_element(getLargestGrid(kernel).asArrayRef()) <= 0 ||
      *llvm::min_element(block) <= 0 ||
      1.0 * block[0] * block[1] * block[2] > kMaxThreadsPerBlock)
    return emitError(kernel.getLoc(), "a kernel's known sizes are positive, "
                                      "and within the limit of ")
           << kMaxThreadsPerBlock << " threads in a block";
  int64_t indexBits = getIndexBits(kernel);
  if (indexBits != 32 && indexBits != 64)
    return kernel.emitOpError() << kIndexBitsAttrName << " must be 32 or 64";
  for (auto [i, type] : llvm::enumerate(kernel.getArgumentTypes())) {
    auto buffer = dyn_cast<MemRefType>(type);
    if (!buffer || !buffer.hasStaticShape() || !isThreadType(buffer))
      return kernel.emitOpError()
             << "argument " << i
             << " must be a static rank-1 memref of a supported element type";
    if (buffer.getNumElements() > llvm::maxIntN(indexBits))
      return kernel.emitOpError()
             << "argument " << i << " is too large for a 32-bit index";
  }
  WalkResult result = kernel.getBody().walk<WalkOrder::PreOrder>(
      [](Operation *op) { return WalkResult(verifyThreadOp(op)); });
  return failure(result.wasInterrupted());
}

/// Lets LLVM drop guards and signs that the launch shape makes needless.
static void boundIds(gpu::GPUFuncOp kernel) {
  Builder builder(kernel);
  auto bound = [&](auto op, DenseI32ArrayAttr sizes) {
    op.setUpperBoundAttr(
        builder.getIndexAttr(sizes[static_cast<size_t>(op.getDimension())]));
  };
  kernel.walk([&](Operation *op) {
    if (auto thread = dyn_cast<gpu::ThreadIdOp>(op))
      bound(thread, kernel.getKnownBlockSizeAttr());
    else if (auto block = dyn_cast<gpu::BlockIdOp>(op))
      bound(block, getLargestGrid(kernel));
  });
}

/// Moves the body into an llvm.func whose parameters are pointers.
static LLVM::LLVMFuncOp convertSignature(gpu::GPUFuncOp kernel) {
  ImplicitLocOpBuilder b(kernel.getLoc(), kernel);
  auto pointers = llvm::map_to_vector(kernel.getArgumentTypes(), [](Type type) {
    return getPointerType(cast<MemRefType>(type));
  });
  auto function = LLVM::LLVMFuncOp::create(
      b, kernel.getName(),
      LLVM::LLVMFunctionType::get(b.getType<LLVM::LLVMVoidType>(), pointers));
  function->setAttr(gpu::GPUDialect::getKernelFuncAttrName(), b.getUnitAttr());
  function->setAttr(NVVM::NVVMDialect::getKernelFuncAttrName(),
                    b.getUnitAttr());
  function->setAttr(NVVM::NVVMDialect::getReqntidAttrName(),
                    kernel.getKnownBlockSizeAttr());
  if (int64_t blocks = getInteger(kernel, kMinBlocksAttrName, 0))
    function->setAttr(NVVM::NVVMDialect::getMinctasmAttrName(),
                      b.getI32IntegerAttr(static_cast<int32_t>(blocks)));

  function.getBody().takeBody(kernel.getBody());
  b.setInsertionPointToStart(&function.front());
  SmallVector<DictionaryAttr> attributes;
  for (auto [i, argument] : llvm::enumerate(function.front().getArguments())) {
    Type buffer = argument.getType();
    argument.setType(pointers[i]);
    auto cast = UnrealizedConversionCastOp::create(b, buffer, argument);
    argument.replaceAllUsesExcept(cast.getResult(0), cast);

    NamedAttrList list;
    list.set(LLVM::LLVMDialect::getAlignAttrName(),
             b.getI64IntegerAttr(kVectorBytes));
    // These two give ld.global.nc. What is written is not noalias, since other
    // threads reach it, and LLVM would move its accesses across barriers.
    if (kernel.getArgAttr(i, LLVM::LLVMDialect::getReadonlyAttrName())) {
      list.set(LLVM::LLVMDialect::getReadonlyAttrName(), b.getUnitAttr());
      list.set(LLVM::LLVMDialect::getNoAliasAttrName(), b.getUnitAttr());
    }
    attributes.push_back(list.getDictionary(b.getContext()));
  }
  function.setAllArgAttrs(attributes);
  kernel.erase();
  return function;
}

/// An external array is the only way to name dynamic shared memory.
static void declareSharedMemory(gpu::GPUModuleOp kernels) {
  WalkResult search = kernels.walk(
      [](gpu::DynamicSharedMemoryOp) { return WalkResult::interrupt(); });
  if (!search.wasInterrupted())
    return;
  auto b = OpBuilder::atBlockBegin(kernels.getBody());
  LLVM::GlobalOp::create(
      b, kernels.getLoc(), LLVM::LLVMArrayType::get(b.getI8Type(), 0),
      /*isConstant=*/false, LLVM::Linkage::External, kSharedMemoryName,
      /*value=*/Attribute(), kSharedAlignment,
      static_cast<unsigned>(NVVM::NVVMMemorySpace::Shared));
}

static LowerToLLVMOptions getOptions(MLIRContext *context, unsigned indexBits) {
  LowerToLLVMOptions options(context);
  options.overrideIndexBitwidth(indexBits);
  return options;
}

namespace {

/// Converts the bodies of kernels that have one width of index.
class BodyConverter {
public:
  BodyConverter(MLIRContext *context, unsigned indexBits)
      : types(context, getOptions(context, indexBits)), unstructured(*context),
        lowered(*context) {
    types.addConversion([](MemRefType type) { return getPointerType(type); });

    RewritePatternSet structure(context);
    populateSCFToControlFlowConversionPatterns(structure);
    arith::populateCeilFloorDivExpandOpsPatterns(structure);
    structurePatterns = std::move(structure);
    unstructured.addIllegalDialect<scf::SCFDialect>();
    unstructured.addIllegalOp<arith::CeilDivSIOp, arith::CeilDivUIOp,
                              arith::FloorDivSIOp>();
    unstructured.markUnknownOpDynamicallyLegal(
        [](Operation *) { return true; });

    RewritePatternSet rest(context);
    populateMemoryPatterns(types, rest);
    populateThreadPatterns(types, rest);
    arith::populateArithToLLVMConversionPatterns(types, rest);
    cf::populateControlFlowToLLVMConversionPatterns(types, rest);
    populateMathToLLVMConversionPatterns(types, rest);
    populateVectorToLLVMConversionPatterns(types, rest);
    ub::populateUBToLLVMConversionPatterns(types, rest);
    populateNVVMToLLVMConversionPatterns(rest);
    llvmPatterns = std::move(rest);
    lowered.addLegalDialect<LLVM::LLVMDialect>();
    lowered.addDynamicallyLegalDialect<NVVM::NVVMDialect>([](Operation *op) {
      auto inlined = dyn_cast<NVVM::BasicPtxBuilderInterface>(op);
      return !inlined || inlined.hasIntrinsic();
    });
    lowered.addLegalOp<UnrealizedConversionCastOp>();
  }

  LogicalResult convert(LLVM::LLVMFuncOp function) const {
    ConversionConfig config;
    config.allowPatternRollback = false;
    if (failed(applyPartialConversion(function, unstructured, structurePatterns,
                                      config)) ||
        failed(applyFullConversion(function, lowered, llvmPatterns, config)))
      return failure();
    SmallVector<UnrealizedConversionCastOp> casts, remaining;
    function.walk([&](UnrealizedConversionCastOp op) { casts.push_back(op); });
    reconcileUnrealizedCasts(casts, &remaining);
    if (!remaining.empty())
      return remaining.front().emitOpError("has no lowering to LLVM");
    return success();
  }

private:
  LLVMTypeConverter types;
  ConversionTarget unstructured, lowered;
  FrozenRewritePatternSet structurePatterns, llvmPatterns;
};

struct ConvertAccyGpuToNVVMPass
    : accy::impl::ConvertAccyGpuToNVVMPassBase<ConvertAccyGpuToNVVMPass> {
  void runOnOperation() override {
    if (failed(convert(getOperation())))
      signalPassFailure();
  }

  static LogicalResult convert(ModuleOp module) {
    SmallVector<gpu::GPUFuncOp> kernels;
    for (auto container : module.getOps<gpu::GPUModuleOp>()) {
      declareSharedMemory(container);
      llvm::append_range(kernels, container.getOps<gpu::GPUFuncOp>());
    }
    DenseMap<Operation *, ArrayAttr> tensorMaps, sizes;
    for (gpu::GPUFuncOp kernel : kernels) {
      if (failed(verifyKernel(kernel)))
        return failure();
      FailureOr<ArrayAttr> maps = collectTensorMaps(kernel);
      if (failed(maps))
        return failure();
      tensorMaps[kernel] = *maps;
      sizes[kernel] = collectSizes(kernel, getIndexBits(kernel));
    }

    SymbolTableCollection symbols;
    DenseMap<Attribute, Value> constants;
    WalkResult launches = module.walk([&](gpu::LaunchFuncOp launch) {
      auto kernel = symbols.lookupSymbolIn<gpu::GPUFuncOp>(
          module, launch.getKernelAttr());
      if (!tensorMaps.contains(kernel))
        return WalkResult::advance();
      if (ArrayAttr maps = tensorMaps.at(kernel); !maps.empty())
        launch->setAttr(kTensorMapsAttrName, maps);
      if (ArrayAttr scalars = sizes.at(kernel); !scalars.empty())
        launch->setAttr(kScalarsAttrName, scalars);
      return WalkResult(copyLaunchShape(kernel, launch, constants));
    });
    if (launches.wasInterrupted())
      return failure();

    std::map<int64_t, BodyConverter> converters;
    for (gpu::GPUFuncOp kernel : kernels) {
      int64_t bits = getIndexBits(kernel);
      const BodyConverter &converter =
          converters.try_emplace(bits, module.getContext(), bits).first->second;
      boundIds(kernel);
      if (failed(lowerAtomics(kernel)))
        return failure();
      ArrayAttr maps = tensorMaps.at(kernel), scalars = sizes.at(kernel);
      LLVM::LLVMFuncOp function = convertSignature(kernel);
      lowerSizes(function, scalars);
      lowerTensorCopies(function, maps);
      if (failed(converter.convert(function)))
        return failure();
    }
    return success();
  }
};

} // namespace

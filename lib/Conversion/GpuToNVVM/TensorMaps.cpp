//===- TensorMaps.cpp - TMA copies, and the parameters they name ----------===//

#include "Accy/Dialect/Accy/Symbolic.h"
#include "Accy/Dialect/Tile/TileOps.h"
#include "Accy/Support/AttributeNames.h"
#include "Accy/Support/ModuleTarget.h"
#include "Patterns.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

using namespace mlir;
using namespace accy;

static constexpr int64_t kPointerBytes = 8;
static constexpr int64_t kMapBytes = 128;
static constexpr int64_t kMapAlignment = 64;
/// What every driver and every version of PTX accepts.
static constexpr int64_t kMaxParameterBytes = 4096;

/// Calls `visit` on each tma_load and tma_store, which it may erase.
static void walkCopies(Operation *kernel, const auto &visit) {
  kernel->walk([&](Operation *op) {
    if (auto load = dyn_cast<tile::TmaLoadOp>(op))
      visit(load);
    else if (auto store = dyn_cast<tile::TmaStoreOp>(op))
      visit(store);
  });
}

template <typename CopyOp>
static DictionaryAttr describeMap(CopyOp copy, BlockArgument buffer) {
  Builder b(copy.getContext());
  auto type = cast<MemRefType>(copy.getBuffer().getType());
  uint64_t width = llvm::divideCeil(type.getElementTypeBitWidth(), 8);
  // The plan's verifier refuses what is negative or saturated.
  auto toBytes = [&](uint64_t elements) {
    return static_cast<int64_t>(llvm::SaturatingMultiply(elements, width));
  };
  auto strides = llvm::map_to_vector(copy.getStrides().drop_front(), toBytes);
  NamedAttrList fields({
      {"buffer", b.getI64IntegerAttr(buffer.getArgNumber())},
      {"offset", b.getI64IntegerAttr(toBytes(copy.getOffset()))},
      {"element_bytes", b.getI64IntegerAttr(toBytes(1))},
      {"sizes", copy.getSizesAttr()},
      {"strides", b.getDenseI64ArrayAttr(strides)},
      {"box", copy.getBoxAttr()},
      {"swizzle", copy.getSwizzleAttr()},
  });
  if (auto load = dyn_cast<tile::TmaLoadOp>(*copy); load && load.getTf32())
    fields.set("rounds_to_tf32", b.getUnitAttr());
  if (std::optional<Sizes> all = readSizes(copy->getAttr(kMapSizesAttrName));
      all && all->size() == 2 * copy.getSizes().size()) {
    ArrayRef<Size> sizes = ArrayRef(*all).take_front(all->size() / 2);
    auto steps = llvm::map_to_vector(
        ArrayRef(*all).drop_front(sizes.size() + 1),
        [&](const Size &stride) { return stride * toBytes(1); });
    fields.set("sizes", getSizesAttr(b.getContext(), sizes));
    fields.set("strides", getSizesAttr(b.getContext(), steps));
  }
  return fields.getDictionary(b.getContext());
}

static SmallVector<Value> getSharedPointers(tile::TmaLoadOp load) {
  return {load.getShared(), load.getBarrier()};
}

static SmallVector<Value> getSharedPointers(tile::TmaStoreOp store) {
  return {store.getShared()};
}

static bool isSharedPointer(Value value) {
  auto type = dyn_cast<LLVM::LLVMPointerType>(value.getType());
  return type && type.getAddressSpace() ==
                     static_cast<unsigned>(NVVM::NVVMMemorySpace::Shared);
}

FailureOr<ArrayAttr> accy::collectTensorMaps(gpu::GPUFuncOp kernel) {
  SetVector<Attribute> maps;
  LogicalResult result = success();
  walkCopies(kernel, [&](auto copy) {
    auto buffer = dyn_cast<BlockArgument>(Value(copy.getBuffer()));
    if (!buffer || buffer.getOwner() != &kernel.front())
      result = copy.emitOpError("needs a kernel argument as its buffer");
    else if (!llvm::all_of(getSharedPointers(copy), isSharedPointer))
      result = copy.emitOpError("needs pointers into shared memory");
    else
      maps.insert(describeMap(copy, buffer));
  });
  if (failed(result))
    return failure();
  if (maps.empty())
    return ArrayAttr::get(kernel.getContext(), {});

  const Gpu *gpu = getTarget(kernel);
  if (!gpu)
    return failure();
  if (gpu->capability < 90)
    return kernel.emitOpError() << "uses TMA, which " << gpu->name << " lacks";
  size_t bytes =
      llvm::alignTo(kernel.getNumArguments() * kPointerBytes, kMapAlignment) +
      maps.size() * kMapBytes;
  if (bytes > kMaxParameterBytes)
    return kernel.emitOpError()
           << "has " << bytes << " bytes of pointers and tensor maps, past the "
           << "limit of " << kMaxParameterBytes;
  return ArrayAttr::get(kernel.getContext(), maps.getArrayRef());
}

/// A grid constant's address can be taken without a copy in local memory, and
/// needs no tensormap proxy fence.
static Value appendMapParameter(LLVM::LLVMFuncOp kernel) {
  Builder b(kernel);
  Type bytes = LLVM::LLVMArrayType::get(b.getI8Type(), kMapBytes);
  return appendParameter(
      kernel, b.getType<LLVM::LLVMPointerType>(),
      {{LLVM::LLVMDialect::getByValAttrName(), TypeAttr::get(bytes)},
       {LLVM::LLVMDialect::getAlignAttrName(),
        b.getI64IntegerAttr(kMapAlignment)},
       {NVVM::NVVMDialect::getGridConstantAttrName(), b.getUnitAttr()}});
}

/// Inline PTX that clobbers memory keeps its place among all other accesses.
/// The destination is `shared::cluster` because `shared::cta` needs PTX 8.6; a
/// block's own address is valid in both.
template <typename CopyOp>
static void lowerCopy(CopyOp copy, Value map) {
  ImplicitLocOpBuilder b(copy.getLoc(), copy);
  SmallVector<Value> operands = {map};
  llvm::append_range(operands, getSharedPointers(copy));
  SmallVector<std::string> coordinates;
  for (Value coordinate : copy.getCoordinates()) {
    coordinates.push_back("$" + std::to_string(operands.size()));
    operands.push_back(
        arith::IndexCastOp::create(b, b.getI32Type(), coordinate));
  }
  std::string box = "[$0, {" + llvm::join(coordinates, ", ") + "}]";
  std::string text =
      "cp.async.bulk.tensor." + std::to_string(coordinates.size()) + "d.";
  if (std::is_same_v<CopyOp, tile::TmaLoadOp>)
    text += "shared::cluster.global.mbarrier::complete_tx::bytes [$1], " + box +
            ", [$2];";
  else
    text += "global.shared::cta.bulk_group " + box + ", [$1];";
  std::string constraints = "l,";
  for (size_t i = 1; i < operands.size(); ++i)
    constraints += "r,";
  LLVM::InlineAsmOp::create(
      b, TypeRange(), operands, text, constraints + "~{memory}",
      /*has_side_effects=*/true, /*is_align_stack=*/false,
      LLVM::TailCallKind::None, LLVM::AsmDialectAttr(), ArrayAttr());
  copy.erase();
}

void accy::lowerTensorCopies(LLVM::LLVMFuncOp kernel, ArrayAttr maps) {
  if (maps.empty())
    return;
  DenseMap<Attribute, Value> parameters;
  for (Attribute map : maps)
    parameters[map] = appendMapParameter(kernel);
  walkCopies(kernel, [&](auto copy) {
    // By now the buffer is a cast of the kernel's pointer.
    Value pointer = copy.getBuffer().getDefiningOp()->getOperand(0);
    lowerCopy(copy,
              parameters.at(describeMap(copy, cast<BlockArgument>(pointer))));
  });
}

//===- OverlapLaunches.cpp - The accy-overlap-launches pass ---------------===//
//
// A dependent launch starts once every block of the one before has allowed it,
// and waits for that one's end before it touches memory. A kernel allows the
// next only after its own wait, so no more than two launches run together.
//
//===----------------------------------------------------------------------===//

#include "Accy/Dialect/Accy/AccyOps.h"
#include "Accy/Dialect/Accy/Symbolic.h"
#include "Accy/Support/AttributeNames.h"
#include "Accy/Support/ModuleTarget.h"
#include "Accy/Transforms/Bufferize.h"
#include "Accy/Transforms/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace accy {
#define GEN_PASS_DEF_OVERLAPLAUNCHESPASS
#include "Accy/Transforms/Passes.h.inc"
} // namespace accy

using namespace mlir;
using namespace accy;

/// The first compute capability that has griddepcontrol.
static constexpr int kLeastCapability = 90;
/// A launch that reads more of others' results gains less from an early start
/// than from reading them through the read-only cache.
static constexpr int64_t kMostComputedBytes = 32 << 20;

static Value getAllocation(Value buffer) {
  while (isa_and_present<StorageOp, memref::ViewOp>(buffer.getDefiningOp()))
    buffer = buffer.getDefiningOp()->getOperand(0);
  return buffer;
}

namespace {
struct Uses {
  SmallVector<gpu::LaunchFuncOp> followers;
  bool isFollowed = false;
  /// The read-only arguments that some other launch writes.
  llvm::SmallSetVector<unsigned, 8> computed;
};

struct OverlapLaunchesPass
    : accy::impl::OverlapLaunchesPassBase<OverlapLaunchesPass> {
  void runOnOperation() override;
};
} // namespace

/// Empty unless each launch is of a kernel on plain buffers.
static llvm::MapVector<gpu::GPUFuncOp, Uses> findUses(func::FuncOp function) {
  SymbolTableCollection symbols;
  SmallVector<std::pair<gpu::LaunchFuncOp, gpu::GPUFuncOp>> launches;
  DenseSet<Value> written;
  SmallVector<gpu::LaunchFuncOp> all;
  function.walk([&](gpu::LaunchFuncOp launch) { all.push_back(launch); });
  for (gpu::LaunchFuncOp launch : all) {
    auto kernel = symbols.lookupNearestSymbolFrom<gpu::GPUFuncOp>(
        launch, launch.getKernelAttr());
    if (!kernel || kernel.getNumArguments() != launch.getNumKernelOperands() ||
        !llvm::all_of(kernel.getArgumentTypes(), isSupportedBuffer))
      return {};
    launches.emplace_back(launch, kernel);
    for (auto [number, operand] : llvm::enumerate(launch.getKernelOperands()))
      if (!kernel.getArgAttr(number, kReadOnlyAttrName))
        written.insert(getAllocation(operand));
  }
  llvm::MapVector<gpu::GPUFuncOp, Uses> kernels;
  for (auto [position, each] : llvm::enumerate(launches)) {
    auto [launch, kernel] = each;
    Uses &uses = kernels[kernel];
    bool repeats = launch->getParentOfType<LoopLikeOpInterface>() != nullptr;
    uses.isFollowed |= repeats || position + 1 < launches.size();
    if (position == 0 && !repeats)
      continue;
    uses.followers.push_back(launch);
    for (auto [number, operand] : llvm::enumerate(launch.getKernelOperands()))
      if (kernel.getArgAttr(number, kReadOnlyAttrName) &&
          written.contains(getAllocation(operand)))
        uses.computed.insert(number);
  }
  return kernels;
}

/// The first op at the top of the kernel that may reach global memory.
static Operation *findPrologueEnd(gpu::GPUFuncOp kernel) {
  Block &body = kernel.front();
  Operation *first = &body.back();
  for (Value argument : body.getArguments())
    for (Operation *user : argument.getUsers())
      if (Operation *top = body.findAncestorOpInBlock(*user);
          top && top->isBeforeInBlock(first))
        first = top;
  return first;
}

static void overlap(gpu::GPUFuncOp kernel, const Uses &uses) {
  int64_t bytes = 0;
  std::optional<Coverages> coverages =
      readCoverages(kernel->getAttr(kCoveragesAttrName));
  for (unsigned number : uses.computed) {
    auto type = cast<MemRefType>(kernel.getArgumentTypes()[number]);
    bytes += getBufferBytes(
        coverages ? type.clone((*coverages)[number].countTypical()) : type);
  }
  ImplicitLocOpBuilder builder(kernel.getLoc(), findPrologueEnd(kernel));
  if (!uses.followers.empty() && bytes <= kMostComputedBytes) {
    NVVM::GriddepcontrolOp::create(builder, NVVM::GridDepActionKind::wait);
    // ptxas may move ld.global.nc above the wait.
    for (unsigned number : uses.computed)
      kernel.removeArgAttr(number, kReadOnlyAttrName);
    for (gpu::LaunchFuncOp launch : uses.followers)
      launch->setAttr(kDependentAttrName, builder.getUnitAttr());
  }
  if (uses.isFollowed)
    NVVM::GriddepcontrolOp::create(builder,
                                   NVVM::GridDepActionKind::launch_dependents);
}

void OverlapLaunchesPass::runOnOperation() {
  ModuleOp module = getOperation();
  const Gpu *gpu = getTarget(module);
  if (!gpu)
    return signalPassFailure();
  auto functions = module.getOps<func::FuncOp>();
  auto findOverlap = [](NVVM::GriddepcontrolOp) {
    return WalkResult::interrupt();
  };
  if (gpu->capability < kLeastCapability ||
      !llvm::hasSingleElement(functions) ||
      module.walk(findOverlap).wasInterrupted())
    return;
  for (auto &[kernel, uses] : findUses(*functions.begin()))
    overlap(kernel, uses);
}

//===- SharedMemory.cpp - Packing and barriers ----------------------------===//

#include "Accy/Arch/Arch.h"
#include "Accy/Builders/Barriers.h"
#include "Accy/Builders/Matrices.h"
#include "Accy/Builders/TileChecks.h"
#include "Accy/Support/AttributeNames.h"
#include "Accy/Support/Grid.h"
#include "Accy/Support/ModuleTarget.h"
#include "Accy/Transforms/Passes.h"

namespace accy {
#define GEN_PASS_DEF_PACKSHAREDPASS
#define GEN_PASS_DEF_INSERTBARRIERSPASS
#include "Accy/Transforms/Passes.h.inc"
} // namespace accy

using namespace mlir;
using namespace accy;
using namespace accy::tile;

/// What the widest swizzle that hardware applies needs.
static constexpr int64_t kAlignment = 1024;

static bool overlap(Interval lhs, Interval rhs) {
  return lhs.low <= rhs.high && rhs.low <= lhs.high;
}

/// First fit. A buffer lives from the first to the last of the kernel's
/// top-level ops that use it, and so through all of a loop.
static LogicalResult pack(gpu::GPUFuncOp kernel, const Gpu &gpu) {
  llvm::MapVector<Value, Interval> lifetimes;
  int64_t time = 0;
  SmallVector<Operation *> steps;
  for (Operation &op : kernel.front())
    llvm::append_range(steps, isa<RoleOp>(op)
                                  ? to_vector(llvm::make_pointer_range(
                                        op.getRegion(0).front()))
                                  : SmallVector<Operation *>{&op});
  for (Operation *step : steps) {
    step->walk([&](Operation *op) {
      for (Value value :
           llvm::concat<Value>(op->getResults(), op->getOperands())) {
        Value memory = value.getDefiningOp<SlotOp>() ? getMemory(value) : value;
        if (isa_and_present<AllocOp, RingOp>(memory.getDefiningOp()))
          lifetimes.insert({memory, {time, time}}).first->second.high = time;
      }
    });
    ++time;
  }
  auto isPlaced = [](Value memory) {
    return memory.getDefiningOp()->hasAttr("offset");
  };
  if (llvm::all_of(lifetimes.keys(), isPlaced))
    return success();

  // A producer fills its ring at any time.
  for (auto &[memory, lifetime] : lifetimes)
    if (isa<RingType>(memory.getType()) && getArch(kernel).hasProducer)
      lifetime = {0, time};

  Builder builder(kernel);
  int64_t base = getDynamicSharedBytes(kernel), total = base;
  std::multimap<int64_t, Value> placed;
  for (auto [memory, lifetime] : lifetimes) {
    auto align = [](int64_t offset) { return roundUp(offset, kAlignment); };
    int64_t offset = align(base);
    for (auto [start, other] : placed)
      if (overlap(lifetime, lifetimes[other]) &&
          offset + getSharedBytes(memory) > start)
        offset = std::max(offset, align(start + getSharedBytes(other)));
    placed.emplace(offset, memory);
    memory.getDefiningOp()->setAttr("offset",
                                    builder.getI64IntegerAttr(offset));
    total = std::max(total, offset + getSharedBytes(memory));
  }
  kernel->setAttr(kSharedBytesAttrName, builder.getI64IntegerAttr(total));
  if (total > gpu.sharedBytesPerBlock)
    return emitError(kernel.getLoc(), "the kernel needs ")
           << total << " bytes of shared memory, but the limit of " << gpu.name
           << " is " << gpu.sharedBytesPerBlock;
  return success();
}

namespace {
struct PackSharedPass : accy::impl::PackSharedPassBase<PackSharedPass> {
  void runOnOperation() override {
    const Gpu *gpu = getTarget(getOperation());
    auto packKernel = [&](gpu::GPUFuncOp kernel) { return pack(kernel, *gpu); };
    if (!gpu || failed(forEachTileKernel(getOperation(), packKernel)))
      signalPassFailure();
  }
};

struct InsertBarriersPass
    : accy::impl::InsertBarriersPassBase<InsertBarriersPass> {
  void runOnOperation() override {
    auto protect = [](gpu::GPUFuncOp kernel) {
      if (failed(checkRings(kernel)))
        return failure();
      insertBarriers(kernel);
      return success();
    };
    if (failed(forEachTileKernel(getOperation(), protect)))
      signalPassFailure();
  }
};
} // namespace

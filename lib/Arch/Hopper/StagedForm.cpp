//===- StagedForm.cpp - The rings that can be split into roles ------------===//

#include "StagedForm.h"

#include "Accy/Builders/Matrices.h"
#include "Accy/Builders/TileChecks.h"
#include "Accy/Builders/TileLoops.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace accy;
using namespace accy::tile;

static bool usesChunk(Operation *op) {
  return isa<AcquireOp, CommitOp, WaitOp, ReleaseOp, SlotOp>(op);
}

bool tile::hasChunks(Operation *op) {
  auto find = [](Operation *inner) {
    return usesChunk(inner) ? WalkResult::interrupt() : WalkResult::advance();
  };
  return op->walk(find).wasInterrupted();
}

SetVector<Operation *> tile::getFilling(Operation *acquire) {
  SetVector<Operation *> filling;
  auto isFilled = [&](Value used) {
    return filling.contains(used.getDefiningOp());
  };
  for (Operation *op = acquire;
       filling.empty() || !isa<CommitOp>(filling.back());
       op = op->getNextNode())
    if (!isRepeatable(op) || llvm::any_of(getUsedValues(op), isFilled))
      filling.insert(op);
  return filling;
}

/// The producer has its own copy of each loop, but not of what loops carry.
static bool canProducerCompute(Value value,
                               const SetVector<Operation *> &filling = {}) {
  auto isGiven = [&](Value used) {
    auto argument = dyn_cast<BlockArgument>(used);
    if (!argument)
      return filling.contains(used.getDefiningOp()) ||
             isa<RingType>(used.getType());
    return getLoopOfCounter(used) ||
           isa<gpu::GPUFuncOp>(argument.getOwner()->getParentOp());
  };
  return isComputedFrom(value, isGiven, [](Operation *op) {
    return isMemoryEffectFree(op) ||
           (isa<memref::LoadOp, scf::IfOp>(op) && onlyReads(op));
  });
}

static LogicalResult checkFilling(Operation *acquire) {
  SetVector<Operation *> filling = getFilling(acquire);
  auto isKnown = [&](Value used) { return canProducerCompute(used, filling); };
  auto staysInside = [&](Operation *user) {
    return filling.contains(acquire->getBlock()->findAncestorOpInBlock(*user));
  };
  auto findStranger = [](Operation *op) {
    auto isSlot = [](Value used) { return used.getDefiningOp<SlotOp>(); };
    bool fills =
        isa<AcquireOp, CommitOp, scf::ForOp, scf::IfOp>(op) ||
        (isa<CopyOp, StoreOp>(op) ? llvm::any_of(op->getOperands(), isSlot)
                                  : onlyReads(op));
    return fills ? WalkResult::advance() : WalkResult::interrupt();
  };
  for (Operation *op : filling)
    if (op->walk(findStranger).wasInterrupted() ||
        !llvm::all_of(getUsedValues(op), isKnown) ||
        !llvm::all_of(op->getUsers(), staysInside))
      return op->emitOpError("stands between an acquire and its commit, but "
                             "cannot move to the producer");
  return success();
}

static LogicalResult checkBlock(ThreadBuilder &builder, Block &block) {
  constexpr std::array kOrder{
      AcquireOp::getOperationName(), CommitOp::getOperationName(),
      WaitOp::getOperationName(), ReleaseOp::getOperationName()};
  size_t due = 0;
  Operation *acquire = nullptr;
  for (Operation &op : block) {
    if (!hasChunks(&op))
      continue;
    if (!usesChunk(&op)) {
      auto loop = dyn_cast<scf::ForOp>(op);
      if (!loop || due != 0 || !loop.getInductionVar().getType().isIndex() ||
          !llvm::all_of(op.getOperands().take_front(3),
                        [](Value bound) { return canProducerCompute(bound); }))
        return op.emitOpError(
            "has chunks, so it must be an scf.for over index "
            "between chunks, whose bounds a producer can compute");
      if (failed(checkBlock(builder, *loop.getBody())))
        return failure();
      continue;
    }
    if (due == 0)
      acquire = &op;
    bool isDue =
        isa<SlotOp>(op) ? due != 0 : op.getName().getStringRef() == kOrder[due];
    if (!isDue || op.getOperand(0) != acquire->getOperand(0) ||
        builder.analyze(op.getOperand(1)) !=
            builder.analyze(acquire->getOperand(1)))
      return op.emitOpError("breaks its ring's protocol: '")
             << kOrder[due] << "' is due, on the current chunk";
    if (isa<CommitOp>(op) && failed(checkFilling(acquire)))
      return failure();
    due = (due + !isa<SlotOp>(op)) % kOrder.size();
  }
  if (due != 0)
    return acquire->emitOpError("has no '") << kOrder[due] << "' in its block";
  return success();
}

void tile::sinkSlots(gpu::GPUFuncOp kernel) {
  ThreadBuilder builder(kernel);
  kernel.walk([&](AcquireOp acquire) {
    Block *block = acquire->getBlock();
    for (Operation *user : llvm::to_vector(acquire.getRing().getUsers())) {
      auto slot = dyn_cast<SlotOp>(user);
      if (!slot || slot->getBlock() == block ||
          builder.analyze(slot.getChunk()) !=
              builder.analyze(acquire.getChunk()) ||
          llvm::any_of(slot->getUsers(), [&](Operation *access) {
            Operation *here = block->findAncestorOpInBlock(*access);
            return !here || here->isBeforeInBlock(acquire);
          }))
        continue;
      slot.getChunkMutable().set(acquire.getChunk());
      slot->moveAfter(acquire);
    }
  });
}

LogicalResult tile::checkStagedForm(gpu::GPUFuncOp kernel) {
  ThreadBuilder builder(kernel);
  return failure(failed(checkRings(kernel)) ||
                 failed(checkBlock(builder, kernel.front())));
}

//===- PipelineRings.cpp - Rings are filled ahead of use ------------------===//
//
// With S stages, the chunk that is filled runs S - 1 chunks ahead of the one
// that is read, and the first S - 1 are filled before the loop:
//
//   wait n; acquire n + S - 1; copy; commit; read n; release n
//
// The stage that is acquired is the one released just before the wait, so one
// barrier serves both. scf::pipelineForLoop shifts ops by whole trips; here the
// distance is in chunks, of which a trip has several.
//
// Where a trip is one chunk of several small products, the wait, the first
// fragments and the copies then move up into the trip before, above its last
// product. That keeps the tensor cores busy while the warps leave the barrier.
//
//===----------------------------------------------------------------------===//

#include "Accy/Arch/Arch.h"
#include "Accy/Builders/Matrices.h"
#include "Accy/Builders/TileChecks.h"
#include "Accy/Builders/TileLoops.h"
#include "Accy/Dialect/Tile/Layouts.h"
#include "Accy/Transforms/Passes.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"

namespace accy {
#define GEN_PASS_DEF_PIPELINERINGSPASS
#include "Accy/Transforms/Passes.h.inc"
} // namespace accy

using namespace mlir;
using namespace accy;
using namespace accy::tile;

/// One step's fragments for a warp's 64 by 64 sums.
static constexpr int64_t kMostCarriedRegisters = 32;

namespace {
struct Chunk {
  AcquireOp acquire;
  /// The copies, loads and stores that fill it.
  SmallVector<Operation *> transfers;
  CommitOp commit;
  WaitOp wait;
  ReleaseOp release;
};

class Pipeliner {
public:
  Pipeliner(RingOp ring, scf::ForOp loop)
      : builder(loop->getParentOfType<gpu::GPUFuncOp>()), ring(ring),
        loop(loop) {
    builder.setLoc(loop.getLoc());
  }

  bool findChunks();
  void run();

private:
  bool canFillAhead(Chunk &chunk);
  Value recompute(Value value, IRMapping &mapping);
  Operation *cloneForTrip(Operation *op, IRMapping &mapping);
  void fill(Chunk &chunk, const Index &position, Operation *storeBefore);
  Operation *findEarliestStart();

  ThreadBuilder builder;
  RingOp ring;
  scf::ForOp loop;
  SmallVector<Chunk> chunks;
};
} // namespace

/// Whether the chunk's transfers can be repeated for another trip, and erased.
bool Pipeliner::canFillAhead(Chunk &chunk) {
  auto isTransfer = [&](Operation *op) {
    return llvm::is_contained(chunk.transfers, op);
  };
  auto canMove = [&](Operation *op) {
    auto load = dyn_cast<LoadOp>(op);
    auto isKnown = [&](Value used) {
      return isTransfer(used.getDefiningOp()) || followsFromTrip(loop, used);
    };
    auto isSlot = [](Value used) { return used.getDefiningOp<SlotOp>(); };
    return (load ? !load.getMatrix().getType().isShared()
                 : isa<CopyOp, StoreOp>(op) &&
                       llvm::any_of(op->getOperands(), isSlot)) &&
           llvm::all_of(op->getOperands(), isKnown) &&
           llvm::all_of(op->getUsers(), isTransfer);
  };
  return followsFromTrip(loop, chunk.acquire.getChunk()) &&
         followsFromTrip(loop, chunk.commit.getChunk()) &&
         llvm::all_of(chunk.transfers, canMove);
}

/// Matches the form that accy-stage-loads gives.
bool Pipeliner::findChunks() {
  Chunk chunk;
  for (Operation &op : *loop.getBody()) {
    if (chunk.acquire && !chunk.commit && !isa<CommitOp>(op) &&
        !isRepeatable(&op))
      chunk.transfers.push_back(&op);
    if (!llvm::is_contained(op.getOperands(), ring.getResult()))
      continue;
    if (auto acquire = dyn_cast<AcquireOp>(op))
      chunk.acquire = acquire;
    else if (auto commit = dyn_cast<CommitOp>(op))
      chunk.commit = commit;
    else if (auto wait = dyn_cast<WaitOp>(op))
      chunk.wait = wait;
    chunk.release = dyn_cast<ReleaseOp>(op);
    if (!chunk.release)
      continue;
    if (!chunk.acquire || !chunk.commit ||
        chunk.commit->getNextNode() != chunk.wait.getOperation() ||
        !canFillAhead(chunk))
      return false;
    chunks.push_back(std::exchange(chunk, {}));
  }
  return !chunks.empty() && !chunk.acquire &&
         loop.getInductionVar().getType().isIndex() &&
         getConstantIntValue(loop.getStep()).has_value();
}

Value Pipeliner::recompute(Value value, IRMapping &mapping) {
  if (!mapping.contains(value) && !loop.isDefinedOutsideOfLoop(value) &&
      value.getDefiningOp())
    cloneForTrip(value.getDefiningOp(), mapping);
  return mapping.lookupOrDefault(value);
}

Operation *Pipeliner::cloneForTrip(Operation *op, IRMapping &mapping) {
  return cloneWithOperands(builder, op, mapping, [&](Value value) {
    return loop.isDefinedOutsideOfLoop(value);
  });
}

/// Fills `chunk` of the trip at `position`, if there is such a trip. Stores
/// wait until `storeBefore`, which hides the latency of their loads.
void Pipeliner::fill(Chunk &chunk, const Index &position,
                     Operation *storeBefore) {
  Index end = builder.analyze(loop.getUpperBound());
  Value exists = builder.isLess(position, end);
  IRMapping numbering;
  numbering.map(loop.getInductionVar(), builder.materialize(position));
  cloneForTrip(chunk.acquire, numbering);

  // Past the end, a copy is skipped, and a load reads the last trip again.
  // Clamping also tells the lowering that the copy is within its matrix.
  IRMapping mapping;
  if (!matchPattern(exists, m_Zero())) {
    Index last = builder.max(end - 1, 0);
    mapping.map(loop.getInductionVar(),
                builder.materialize(builder.min(position, last)));
    for (Operation *transfer : chunk.transfers) {
      for (Value used : transfer->getOperands())
        if (used.getDefiningOp<SlotOp>())
          mapping.map(used, recompute(used, numbering));
        else
          recompute(used, mapping);
      if (isa<CopyOp>(transfer))
        continue;
      Operation *clone = builder.clone(*transfer, mapping);
      if (storeBefore && isa<StoreOp>(clone))
        clone->moveBefore(storeBefore);
    }
    builder.ifThen(exists, [&] {
      for (Operation *transfer : chunk.transfers)
        if (isa<CopyOp>(transfer))
          builder.clone(*transfer, mapping);
    });
  }
  cloneForTrip(chunk.commit, numbering);
}

/// The first chunks are asked for before the kernel fills its other shared
/// matrices, so that all the latencies overlap.
Operation *Pipeliner::findEarliestStart() {
  DenseSet<Value> needed;
  needed.insert_range(
      ValueRange{loop.getLowerBound(), loop.getUpperBound(), loop.getStep()});
  SmallVector<Operation *> worklist;
  for (Chunk &chunk : chunks)
    worklist.append(chunk.transfers);
  while (!worklist.empty())
    for (Value used : getUsedValues(worklist.pop_back_val()))
      if (needed.insert(used).second && !loop.isDefinedOutsideOfLoop(used) &&
          used.getDefiningOp())
        worklist.push_back(used.getDefiningOp());

  auto isInTheWay = [&](Operation *op) {
    if (op != ring && llvm::any_of(op->getResults(), [&](Value result) {
          return needed.contains(result);
        }))
      return true;
    auto effects = getEffectsRecursively(op);
    return !effects || llvm::any_of(*effects, [](auto &effect) {
      Value memory = effect.getValue();
      return isa<MemoryEffects::Write>(effect.getEffect()) &&
             !(memory && memory.template getDefiningOp<AllocOp>());
    });
  };
  Operation *start = loop;
  while (start->getPrevNode() && !isInTheWay(start->getPrevNode()))
    start = start->getPrevNode();
  return start;
}

void Pipeliner::run() {
  int64_t ahead = ring.getType().getStages() - 1;
  auto count = static_cast<int64_t>(chunks.size());
  int64_t step = builder.analyze(loop.getStep()).getConstant();

  Operation *start = findEarliestStart();
  if (start == ring)
    start = start->getNextNode();
  if (!ring->isBeforeInBlock(start))
    ring->moveBefore(start);
  builder.setInsertionPoint(start);
  Index begin = builder.analyze(loop.getLowerBound());
  for (int64_t number = 0; number < ahead; ++number)
    fill(chunks[number % count], begin + number / count * step, nullptr);

  Index current = builder.analyze(loop.getInductionVar());
  int64_t number = ahead;
  for (Chunk &chunk : chunks) {
    chunk.wait.setPending(ahead - 1);
    builder.setInsertionPointAfter(chunk.wait);
    fill(chunks[number % count], current + number / count * step,
         chunk.release);
    ++number;
  }
  for (Chunk &chunk : chunks) {
    chunk.acquire.erase();
    chunk.commit.erase();
    for (Operation *transfer : llvm::reverse(chunk.transfers))
      transfer->erase();
  }
}

namespace {
/// What a trip does between its wait and its first product.
struct TripStart {
  explicit TripStart(WaitOp wait);

  SmallVector<LoadOp> fragments;
  int64_t registers = 0;
  /// The ops that fill a later chunk, unless its data passes through registers.
  SmallVector<Operation *> filling;
  MmaOp product;
};
} // namespace

TripStart::TripStart(WaitOp wait) {
  bool isFilling = false, isStaged = false;
  for (Operation *op = wait->getNextNode(); op && !product;
       op = op->getNextNode()) {
    product = dyn_cast<MmaOp>(op);
    auto load = dyn_cast<LoadOp>(op);
    auto slot = load ? load.getMatrix().getDefiningOp<SlotOp>() : nullptr;
    if (slot && slot.getRing() == wait.getRing()) {
      fragments.push_back(load);
      registers += countRegisters(load.getType());
    } else if (isa<AcquireOp>(op) || (isFilling && !isRepeatable(op))) {
      isFilling = !isa<CommitOp>(op);
      isStaged |= static_cast<bool>(load);
      filling.push_back(op);
    }
  }
  if (isStaged)
    filling.clear();
}

static void prefetchFragments(scf::ForOp loop, WaitOp wait) {
  TripStart start(wait);
  if (start.fragments.size() != 2 || start.registers > kMostCarriedRegisters ||
      !start.product)
    return;
  MmaOp last = llvm::to_vector(loop.getOps<MmaOp>()).back();
  Operation *yield = loop.getBody()->getTerminator();
  if (last == start.product || !last->hasOneUse() ||
      *last->user_begin() != yield)
    return;
  auto isRepeatable = [&](Operation *op) {
    return llvm::all_of(getUsedValues(op), [&](Value used) {
      return followsFromTrip(loop, used);
    });
  };
  if (!isRepeatable(wait) || !llvm::all_of(start.fragments, isRepeatable) ||
      !llvm::all_of(start.filling, isRepeatable))
    return;

  // After the last trip this reads a stage that nothing writes any more.
  ThreadBuilder builder(loop->getParentOfType<gpu::GPUFuncOp>());
  builder.setLoc(loop.getLoc());
  auto startTrip = [&](Value position) {
    IRMapping mapping;
    mapping.map(loop.getInductionVar(), position);
    auto clone = [&](Operation *op) {
      return cloneWithOperands(builder, op, mapping, [&](Value value) {
        return loop.isDefinedOutsideOfLoop(value);
      });
    };
    clone(wait);
    Values loaded;
    for (LoadOp load : start.fragments)
      loaded.push_back(clone(load)->getResult(0));
    llvm::for_each(start.filling, clone);
    return loaded;
  };
  builder.setInsertionPoint(loop);
  Values first = startTrip(loop.getLowerBound());
  builder.setInsertionPoint(yield);
  Values next =
      startTrip(builder.materialize(builder.analyze(loop.getInductionVar()) +
                                    builder.analyze(loop.getStep())));
  last->moveBefore(yield);

  IRRewriter rewriter(loop);
  (void)loop.replaceWithAdditionalYields(
      rewriter, first, /*replaceInitOperandUsesInLoop=*/false,
      [&](OpBuilder &, Location, ArrayRef<BlockArgument> carried) {
        for (auto [load, fragments] : llvm::zip_equal(start.fragments, carried))
          rewriter.replaceOp(load, fragments);
        return next;
      });
  for (Operation *op : start.filling)
    op->erase();
  wait.erase();
}

namespace {
struct PipelineRingsPass
    : accy::impl::PipelineRingsPassBase<PipelineRingsPass> {
  void runOnOperation() override {
    if (failed(forEachTileKernel(getOperation(), pipelineAll)))
      signalPassFailure();
  }

  static LogicalResult pipelineAll(gpu::GPUFuncOp kernel) {
    SmallVector<RingOp> rings;
    kernel.walk([&](RingOp ring) { rings.push_back(ring); });
    if (rings.empty() || getArch(kernel).hasProducer)
      return success();
    if (failed(checkBlockSize(kernel)) || failed(checkRings(kernel)))
      return failure();
    llvm::for_each(rings, pipeline);
    eraseDeadOps(kernel);
    return success();
  }

  static void pipeline(RingOp ring) {
    if (ring->use_empty() || ring.getType().getStages() < 2)
      return;
    auto loop = dyn_cast<scf::ForOp>(ring->user_begin()->getParentOp());
    if (!loop || loop->getBlock() != ring->getBlock() ||
        llvm::any_of(ring->getUsers(), [&](Operation *user) {
          return user->getParentOp() != loop;
        }))
      return;
    Pipeliner pipeliner(ring, loop);
    if (!pipeliner.findChunks())
      return;
    pipeliner.run();
    if (auto waits = loop.getOps<WaitOp>(); llvm::hasSingleElement(waits))
      prefetchFragments(loop, *waits.begin());
  }
};
} // namespace

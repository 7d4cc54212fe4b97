//===- StageLoads.cpp - Loads pass through a shared ring ------------------===//
//
// The loads of a trip are cut, in order, into chunks of about the size that the
// loop asks for. Within a chunk, neighbouring loads of one matrix form a box,
// which is copied as a whole. The result is right but not yet fast: each chunk
// is copied just before it is read.
//
// A load of the matrix's transpose may join a box too, and then reads the same
// bytes through a slot of the transposed type.
//
// Canonicalization inlines a loop of one trip. Products that read shared memory
// still need their operands there, so for them code outside loops is staged
// too.
//
//===----------------------------------------------------------------------===//

#include "DepthLoops.h"
#include "Widenings.h"

#include "Accy/Arch/Arch.h"
#include "Accy/Arch/Transfer.h"
#include "Accy/Builders/TileChecks.h"
#include "Accy/Builders/TileLoops.h"
#include "Accy/Support/AttributeNames.h"
#include "Accy/Support/Gpu.h"
#include "Accy/Transforms/Passes.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/IRMapping.h"

namespace accy {
#define GEN_PASS_DEF_STAGELOADSPASS
#include "Accy/Transforms/Passes.h.inc"
} // namespace accy

using namespace mlir;
using namespace accy;
using namespace accy::tile;

static constexpr int64_t kMostUnrolledTrips = 256, kMostUnrolledOps = 1 << 14;

/// What gives the mma its operand: the load, or the map that widens it.
static Operation *getOperandOp(LoadOp load) {
  MapOp widening = getWidening(load);
  return widening && llvm::all_of(widening->getUses(), takesRegisters)
             ? widening.getOperation()
             : load;
}

/// The dimension of `load` that its mma contracts, if it feeds one.
static std::optional<int> getContractedDimension(LoadOp load) {
  for (OpOperand &use : getOperandOp(load)->getUses())
    if (isa<MmaOp>(use.getOwner()) && use.getOperandNumber() < 2)
      return use.getOperandNumber() == 0 ? 1 : 0;
  return std::nullopt;
}

static MatrixType getTransposed(MatrixType shared) {
  MLIRContext *context = shared.getContext();
  SwizzleAttr swizzle = shared.getSwizzle();
  return MatrixType::get(
      context, {shared.getShape().column, shared.getShape().row},
      shared.getElementType(),
      SwizzleAttr::get(context, 1 - swizzle.getMinor(), swizzle.getWidth(),
                       swizzle.getLines()));
}

namespace {
struct Box {
  Value matrix;
  Place origin;
  Point shape;
  SmallVector<LoadOp> loads;

  int64_t getBytes() const {
    Type element = cast<MatrixType>(matrix.getType()).getElementType();
    return static_cast<int64_t>(
        llvm::alignTo(shape.row * shape.column * getElementBytes(element),
                      getArch(loads.front()).sharedAlignment));
  }

  /// Where a load of the matrix, or of its transpose, starts in the box.
  Place locate(ThreadBuilder &builder, LoadOp load) const {
    Place place = getOrigin(builder, load);
    if (load.getMatrix() != matrix)
      std::swap(place.row, place.column);
    return {place.row - origin.row, place.column - origin.column};
  }

  /// Whether the load can read the box, with K along its other dimension.
  bool mirrors(ThreadBuilder &builder, LoadOp load) const {
    Type operand = getOperandOp(load)->getResult(0).getType();
    return load.getMatrix() != matrix &&
           getContractedDimension(load) ==
               getContractedDimension(loads.front()) &&
           getArch(load).transposes(getElementBytes(operand)) &&
           areTransposes(builder, matrix, load.getMatrix());
  }

  /// Grows over `load` if that starts in the box or right after it.
  bool absorb(ThreadBuilder &builder, LoadOp load) {
    Point size = getShape(load.getType());
    if (mirrors(builder, load))
      std::swap(size.row, size.column);
    else if (load.getMatrix() != matrix ||
             load.getType() != loads.front().getType())
      return false;
    auto [row, column] = locate(builder, load);
    if (!row.isConstant() || !column.isConstant())
      return false;
    Point offset{row.getConstant(), column.getConstant()};
    if (offset.row < 0 || offset.row > shape.row || offset.column < 0 ||
        offset.column > shape.column || !offset.isMultipleOf(size))
      return false;
    shape = {std::max(shape.row, offset.row + size.row),
             std::max(shape.column, offset.column + size.column)};
    loads.push_back(load);
    return true;
  }
};

struct Chunk {
  SmallVector<Box, 2> boxes;
  LoadOp first, last;

  void add(ThreadBuilder &builder, LoadOp load) {
    first = first ? first : load;
    last = load;
    if (llvm::none_of(boxes,
                      [&](Box &box) { return box.absorb(builder, load); }))
      boxes.push_back({load.getMatrix(),
                       getOrigin(builder, load),
                       getShape(load.getType()),
                       {load}});
  }

  int64_t getBytes() const {
    return llvm::sum_of(
        llvm::map_range(boxes, [](const Box &box) { return box.getBytes(); }));
  }
};
} // namespace

static bool loadsOperand(LoadOp load) {
  return !load.getMatrix().getType().isShared() && getContractedDimension(load);
}

/// A loop that writes global memory may be writing what a later trip loads.
static bool canLoadAhead(scf::ForOp loop) {
  auto effects = getEffectsRecursively(loop);
  return effects && loop.getInductionVar().getType().isIndex() &&
         getConstantIntValue(loop.getStep()).value_or(0) > 0 &&
         llvm::none_of(*effects, [](MemoryEffects::EffectInstance &effect) {
           auto matrix = effect.getValue()
                             ? dyn_cast<MatrixType>(effect.getValue().getType())
                             : nullptr;
           return isa<MemoryEffects::Write>(effect.getEffect()) &&
                  !(matrix && matrix.isShared());
         });
}

static void unroll(ThreadBuilder &builder, scf::ForOp loop, int64_t trips) {
  builder.setInsertionPoint(loop);
  Index begin = builder.analyze(loop.getLowerBound());
  Index step = builder.analyze(loop.getStep());
  Values current = loop.getInitArgs();
  for (int64_t trip = 0; trip < trips; ++trip) {
    IRMapping mapping;
    mapping.map(loop.getInductionVar(),
                builder.materialize(begin + step * trip));
    mapping.map(loop.getRegionIterArgs(), current);
    for (Operation &op : loop.getBody()->without_terminator())
      builder.clone(op, mapping);
    current = llvm::map_to_vector(loop.getYieldedValues(), [&](Value value) {
      return mapping.lookupOrDefault(value);
    });
  }
  loop->replaceAllUsesWith(current);
  loop.erase();
}

/// Whether the loop steps through a shared matrix within its swizzle's atoms.
static bool stepsWithinAtoms(ThreadBuilder &builder, scf::ForOp loop) {
  int64_t step = getConstantIntValue(loop.getStep()).value_or(1);
  return llvm::any_of(loop.getOps<LoadOp>(), [&](LoadOp load) {
    SwizzleAttr swizzle = load.getMatrix().getType().getSwizzle();
    Place origin = getOrigin(builder, load);
    return swizzle && !Point{origin.row.getStride() * step,
                             origin.column.getStride() * step}
                           .isMultipleOf(swizzle.getAtomShape());
  });
}

/// Swizzled addresses are cheap only at constant offsets, so the inner loops
/// over K are unrolled.
static void unrollInnerLoops(gpu::GPUFuncOp kernel) {
  ThreadBuilder builder(kernel);
  kernel.walk([&](scf::ForOp loop) {
    std::optional<int64_t> trips = getTripCount(loop);
    if (RingShape::isWrittenOn(loop) || !trips || *trips > kMostUnrolledTrips ||
        loop.getOps<MmaOp>().empty() ||
        !loop.getInductionVar().getType().isIndex())
      return;
    int64_t ops = 0;
    loop.walk([&](Operation *) { ops += *trips; });
    ThreadBuilder analysis(kernel);
    if (ops <= kMostUnrolledOps && (loop->getParentOfType<scf::ForOp>() ||
                                    stepsWithinAtoms(analysis, loop)))
      unroll(builder, loop, *trips);
  });
}

static SmallVector<Chunk, 0>
cutIntoChunks(ThreadBuilder &builder, Block &block, int64_t chunkBytes,
              function_ref<bool(LoadOp)> canBeEarly) {
  SmallVector<Chunk, 0> chunks;
  bool mayGrow = false;
  for (Operation &op : block) {
    // A loop may have chunks of its own.
    mayGrow &= !isa<scf::ForOp>(op);
    auto load = dyn_cast<LoadOp>(op);
    if (!load || !loadsOperand(load) || !canBeEarly(load))
      continue;
    if (std::exchange(mayGrow, true)) {
      Chunk grown = chunks.back();
      grown.add(builder, load);
      if (grown.getBytes() <= std::max(chunkBytes, chunks.back().getBytes())) {
        chunks.back() = grown;
        continue;
      }
    }
    chunks.emplace_back().add(builder, load);
  }
  return chunks;
}

/// Moves what computes `value` above `place`, if it stands below in its block.
static void hoistAbove(Operation *place, Value value) {
  Operation *op = value.getDefiningOp();
  if (!op || op->getBlock() != place->getBlock() || op->isBeforeInBlock(place))
    return;
  for (Value used : getUsedValues(op))
    hoistAbove(place, used);
  op->moveBefore(place);
}

static void stageChunk(ThreadBuilder &builder, Chunk &chunk, Value ring,
                       const Index &number) {
  // All of a chunk's copies stand at its first load.
  for (Box &box : chunk.boxes)
    for (Value operand : box.loads.front()->getOperands())
      hoistAbove(chunk.first, operand);
  builder.setInsertionPoint(chunk.first);
  Value position = builder.materialize(number);
  AcquireOp::create(builder, ring, position);
  SmallVector<SlotOp> slots;
  int64_t offset = 0;
  for (Box &box : chunk.boxes) {
    LoadOp first = box.loads.front();
    Transfer transfer = Transfer::plan(
        builder, box.matrix, box.origin, box.shape, getLayout(first.getType()),
        getContractedDimension(first).value_or(1),
        getArch(first).hasProducer ? kWarpgroupSize : getThreadCount(first));
    slots.push_back(
        SlotOp::create(builder, transfer.destination, ring, position, offset));
    transfer.build(builder, box.matrix, box.origin, slots.back());
    offset += box.getBytes();
  }
  CommitOp::create(builder, ring, position);
  WaitOp::create(builder, ring, position);

  for (auto [box, slot] : llvm::zip_equal(chunk.boxes, slots)) {
    Value filled = builder.clone(*slot)->getResult(0), transposed;
    for (LoadOp load : box.loads) {
      auto [row, column] = box.locate(builder, load);
      bool isMirrored = load.getMatrix() != box.matrix;
      if (isMirrored && !transposed)
        transposed = SlotOp::create(builder, getTransposed(slot.getType()),
                                    ring, position, slot.getOffset());
      if (isMirrored)
        std::swap(row, column);
      load->setOperands({isMirrored ? transposed : filled,
                         builder.materialize(row),
                         builder.materialize(column)});
    }
  }
  // Releasing after the mma lets the lowering load fragments as it needs them.
  Operation *end = chunk.last;
  while (isa<LoadOp, MapOp>(end) &&
         llvm::is_contained(end->getUsers(), end->getNextNode()))
    end = end->getNextNode();
  builder.setInsertionPointAfter(end);
  ReleaseOp::create(builder, ring, position);
}

/// With a step of 1 the loop counts its trips, and the alignment that its step
/// gave to its loads is plain to see.
static void normalize(gpu::GPUFuncOp kernel, scf::ForOp loop) {
  ThreadBuilder builder(kernel);
  builder.setLoc(loop.getLoc());
  builder.setInsertionPoint(loop);
  Value begin = loop.getLowerBound(), step = loop.getStep();
  int64_t stride = builder.analyze(step).getConstant();
  if (stride == 1)
    return;
  Index distance = builder.max(
      builder.analyze(loop.getUpperBound()) - builder.analyze(begin), 0);
  loop.setUpperBound(builder.materialize(
      builder.space.floorDiv(distance + stride - 1, stride)));
  loop.setLowerBound(builder.materialize(0));
  loop.setStep(builder.materialize(1));

  builder.setInsertionPointToStart(loop.getBody());
  Value trip = loop.getInductionVar();
  auto scaled = arith::MulIOp::create(builder, trip, step);
  trip.replaceAllUsesExcept(arith::AddIOp::create(builder, scaled, begin),
                            scaled);
}

/// Numbers the chunks from `trip` times their count on.
static void stageChunks(ThreadBuilder &builder, MutableArrayRef<Chunk> chunks,
                        int64_t stages, const Index &trip) {
  int64_t stageBytes = 0;
  for (Chunk &chunk : chunks)
    stageBytes = std::max(stageBytes, chunk.getBytes());
  auto type = RingType::get(builder.getContext(), stages, stageBytes);
  Value ring = RingOp::create(builder, type, IntegerAttr());
  Index number = trip * static_cast<int64_t>(chunks.size());
  for (Chunk &chunk : chunks) {
    stageChunk(builder, chunk, ring, number);
    number = number + 1;
  }
}

static void stageLoop(gpu::GPUFuncOp kernel, scf::ForOp loop) {
  if (llvm::none_of(loop.getOps<LoadOp>(), loadsOperand))
    return;
  normalize(kernel, loop);
  ThreadBuilder builder(kernel);
  builder.setLoc(loop.getLoc());
  RingShape shape = RingShape::read(loop);
  auto canBeEarly = [&](LoadOp load) {
    return loop.isDefinedOutsideOfLoop(load.getMatrix()) &&
           followsFromTrip(loop, load.getRow()) &&
           followsFromTrip(loop, load.getColumn());
  };
  SmallVector<Chunk, 0> chunks =
      cutIntoChunks(builder, *loop.getBody(), shape.chunkBytes, canBeEarly);
  builder.setInsertionPoint(loop);
  if (!chunks.empty())
    stageChunks(builder, chunks, shape.stages,
                builder.analyze(loop.getInductionVar()));
}

/// Stages what is left in the kernel's body, or in a loop directly in it.
static void stageRest(gpu::GPUFuncOp kernel, Block &block, int64_t chunkBytes) {
  auto isGiven = [&](Value value) {
    auto argument = dyn_cast<BlockArgument>(value);
    return getLoopOfCounter(value) ||
           (argument && argument.getOwner() == &kernel.front() &&
            argument.getArgNumber() < kernel.getNumArguments() &&
            kernel.getArgAttr(argument.getArgNumber(), kReadOnlyAttrName));
  };
  auto canBeEarly = [&](LoadOp load) {
    return llvm::all_of(load->getOperands(), [&](Value operand) {
      // A load's buffer is given only if nothing writes it.
      return isComputedFrom(operand, isGiven, [](Operation *op) {
        return isRepeatable(op) || isa<memref::LoadOp>(op);
      });
    });
  };
  ThreadBuilder builder(kernel);
  SmallVector<Chunk, 0> chunks =
      cutIntoChunks(builder, block, chunkBytes, canBeEarly);
  if (chunks.empty())
    return;
  builder.setLoc(chunks.front().first.getLoc());
  builder.setInsertionPoint(chunks.front().first);
  stageChunks(builder, chunks, /*stages=*/2, 0);
}

static LogicalResult stageKernel(gpu::GPUFuncOp kernel) {
  auto hasMma = [](MmaOp) { return WalkResult::interrupt(); };
  if (!kernel.walk(hasMma).wasInterrupted() || !kernel.getOps<RoleOp>().empty())
    return success();
  if (failed(checkBlockSize(kernel)))
    return failure();
  // Left alone, ptxas may spill to make one more block resident.
  if (!kernel->hasAttr(kMinBlocksAttrName))
    kernel->setAttr(kMinBlocksAttrName, Builder(kernel).getI64IntegerAttr(1));
  unrollInnerLoops(kernel);
  splitWidenings(kernel);
  kernel.walk([&](scf::ForOp loop) {
    if (canLoadAhead(loop))
      stageLoop(kernel, loop);
  });

  if (const Arch &arch = getArch(kernel); arch.multipliesShared) {
    // A kernel's rings become one, with stages as large as the largest.
    int64_t chunkBytes = 0;
    kernel.walk([&](RingOp ring) {
      chunkBytes = std::max(chunkBytes, ring.getType().getStageBytes());
    });
    chunkBytes = chunkBytes ? chunkBytes : arch.chunkBytes;
    for (auto loop : llvm::to_vector(kernel.getOps<scf::ForOp>()))
      if (loop.getInductionVar().getType().isIndex())
        stageRest(kernel, *loop.getBody(), chunkBytes);
    stageRest(kernel, kernel.front(), chunkBytes);
  }
  rollScalarProducts(kernel);
  eraseDeadOps(kernel);
  return success();
}

namespace {
struct StageLoadsPass : accy::impl::StageLoadsPassBase<StageLoadsPass> {
  void runOnOperation() override {
    if (failed(forEachTileKernel(getOperation(), stageKernel)))
      signalPassFailure();
  }
};
} // namespace

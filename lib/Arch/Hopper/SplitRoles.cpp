//===- SplitRoles.cpp - A producer and consumers around a ring ------------===//
//
// The kernel's code becomes the consumers' role, less the filling of its rings,
// which goes to one more warpgroup together with the loops around it. All rings
// become one, whose chunks are numbered through the whole kernel, so that the
// producer runs on into the next loop, or the next tile, while the consumers
// finish this one.
//
// An mma reads its chunk until it completes. So a chunk is released only once
// the next one's mma have started, and one group always stays in flight. The
// first such release finds chunk 0, which is empty.
//
//===----------------------------------------------------------------------===//

#include "Hopper.h"
#include "Products.h"
#include "StagedForm.h"
#include "TensorMap.h"

#include "Accy/Builders/Matrices.h"
#include "Accy/Builders/TileChecks.h"
#include "Accy/Builders/TileLoops.h"
#include "Accy/Dialect/Accy/Schedule.h"
#include "Accy/Dialect/Tile/Layouts.h"
#include "Accy/Support/AttributeNames.h"
#include "Accy/Support/ModuleTarget.h"
#include "Accy/Support/Report.h"
#include "Accy/Transforms/Passes.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/IRMapping.h"

namespace accy {
#define GEN_PASS_DEF_SPLITROLESPASS
#include "Accy/Transforms/Passes.h.inc"
} // namespace accy

using namespace mlir;
using namespace accy;
using namespace accy::tile;

namespace {
class RoleSplitter {
public:
  RoleSplitter(gpu::GPUFuncOp kernel, const Gpu &gpu, ReportSection &report)
      : kernel(kernel), gpu(gpu), report(report),
        consumers(getThreadCount(kernel)) {}

  LogicalResult run();

private:
  void explain(Operation *op, StringRef refusal, StringRef instead);
  void chooseCopies();
  void stageStore(StoreOp store);
  LogicalResult renumber(ThreadBuilder &builder, Block &block, Index &next);
  LogicalResult carryNumber(ThreadBuilder &builder, scf::ForOp loop,
                            Index &next);
  void deferReleases(Block &block);
  void takeTurns(ArrayRef<scf::ForOp> loops);
  scf::ForOp findOverlappedLoop();
  void takeTurnsAtEpilogues(scf::ForOp products);
  void moveToProducer(OpBuilder &builder, Block &block, IRMapping &mapping);

  gpu::GPUFuncOp kernel;
  const Gpu &gpu;
  ReportSection &report;
  int64_t consumers;
  RingOp ring;
  /// The bytes beside the ring that the input and the staged outputs take.
  int64_t inputBytes = 0, outputBytes = 0;
  /// The registers that the producer keeps.
  int64_t producerRegisters = kCopyingRegisters;
  DenseSet<std::pair<Value, StringRef>> explained;
  SmallVector<Operation *> moved, emptied;
  /// The loops whose last carried value numbers their chunks.
  DenseSet<Operation *> counting;
};
} // namespace

/// Nothing unless every inner loop with chunks has a constant number of trips.
static std::optional<int64_t> countChunks(Block &block) {
  auto count = static_cast<int64_t>(llvm::range_size(block.getOps<WaitOp>()));
  for (auto loop : block.getOps<scf::ForOp>()) {
    if (!hasChunks(loop))
      continue;
    auto trips = getTripCount(loop), each = countChunks(*loop.getBody());
    if (!trips || !each || *trips > INT32_MAX || *each > INT32_MAX)
      return std::nullopt;
    count += *trips * *each;
  }
  return count;
}

/// Whether the next chunk after `op` is one of the same block.
static bool isFollowedByChunk(Operation *op) {
  do
    op = op->getNextNode();
  while (op && !isa<WaitOp>(op) && !(isa<scf::ForOp>(op) && hasChunks(op)));
  return isa_and_present<WaitOp>(op);
}

void RoleSplitter::explain(Operation *op, StringRef refusal,
                           StringRef instead) {
  if (!explained.insert({op->getResult(0), refusal}).second)
    return;
  Builder builder(kernel);
  std::string reason = (instead + ", since " + refusal).str();
  remarkDecision(op->getLoc(), "tensor-cores", "tma", false, reason);
  report.add({{"kernel", kernel.getNameAttr()},
              {"location", LocationAttr(op->getLoc())},
              {"what", builder.getStringAttr("tma")},
              {"taken", builder.getBoolAttr(false)},
              {"reason", builder.getStringAttr(reason)}});
}

void RoleSplitter::chooseCopies() {
  ThreadBuilder builder(kernel);
  kernel.walk([&](CopyOp copy) {
    auto view = copy.getSource().getDefiningOp<ViewOp>();
    MatrixType shared = copy.getDestination().getType();
    StringRef refusal = "its rows lie behind a table, or end at run time";
    if (view)
      refusal =
          TensorMap(builder, view, shared.getSwizzle().getMinor()).refusal;
    auto slot = copy.getDestination().getDefiningOp<SlotOp>();
    if (refusal.empty() &&
        (!isStandard(shared) ||
         copy->getParentOp() != (slot ? slot->getParentOp() : kernel)))
      refusal = "its shared matrix is not a standard one that is filled once";
    copy.setTma(refusal.empty());
    if (!refusal.empty())
      explain(copy.getSource().getDefiningOp(), refusal,
              "an operand takes cp.async");
    if (!slot || refusal.empty())
      return;
    // Copies that are less than a vector are many, and each keeps its guard.
    bool copiesWords =
        view &&
        getAlignedWidth(builder, view, {}, shared.getSwizzle().getMinor()) *
                getElementBytes(shared.getElementType()) <
            kVectorBytes;
    // So do the rows of a dynamic image keep their coordinates.
    bool padsSizes = view && view.getWithin() &&
                     !builder.getCoverage(view.getBuffer()).isPrefix();
    producerRegisters = std::max(
        producerRegisters,
        copiesWords || padsSizes ? kStagingRegisters : kCopyingRegisters + 16);
  });
  kernel.walk([&](StoreOp store) {
    auto load = store.getValue().getDefiningOp<LoadOp>();
    if (!load || !store.getMatrix().getType().isShared())
      return;
    auto view = load.getMatrix().getDefiningOp<ViewOp>();
    int minor = store.getMatrix().getType().getSwizzle().getMinor();
    StringRef refusal = "its rows do not start and end on whole words";
    if (!view)
      refusal = "it has a prologue";
    else if (getAlignedWidth(builder, view, {}, 1 - minor) > 1)
      refusal = "wgmma needs it K-major";
    else if (view.getType().getElementType().isF32())
      refusal = "TMA cannot take its rows, and cp.async cannot round to tf32";
    explain(load.getMatrix().getDefiningOp(), refusal,
            "an operand is copied through registers");
    if (store.getMatrix().getDefiningOp<SlotOp>())
      producerRegisters = kStagingRegisters;
  });
}

/// A result goes out through shared memory, while the consumers go on.
void RoleSplitter::stageStore(StoreOp store) {
  auto view = store.getMatrix().getDefiningOp<ViewOp>();
  if (!view)
    return;
  ThreadBuilder builder(kernel);
  builder.setLoc(store.getLoc());
  Type element = view.getType().getElementType();
  Point shape = getShape(store.getValue().getType());
  auto type = MatrixType::get(kernel.getContext(), shape, element,
                              getStandardSwizzle(kernel.getContext(), shape, 1,
                                                 getElementBytes(element)));
  // The input is dead by now, and leaves its memory to the first output.
  int64_t needed = ring.getType().getStages() * ring.getType().getStageBytes() +
                   (outputBytes ? inputBytes + outputBytes + type.getBytes()
                                : std::max(inputBytes, type.getBytes()));
  StringRef refusal = TensorMap(builder, view, 1).refusal;
  if (getElementBytes(element) != 2 || !isStandard(type))
    refusal =
        "only 16-bit sums reach a standard swizzle without bank conflicts";
  else if (needed + kReservedSharedBytes > gpu.sharedBytesPerBlock)
    refusal = "shared memory has no room to stage it";
  if (!refusal.empty())
    return explain(view, refusal, "a result is stored from registers");
  outputBytes += type.getBytes();

  Operation *outer = kernel.front().findAncestorOpInBlock(*store);
  builder.setInsertionPoint(outer);
  Value shared = AllocOp::create(builder, type, IntegerAttr());
  builder.setInsertionPoint(store);
  if (outer != store)
    DrainOp::create(builder, shared);
  // The layout of the sums serves shared memory as well as a wider one.
  auto widened = store.getValue().getDefiningOp<tile::ConvertOp>();
  Value zero = builder.materialize(0);
  StoreOp::create(builder, widened ? widened.getInput() : store.getValue(),
                  shared, zero, zero);
  CopyOutOp::create(builder, shared, view, store.getRow(), store.getColumn());
  store.erase();
  builder.setInsertionPoint(kernel.front().getTerminator());
  DrainOp::create(builder, shared);
}

/// Moves the chunks of `block` to the one ring, numbered from `next` on.
LogicalResult RoleSplitter::renumber(ThreadBuilder &builder, Block &block,
                                     Index &next) {
  Index current = next;
  for (Operation &op : llvm::make_early_inc_range(block)) {
    builder.setInsertionPoint(&op);
    if (isa<AcquireOp>(op))
      current = std::exchange(next, next + 1);
    if (isa<AcquireOp, CommitOp, WaitOp, ReleaseOp, SlotOp>(op)) {
      op.setOperands({ring, builder.materialize(current)});
      continue;
    }
    if (!hasChunks(&op))
      continue;

    auto loop = cast<scf::ForOp>(op);
    std::optional<int64_t> perTrip = countChunks(*loop.getBody());
    Index step = builder.analyze(loop.getStep());
    if (builder.space.getRange(step).low <= 0)
      return op.emitOpError("must be a loop with a positive step");
    if (!perTrip) {
      if (failed(carryNumber(builder, loop, next)))
        return failure();
      continue;
    }
    Index begin = builder.analyze(loop.getLowerBound());
    auto countTrips = [&](Value end) {
      return builder.divide(
          builder.max(builder.analyze(end) - begin + step - 1, 0), step);
    };
    Index trips = countTrips(loop.getUpperBound());
    builder.setInsertionPointToStart(loop.getBody());
    Index inside = next + countTrips(loop.getInductionVar()) * *perTrip;
    if (failed(renumber(builder, *loop.getBody(), inside)))
      return failure();
    next = next + trips * *perTrip;
  }
  return success();
}

/// Where trips differ in their chunks, the loop carries the next number. Only
/// its stage and phase matter, so it wraps, but stays clear of 0.
LogicalResult RoleSplitter::carryNumber(ThreadBuilder &builder, scf::ForOp loop,
                                        Index &next) {
  int64_t period = 2 * ring.getType().getStages();
  auto wrap = [&](const Index &number) {
    return builder.materialize(builder.space.mod(number, period));
  };
  // The clamps tell later passes its range.
  auto resume = [&](Value wrapped) {
    wrapped = builder.share<arith::MaxSIOp>(wrapped, builder.materialize(0));
    return builder.analyze(builder.share<arith::MinSIOp>(
               wrapped, builder.materialize(period - 1))) +
           period;
  };
  Value first = wrap(next);
  loop.getInitArgsMutable().append(first);
  Value carried = loop.getBody()->addArgument(first.getType(), loop.getLoc());
  // The old loop stays until the builder has gone, since it knows its results.
  OperationState state(
      loop.getLoc(), loop->getName().getStringRef(), loop->getOperands(),
      ValueRange(loop.getInitArgs()).getTypes(), loop->getAttrs());
  state.addRegion();
  auto wider = cast<scf::ForOp>(builder.create(state));
  wider.getRegion().takeBody(loop.getRegion());
  loop->replaceAllUsesWith(wider.getResults().drop_back());
  emptied.push_back(loop);
  counting.insert(wider);

  builder.setInsertionPointToStart(wider.getBody());
  next = resume(carried);
  if (failed(renumber(builder, *wider.getBody(), next)))
    return failure();
  Operation *yield = wider.getBody()->getTerminator();
  builder.setInsertionPoint(yield);
  yield->insertOperands(yield->getNumOperands(), wrap(next));
  builder.setInsertionPointAfter(wider);
  next = resume(wider.getResults().back());
  return success();
}

/// One chunk is held where the block starts and ends, and around inner loops.
void RoleSplitter::deferReleases(Block &block) {
  ThreadBuilder builder(kernel);
  builder.setLoc(block.getParentOp()->getLoc());
  // The chunks up to the current one that are held, and the last one's release.
  int64_t held = 1;
  Index current;
  ReleaseOp finished;
  auto releaseAllBut = [&](int64_t kept, int64_t pending) {
    for (; held > kept; --held)
      ReleaseOp::create(builder, ring, builder.materialize(current - held + 1),
                        pending);
  };
  for (Operation &op : llvm::make_early_inc_range(block)) {
    builder.setInsertionPointAfter(&op);
    if (auto wait = dyn_cast<WaitOp>(op)) {
      current = builder.analyze(wait.getChunk());
      ++held;
      if (finished)
        std::exchange(finished, nullptr).erase();
    } else if (auto release = dyn_cast<ReleaseOp>(op)) {
      finished = release;
      // Where a wait for all groups is next, ptxas objects to one for fewer.
      Operation *next = op.getNextNode();
      while (isa_and_present<MapOp>(next))
        next = next->getNextNode();
      if (!isa_and_present<AwaitOp>(next))
        releaseAllBut(1, /*pending=*/1);
    } else if (isa<AwaitOp>(op) && held > 1) {
      // The next trip, or the next loop, releases the last chunk of this one.
      auto mma = op.getOperand(0).getDefiningOp<MmaOp>();
      if (mma && isOvertaken(mma))
        releaseAllBut(1, /*pending=*/1);
      else
        releaseAllBut(finished && isFollowedByChunk(&op) ? 0 : 1,
                      /*pending=*/0);
    }
  }
  if (finished)
    finished.erase();
}

/// A warpgroup's turn covers its second product and the next trip's first. The
/// other computes its activation or softmax meanwhile.
void RoleSplitter::takeTurns(ArrayRef<scf::ForOp> loops) {
  Block *around = loops.front()->getBlock();
  if (consumers != 2 * kWarpgroupSize || !around->getOps<MmaOp>().empty())
    return;
  SmallVector<std::pair<Operation *, Operation *>> pauses;
  for (scf::ForOp loop : loops) {
    // The warpgroup that leads is up to a trip ahead, and must find its chunks.
    auto chunks = static_cast<int64_t>(llvm::range_size(loop.getOps<WaitOp>()));
    if (loop->getBlock() != around || ring.getType().getStages() <= chunks)
      return;
    auto awaits = loop.getOps<AwaitOp>();
    if (awaits.empty())
      continue;
    Operation *begin = *awaits.begin(), *end = begin;
    while (!isa<MmaOp, scf::YieldOp>(end))
      end = end->getNextNode();
    if (std::all_of(begin->getIterator(), end->getIterator(),
                    [](Operation &op) {
                      return isa<AwaitOp, ReleaseOp>(op) ||
                             isa<arith::ArithDialect>(op.getDialect());
                    }) &&
        isa<scf::YieldOp>(end))
      continue;
    // The turn ends once the products have started.
    while (isa_and_present<MapOp>(begin->getPrevNode()))
      begin = begin->getPrevNode();
    pauses.emplace_back(begin, end);
  }
  if (pauses.empty())
    return;
  // Writing shared memory beside the ring would take a barrier.
  auto findWrite = [](Operation *op) {
    Value matrix = isa<StoreOp>(op)  ? op->getOperand(1)
                   : isa<CopyOp>(op) ? op->getOperands().back()
                                     : Value();
    return matrix && matrix.getDefiningOp<AllocOp>() ? WalkResult::interrupt()
                                                     : WalkResult::advance();
  };
  if (around
          ->walk(loops.front()->getIterator(),
                 std::next(loops.back()->getIterator()), findWrite)
          .wasInterrupted())
    return;
  ImplicitLocOpBuilder builder(kernel.getLoc(), loops.front());
  TakeTurnOp::create(builder, builder.getI64IntegerAttr(1));
  for (auto [begin, end] : pauses) {
    builder.setInsertionPoint(begin);
    PassTurnOp::create(builder, IntegerAttr());
    builder.setInsertionPoint(end);
    TakeTurnOp::create(builder, IntegerAttr());
  }
  builder.setInsertionPointAfter(loops.back());
  PassTurnOp::create(builder, builder.getI64IntegerAttr(0));
  // The other must have taken that turn before the next one is passed.
  if (around != &kernel.front())
    gpu::BarrierOp::create(builder);
}

/// The one loop of products in a loop over tiles, if the schedule asks that
/// they overlap what follows them.
scf::ForOp RoleSplitter::findOverlappedLoop() {
  SmallVector<scf::ForOp> loops;
  size_t products = 0;
  kernel.walk([&](scf::ForOp loop) { loops.push_back(loop); });
  kernel.walk([&](MmaOp) { ++products; });
  llvm::erase_if(loops, [](scf::ForOp loop) { return !hasChunks(loop); });
  if (!Schedule::find(kernel).value_or(Schedule()).overlap ||
      consumers != 2 * kWarpgroupSize || loops.size() != 2 || inputBytes > 0 ||
      loops[0]->getParentOp() != loops[1] ||
      loops[1]->getParentOp() != kernel ||
      !loops[0].getOps<AwaitOp>().empty() ||
      llvm::range_size(loops[0].getOps<MmaOp>()) != products)
    return {};
  return loops[0];
}

/// Only one warpgroup at a time is in its epilogue. The other so falls behind,
/// and has products left to do meanwhile, as many as the ring holds.
void RoleSplitter::takeTurnsAtEpilogues(scf::ForOp products) {
  Operation *tiles = products->getParentOp();
  ImplicitLocOpBuilder builder(kernel.getLoc(), tiles);
  TakeTurnOp::create(builder, builder.getI64IntegerAttr(1));
  builder.setInsertionPoint(products);
  PassTurnOp::create(builder, IntegerAttr());
  builder.setInsertionPointAfter(products);
  TakeTurnOp::create(builder, IntegerAttr());
  builder.setInsertionPointAfter(tiles);
  PassTurnOp::create(builder, builder.getI64IntegerAttr(0));
}

void RoleSplitter::moveToProducer(OpBuilder &builder, Block &block,
                                  IRMapping &mapping) {
  auto isShared = [&](Value value) { return value == ring.getResult(); };
  for (Operation &op : block) {
    if (isa<AcquireOp>(op)) {
      for (Operation *filling : getFilling(&op)) {
        cloneWithOperands(builder, filling, mapping, isShared);
        moved.push_back(filling);
      }
    }
    auto loop = dyn_cast<scf::ForOp>(op);
    if (!loop || !hasChunks(loop))
      continue;
    auto repeat = [&](OpBuilder &at, Value value, IRMapping &known) {
      if (!known.contains(value) && value.getDefiningOp())
        cloneWithOperands(at, value.getDefiningOp(), known, isShared);
      return known.lookupOrDefault(value);
    };
    SmallVector<Value> operands(op.getOperands().take_front(3));
    if (counting.contains(loop))
      operands.push_back(loop.getInitArgs().back());
    for (Value &operand : operands)
      operand = repeat(builder, operand, mapping);
    auto copy =
        scf::ForOp::create(builder, loop.getLoc(), operands[0], operands[1],
                           operands[2], ValueRange(operands).drop_front(3),
                           [](OpBuilder &, Location, Value, ValueRange) {});
    IRMapping inner = mapping;
    inner.map(loop.getInductionVar(), copy.getInductionVar());
    if (counting.contains(loop)) {
      inner.map(loop.getRegionIterArgs().back(), copy.getRegionIterArg(0));
      mapping.map(loop.getResults().back(), copy.getResult(0));
    }
    auto inside = OpBuilder::atBlockEnd(copy.getBody());
    moveToProducer(inside, *loop.getBody(), inner);
    Values yielded;
    if (counting.contains(loop))
      yielded.push_back(repeat(inside, loop.getYieldedValues().back(), inner));
    scf::YieldOp::create(inside, loop.getLoc(), yielded);
  }
}

LogicalResult RoleSplitter::run() {
  int64_t stages = 0, stageBytes = 0;
  SmallVector<RingOp> rings;
  kernel.walk([&](RingOp each) {
    stages = std::max(stages, each.getType().getStages());
    stageBytes = std::max(stageBytes, each.getType().getStageBytes());
    rings.push_back(each);
  });
  // Attention has no loop if its mask hides every key.
  if (rings.empty())
    return success();
  if (gpu.generation != Generation::Hopper || stages < 2 ||
      (consumers != kWarpgroupSize && consumers != 2 * kWarpgroupSize))
    return emitError(kernel.getLoc(),
                     "roles need sm_90a, one or two warpgroups, "
                     "and a ring of at least two stages");
  sinkSlots(kernel);
  if (failed(checkBlockSize(kernel)) || failed(checkStagedForm(kernel)))
    return failure();
  Block &body = kernel.front();
  auto builder = ImplicitLocOpBuilder::atBlockBegin(kernel.getLoc(), &body);
  ring = RingOp::create(builder,
                        RingType::get(kernel.getContext(), stages, stageBytes),
                        IntegerAttr());

  chooseCopies();
  kernel.walk([&](AllocOp alloc) { inputBytes += alloc.getType().getBytes(); });
  // Staging a result would make all warps meet at a barrier, which those that
  // take turns, or finish a split sum, cannot.
  if (scf::ForOp products = findOverlappedLoop())
    takeTurnsAtEpilogues(products);
  else if (!Schedule::find(kernel).value_or(Schedule()).atomic)
    kernel.walk([&](StoreOp store) { stageStore(store); });
  Index next = 1;
  if (ThreadBuilder numbering(kernel); failed(renumber(numbering, body, next)))
    return failure();
  for (Operation *loop : emptied)
    loop->erase();
  for (RingOp each : rings)
    each.erase();
  SmallVector<scf::ForOp> loops;
  kernel.walk([&](scf::ForOp loop) {
    if (!loop.getOps<WaitOp>().empty())
      loops.push_back(loop);
  });
  for (scf::ForOp loop : loops)
    deferReleases(*loop.getBody());
  if (!body.getOps<WaitOp>().empty())
    deferReleases(body);
  llvm::erase_if(loops,
                 [](scf::ForOp loop) { return loop.getOps<MmaOp>().empty(); });
  if (!loops.empty())
    takeTurns(loops);

  // With one warpgroup of consumers, all threads can have all they need.
  auto createRole = [&](int64_t first, int64_t count, int64_t registers) {
    auto role = RoleOp::create(builder, first, count,
                               consumers > kWarpgroupSize
                                   ? builder.getI64IntegerAttr(registers)
                                   : IntegerAttr());
    role.getBody().emplaceBlock();
    return role;
  };
  ring->moveBefore(&body.front());
  builder.setInsertionPoint(body.getTerminator());
  RoleOp producer = createRole(consumers, kWarpgroupSize, producerRegisters);
  RoleOp consumer =
      createRole(0, consumers, getConsumerRegisters(producerRegisters));
  Block &consumed = consumer.getBody().front();
  consumed.getOperations().splice(consumed.end(), body.getOperations(),
                                  std::next(ring->getIterator()),
                                  producer->getIterator());
  // An mbarrier's phase must be waited for before the next one has an arrival.
  builder.setInsertionPointToStart(&consumed);
  WaitOp::create(builder, ring, arith::ConstantIndexOp::create(builder, 0));
  builder.setInsertionPointToEnd(&producer.getBody().front());
  CommitOp::create(builder, ring, arith::ConstantIndexOp::create(builder, 0));
  IRMapping mapping;
  moveToProducer(builder, consumed, mapping);
  for (Operation *op : llvm::reverse(moved))
    op->erase();
  eraseDeadOps(kernel);

  kernel.setKnownBlockSize(
      {{static_cast<int32_t>(consumers + kWarpgroupSize), 1, 1}});
  // This bound tells ptxas how many registers setmaxnreg starts from.
  kernel->setAttr(kMinBlocksAttrName, builder.getI64IntegerAttr(1));
  return success();
}

namespace {
struct SplitRolesPass : accy::impl::SplitRolesPassBase<SplitRolesPass> {
  void runOnOperation() override {
    const Gpu *gpu = getTarget(getOperation());
    if (!gpu)
      return signalPassFailure();
    ReportSection report(getOperation(), "fusions");
    DenseMap<Attribute, std::pair<int64_t, int64_t>> grown;
    auto split = [&](gpu::GPUFuncOp kernel) {
      if (!getArch(kernel).hasProducer || !kernel.getOps<RoleOp>().empty())
        return success();
      int64_t before = getThreadCount(kernel);
      LogicalResult result = RoleSplitter(kernel, *gpu, report).run();
      auto name = SymbolRefAttr::get(
          kernel->getParentOfType<gpu::GPUModuleOp>().getNameAttr(),
          FlatSymbolRefAttr::get(kernel));
      grown[name] = {before, getThreadCount(kernel)};
      return result;
    };
    if (failed(forEachTileKernel(getOperation(), split)))
      return signalPassFailure();
    if (grown.empty())
      return;
    getOperation().walk([&](gpu::LaunchFuncOp launch) {
      auto [before, after] = grown.lookup(launch.getKernelAttr());
      OpBuilder builder(launch);
      if (before != after && isConstantIntValue(launch.getBlockSizeX(), before))
        launch.getBlockSizeXMutable().set(arith::ConstantOp::create(
            builder, launch.getLoc(),
            builder.getIntegerAttr(launch.getBlockSizeX().getType(), after)));
    });
  }
};
} // namespace

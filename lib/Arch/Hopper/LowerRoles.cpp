//===- LowerRoles.cpp - Roles, mbarriers and TMA --------------------------===//
//
// Each stage of a ring between roles has two mbarriers. *Full* completes a
// phase when the producer has arrived and its copies have landed, and *empty*
// when every consumer warp has released the stage. Chunk n is in phase n /
// stages.
//
//===----------------------------------------------------------------------===//

#include "HopperLowering.h"
#include "TensorMap.h"

#include "Accy/Dialect/Accy/Symbolic.h"
#include "Accy/Support/AttributeNames.h"
#include "Accy/Support/Gpu.h"
#include "Accy/Support/ModuleTarget.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/Matchers.h"
#include "llvm/Support/SaveAndRestore.h"

#include <numeric>

using namespace mlir;
using namespace accy;
using namespace accy::tile;

/// Barrier 0 is the block's. The turns take this one's two successors.
static constexpr int64_t kRoleBarrier = 1;
static constexpr int64_t kMostBoxLines = 256;
static constexpr StringLiteral kProxyFence = "fence.proxy.async.shared::cta;";

static StringRef getConstraint(Type type) {
  return type.isF32() ? "f" : type.isInteger(1) ? "b" : "r";
}

Values HopperLowering::emitPtx(const Twine &text, ValueRange operands,
                               ValueRange updated, bool readsUpdated) {
  SmallVector<std::string> constraints;
  Values inputs = operands;
  for (Value value : updated)
    constraints.push_back(("=" + getConstraint(value.getType())).str());
  for (Value value : operands)
    constraints.push_back(getConstraint(value.getType()).str());
  for (size_t number = 0; readsUpdated && number < updated.size(); ++number) {
    constraints.push_back(std::to_string(number));
    inputs.push_back(updated[number]);
  }
  constraints.emplace_back("~{memory}");

  SmallVector<Type> types(updated.getTypes());
  if (types.size() > 1)
    types = {LLVM::LLVMStructType::getLiteral(builder.getContext(), types)};
  Operation *op = LLVM::InlineAsmOp::create(
      builder, types, inputs, text.str(), llvm::join(constraints, ","),
      /*has_side_effects=*/true,
      /*is_align_stack=*/false, LLVM::TailCallKind::None, nullptr, nullptr);
  if (updated.size() <= 1)
    return op->getResults();
  Values results;
  for (size_t number = 0; number < updated.size(); ++number)
    results.push_back(LLVM::ExtractValueOp::create(
        builder, op->getResult(0), static_cast<int64_t>(number)));
  return results;
}

Value HopperLowering::getAddress(Value pointer) {
  return LLVM::PtrToIntOp::create(builder, builder.getI32Type(), pointer);
}

Value HopperLowering::toWord(const Index &index) {
  return arith::IndexCastOp::create(builder, builder.getI32Type(),
                                    builder.materialize(index));
}

/// The shuffle tells ptxas that a warp agrees, so that it can use the uniform
/// registers that wgmma takes its descriptors from.
Index HopperLowering::getWarpgroup() {
  int64_t count = threads / kWarpgroupSize;
  if (count == 1)
    return 0;
  Value own =
      builder.materialize(builder.space.floorDiv(thread, kWarpgroupSize));
  Value uniform = builder.share("uniform", own, own, [&] {
    Value word = arith::IndexCastOp::create(builder, builder.getI32Type(), own);
    word = gpu::ShuffleOp::create(builder, word, 0, kWarpSize,
                                  gpu::ShuffleMode::IDX)
               .getShuffleResult();
    word = arith::AndIOp::create(builder, word, toWord(count - 1));
    return arith::IndexCastOp::create(builder, builder.getIndexType(), word);
  });
  return builder.assume(uniform, {0, count - 1});
}

//===----------------------------------------------------------------------===//
// mbarriers
//===----------------------------------------------------------------------===//

Value HopperLowering::getBarrier(const Index &number) {
  return createPointer(barriers, number, 1);
}

Value HopperLowering::getFullBarrier(Value chunk) {
  return getBarrier(builder.space.mod(builder.analyze(chunk), ringStages));
}

Value HopperLowering::getEmptyBarrier(Value chunk) {
  return getBarrier(builder.space.mod(builder.analyze(chunk), ringStages) +
                    ringStages);
}

void HopperLowering::waitForPhase(Value barrier, const Index &phase) {
  Value address = getAddress(barrier);
  emitPtx("{\n\t.reg .pred done;\n\tretry:\n"
          "\tmbarrier.try_wait.parity.shared::cta.b64 done, [$0], $1;\n"
          "\t@!done bra.uni retry;\n\t}",
          {address, toWord(builder.space.mod(phase, 2))});
}

/// The calling thread promises the barrier a TMA copy, and may arrive with
/// that.
void HopperLowering::expectBytes(Value barrier, int64_t bytes, bool arrives) {
  emitPtx((arrives ? "mbarrier.arrive.expect_tx.shared::cta.b64 _, [$0], "
                   : "mbarrier.expect_tx.relaxed.cta.shared::cta.b64 [$0], ") +
              Twine(bytes) + ";",
          getAddress(barrier));
}

LogicalResult HopperLowering::initializeBarriers(RingOp ring) {
  gpu::GPUFuncOp kernel = builder.getKernel();
  auto roles = llvm::to_vector(kernel.getOps<RoleOp>());
  if (barriers || ring->getParentOp() != kernel || roles.size() != 2 ||
      roles[0]->getNextNode() != roles[1] || !ring->isBeforeInBlock(roles[0]))
    return ring.emitOpError(
        "must be its kernel's only ring, before a producer's role and a "
        "consumer's; run accy-split-roles first");
  const Gpu *gpu = getTarget(kernel);
  if (!gpu || gpu->generation != Generation::Hopper)
    return roles[0].emitOpError("needs sm_90a");
  ringStages = ring.getType().getStages();
  roles[0].walk([&](Operation *op) {
    auto copy = dyn_cast<CopyOp>(op);
    ringTakesCpAsync |= copy && !copy.getTma();
    producesAlone &= !isa<StoreOp>(op) && !ringTakesCpAsync;
  });
  SmallVector<uint64_t> arrivals(ringStages,
                                 producesAlone ? 1 : roles[0].getCount());
  arrivals.append(ringStages, roles[1].getCount() / kWarpSize);
  nextBarrier = 2 * ringStages;
  roles[1].walk(
      [&](CopyOp copy) { arrivals.append(copy.getTma() ? 1 : 0, 1); });

  barriers = builder.allocateShared(builder.getI64Type(),
                                    static_cast<int64_t>(arrivals.size()));
  builder.ifThen(builder.isLess(thread, 1), [&] {
    for (auto [number, count] : llvm::enumerate(arrivals))
      emitPtx("mbarrier.init.shared::cta.b64 [$0], " + Twine(count) + ";",
              getAddress(getBarrier(static_cast<int64_t>(number))));
    emitPtx("fence.mbarrier_init.release.cluster;");
  });
  gpu::BarrierOp::create(builder);
  return success();
}

/// wgmma and TMA read shared memory through another proxy than stores write it.
void HopperLowering::fenceStores() {
  if (std::exchange(hasUnfencedStores, false))
    emitPtx(kProxyFence);
}

void HopperLowering::lowerSynchronization(Operation *op) {
  Value chunk = op->getNumOperands() == 2 ? op->getOperand(1) : Value();
  auto getPhase = [&] {
    return builder.space.floorDiv(builder.analyze(chunk), ringStages);
  };
  closeGroup();
  if (isa<gpu::BarrierOp>(op)) {
    fenceStores();
    emitPtx("bar.sync " + Twine(kRoleBarrier) + ", " + Twine(threads) + ";");
  } else if (isa<AcquireOp>(op)) {
    // A fresh barrier counts as having completed the phase before its first.
    waitForPhase(getEmptyBarrier(chunk), getPhase() + 1);
    int64_t bytes = 0;
    for (Operation *next = op; next && !isa<CommitOp>(next);
         next = next->getNextNode())
      if (auto copy = dyn_cast<CopyOp>(next); copy && copy.getTma())
        bytes += copy.getDestination().getType().getBytes();
    hasArrived = producesAlone && bytes > 0;
    builder.ifThen(
        builder.both(builder.getBool(bytes > 0), builder.isLess(thread, 1)),
        [&] { expectBytes(getFullBarrier(chunk), bytes, hasArrived); });
  } else if (isa<CommitOp>(op)) {
    fenceStores();
    if (std::exchange(hasArrived, false))
      return;
    Value address = getAddress(getFullBarrier(chunk));
    if (std::exchange(hasUncommittedCopies, false))
      emitPtx("cp.async.mbarrier.arrive.shared::cta.b64 [$0];", address);
    emitPtx("mbarrier.arrive.shared::cta.b64 _, [$0];", address);
  } else if (isa<WaitOp>(op)) {
    waitForPhase(getFullBarrier(chunk), getPhase());
    groupsSinceWait = 0;
    // The producer cannot fence copies that it does not wait for.
    if (ringTakesCpAsync && !matchPattern(chunk, m_Zero()))
      emitPtx(kProxyFence);
  } else if (auto release = dyn_cast<ReleaseOp>(op)) {
    // Only groups that began with a later chunk may stay in flight.
    waitForGroups(
        std::min(static_cast<int64_t>(release.getPending()), groupsSinceWait));
    Value address = getAddress(getEmptyBarrier(chunk));
    emitPtx("@$1 mbarrier.arrive.shared::cta.b64 _, [$0];",
            {address, builder.isLess(builder.space.mod(thread, kWarpSize), 1)});
  } else if (isa<DrainOp>(op)) {
    builder.ifThen(builder.isLess(thread, 1),
                   [&] { emitPtx("cp.async.bulk.wait_group.read 0;"); });
  } else {
    lowerTurn(op);
  }
}

/// Each warpgroup waits at a barrier of its own, at which the other arrives.
void HopperLowering::lowerTurn(Operation *op) {
  bool takes = isa<TakeTurnOp>(op);
  auto only = op->getAttrOfType<IntegerAttr>("only");
  Index own = getWarpgroup();
  builder.ifThen(
      only ? builder.isWithin(own - only.getInt(), 1) : builder.getBool(true),
      [&] {
        emitPtx((takes ? "bar.sync $0, " : "bar.arrive $0, ") + Twine(threads) +
                    ";",
                toWord((takes ? own : Index(1) - own) + kRoleBarrier + 1));
      });
}

//===----------------------------------------------------------------------===//
// TMA
//===----------------------------------------------------------------------===//

/// One box for each panel of the shared matrix. A load signals `barrier`.
LogicalResult HopperLowering::emitBoxes(Operation *op, ViewOp view,
                                        const Place &origin, Value matrix,
                                        Value barrier) {
  auto type = cast<MatrixType>(matrix.getType());
  SwizzleAttr swizzle = type.getSwizzle();
  int minor = swizzle.getMinor();
  TensorMap map(builder, view, minor);
  if (!isStandard(type) || !map.refusal.empty())
    return op->emitOpError("cannot use TMA: ")
           << (map.refusal.empty() ? "its swizzle is not a standard one"
                                   : map.refusal);
  Point shape = type.getShape();
  int64_t lines = shape[1 - minor] <= kMostBoxLines
                      ? shape[1 - minor]
                      : std::gcd(shape[1 - minor], kMostBoxLines);
  SmallVector<int64_t> box{swizzle.getWidth(), lines, 1};
  box.resize(map.sizes.size());
  int64_t swizzleBytes =
      swizzle.getWidth() * getElementBytes(type.getElementType());

  Index batch = map.getBatch(builder);
  auto all = llvm::to_vector(llvm::concat<Size>(map.sizes, map.strides));
  auto getBounds = [](ArrayRef<Size> sizes) {
    return llvm::map_to_vector(sizes, std::mem_fn(&Size::getBound));
  };
  SmallVector<int64_t> sizes = getBounds(map.sizes),
                       strides = getBounds(map.strides);

  for (int64_t along = 0; along < shape[minor]; along += box[0]) {
    for (int64_t across = 0; across < shape[1 - minor]; across += lines) {
      Values coordinates;
      for (const Index &index :
           {origin[minor] + along, origin[1 - minor] + across, batch})
        coordinates.push_back(builder.materialize(index));
      coordinates.resize(box.size());
      Value shared =
          createPointer(getSharedBuffer(matrix),
                        getSlotOffset(matrix) +
                            swizzle.getOffsetOfAtom(
                                Point::along(minor, along, across), shape),
                        box[0] * lines);
      Operation *copy =
          barrier ? TmaLoadOp::create(builder, view.getBuffer(), coordinates,
                                      shared, map.offset, sizes, strides, box,
                                      swizzleBytes, barrier,
                                      /*tf32=*/type.getElementType().isF32())
                        .getOperation()
                  : TmaStoreOp::create(builder, view.getBuffer(), coordinates,
                                       shared, map.offset, sizes, strides, box,
                                       swizzleBytes);
      if (!llvm::all_of(all, std::mem_fn(&Size::isConstant)))
        copy->setAttr(kMapSizesAttrName,
                      getSizesAttr(builder.getContext(), all));
    }
  }
  return success();
}

LogicalResult HopperLowering::lowerTmaCopy(CopyOp copy) {
  auto slot = copy.getDestination().getDefiningOp<SlotOp>();
  Operation *parent = copy->getParentOp();
  bool isOnce = isa<RoleOp>(parent) && !isa<RoleOp>(parent->getNextNode());
  if (!barriers || (!slot && !isOnce))
    return copy.emitOpError(
        "can use TMA only for a slot, or just once in the consumers' role");
  Value barrier =
      slot ? getFullBarrier(slot.getChunk()) : getBarrier(nextBarrier++);
  LogicalResult result = success();
  builder.ifThen(builder.isLess(thread, 1), [&] {
    if (!slot)
      expectBytes(barrier, copy.getDestination().getType().getBytes(),
                  /*arrives=*/true);
    result =
        emitBoxes(copy, copy.getSource().getDefiningOp<ViewOp>(),
                  getOrigin(builder, copy), copy.getDestination(), barrier);
  });
  if (!slot)
    waitForPhase(barrier, 0);
  return result;
}

LogicalResult HopperLowering::lowerCopyOut(CopyOutOp copy) {
  LogicalResult result = success();
  builder.ifThen(builder.isLess(thread, 1), [&] {
    result = emitBoxes(copy, copy.getDestination().getDefiningOp<ViewOp>(),
                       getOrigin(builder, copy), copy.getSource(), nullptr);
    emitPtx("cp.async.bulk.commit_group;");
  });
  return result;
}

//===----------------------------------------------------------------------===//
// Roles
//===----------------------------------------------------------------------===//

LogicalResult HopperLowering::lowerRole(RoleOp role) {
  if (!barriers || role->getParentOp() != builder.getKernel())
    return role.emitOpError("must follow its kernel's ring");
  bool isProducer = isa<RoleOp>(role->getNextNode());
  llvm::SaveAndRestore ownThreads(threads,
                                  static_cast<int64_t>(role.getCount()));
  llvm::SaveAndRestore ownThread(
      thread, isProducer && producesAlone
                  ? 0
                  : builder.space.mod(builder.getThread(), threads));
  return lowerBlock(role.getBody().front());
}

/// The roles are the two sides of one branch, so that ptxas can give each side
/// its own number of registers.
void HopperLowering::replaceRoles() {
  auto roles = llvm::to_vector(builder.getKernel().getOps<RoleOp>());
  if (roles.empty())
    return;
  auto enter = [&](RoleOp role, bool isProducer) {
    if (std::optional<uint64_t> registers = role.getRegisters())
      emitPtx(Twine("setmaxnreg.") + (isProducer ? "dec" : "inc") +
              ".sync.aligned.u32 " + Twine(*registers) + ";");
    Index own = builder.getThread() - static_cast<int64_t>(role.getFirst());
    builder.ifThen(isProducer && producesAlone ? builder.isLess(own, 1)
                                               : builder.getBool(true),
                   [&] {
                     builder.getInsertionBlock()->getOperations().splice(
                         builder.getInsertionPoint(),
                         role.getBody().front().getOperations());
                   });
    return Values();
  };
  builder.setInsertionPoint(roles[0]);
  Value produces = builder.isWithin(
      builder.getThread() - static_cast<int64_t>(roles[0].getFirst()),
      static_cast<int64_t>(roles[0].getCount()));
  builder.ifThenElse(
      produces, [&] { return enter(roles[0], true); },
      [&] { return enter(roles[1], false); });
  for (RoleOp role : roles)
    role.erase();
}

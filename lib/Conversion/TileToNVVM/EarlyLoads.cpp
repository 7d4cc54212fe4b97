//===- EarlyLoads.cpp - Tables and scales are loaded a trip ahead ---------===//
//
// A warp that needs a page's number to start a copy, or a scale to widen a
// fragment, would wait for memory in each trip. So the loop carries such
// values, and each trip starts with the loads for the next. Those that no trip
// changes leave the loop.
//
//===----------------------------------------------------------------------===//

#include "Accy/Conversion/TileLowering.h"
#include "Accy/Support/AttributeNames.h"

#include "Accy/Builders/TileLoops.h"

#include "mlir/Analysis/TopologicalSortUtils.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace accy;
using namespace accy::tile;

/// More would cost resident blocks, or spill. A loop that carries few sums has
/// room for twice as many.
static constexpr int64_t kMostRegisters = 16, kFewSums = 64;

static bool fitsRegisters(scf::ForOp loop, ArrayRef<Operation *> loads) {
  int64_t registers = 0;
  for (Operation *load : loads) {
    Type type = load->getResult(0).getType();
    auto vector = dyn_cast<VectorType>(type);
    registers += llvm::divideCeilSigned(
        getElementBytes(type) * (vector ? vector.getNumElements() : 1), 4);
  }
  return !loads.empty() &&
         registers <=
             (loop.getNumRegionIterArgs() <= kFewSums ? 2 : 1) * kMostRegisters;
}

/// The loads as the trip at `position` does them.
static Values repeat(OpBuilder &builder, scf::ForOp loop,
                     ArrayRef<Operation *> loads, Value position) {
  IRMapping mapping;
  mapping.map(loop.getInductionVar(), position);
  return llvm::map_to_vector(loads, [&](Operation *load) -> Value {
    return cloneWithOperands(
               builder, load, mapping,
               [&](Value value) { return loop.isDefinedOutsideOfLoop(value); })
        ->getResult(0);
  });
}

/// The first of the copies that fill the loop's ring, or else the loop.
static Operation *findFirstCopy(scf::ForOp loop) {
  Operation *first = loop;
  for (Operation *op = loop->getPrevNode(); op && !isa<scf::ForOp>(op);
       op = op->getPrevNode())
    if (op->walk([](NVVM::CpAsyncOp) {
            return WalkResult::interrupt();
          }).wasInterrupted())
      first = op;
  return first;
}

/// Memory serves in order, so behind a ring's first copies a load would hold up
/// the first trip until all of those had arrived.
static void moveBeforeCopies(Operation *loads, scf::ForOp loop) {
  Operation *copy = findFirstCopy(loop);
  if (copy == loop)
    return;
  SetVector<Operation *> moved;
  moved.insert(loads);
  for (size_t i = 0; i < moved.size(); ++i) {
    if (i > 0 && !isMemoryEffectFree(moved[i]))
      return;
    moved[i]->walk([&](Operation *user) {
      for (Value operand : user->getOperands())
        if (Operation *op = operand.getDefiningOp();
            op && op->getBlock() == copy->getBlock() &&
            !op->isBeforeInBlock(copy))
          moved.insert(op);
    });
  }
  for (Operation *op : topologicalSort(moved))
    op->moveBefore(copy);
}

static void carry(scf::ForOp loop, ArrayRef<Operation *> loads) {
  IRRewriter rewriter(loop);
  ImplicitLocOpBuilder builder(loop.getLoc(), loop);
  Value begin = loop.getLowerBound(), end = loop.getUpperBound();
  // Without a trip, the addresses of the first may be anything.
  auto first = scf::IfOp::create(
      builder,
      arith::CmpIOp::create(builder, arith::CmpIPredicate::slt, begin, end),
      [&](OpBuilder &nested, Location location) {
        scf::YieldOp::create(nested, location,
                             repeat(nested, loop, loads, begin));
      },
      [&](OpBuilder &nested, Location location) {
        auto getZero = [&](Operation *load) -> Value {
          return arith::ConstantOp::create(
              nested, location,
              nested.getZeroAttr(load->getResult(0).getType()));
        };
        scf::YieldOp::create(nested, location,
                             llvm::map_to_vector(loads, getZero));
      });
  moveBeforeCopies(first, loop);
  Value last = arith::SubIOp::create(builder, end, loop.getStep());

  builder.setInsertionPointToStart(loop.getBody());
  Value following =
      arith::AddIOp::create(builder, loop.getInductionVar(), loop.getStep());
  Value trip = arith::MinSIOp::create(builder, following, last);
  // The prover would spend its budget to see that of an end made of sizes.
  if (loop->getParentOfType<gpu::GPUFuncOp>()->hasAttr(kCoveragesAttrName))
    trip = arith::MaxSIOp::create(builder, trip, loop.getInductionVar());
  Values next = repeat(builder, loop, loads, trip);
  (void)loop.replaceWithAdditionalYields(
      rewriter, first.getResults(), /*replaceInitOperandUsesInLoop=*/false,
      [&](OpBuilder &, Location, ArrayRef<BlockArgument> carried) {
        for (auto [load, value] : llvm::zip_equal(loads, carried))
          rewriter.replaceOp(load, value);
        return next;
      });
}

static void startEarly(scf::ForOp loop, SmallVector<Operation *> loads) {
  auto isInvariant = [&](Operation *load) {
    return llvm::all_of(load->getOperands(), [&](Value operand) {
      return isComputedFrom(operand, [&](Value used) {
        return loop.isDefinedOutsideOfLoop(used);
      });
    });
  };
  auto invariant = llvm::filter_to_vector(loads, isInvariant);
  llvm::erase_if(loads, isInvariant);
  if (fitsRegisters(loop, invariant)) {
    IRRewriter rewriter(loop);
    for (auto [load, value] :
         llvm::zip_equal(invariant, repeat(rewriter, loop, invariant,
                                           loop.getLowerBound())))
      rewriter.replaceOp(load, value);
  }

  llvm::erase_if(loads, [&](Operation *load) {
    return !llvm::all_of(load->getOperands(), [&](Value operand) {
      return followsFromTrip(loop, operand);
    });
  });
  if (fitsRegisters(loop, loads) && isOneInteger(loop.getStep()) &&
      !loop.getUnsignedCmp())
    carry(loop, loads);
}

void TileLowering::startLoadsEarly() {
  gpu::GPUFuncOp kernel = builder.getKernel();
  llvm::MapVector<scf::ForOp, SmallVector<Operation *>> byLoop;
  for (Operation *load : earlyLoads) {
    auto buffer = dyn_cast<BlockArgument>(load->getOperand(0));
    auto loop = load->getParentOfType<scf::ForOp>();
    if (loop && buffer && buffer.getOwner() == &kernel.front() &&
        buffer.getArgNumber() < kernel.getNumArguments() &&
        kernel.getArgAttr(buffer.getArgNumber(), kReadOnlyAttrName))
      byLoop[loop].push_back(load);
  }
  for (auto &[loop, loads] : byLoop)
    startEarly(loop, loads);
}

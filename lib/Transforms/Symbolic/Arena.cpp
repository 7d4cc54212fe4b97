//===- Arena.cpp - An arena as large as a call needs ----------------------===//
//
// Slots whose bytes are multiples of one *unit*, such as b s, keep their order
// at any size. So each unit has a part of the arena, packed as a static one is.
//
//===----------------------------------------------------------------------===//

#include "Accy/Analysis/Demand.h"
#include "Accy/Analysis/Indexing.h"
#include "Accy/Analysis/Launches.h"
#include "Accy/Runtime/Plan.h"
#include "Accy/Support/AttributeNames.h"
#include "Accy/Transforms/Slots.h"
#include "Fitting.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

#include <numeric>

using namespace mlir;
using namespace accy;
using runtime::kRangeAlignment;

namespace {
struct Part {
  SmallVector<Slot> slots;
  SmallVector<std::pair<memref::ViewOp, Size>> views;
};
} // namespace

/// The numbers of the first and the last launch of each op.
static DenseMap<Operation *, std::pair<size_t, size_t>>
numberLaunches(func::FuncOp function) {
  DenseMap<Operation *, std::pair<size_t, size_t>> spans;
  size_t launch = 0;
  function.walk([&](Operation *op, const WalkStage &stage) {
    if (stage.isBeforeAllRegions())
      spans[op].first = launch;
    spans[op].second = launch;
    if (!isa<WorkOp>(op))
      return WalkResult::advance();
    launch += !op->hasAttr(kJoinsNextAttrName);
    return WalkResult::skip();
  });
  return spans;
}

/// None in a call in which nothing writes it, as with the parts of a split.
static Size countStoredBytes(memref::ViewOp view) {
  Size count = countElements(view), writers = 0;
  for (OpOperand &use : view->getUses()) {
    auto work = dyn_cast<WorkOp>(use.getOwner());
    if (work)
      count = getStorage(work.getBody().getArgument(use.getOperandNumber()))
                  .count();
    if (!work || work.isDpsInit(&use))
      writers = writers + getCondition(use.getOwner());
  }
  return count * getElementBytes(view.getType()) *
         (writers == 0 ? 1 : writers.min(1));
}

void symbolic::layOutArena(func::FuncOp function) {
  BlockArgument arena = function.getArguments().back();
  auto spans = numberLaunches(function);
  std::map<Size, Part> parts;
  function.walk([&](memref::ViewOp view) {
    if (view.getSource() != arena)
      return;
    Slot slot{.first = SIZE_MAX, .last = 0};
    // What a loop uses from outside lives through all its trips.
    for (Operation *user : view->getUsers()) {
      auto [first, last] =
          spans[view->getBlock()->findAncestorOpInBlock(*user)];
      slot.first = std::min(slot.first, first);
      slot.last = std::max(slot.last, last);
    }
    Size bytes = countStoredBytes(view), unit = 1;
    slot.bytes = llvm::alignTo(bytes.getConstant(), kRangeAlignment);
    if (!bytes.isConstant()) {
      slot.bytes = bytes.getDivisor();
      int64_t step = kRangeAlignment / std::gcd(slot.bytes, kRangeAlignment);
      unit = bytes.floorDiv(slot.bytes).ceilDiv(step);
      slot.bytes *= step;
    }
    parts[unit].slots.push_back(slot);
    // An atomic update of a narrow element swaps its word.
    parts[unit].views.emplace_back(view, bytes.ceilDiv(4) * 4);
  });

  MLIRContext *context = function.getContext();
  Size top = 0;
  for (auto &[unit, part] : parts) {
    int64_t units = placeBySize(part.slots);
    for (auto [slot, entry] : llvm::zip_equal(part.slots, part.views)) {
      auto &[view, bytes] = entry;
      Size offset = top + unit * slot.offset;
      view->setAttr(kSlotAttrName, getSizesAttr(context, {offset, bytes}));
      OpBuilder builder(view);
      Operation *old = view.getByteShift().getDefiningOp();
      view.getByteShiftMutable().set(arith::ConstantIndexOp::create(
          builder, view.getLoc(), offset.getTypical()));
      if (old && old->use_empty())
        old->erase();
    }
    top = top + unit * units;
  }
  function->setAttr(kSlotAttrName, getSizesAttr(context, {0, top}));
  arena.setType(
      MemRefType::get(top.getTypical(), IntegerType::get(context, 8)));
  function.setFunctionType(
      FunctionType::get(context, function.front().getArgumentTypes(), {}));
}

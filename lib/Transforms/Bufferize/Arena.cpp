//===- Arena.cpp - Packs temporaries by their lifetimes -------------------===//

#include "Accy/Dialect/Accy/AccyOps.h"
#include "Accy/Runtime/Plan.h"
#include "Accy/Support/AttributeNames.h"
#include "Accy/Transforms/Bufferize.h"
#include "Accy/Transforms/Slots.h"
#include "Steps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

#include <map>
#include <set>

using namespace mlir;
using namespace accy;

/// Far beyond any GPU, and far from overflow.
static constexpr int64_t kMaxArenaBytes = int64_t{1} << 56;

/// Placing slots by their size takes quadratic time.
static constexpr size_t kMostSortedSlots = 4096;

int64_t accy::getBufferBytes(ShapedType type) {
  int64_t elementBytes = llvm::divideCeil(type.getElementTypeBitWidth(), 8);
  return static_cast<int64_t>(
      llvm::alignTo(type.getNumElements() * elementBytes, 4));
}

namespace {

/// Best fit in program order, merging neighbouring holes. It does not look
/// ahead, so a long-lived buffer can split a hole that a later one needs.
class Allocator {
public:
  int64_t allocate(int64_t bytes) {
    if (bytes == 0)
      return 0;
    auto fit = holesBySize.lower_bound({bytes, 0});
    if (fit == holesBySize.end())
      return std::exchange(top, top + bytes);
    auto [size, offset] = *fit;
    removeHole(offset, size);
    if (size > bytes)
      addHole(offset + bytes, size - bytes);
    return offset;
  }

  void release(int64_t offset, int64_t bytes) {
    if (bytes == 0)
      return;
    if (auto next = holes.find(offset + bytes); next != holes.end()) {
      bytes += next->second;
      removeHole(next->first, next->second);
    }
    if (auto after = holes.lower_bound(offset); after != holes.begin()) {
      auto [start, size] = *std::prev(after);
      if (start + size == offset) {
        removeHole(start, size);
        offset = start;
        bytes += size;
      }
    }
    if (offset + bytes == top)
      top = offset;
    else
      addHole(offset, bytes);
  }

private:
  void addHole(int64_t offset, int64_t bytes) {
    holes.emplace(offset, bytes);
    holesBySize.emplace(bytes, offset);
  }
  void removeHole(int64_t offset, int64_t bytes) {
    holes.erase(offset);
    holesBySize.erase({bytes, offset});
  }

  /// Everything from here on is free.
  int64_t top = 0;
  std::map<int64_t, int64_t> holes;
  std::set<std::pair<int64_t, int64_t>> holesBySize;
};

} // namespace

static int64_t getSlotBytes(Value buffer) {
  return static_cast<int64_t>(
      llvm::alignTo(getBufferBytes(cast<ShapedType>(buffer.getType())),
                    runtime::kRangeAlignment));
}

int64_t accy::placeBySize(MutableArrayRef<Slot> slots) {
  std::multimap<int64_t, Slot *, std::greater<>> bySize;
  for (Slot &slot : slots)
    bySize.emplace(slot.bytes, &slot);
  std::multimap<int64_t, const Slot *> placed;
  int64_t top = 0;
  for (auto [bytes, slot] : bySize) {
    slot->offset = 0;
    for (auto [offset, other] : placed) {
      if (offset >= slot->offset + bytes)
        break;
      if (other->first <= slot->last && slot->first <= other->last)
        slot->offset = std::max(slot->offset, offset + other->bytes);
    }
    placed.emplace(slot->offset, slot);
    top = std::max(top, slot->offset + bytes);
  }
  return top;
}

LogicalResult accy::packArena(func::FuncOp function) {
  // A buffer lives from its first launch through its last.
  SmallVector<Value> used;
  Allocator allocator;
  llvm::MapVector<Value, Slot> slots;
  int64_t arenaBytes = 0;
  size_t launch = 0;
  for (Operation &op : function.front()) {
    auto temporaries =
        llvm::filter_to_vector(op.getOperands(), [](Value value) {
          return value.getDefiningOp<memref::AllocOp>() != nullptr;
        });
    for (Value buffer : temporaries) {
      auto [entry, isNew] = slots.try_emplace(buffer);
      if (!isNew)
        continue;
      int64_t bytes = getSlotBytes(buffer);
      entry->second = {allocator.allocate(bytes), buffer.getNumUses(), bytes,
                       launch};
      arenaBytes = std::max(arenaBytes, entry->second.offset + bytes);
      if (arenaBytes > kMaxArenaBytes)
        return emitError(op.getLoc(),
                         "the temporaries exceed the limit of 2^56 bytes");
    }
    used.append(temporaries);
    if (!isa<WorkOp>(op) || op.hasAttr(kJoinsNextAttrName))
      continue;
    for (Value buffer : std::exchange(used, {}))
      if (Slot &slot = slots[buffer]; --slot.usesLeft == 0) {
        allocator.release(slot.offset, slot.bytes);
        slot.last = launch;
      }
    ++launch;
  }
  if (slots.size() <= kMostSortedSlots) {
    auto sorted = llvm::to_vector(llvm::make_second_range(slots));
    if (int64_t bytes = placeBySize(sorted); bytes < arenaBytes) {
      arenaBytes = bytes;
      llvm::copy(sorted, llvm::make_second_range(slots).begin());
    }
  }

  OpBuilder b(function.getContext());
  Value arena = function.front().addArgument(
      MemRefType::get(arenaBytes, b.getI8Type()), function.getLoc());
  for (auto alloc :
       llvm::make_early_inc_range(function.front().getOps<memref::AllocOp>())) {
    if (!alloc->use_empty()) {
      b.setInsertionPoint(alloc);
      Value offset = arith::ConstantIndexOp::create(b, alloc.getLoc(),
                                                    slots[alloc].offset);
      alloc.replaceAllUsesWith(memref::ViewOp::create(b, alloc.getLoc(),
                                                      alloc.getType(), arena,
                                                      offset, ValueRange())
                                   .getResult());
    }
    alloc.erase();
  }
  return success();
}

//===- ThreadMemory.cpp - A thread's loads, stores and shuffles -----------===//

#include "Accy/Builders/ThreadBuilder.h"
#include "Accy/Support/AttributeNames.h"
#include "Accy/Support/Gpu.h"
#include "Accy/Support/Grid.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"

#include <numeric>

using namespace mlir;
using namespace accy;

/// The most elements of `buffer` that an access at `position` can be aligned
/// to.
static int64_t getWidestWindow(Value buffer, const Index &position) {
  return std::gcd(position.getStride(),
                  kVectorBytes / getElementBytes(buffer.getType()));
}

static Index alignDown(const Index &position, int64_t width) {
  return position - llvm::mod(position.getConstant(), width);
}

static bool isReadOnly(gpu::GPUFuncOp kernel, Value buffer) {
  auto argument = dyn_cast<BlockArgument>(buffer);
  return argument && argument.getOwner() == &kernel.front() &&
         kernel.getArgAttr(argument.getArgNumber(), kReadOnlyAttrName);
}

void ThreadBuilder::loadWindow(Value buffer, const Index &first, int64_t width,
                               std::map<Index, Value> &loaded) {
  Value position = materialize(first);
  if (width == 1) {
    loaded[first] = memref::LoadOp::create(*this, buffer, position);
    return;
  }
  auto type = VectorType::get(width, getElementTypeOrSelf(buffer));
  Value vector =
      vector::LoadOp::create(*this, type, buffer, position, false,
                             llvm::Align(width * getElementBytes(type)));
  for (int64_t lane = 0; lane < width; ++lane)
    loaded[first + lane] = vector::ExtractOp::create(*this, vector, lane);
}

Values ThreadBuilder::load(Value buffer, ArrayRef<Index> positions) {
  std::map<Index, Value> fresh;
  auto &loaded = isReadOnly(kernel, buffer) ? readOnly[buffer] : fresh;
  int64_t size = cast<MemRefType>(buffer.getType()).getNumElements();

  Coverage coverage = getCoverage(buffer);
  auto isInside = [&](const Index &first, int64_t width) {
    if (coverage.isWhole())
      return size % width == 0 || space.getRange(first).high + width <= size;
    return coverage.getAlignment() % width == 0 ||
           llvm::is_contained(positions, first + width - 1);
  };
  Values values;
  for (const Index &position : positions) {
    if (isVisible(loaded[position])) {
      values.push_back(loaded[position]);
      continue;
    }
    // Widen while the other half of the window holds a wanted element. The
    // rest of the window comes along, so it too must be inside the buffer.
    int64_t width = 1;
    for (int64_t wide = 2; wide <= getWidestWindow(buffer, position);
         wide *= 2) {
      if (!isInside(alignDown(position, wide), wide))
        break;
      if (llvm::any_of(positions, [&](const Index &other) {
            return other.getTerms() == position.getTerms() &&
                   llvm::Log2_64(other.getConstant() ^
                                 position.getConstant()) ==
                       llvm::Log2_64(wide / 2);
          }))
        width = wide;
    }
    loadWindow(buffer, alignDown(position, width), width, loaded);
    values.push_back(loaded[position]);
  }
  return values;
}

void ThreadBuilder::store(Value buffer, ArrayRef<Index> positions,
                          ValueRange values) {
  std::map<Index, Value> pending;
  for (auto [position, value] : llvm::zip_equal(positions, values))
    pending[position] = value;

  for (const Index &position : positions) {
    if (!pending.contains(position))
      continue;
    auto isWhole = [&](int64_t width) {
      Index first = alignDown(position, width);
      return llvm::all_of(llvm::seq(width), [&](int64_t lane) {
        return pending.contains(first + lane);
      });
    };
    int64_t width = getWidestWindow(buffer, position);
    while (!isWhole(width))
      width /= 2;

    Index first = alignDown(position, width);
    Values lanes;
    for (int64_t lane = 0; lane < width; ++lane)
      lanes.push_back(pending.extract(first + lane).mapped());
    if (width == 1) {
      memref::StoreOp::create(*this, lanes[0], buffer, materialize(first));
      continue;
    }
    auto type = VectorType::get(width, lanes[0].getType());
    Value vector = vector::FromElementsOp::create(*this, type, lanes);
    vector::StoreOp::create(*this, vector, buffer, materialize(first), false,
                            llvm::Align(width * getElementBytes(type)));
  }
}

void ThreadBuilder::store(Value buffer, ArrayRef<Index> positions,
                          ValueRange values, ValueRange conditions) {
  llvm::MapVector<Value, std::pair<Indices, Values>> byCondition;
  for (auto [position, value, condition] :
       llvm::zip_equal(positions, values, conditions)) {
    byCondition[condition].first.push_back(position);
    byCondition[condition].second.push_back(value);
  }
  for (auto &[condition, stores] : byCondition)
    ifThen(condition, [&] { store(buffer, stores.first, stores.second); });
}

Value ThreadBuilder::shuffle(Value value, int64_t mask) {
  return shuffle(value, getConstant(getIntegerAttr(getI32Type(), mask)));
}

Value ThreadBuilder::shuffle(Value value, Value mask) {
  Type type = value.getType(), word = getI32Type();
  unsigned bits = type.getIntOrFloatBitWidth();
  if (isa<FloatType>(type)) {
    Value raw = arith::BitcastOp::create(*this, getIntegerType(bits), value);
    return arith::BitcastOp::create(*this, type, shuffle(raw, mask));
  }
  if (bits < 32) {
    Value wide = arith::ExtUIOp::create(*this, word, value);
    return arith::TruncIOp::create(*this, type, shuffle(wide, mask));
  }
  if (bits == 64) {
    auto moveLowHalf = [&](Value whole) -> Value {
      Value half = arith::TruncIOp::create(*this, word, whole);
      return arith::ExtUIOp::create(*this, type, shuffle(half, mask));
    };
    Value shift = getConstant(getI64IntegerAttr(32));
    Value low = moveLowHalf(value);
    Value high = moveLowHalf(arith::ShRUIOp::create(*this, value, shift));
    return arith::OrIOp::create(*this, low,
                                arith::ShLIOp::create(*this, high, shift));
  }
  Value width = getConstant(getIntegerAttr(word, kWarpSize));
  return gpu::ShuffleOp::create(*this, value, mask, width,
                                gpu::ShuffleMode::XOR)
      .getShuffleResult();
}

Value ThreadBuilder::viewShared(Type element, int64_t count, int64_t offset) {
  int64_t end = offset + count * getElementBytes(element);
  if (end > getDynamicSharedBytes(kernel))
    kernel->setAttr(kSharedBytesAttrName, getI64IntegerAttr(end));
  auto typeOf = [&](int64_t size, Type type) {
    return MemRefType::get(
        size, type, MemRefLayoutAttrInterface(),
        gpu::AddressSpaceAttr::get(getContext(), gpu::AddressSpace::Workgroup));
  };
  Value bytes = gpu::DynamicSharedMemoryOp::create(
      *this, typeOf(ShapedType::kDynamic, getI8Type()));
  return memref::ViewOp::create(*this, typeOf(count, element), bytes,
                                materialize(offset), ValueRange{});
}

Value ThreadBuilder::allocateShared(Type element, int64_t count) {
  auto offset = llvm::alignTo(getDynamicSharedBytes(kernel), kVectorBytes);
  return viewShared(element, count, static_cast<int64_t>(offset));
}

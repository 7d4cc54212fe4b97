//===- Transposes.cpp - Inputs that lie across a work's outputs -----------===//
//
// Each stride of the body's tensors is tried as the width of a matrix. A step
// down that matrix and a step along it are followed back to the inputs, and an
// input is transposed if the step down is the shorter one there.
//
// Steps are taken at the origin, and ignore edges. That may misjudge an odd
// body, which costs speed only: any tiling gives the same results.
//
//===----------------------------------------------------------------------===//

#include "Accy/Analysis/Transposes.h"
#include "Accy/Support/Gpu.h"

#include <numeric>
#include <set>

using namespace mlir;
using namespace accy;

/// Below this extent, tiles would be mostly padding.
static constexpr int64_t kLeastTiledExtent = 8;
static constexpr size_t kMostStagedTensors = 3;
/// The step along a row, which passes over a short last dimension that stays.
static constexpr int64_t kStepAlong = 4;
/// Tiles do not pay if fewer of the outputs' elements read a transposed input.
static constexpr double kLeastTransposedShare = 1.0 / 16;

namespace {
/// A tensor, and the distances in it of the outputs' next row and next columns.
struct Probe {
  Value tensor;
  int64_t down, along;
  /// Stands for how far slices and pads have shifted it.
  int64_t shift = 0;
};

/// What the inputs of a tensor are like. One that is the same along the rows or
/// the columns suits both orders, and does not count.
struct Sources {
  /// The transposed elements that each element reads, on average.
  double transposed = 0;
  bool hasDirect = false;
  /// The longest step along a row in a transposed input.
  int64_t widest = 0;
  /// What the start of each column in a transposed input is a multiple of.
  int64_t alignment = 0;

  void add(const Sources &other) {
    transposed += other.transposed;
    hasDirect |= other.hasDirect;
    widest = std::max(widest, other.widest);
    alignment = std::gcd(alignment, other.alignment);
  }
};

class Finder {
public:
  Sources classify(const Probe &probe);
  void stage(const Probe &probe, SmallVector<OpOperand *> path,
             SmallVectorImpl<StagedTensor> &staged);

private:
  int64_t follow(OpOperand &operand, int64_t step);
  int64_t followShift(OpOperand &operand, int64_t shift);
  Probe follow(OpOperand &operand, const Probe &probe) {
    return {operand.get(), follow(operand, probe.down),
            follow(operand, probe.along), followShift(operand, probe.shift)};
  }

  IndexSpace space;
  DenseMap<std::tuple<Value, int64_t, int64_t, int64_t>, Sources> classified;
  std::set<std::pair<void *, SmallVector<OpOperand *>>> visited;
};
} // namespace

/// The operands that give the elements, and not indices or a padding value.
static MutableArrayRef<OpOperand> getDataOperands(Operation *op) {
  size_t count = isa<GatherOp, DynamicSliceOp, PadOp>(op) ? 1
                 : isa<DynamicUpdateSliceOp>(op) ? 2
                                                 : op->getNumOperands();
  return op->getOpOperands().take_front(isHero(op) ? 0 : count);
}

static bool keepsPositions(Operation *op) {
  return isa<ElementwiseOpInterface, ReshapeOp>(op);
}

int64_t Finder::follow(OpOperand &operand, int64_t step) {
  Operation *op = operand.getOwner();
  ArrayRef<int64_t> sizes = getSizes(operand.get()),
                    resultSizes = getSizes(op->getResult(0));
  if (isTransparent(op))
    return std::abs(
        (getOperandPosition(space, op, step) - getOperandPosition(space, op, 0))
            .getConstant());
  auto gather = dyn_cast<GatherOp>(op);
  if (!gather) {
    Indices coordinates = space.delinearize(step, resultSizes);
    for (auto [coordinate, size] : llvm::zip_equal(coordinates, sizes))
      if (coordinate.getConstant() >= size)
        return countElements(operand.get());
    return space.linearize(coordinates, sizes).getConstant();
  }
  // Only the ends of a gather's windows are known to be neighbours.
  bool staysInWindow =
      llvm::is_contained(gather.getOffsetDims(), std::ssize(resultSizes) - 1) &&
      gather.getSliceSizes().back() > step;
  return staysInWindow || step == 0 ? step : countElements(operand.get());
}

/// Only the low bits of each coordinate matter. A start that depends on data
/// may be odd, and a reverse keeps aligned vectors whole.
int64_t Finder::followShift(OpOperand &operand, int64_t shift) {
  Operation *op = operand.getOwner();
  if (isa<GatherOp>(op))
    return 0;
  if (isTransparent(op))
    return isa<ReverseOp>(op)
               ? shift
               : getOperandPosition(space, op, shift).getConstant();
  ArrayRef<int64_t> sizes = getSizes(operand.get()),
                    resultSizes = getSizes(op->getResult(0));
  Indices coordinates = space.delinearize(shift, resultSizes);
  for (auto [dimension, coordinate] : llvm::enumerate(coordinates)) {
    int64_t start = 0;
    if (auto pad = dyn_cast<PadOp>(op))
      start = pad.getEdgePaddingLow()[dimension];
    else if (sizes[dimension] == resultSizes[dimension])
      continue;
    else
      start = isa<ConcatenateOp>(op) ? getOperandStart(operand) : 1;
    coordinate = llvm::mod(coordinate.getConstant() - start, sizes[dimension]);
  }
  return space.linearize(coordinates, sizes).getConstant();
}

Sources Finder::classify(const Probe &probe) {
  auto [tensor, down, along, shift] = probe;
  if (down == 0 || along == 0)
    return {};
  Operation *op = tensor.getDefiningOp();
  if (!op) {
    if (down * kStepAlong < along &&
        down * getElementBytes(tensor.getType()) < kSectorBytes)
      return {1, false, along, std::gcd(shift, along / kStepAlong)};
    return {0, true};
  }
  if (auto known = classified.find({tensor, down, along, shift});
      known != classified.end())
    return known->second;
  Sources all;
  for (OpOperand &operand : getDataOperands(op)) {
    Sources some = classify(follow(operand, probe));
    if (isa<PadOp, ConcatenateOp, DynamicUpdateSliceOp>(op))
      some.transposed *=
          std::min(1.0, static_cast<double>(countElements(operand.get())) /
                            static_cast<double>(countElements(tensor)));
    all.add(some);
  }
  return classified[{tensor, down, along, shift}] = all;
}

/// Stages the last tensors that read transposed inputs only, so that several of
/// those share a tile.
void Finder::stage(const Probe &probe, SmallVector<OpOperand *> path,
                   SmallVectorImpl<StagedTensor> &staged) {
  Sources sources = classify(probe);
  if (sources.transposed == 0 ||
      !visited.insert({probe.tensor.getAsOpaquePointer(), path}).second)
    return;
  Operation *op = probe.tensor.getDefiningOp();
  auto isTransposed = [&](OpOperand &operand) {
    return classify(follow(operand, probe)).transposed > 0;
  };
  // What follows from one tensor alone may be one of its many readers.
  if (!sources.hasDirect &&
      !(op && keepsPositions(op) &&
        llvm::count_if(op->getOpOperands(), isTransposed) == 1)) {
    staged.push_back({probe.tensor, sources.alignment, path});
    return;
  }
  if (isa<GatherOp>(op))
    return;

  llvm::SmallBitVector direct(op->getNumOperands(), true);
  for (OpOperand &operand : getDataOperands(op)) {
    Probe next = follow(operand, probe);
    if (isa<ConcatenateOp>(op) && isTransposed(operand) &&
        !classify(next).hasDirect) {
      direct.reset(operand.getOperandNumber());
      continue;
    }
    SmallVector<OpOperand *> longer = path;
    if (!keepsPositions(op))
      longer.push_back(&operand);
    stage(next, longer, staged);
  }
  if (!direct.all())
    staged.push_back({probe.tensor, sources.alignment, path, direct});
}

bool accy::hasInputAlong(Value tensor, int64_t step, int64_t otherStep) {
  return Finder().classify({tensor, step, otherStep * kStepAlong}).transposed >=
         kLeastTransposedShare;
}

static bool reordersDimensions(Operation &op) {
  auto broadcast = dyn_cast<BroadcastInDimOp>(op);
  return broadcast ? !llvm::is_sorted(broadcast.getBroadcastDimensions())
                   : isa<TransposeOp>(op);
}

/// The widths that the outputs could be seen with, and for each the extent of
/// a dimension with that stride. Those of the ops nearest the outputs win.
static std::map<int64_t, int64_t> findWidths(Block &body, int64_t size) {
  std::map<int64_t, int64_t> widths;
  for (Operation &op : llvm::reverse(body.without_terminator())) {
    if (isa<ElementwiseOpInterface, ConstantOp>(op))
      continue;
    int64_t stride = 1;
    for (int64_t extent : llvm::reverse(getSizes(op.getResult(0)))) {
      if (extent > 1 && stride >= kLeastTiledExtent && stride < size &&
          size % stride == 0)
        widths.try_emplace(stride, std::gcd(extent, size / stride));
      stride *= extent;
    }
  }
  return widths;
}

std::optional<TransposeShape> accy::findTransposes(WorkOp work) {
  Block &body = work.getBody().front();
  if (llvm::none_of(body, reordersDimensions))
    return std::nullopt;
  Finder finder;
  int64_t size = countElements(work.getYieldedValues()[0]);
  std::optional<TransposeShape> shape;
  Sources best;
  // Of two widths that both serve, the narrower has the shorter step down.
  for (auto [columns, run] : findWidths(body, size)) {
    Sources all;
    for (Value output : work.getYieldedValues())
      all.add(finder.classify({output, columns, kStepAlong}));
    if (all.transposed >= kLeastTransposedShare &&
        all.transposed > best.transposed) {
      best = all;
      shape = {size / columns, columns, run};
    }
  }
  if (!shape)
    return std::nullopt;

  if (shape->rows < kLeastTiledExtent) {
    shape->run = shape->rows;
  } else if (shape->run >= kLeastTiledExtent ||
             best.widest >= kLeastTiledExtent * kStepAlong) {
    for (Value output : work.getYieldedValues())
      finder.stage({output, shape->columns, kStepAlong}, {}, shape->staged);
    if (shape->staged.empty())
      return std::nullopt;
    shape->staged.truncate(std::min(shape->staged.size(), kMostStagedTensors));
  }
  return shape;
}

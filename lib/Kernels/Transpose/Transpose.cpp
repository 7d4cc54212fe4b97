//===- Transpose.cpp - Finds the inputs that gain from tiling -------------===//
//
// Each stride of the body's tensors is tried as the width of a matrix, and the
// one at which most inputs are transposed is taken.
//
//===----------------------------------------------------------------------===//

#include "Transpose.h"

#include "WalkTracer.h"
#include "WorkChecker.h"

#include "Accy/Analysis/Demand.h"
#include "Accy/Analysis/Strides.h"

#include <set>

using namespace mlir;
using namespace accy;

/// Below this extent, tiles would be mostly padding.
static constexpr int64_t kLeastTiledExtent = 8;

static constexpr size_t kMostStagedTensors = 3;

namespace {
class Finder : public StrideTracer {
public:
  void stage(const Probe &probe, SmallVector<OpOperand *> path,
             SmallVectorImpl<StagedTensor> &staged);

private:
  std::set<std::pair<void *, SmallVector<OpOperand *>>> visited;
};
} // namespace

static bool keepsPositions(Operation *op) {
  return isa<ElementwiseOpInterface, ReshapeOp>(op);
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

/// How an elementwise body would gain from tiling, if it does.
static std::optional<TransposeShape> findTransposes(WorkOp work) {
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
      shape.emplace();
      shape->rows = size / columns;
      shape->columns = columns;
      shape->run = run;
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

static AnalyzedWork analyze(WorkChecker &check) {
  int64_t size = countElements(check.outputs[0]);
  if (failed(check.checkOutputSizes(size)))
    return failure();
  if (std::optional<TransposeShape> shape = findTransposes(check.work)) {
    Coverages axes =
        getDemand(check.outputs).split({shape->rows, shape->columns});
    shape->down = axes[0];
    shape->along = axes[1];
    return share(*shape);
  }
  return check.reject()
         << "needs an input whose last dimension is not the last "
            "of its outputs";
}

void TransposeShape::traceWalks(WalkTracer &tracer) const {
  tracer.walkAllOutputs();
}

namespace {
class TransposeGrouper final : public Grouper {
public:
  using Grouper::Grouper;

  std::optional<WorkKind> adoptGroup(const Group &, WorkOp work) override {
    return findTransposes(work) ? std::optional(WorkKind::Transpose)
                                : std::nullopt;
  }
};
} // namespace

namespace accy {
extern const Kind kTransposeKind = {WorkKind::Transpose, analyze,
                                    createGrouper<TransposeGrouper>};
} // namespace accy

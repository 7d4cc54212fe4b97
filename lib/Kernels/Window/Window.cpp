//===- Window.cpp - Expands the ops on windows, and groups their sums -----===//

#include "Window.h"

#include "WorkChecker.h"

#include "Accy/Builders/TileLoops.h"

using namespace mlir;
using namespace accy;

/// More are better shared by the lanes of a reduction.
static constexpr int64_t kMostTaps = 512;

std::optional<WindowShape> WindowShape::match(ReduceOp reduce) {
  Lines lines(reduce);
  if (lines.length > kMostTaps || lines.across.empty() || hasWithin(reduce))
    return std::nullopt;
  WindowShape shape(reduce, lines.length);
  IndexSpace space;
  Indices place = llvm::map_to_vector<4>(
      shape.sizes, [&](int64_t size) { return space.addPosition(size); });
  Index position = lines.getPosition(space, space.linearize(place, shape.sizes),
                                     space.addPosition(lines.length));
  WindowOp window;
  Indices seen;
  size_t visits = 0;
  forEachRead(space, {lines.inputs[0], position}, [&](const Read &read) {
    if (!window && read.isExact)
      if ((window = read.tensor.getDefiningOp<WindowOp>()))
        seen = space.delinearize(read.position, getSizes(window));
    return !window && read.isExact && ++visits < kMostOpsInWork;
  });
  if (!window)
    return std::nullopt;

  bool slides = false;
  for (auto [dimension, coordinate] : llvm::enumerate(place))
    for (auto [own, axis] :
         llvm::zip_equal(window.getDimensions(), window.getAxes())) {
      if (coordinate.isConstant() || seen[own] != coordinate)
        continue;
      slides = true;
      if (dimension + 1 < place.size())
        shape.sliding.emplace_back(dimension, axis);
    }
  while (shape.sliding.size() > 2)
    shape.sliding.erase(shape.sliding.begin());
  return slides ? std::optional(shape) : std::nullopt;
}

namespace {
class WindowGrouper final : public Grouper {
public:
  using Grouper::Grouper;

  std::optional<StringRef> attach(Operation *hero, ArrayRef<Access> reads,
                                  bool /*isStored*/) override {
    auto reduce = dyn_cast<ReduceOp>(hero);
    if (!hasWindows || !reduce || !WindowShape::match(reduce))
      return std::nullopt;
    return fusion.attachInPlace(hero, reads, WorkKind::Window);
  }

private:
  bool hasWindows = !fusion.function.getOps<WindowOp>().empty();
};
} // namespace

static AnalyzedWork analyze(WorkChecker &check) {
  auto reduce = check.findLast<ReduceOp>();
  if (!reduce || failed(check.checkReadInPlace(reduce)))
    return failure();
  std::optional<WindowShape> shape = WindowShape::match(reduce);
  if (!shape)
    return check.reject(reduce) << "needs a reduction of at most " << kMostTaps
                                << " taps of an accy.window";
  return share(*shape);
}

static LogicalResult expandAll(func::FuncOp function,
                               const Planning &planning) {
  auto ops = llvm::filter_to_vector(
      llvm::make_pointer_range(function.front()),
      llvm::IsaPred<ConvolutionOp, ReduceWindowOp, SelectAndScatterOp>);
  Layouts layouts;
  for (Operation *op : ops) {
    if (llvm::is_contained(
            llvm::map_range(
                llvm::concat<Value>(op->getOperands(), op->getResults()),
                countElements),
            0))
      return op->emitOpError("has an empty tensor; run accy-simplify first");
    OpBuilder builder(op);
    if (auto pool = dyn_cast<ReduceWindowOp>(op)) {
      op->replaceAllUsesWith(expand(builder, pool));
    } else if (auto convolution = dyn_cast<ConvolutionOp>(op)) {
      convolution.replaceAllUsesWith(
          expand(builder, convolution, layouts, planning.log));
    } else {
      auto [last, result] = expand(builder, cast<SelectAndScatterOp>(op));
      last->replaceAllUsesWith(ValueRange(result));
    }
  }
  if (!ops.empty())
    tile::eraseDeadOps(function);
  return success();
}

namespace accy {
extern const Kind kWindowKind = {.id = WorkKind::Window,
                                 .analyze = analyze,
                                 .createGrouper = createGrouper<WindowGrouper>,
                                 .raise = expandAll};
} // namespace accy

//===- RowPipeline.cpp - Finds the rows that a block holds ----------------===//

#include "RowPipeline.h"
#include "Accy/Analysis/Demand.h"
#include "Accy/Analysis/Launches.h"

#include "WalkTracer.h"

using namespace mlir;
using namespace accy;

static void findCoverage(RowShape &shape, ValueRange outputs) {
  const LineLayout &layout = shape.layout;
  std::optional<Coverage> lines, places;
  auto add = [](std::optional<Coverage> &all, const Coverage &more) {
    all = all.value_or(more).unite(more);
  };
  for (Value output : outputs) {
    if (countElements(output) == layout.count) {
      add(lines, getDemand(output));
      continue;
    }
    auto [across, along] = layout.split(getDemand(output));
    add(lines, across);
    add(places, along);
  }
  for (ArrayRef<ReduceOp> level : shape.levels)
    for (ReduceOp reduce : level)
      add(places, Lines(reduce).within);
  shape.lines = lines.value_or(layout.count);
  shape.places = places.value_or(layout.length);
}

static AnalyzedWork analyze(WorkChecker &check) {
  auto sizes = llvm::map_to_vector(check.outputs, countElements);
  int64_t rows = *llvm::min_element(sizes);
  RowShape shape;
  LineLayout &layout = shape.layout;
  layout = LineLayout::getRows(rows, *llvm::max_element(sizes) / rows);
  if (auto *reduce = llvm::find_if(check.heroes, llvm::IsaPred<ReduceOp>);
      reduce != check.heroes.end())
    layout = Lines(*reduce).getLayout();
  if (failed(check.checkOutputSizes({layout.count, layout.countElements()})))
    return failure();
  auto isWhole = [&](Value output) {
    return countElements(output) == layout.countElements();
  };
  Index position = check.space.addPosition(layout.countElements());
  for (Value output : llvm::make_filter_range(check.outputs, isWhole))
    for (const Read &read : findHeroReads(check.space, {output, position}))
      if (auto reduce = read.tensor.getDefiningOp<ReduceOp>();
          reduce && Lines(reduce).countElements() == layout.countElements() &&
          Lines(reduce).count == layout.count)
        layout = Lines(reduce)
                     .match(check.space, position, read.position)
                     .value_or(layout);

  size_t depth = 0;
  for (Value output : check.outputs) {
    Index own =
        isWhole(output) ? position : check.space.addPosition(layout.count);
    if (failed(check.findRowReductions(
            {output, own},
            isWhole(output) ? layout.getLine(check.space, own) : own, layout,
            shape.levels, depth)))
      return failure();
    if (isWhole(output))
      shape.grain =
          shape.grain | layout.getGrain() | layout.findInputGrain(output);
  }
  for (ArrayRef<ReduceOp> level : shape.levels)
    for (ReduceOp reduce : level)
      for (Value input : reduce.getInputs())
        shape.grain = shape.grain | Lines(reduce).findInputGrain(input);
  if (shape.grain == Grain())
    shape.grain = layout.getGrain();
  findCoverage(shape, check.outputs);
  shape.lengths = getKeyRange(check.work);
  return share(shape);
}

void RowShape::traceWalks(WalkTracer &tracer) const {
  WalkTracer::Visit perRow = tracer.startWalk(layout.count);
  WalkTracer::Visit perElement = tracer.startWalk(layout.countElements());
  for (auto [write, output] : llvm::zip_equal(tracer.writes, tracer.outputs))
    write = countElements(output) == layout.count ? perRow : perElement;
  // A row is stored only once all its lanes have combined what they read.
  for (ArrayRef<ReduceOp> level : levels)
    for (ReduceOp reduce : level)
      if (Lines(reduce).getLayout() == layout)
        for (OpOperand &input : reduce.getInputsMutable())
          tracer.ownOperands[&input] = perElement;
}

namespace {
class RowGrouper final : public Grouper {
public:
  using Grouper::Grouper;

  std::optional<StringRef> attach(Operation *hero, ArrayRef<Access> reads,
                                  bool isStored) override;

  std::optional<WorkKind> adoptGroup(const Group &group, WorkOp) override {
    return group.elements && group.revisitsRows
               ? std::optional(WorkKind::RowPipeline)
               : std::nullopt;
  }
};
} // namespace

/// Takes a reduction of rows that its reader's group holds, or can.
std::optional<StringRef>
RowGrouper::attach(Operation *hero, ArrayRef<Access> reads, bool isStored) {
  auto reduce = dyn_cast<ReduceOp>(hero);
  std::optional<size_t> together =
      reduce ? fusion.countReductionsWith(reduce, reads[0]) : std::nullopt;
  if (!together)
    return std::nullopt;
  Group &group = *reads[0].domain->group;
  Lines lines(reduce);
  std::optional<LineLayout> rows = fusion.matchRows(reads, lines);
  if (!rows || isLongLoneRow(lines, fusion.target.gpu) ||
      (group.hidesReductions &&
       (isStored || hasWithin(reduce) || !getIdentity(reduce.getBody()))))
    return std::nullopt;
  fusion.holdRows(group, *rows);
  Domain *inputs = group.elements;
  group.revisitsRows |=
      inputs == group.output || llvm::any_of(reads, [&](const Access &read) {
        return read.domain == inputs;
      });
  fusion.addReduction(reduce, reads[0], inputs, *together);
  return "";
}

namespace accy {
extern const Kind kRowPipelineKind = {WorkKind::RowPipeline, analyze,
                                      createGrouper<RowGrouper>, nullptr,
                                      cutLongRows};
} // namespace accy

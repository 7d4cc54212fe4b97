//===- Reduction.cpp - Sorts a work's reductions into sections ------------===//

#include "Reduction.h"
#include "Accy/Analysis/Demand.h"

#include "MemoryModel.h"
#include "WalkTracer.h"
#include "WorkChecker.h"

#include "llvm/ADT/SetOperations.h"

using namespace mlir;
using namespace accy;

using HeroSet = SmallPtrSet<Operation *, 4>;

Index Leaf::getOutputPosition(IndexSpace &space, const Index &position) const {
  if (!concatenate)
    return position;
  Indices coordinates = space.delinearize(position, getSizes(tensor));
  Index &along = coordinates[ConcatenateOp(concatenate).getDimension()];
  along = along + start;
  return space.linearize(coordinates, getSizes(concatenate->getResult(0)));
}

/// Finds the dimension of the results that runs across columns in memory.
static void findGrain(IndexSpace &space, ReductionShape::Section &section,
                      const Lines &lines, const Index &position,
                      const Index &line) {
  section.grain = lines.findGrain();
  ArrayRef<int64_t> sizes = getSizes(section.leaves[0].tensor);
  int64_t stride = 1;
  for (int64_t size :
       llvm::reverse(sizes.drop_back(isa<ReduceChunksOp>(lines.op) ? 1 : 0))) {
    Index step = space.substitute(line, position, stride) -
                 space.substitute(line, position, 0);
    int64_t next = std::abs(step.getConstant());
    if (size > 1 && lines.findInputGrain(lines.inputs[0], next).across) {
      section.grain = lines.findGrain(next);
      section.stride = stride;
      return;
    }
    stride *= size;
  }
}

static LogicalResult addLeaf(WorkChecker &check, ReductionShape &shape,
                             SmallVectorImpl<HeroSet> &sectionHeroes,
                             const Leaf &leaf) {
  int64_t size = countElements(leaf.tensor);
  ReductionShape::Section section{
      {leaf},        size, 1, 1, 1, LineLayout::getRows(size, 1).getGrain(),
      sizeof(double)};
  HeroSet own;
  Index position = check.space.addPosition(size);
  for (const Read &read : findHeroReads(check.space, {leaf.tensor, position})) {
    Operation *hero = read.tensor.getDefiningOp();
    bool isPlaced =
        isa<ReduceOp>(hero)
            ? read.isExact && countElements(read.tensor) == size
            : isa<ReduceChunksOp>(hero) && read.tensor == leaf.tensor;
    if (!isPlaced)
      return check.rejectDependency(hero);
    if (failed(check.checkNoHeroUnder(hero->getOperands())))
      return failure();
    Lines lines(hero);
    if (!own.empty() && section.length != lines.length)
      return check.reject(hero)
             << "needs the reductions of an output to be equally long";
    if (own.empty()) {
      section = {
          {leaf},
          size,
          lines.length,
          lines.chunkSize,
          lines.chunks,
          {},
          getNarrowestElementBytes(check.work, lines.countElements() / 2)};
      findGrain(check.space, section, lines, position, read.position);
      // At the bounds, a table that it gathers from may be too small to count.
      if (!lines.within.isWhole())
        section.elementBytes = std::min(
            section.elementBytes, getElementBytes(lines.inputs[0].getType()));
    }
    section.within =
        own.empty() ? lines.within : section.within.unite(lines.within);
    own.insert(hero);
    check.used[hero] = 0;
  }
  section.results = getDemand(leaf.tensor);
  auto key = [](const ReductionShape::Section &each) {
    return std::tie(each.size, each.length, each.chunkSize, each.grain,
                    each.stride, each.within, each.results);
  };
  for (auto [other, shared] : llvm::zip_equal(shape.sections, sectionHeroes)) {
    if (key(other) != key(section) ||
        llvm::set_difference(own, shared).size() + shared.size() >
            kMostReductions)
      continue;
    other.leaves.push_back(leaf);
    shared.insert_range(own);
    return success();
  }
  shape.sections.push_back(section);
  sectionHeroes.push_back(own);
  return success();
}

static AnalyzedWork analyze(WorkChecker &check) {
  ReductionShape shape;
  SmallVector<HeroSet, 1> sectionHeroes;
  Operation *last = check.outputs[0].getDefiningOp();
  if (check.outputs.size() == 1 && last && last->getNumOperands() == 2 &&
      last->getOperand(0) == check.work.getOutputArguments()[0]) {
    shape.accumulated = last->getOperand(1).getDefiningOp<ReduceOp>();
    Operation *combiner = shape.accumulated
                              ? getSingleCombinerOp(shape.accumulated.getBody())
                              : nullptr;
    check.updatesInPlace =
        combiner && combiner->getName() == last->getName() &&
        hasNativeAtomic(shape.accumulated.getBody(), /*fastMath=*/true) &&
        getSplatValue(shape.accumulated.getInitValues()[0]) ==
            getIdentity(shape.accumulated.getBody());
  }
  for (auto [number, output] : llvm::enumerate(check.outputs)) {
    Leaf leaf{check.updatesInPlace ? last->getOperand(1) : output,
              static_cast<unsigned>(number)};
    Value joined = leaf.tensor;
    while (auto reshape = joined.getDefiningOp<ReshapeOp>())
      joined = reshape.getOperand();
    leaf.concatenate = joined.getDefiningOp<ConcatenateOp>();
    for (Value tensor : leaf.concatenate ? leaf.concatenate->getOperands()
                                         : ValueRange(leaf.tensor)) {
      leaf.tensor = tensor;
      if (failed(addLeaf(check, shape, sectionHeroes, leaf)))
        return failure();
      if (leaf.concatenate)
        leaf.start += getSizes(tensor)[leaf.concatenate.getDimension()];
    }
  }
  auto reduces = check.work.getBody().getOps<ReduceOp>();
  shape.hasReduce = !reduces.empty();
  if (llvm::hasSingleElement(reduces) &&
      llvm::equal(check.outputs, (*reduces.begin()).getResults()))
    shape.sole = *reduces.begin();
  return share(shape);
}

void ReductionShape::traceWalks(WalkTracer &tracer) const {
  for (const ReductionShape::Section &section : sections) {
    WalkTracer::Visit visit = tracer.startWalk(section.size);
    for (const Leaf &leaf : section.leaves)
      if (!leaf.concatenate && !accumulated)
        tracer.writes[leaf.output] = visit;
  }
}

/// Takes a line that many blocks share in the order of a transpose's operand,
/// if any order will do.
static void reorderReduction(ReduceOp reduce, const Gpu &gpu) {
  Lines lines(reduce);
  auto transpose = findSource(lines).getDefiningOp<TransposeOp>();
  if (!transpose || hasWithin(reduce) || !getIdentity(reduce.getBody()) ||
      !isLongLoneRow(lines, gpu))
    return;
  SmallVector<int64_t> sorted = lines.along;
  llvm::sort(sorted, [&](int64_t lhs, int64_t rhs) {
    return transpose.getPermutation()[lhs] < transpose.getPermutation()[rhs];
  });
  if (sorted == lines.along)
    return;
  auto order = llvm::to_vector(llvm::seq(transpose.getType().getRank()));
  for (auto [place, dimension] : llvm::zip_equal(lines.along, sorted))
    order[place] = dimension;
  OpBuilder builder(reduce);
  reduce.getInputsMutable().assign(
      TransposeOp::create(builder, reduce.getLoc(), lines.inputs[0], order));
}

static bool prepareOp(Operation *op, const Planning &planning) {
  auto reduce = dyn_cast<ReduceOp>(op);
  if (reduce)
    reorderReduction(reduce, planning.target.gpu);
  return reduce != nullptr;
}

namespace accy {
extern const Kind kReductionKind = {WorkKind::Reduction, analyze,
                                    createReductionGrouper, nullptr, prepareOp};
} // namespace accy

//===- Emitter.cpp - Row, column and full reductions ----------------------===//
//
// Some lanes share each line. For rows they are neighbouring threads, which
// read vectors along the line. For columns they are far apart, and neighbouring
// threads read vectors across neighbouring lines.
//
//===----------------------------------------------------------------------===//

#include "Reduction.h"

#include "Combiner.h"

using namespace mlir;
using namespace accy;

/// One accumulator for each reduction that the leaves read at `positions`.
static SmallVector<Accumulator, 0> findAccumulators(Kernel &kernel,
                                                    ArrayRef<Leaf> leaves,
                                                    ArrayRef<Index> positions) {
  IndexSpace &space = kernel.builder.space;
  SmallVector<Accumulator, 0> accumulators;
  for (const Leaf &leaf : leaves) {
    for (const Index &position : positions) {
      for (const Read &read : findHeroReads(space, {leaf.tensor, position})) {
        Operation *hero = read.tensor.getDefiningOp();
        auto *found =
            llvm::find_if(accumulators, [&](const Accumulator &other) {
              return other.shape.op == hero;
            });
        Accumulator &accumulator =
            found != accumulators.end()
                ? *found
                : accumulators.emplace_back(kernel, hero);
        Index line = space.floorDiv(read.position, accumulator.shape.chunks);
        if (!llvm::is_contained(accumulator.lines, line))
          accumulator.lines.push_back(line);
      }
    }
  }
  return accumulators;
}

static void generateSection(Kernel &kernel, const ReductionShape &shape,
                            const ReductionShape::Section &section,
                            const SectionPlan &plan, const Index &block) {
  ThreadBuilder &builder = kernel.builder;
  IndexSpace &space = builder.space;
  Team team(kernel, block, plan.lanes, plan.groups, section.grain.across);
  Coverage lines = section.coverLines();
  Indices parts = builder.delinearize(
      team.group, {plan.chunks, lines.count().floorDiv(plan.across)});
  // Chunks that atomics combine have one result between them.
  const Index &chunk = parts[0];
  Index ownChunk = section.chunks > 1 ? chunk : 0;
  int64_t columns = section.size / section.chunks / section.stride;
  Indices positions = getRun(parts[1] * plan.across, plan.across);
  for (Index &position : positions) {
    Indices place = space.delinearize(builder.expand(lines, position),
                                      {section.stride, columns});
    position =
        (place[1] * section.stride + place[0]) * section.chunks + ownChunk;
  }

  auto accumulators = findAccumulators(kernel, section.leaves, positions);
  Size length = section.within.count(), whole = length;
  if (plan.tail != 0)
    whole = length.isConstant() ? length - plan.tail
                                : length.floorDiv(plan.along) * plan.along;
  Index begin = chunk * plan.chunkSize;
  accumulate(kernel, accumulators,
             {team.lane, begin, plan.lanes, plan.along, kernel.schedule.unroll,
              whole.min(plan.chunkSize), whole, false, section.within},
             team.stride);

  auto foldTail = [&](Accumulator &accumulator) {
    for (int64_t rest : llvm::seq(plan.tail.getBound())) {
      Index place = builder.getSize(whole) + rest;
      Value isWanted =
          builder.both(builder.isBelow(rest, plan.tail),
                       builder.isWithin(place - begin, plan.chunkSize));
      accumulator.fold(kernel, builder.expand(section.within, place), isWanted);
    }
  };
  builder.ifThen(builder.both(team.exists, builder.isLess(team.lane, 1)), [&] {
    for (Accumulator &accumulator : accumulators) {
      if (plan.tail != 0)
        accumulator.foldIf(kernel, builder.isBelow(0, length),
                           [&] { foldTail(accumulator); });
      for (auto [number, line] : llvm::enumerate(accumulator.lines))
        for (auto [result, value] :
             llvm::zip(accumulator.shape.op->getResults(),
                       accumulator.finish(kernel, number)))
          kernel.elements.bind(result, line * section.chunks + ownChunk, value);
    }
    // An output may overwrite what another is computed from.
    auto computed = llvm::map_to_vector(section.leaves, [&](const Leaf &leaf) {
      return kernel.elements.emit(leaf.tensor, positions);
    });
    for (auto [leaf, values] : llvm::zip_equal(section.leaves, computed)) {
      auto targets = llvm::map_to_vector(positions, [&](const Index &position) {
        return leaf.getOutputPosition(space, position);
      });
      if (!shape.accumulated) {
        kernel.elements.store(leaf.output, targets, values,
                              Values(values.size(), builder.getBool(true)));
        continue;
      }
      for (auto [target, value] : llvm::zip_equal(targets, values))
        emitNativeAtomic(builder, shape.accumulated->getRegion(0),
                         kernel.elements.getOutputBuffer(0), target, value);
    }
  });
}

void ReductionShape::emit(Kernel &kernel) const {
  ThreadBuilder &builder = kernel.builder;
  Index block = builder.getBlock();
  for (const ReductionShape::Section &section : sections) {
    SectionPlan plan(section, kernel.schedule);
    Value hasBegun = builder.isLess(-1, block);
    builder.ifThen(builder.both(hasBegun, builder.isBelow(block, plan.blocks)),
                   [&] {
                     generateSection(kernel, *this, section, plan,
                                     builder.confineBelow(block, plan.blocks));
                   });
    block = block - builder.getSize(plan.blocks);
  }
}

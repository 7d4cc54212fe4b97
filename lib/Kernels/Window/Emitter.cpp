//===- Emitter.cpp - A patch of results for each thread -------------------===//

#include "Window.h"

#include "Combiner.h"

using namespace mlir;
using namespace accy;

/// The positions of a thread's results, and whether it stores each. A patch
/// that would cross an edge moves back, and leaves what its neighbour has.
static std::pair<Indices, Values> locatePatch(Kernel &kernel,
                                              const WindowShape &shape) {
  ThreadBuilder &builder = kernel.builder;
  Dims patch = shape.getPatch(kernel.schedule);
  Sizes counts = shape.countPatches(kernel.schedule);
  Size threads = shape.countThreads(kernel.schedule);
  Index thread =
      builder.getBlock() * kernel.schedule.threads + builder.getThread();
  Indices numbers =
      builder.delinearize(builder.confineBelow(thread, threads), counts);
  Indices positions;
  Values conditions;
  for (int64_t member : llvm::seq(llvm::product_of(patch))) {
    Indices place = builder.space.delinearize(member, patch);
    Value isOwn = builder.isBelow(thread, threads);
    for (auto [coordinate, number, side, covered] :
         llvm::zip_equal(place, numbers, patch, shape.covered)) {
      Index start = number * side;
      Size size = covered.getEnd();
      if (size.isConstant() || size.getLeast() < side) {
        int64_t extent = covered.getExtent();
        if (coordinate.getConstant() < llvm::mod(-extent, side))
          isOwn = builder.both(isOwn, builder.isLess(start, extent - side + 1));
        coordinate = coordinate + builder.min(start, extent - side);
        continue;
      }
      Index moved = builder.confineBelow(start, size - side + 1);
      if (coordinate.getConstant() < side - 1)
        isOwn =
            builder.both(isOwn, builder.isLess(start - 1, moved + coordinate));
      coordinate = coordinate + moved;
    }
    positions.push_back(builder.space.linearize(place, shape.sizes));
    conditions.push_back(isOwn);
  }
  return {positions, conditions};
}

void WindowShape::emit(Kernel &kernel) const {
  auto [positions, conditions] = locatePatch(kernel, *this);
  Accumulator accumulator(kernel, reduce);
  accumulator.lines = positions;
  accumulate(kernel, accumulator,
             {.lanes = 1,
              .vector = 1,
              .unroll = kernel.schedule.unroll,
              .span = taps,
              .length = taps},
             /*stride=*/1);
  for (auto [number, position] : llvm::enumerate(positions))
    for (auto [result, value] :
         llvm::zip(reduce->getResults(), accumulator.finish(kernel, number)))
      kernel.elements.bind(result, position, value);
  kernel.elements.emitOutputs(positions, conditions);
}

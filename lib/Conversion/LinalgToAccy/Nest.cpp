//===- Nest.cpp - Runs a structured op's body for all of its trips --------===//

#include "Nest.h"

#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace accy;
using namespace accy::raising;

static LogicalResult bindElement(Raiser &r, Value argument, Value tensor,
                                 AffineMap map, ArrayRef<Raised> point) {
  if (argument.use_empty())
    return success();
  FailureOr<Raised> element = r.read(tensor, r.applyMap(map, point));
  if (succeeded(element))
    r.bind(argument, *element);
  return element;
}

LogicalResult Nest::bindInputs(Raiser &r, ArrayRef<Raised> point) const {
  for (auto [result, loop] : indices)
    r.bind(result, point[loop]);
  for (auto [argument, input, map] :
       llvm::zip(body->getArguments(), inputs, inputMaps))
    if (failed(bindElement(r, argument, input.tensor, map, point)))
      return failure();
  return success();
}

/// Runs the trips of the space, no two of which write the same element.
static Results runAtOnce(Raiser &r, const Nest &nest, ArrayRef<Raised> point,
                         ArrayRef<Raised> outputs) {
  if (failed(nest.bindInputs(r, point)))
    return failure();
  for (auto [argument, output, map] :
       llvm::zip(nest.getAccumulators(), outputs, nest.outputMaps))
    if (failed(bindElement(r, argument, output.tensor, map, point)))
      return failure();
  Results elements =
      r.raiseBlock(*nest.body, r.getAll(nest.body->getArguments()));
  if (failed(elements))
    return failure();
  RaisedValues results;
  for (auto [element, output, map] :
       llvm::zip_equal(*elements, outputs, nest.outputMaps)) {
    FailureOr<Value> written =
        r.write(output.tensor, r.applyMap(map, point), element);
    if (failed(written))
      return failure();
    results.push_back({*written});
  }
  return results;
}

/// The loops whose trips may write the same element of an output.
static Dims findSerialLoops(const Nest &nest) {
  Dims serial;
  for (auto [loop, extent] : llvm::enumerate(nest.extents)) {
    AffineExpr own = getAffineDimExpr(loop, nest.op->getContext());
    auto separates = [&, loop = loop](AffineMap map) {
      return llvm::is_contained(map.getResults(), own) ||
             (nest.isParallel[loop] && map.isFunctionOfDim(loop));
    };
    if (extent != 1 && !llvm::all_of(nest.outputMaps, separates))
      serial.push_back(loop);
  }
  return serial;
}

/// Each trip of the serial loops is a step of an accy.loop.
static Results runInOrder(Raiser &r, const Nest &nest, const Dims &serial,
                          ArrayRef<Raised> outputs) {
  Sizes sizes, others = nest.extents;
  for (int64_t loop : serial)
    sizes.push_back(std::exchange(others[loop], 1));
  if (failed(r.checkShape(nest.op, sizes)))
    return failure();
  auto step = [&](const Raised &trip, ArrayRef<Raised> sofar) {
    llvm::SaveAndRestore inside(r.extents, others);
    RaisedValues point = r.getLoopIndices();
    for (auto [loop, index] :
         llvm::zip_equal(serial, r.delinearize(trip, sizes)))
      point[loop] = index;
    return runAtOnce(r, nest, point, sofar);
  };
  return repeat(r, nest.op, getProduct(sizes), outputs, step);
}

Results raising::raiseNest(Raiser &r, const Nest &nest) {
  RaisedValues outputs = llvm::map_to_vector<2>(
      nest.outputs, [](Value output) { return Raised{output}; });
  if (llvm::is_contained(nest.extents, Size(0)))
    return outputs;
  Dims serial = findSerialLoops(nest);
  if (!serial.empty())
    normalizeUpdates(nest);
  auto isPlain = [](AffineMap map) {
    return map.isProjectedPermutation(/*allowZeroInResults=*/true);
  };
  if (!serial.empty() || !llvm::all_of(nest.outputMaps, isPlain) ||
      nest.convolution || llvm::is_contained(nest.isParallel, false)) {
    llvm::SaveAndRestore inside(r.extents, nest.extents);
    if (std::optional<Results> reduced = raiseReduction(r, nest))
      return *reduced;
  }
  return runInOrder(r, nest, serial, outputs);
}

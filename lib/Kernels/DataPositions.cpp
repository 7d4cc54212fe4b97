//===- DataPositions.cpp - Positions that depend on data ------------------===//

#include "DataPositions.h"

using namespace mlir;
using namespace accy;

Element accy::getWindowStart(IndexSpace &space, Value indices,
                             int64_t indexVectorDimension, Indices batch,
                             int64_t component) {
  ArrayRef<int64_t> sizes = getSizes(indices);
  if (batch.size() < sizes.size())
    batch.insert(batch.begin() + indexVectorDimension, component);
  return {indices, space.linearize(batch, sizes)};
}

Index accy::getGatheredPosition(IndexSpace &space, GatherOp gather,
                                const Index &position, IndexReader read) {
  ArrayRef<int64_t> sizes = getSizes(gather.getOperand());
  Indices result = space.delinearize(position, getSizes(gather));
  Indices batch, source(sizes.size());
  for (int64_t dimension : getOtherDimensions(
           static_cast<int64_t>(result.size()), gather.getOffsetDims()))
    batch.push_back(result[dimension]);
  for (auto [from, to] :
       llvm::zip_equal(gather.getOffsetDims(),
                       getOtherDimensions(static_cast<int64_t>(sizes.size()),
                                          gather.getCollapsedSliceDims(),
                                          gather.getOperandBatchingDims())))
    source[to] = result[from];
  int64_t vectorDimension = gather.getIndexVectorDim();
  for (auto [from, to] : llvm::zip_equal(gather.getStartIndicesBatchingDims(),
                                         gather.getOperandBatchingDims()))
    source[to] = batch[from - (from > vectorDimension ? 1 : 0)];
  for (auto [component, dimension] :
       llvm::enumerate(gather.getStartIndexMap())) {
    int64_t last = sizes[dimension] -
                   std::max<int64_t>(gather.getSliceSizes()[dimension], 1);
    Element start =
        getWindowStart(space, gather.getStartIndices(), vectorDimension, batch,
                       static_cast<int64_t>(component));
    source[dimension] = source[dimension] + read(start, {0, last});
  }
  return space.linearize(source, sizes);
}

Index accy::getWindowPosition(IndexSpace &space, const Index &position,
                              ArrayRef<int64_t> window, ValueRange starts,
                              ArrayRef<int64_t> whole, IndexReader read) {
  Indices coordinates = space.delinearize(position, window);
  for (auto [coordinate, start, size, part] :
       llvm::zip_equal(coordinates, starts, whole, window))
    coordinate = coordinate + read({start, 0}, {0, size - part});
  return space.linearize(coordinates, whole);
}

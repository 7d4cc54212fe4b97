//===- DataPositions.h - Positions that depend on data --------------------===//

#ifndef ACCY_LIB_KERNELS_DATAPOSITIONS_H
#define ACCY_LIB_KERNELS_DATAPOSITIONS_H

#include "Accy/Analysis/Indexing.h"

namespace accy {

/// Gives an element of a tensor of integers, clamped to a range. An emitter
/// loads it, and an analysis makes it a variable.
using IndexReader = llvm::function_ref<Index(const Element &, Interval)>;

/// Where a gather's or a scatter's indices hold one component of the start of
/// the window at their `batch` coordinates.
Element getWindowStart(IndexSpace &space, mlir::Value indices,
                       int64_t indexVectorDimension, Indices batch,
                       int64_t component);

/// The position in its operand of an element of a gather.
Index getGatheredPosition(IndexSpace &space, GatherOp gather,
                          const Index &position, IndexReader read);

/// The position in `whole` of an element of a window at clamped `starts`.
Index getWindowPosition(IndexSpace &space, const Index &position,
                        llvm::ArrayRef<int64_t> window, mlir::ValueRange starts,
                        llvm::ArrayRef<int64_t> whole, IndexReader read);

} // namespace accy

#endif // ACCY_LIB_KERNELS_DATAPOSITIONS_H

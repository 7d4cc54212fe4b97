//===- DeepWarps.h - The warps of a block share out each trip's K ---------===//
//
// Every warp reads all 16 rows of the left operand from shared memory, which
// takes longer than reading its 16 columns of 4-bit weights. Wider warps read
// less, but are too few to hide anything. So several take the same columns and
// different parts of K, and add their sums after the last trip.
//
//===----------------------------------------------------------------------===//

#ifndef ACCY_LIB_KERNELS_DOT_DEEPWARPS_H
#define ACCY_LIB_KERNELS_DOT_DEEPWARPS_H

#include "TileEmitter.h"

namespace accy {

/// The rows of one fragment, so that no warp can stand below another.
constexpr int64_t kDeepRows = 16;

/// Those that `warps_n` leaves over in a tile of so many rows, or else 1.
int64_t countDeepWarps(const DotTypes &types, const Schedule &schedule);

/// Turns the warps that stand below each other to lie along K, each with one
/// run of `depth`, which so needs few scales. The sums keep their layout, and
/// have 16 rows for each part.
tile::MmaLayouts turnWarpsAlongK(const tile::MmaLayouts &layouts,
                                 int64_t depth);

/// Adds the parts in their order, through shared memory.
mlir::Value addDeepSums(Kernel &kernel, mlir::Value parts);

} // namespace accy

#endif // ACCY_LIB_KERNELS_DOT_DEEPWARPS_H

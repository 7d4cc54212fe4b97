//===- Layouts.h - The layouts that generators choose from ----------------===//

#ifndef ACCY_DIALECT_TILE_LAYOUTS_H
#define ACCY_DIALECT_TILE_LAYOUTS_H

#include "Accy/Dialect/Tile/TileOps.h"

#include <optional>

namespace accy::tile {

/// So many sums in a thread leave an epilogue few registers.
constexpr int64_t kManySums = 128;

struct MmaLayouts {
  LayoutAttr lhs, rhs, sums;
};

/// mma.sync fragments for a grid of warps. Each warp has 16 rows of an atom,
/// and `warpColumns` neighbouring columns.
MmaLayouts getTensorCoreLayouts(mlir::MLIRContext *context, Point warps,
                                int64_t warpColumns, int64_t elementBytes);

/// The same fragments with K in another order, in which each thread has this
/// many neighbours, twice in an atom.
MmaLayouts spreadAlongK(const MmaLayouts &layouts, int64_t neighbours);

/// The same fragments with the rows or the columns of the result in another
/// order, in which each thread has this many neighbours of their operand. A
/// warp must have 8 times as many.
MmaLayouts spreadAcrossK(const MmaLayouts &layouts, int dimension,
                         int64_t neighbours);

/// The layout of a tile with one element for `factors` rows and columns.
LayoutAttr getCoarseLayout(LayoutAttr layout, Point factors);

/// Each thread has a square of sums whose rows are 16 bytes wide.
MmaLayouts getFmaLayouts(mlir::MLIRContext *context, Point warps,
                         int64_t elementBytes);

/// Each thread has a `perThread` block. Threads run along dimension `minor`
/// first, but no more than `mostAlongMinor` of them.
LayoutAttr getBlockedLayout(mlir::MLIRContext *context, Point shape,
                            Point perThread, int minor, int64_t threads,
                            int64_t mostAlongMinor = 1024);

/// `layout` with steps exchanged between lanes and registers, so that each
/// thread has up to `count` neighbours in a row.
LayoutAttr getWidenedLayout(LayoutAttr layout, int64_t count);

/// `layout` with steps exchanged between lanes and registers, so that a warp's
/// lanes have neighbours in a row.
LayoutAttr getCoalescedLayout(LayoutAttr layout);

/// How many neighbours along `dimension` each thread holds.
int64_t getRunLength(LayoutAttr layout, int dimension);

/// How ldmatrix loads a layout from shared memory.
struct MatrixLoad {
  /// The dimension along which a register's elements are neighbours.
  int packedDimension;
  bool transposed;
  /// The register steps that pick one of the instruction's 8 x 8 matrices.
  llvm::SmallVector<Point, 2> matrixSteps;
  /// The steps from a thread's number to the row whose address it supplies.
  llvm::SmallVector<Point> addressSteps;
  /// Whether it transposes pairs of bytes, both of which a thread wants.
  bool movesPairs = false;
};
std::optional<MatrixLoad> matchMatrixLoad(LayoutAttr layout, int minor,
                                          int64_t elementBytes);
/// The same for bytes in the layout of 16-bit fragments, with K across the
/// lines. ldmatrix transposes them in pairs, which lanes must then trade.
std::optional<MatrixLoad> matchBytePairLoad(LayoutAttr layout, int minor);

/// The swizzle with the fewest bank conflicts for a writer and a reader.
SwizzleAttr chooseSwizzle(Point shape, int minor, int64_t elementBytes,
                          LayoutAttr writer, LayoutAttr reader);

/// The swizzle that TMA and wgmma know: 32, 64 or 128 bytes wide.
SwizzleAttr getStandardSwizzle(mlir::MLIRContext *context, Point shape,
                               int minor, int64_t elementBytes);
bool isStandard(MatrixType shared);

/// The 32-bit registers that each thread needs for a tile.
int64_t countRegisters(mlir::Type tile);

} // namespace accy::tile

#endif // ACCY_DIALECT_TILE_LAYOUTS_H

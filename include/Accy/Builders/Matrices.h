//===- Matrices.h - Places in the matrices of a kernel --------------------===//

#ifndef ACCY_BUILDERS_MATRICES_H
#define ACCY_BUILDERS_MATRICES_H

#include "Accy/Builders/ThreadBuilder.h"
#include "Accy/Dialect/Tile/TileOps.h"

namespace accy::tile {

/// A row and a column that are known only when the kernel runs.
struct Place {
  Index row, column;

  const Index &operator[](int dimension) const {
    return dimension == 0 ? row : column;
  }
  Place operator+(const Place &other) const {
    return {row + other.row, column + other.column};
  }
  Place operator+(Point step) const {
    return *this + Place{step.row, step.column};
  }
};

/// The row and column operands of a load, store, copy or map.
template <typename Op>
Place getOrigin(ThreadBuilder &builder, Op op) {
  return {builder.analyze(op.getRow()), builder.analyze(op.getColumn())};
}

/// The threads that run `op`: those of its role, or else of its kernel. Zero if
/// that is unknown.
int64_t getThreadCount(mlir::Operation *op);

/// The position in its buffer of an element of a view.
Index getOffset(ThreadBuilder &builder, ViewOp view, const Place &place);

/// Whether that element is no padding. If it is, its offset means nothing.
mlir::Value isStored(ThreadBuilder &builder, ViewOp view, const Place &place);

/// What a call covers of a matrix's rows and columns. Along an axis that is not
/// whole, a place counts covered lines only, and the rest is padding.
using Axes = std::array<Coverage, 2>;
Axes getAxes(ViewOp view);

/// Whether the sizes of a call change the view's shape, or its addresses.
bool followsSizes(ThreadBuilder &builder, ViewOp view);

/// For such a view, where an element lies, and whether it is stored there.
ThreadBuilder::Address locate(ThreadBuilder &builder, ViewOp view, Place place);
/// Its elements, which are 0 where they are padding.
Values loadCovered(ThreadBuilder &builder, ViewOp view,
                   llvm::ArrayRef<Place> places);

/// How many neighbours along `dimension` one aligned access of a view can take,
/// in a tile at `origin`. Such a vector is never partly outside the view.
int64_t getAlignedWidth(ThreadBuilder &builder, ViewOp view,
                        const Place &origin, int dimension);

/// The dimension along which a global matrix's neighbours are closest in
/// memory.
int getMinorDimension(ThreadBuilder &builder, mlir::Value matrix);

/// The view that a copy of `matrix` in runs along `minor` reads, behind any
/// limits and lookup of whole runs. Null if there is none.
ViewOp getCopiedView(mlir::Value matrix, int minor);

/// Whether each element of one global matrix is the other's, mirrored.
bool areTransposes(ThreadBuilder &builder, mlir::Value lhs, mlir::Value rhs);

/// The map that widens a load of bytes to an operand of an mma, if it has one.
MapOp getWidening(LoadOp load);

/// The ring or the allocation behind a shared matrix, or a view's buffer.
/// Null for any other matrix, which may read any buffer.
mlir::Value getMemory(mlir::Value matrix);

/// Whether the lines of an input are long, but start at any byte.
bool hasOddRows(ThreadBuilder &builder, ViewOp view, const Place &origin);

} // namespace accy::tile

#endif // ACCY_BUILDERS_MATRICES_H

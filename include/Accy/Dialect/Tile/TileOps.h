//===- TileOps.h - The tile dialect ---------------------------------------===//

#ifndef ACCY_DIALECT_TILE_TILEOPS_H
#define ACCY_DIALECT_TILE_TILEOPS_H

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/OpDefinition.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

namespace accy::tile {

/// A place in a matrix, a step between two places, or a shape.
struct Point {
  int64_t row = 0, column = 0;

  /// `size` along `dimension`, and `other` along the other one.
  static Point along(int dimension, int64_t size, int64_t other = 0) {
    return dimension == 0 ? Point{size, other} : Point{other, size};
  }
  int64_t operator[](int dimension) const {
    return dimension == 0 ? row : column;
  }
  Point operator+(Point other) const {
    return {row + other.row, column + other.column};
  }
  Point operator/(Point other) const {
    return {row / other.row, column / other.column};
  }
  bool isZero() const { return row == 0 && column == 0; }
  bool isMultipleOf(Point atom) const {
    return row % atom.row == 0 && column % atom.column == 0;
  }
  auto operator<=>(const Point &) const = default;
};

// NOLINTNEXTLINE(readability-identifier-naming): the name is LLVM's.
inline llvm::hash_code hash_value(Point point) {
  return llvm::hash_combine(point.row, point.column);
}

constexpr llvm::StringLiteral kStagesAttrName = "accy_tile.stages";
constexpr llvm::StringLiteral kChunkBytesAttrName = "accy_tile.chunk_bytes";

bool isTile(mlir::Type type);

mlir::LogicalResult verifyKnownAttributes(mlir::Operation *op);

template <typename Op>
class KnowsItsAttributes
    : public mlir::OpTrait::TraitBase<Op, KnowsItsAttributes> {
public:
  static mlir::LogicalResult verifyTrait(mlir::Operation *op) {
    return verifyKnownAttributes(op);
  }
};

} // namespace accy::tile

#include "Accy/Dialect/Tile/TileDialect.h.inc"
#include "Accy/Dialect/Tile/TileEnums.h.inc"

#define GET_ATTRDEF_CLASSES
#include "Accy/Dialect/Tile/TileAttributes.h.inc"
#define GET_TYPEDEF_CLASSES
#include "Accy/Dialect/Tile/TileTypes.h.inc"
#define GET_OP_CLASSES
#include "Accy/Dialect/Tile/TileOps.h.inc"

namespace accy::tile {

mlir::RankedTensorType getTileType(Point shape, mlir::Type element,
                                   LayoutAttr layout);
/// The shape of a tile or a matrix.
Point getShape(mlir::Type type);
LayoutAttr getLayout(mlir::Type tile);

/// The lanes of an mma.sync fragment whose 32-bit words each hold `perWord`
/// neighbours along `dimension`, and whose lines are `spread` apart.
llvm::SmallVector<Point> getFragmentLanes(int dimension, int64_t perWord,
                                          int64_t spread = 1);

} // namespace accy::tile

#endif // ACCY_DIALECT_TILE_TILEOPS_H

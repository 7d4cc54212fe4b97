//===- TileLowering.h - From tiles to threads -----------------------------===//

#ifndef ACCY_CONVERSION_TILELOWERING_H
#define ACCY_CONVERSION_TILELOWERING_H

#include "Accy/Builders/Matrices.h"
#include "Accy/Dialect/Tile/Layouts.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

#include <functional>
#include <map>

namespace accy::tile {

/// One thread's part of a tile, by where thread 0's element is.
struct Registers {
  /// A scalar, or the element at `lane` of a packed i32.
  struct Element {
    mlir::Value value;
    int lane = -1;
  };

  mlir::Type type;
  std::map<Point, Element> elements;
  /// Loads an element that is not there yet.
  std::function<void(Registers &, Point)> fetch;
};

/// The row, the column and the elements that a scalar region is run on. One
/// that takes a single index gets the row.
struct RegionArguments {
  std::optional<Place> place;
  Values elements;
};

/// Lowers the tile ops of one kernel in place, in order. A class for each
/// generation adds its products and its copies.
class TileLowering {
public:
  explicit TileLowering(mlir::gpu::GPUFuncOp kernel)
      : builder(kernel), threads(getThreadCount(kernel)),
        thread(builder.getThread()) {}
  virtual ~TileLowering() = default;
  /// With `inHalves`, an epilogue of many sums is stored a half at a time.
  mlir::LogicalResult run(bool inHalves);

protected:
  /// Whether the op has to be lowered even if it has no tile, matrix or ring.
  virtual bool needsLowering(mlir::Operation *op) { return false; }
  virtual mlir::LogicalResult lowerOp(mlir::Operation *op);
  virtual mlir::LogicalResult lowerRole(RoleOp role);
  /// Called before a loop, and at the end of its body.
  virtual void crossLoopEdge() {}
  /// What is stored in shared memory for an element.
  virtual mlir::Value prepareForSharing(mlir::Value scalar) { return scalar; }
  /// Called once all ops are lowered.
  virtual void finish() {}

  // LowerTiles.cpp
  mlir::LogicalResult lowerBlock(mlir::Block &block);
  mlir::LogicalResult lowerLoop(mlir::scf::ForOp loop);
  Registers &define(mlir::Value tile);
  Registers::Element getElement(Registers &tile, Point point);
  mlir::Value getScalar(Registers &tile, Point point);
  /// The elements at `points`, as the bytes of one i32.
  mlir::Value getWord(Registers &tile, llvm::ArrayRef<Point> points);
  /// How far this thread's elements are from thread 0's.
  Place getThreadPlace(llvm::ArrayRef<Point> steps);

  // LowerScalars.cpp
  /// With `loadsEarly`, the region's own loads may start a trip ahead.
  llvm::SmallVector<Values> inlineRegion(mlir::Region &region,
                                         llvm::ArrayRef<RegionArguments> calls,
                                         bool loadsEarly = false);
  void computeElements(MapOp map, llvm::ArrayRef<Point> points,
                       bool loadsEarly);
  /// Whether `op` is an epilogue of many sums, or converts one. The left half
  /// is then stored before the right one is begun, which frees its registers.
  bool isMadeInHalves(mlir::Operation *op) const;
  /// Those of a tile's `points` that are in the same half as `member`.
  static llvm::SmallVector<Point>
  getHalf(mlir::Type tile, llvm::ArrayRef<Point> points, Point member);
  void lowerMap(MapOp map);
  void lowerReduce(ReduceOp reduce);
  void convertElements(ConvertOp convert, llvm::ArrayRef<Point> points);
  void lowerConvert(ConvertOp convert);
  void lowerScalarMma(MmaOp mma);

  // LowerMemory.cpp
  mlir::Value isInside(const Place &place, Point shape);
  Place confine(const Place &place, Point shape);
  mlir::Value isFirstCopy(LayoutAttr layout);
  Index getThreadOffsetInAtom(SwizzleAttr swizzle, llvm::ArrayRef<Point> steps);
  Index getSharedOffset(mlir::Value matrix, llvm::ArrayRef<Point> steps,
                        const Place &origin, Point point);
  mlir::LogicalResult checkSharedAccess(mlir::Operation *op, mlir::Value matrix,
                                        const Place &origin, mlir::Type tile);
  mlir::Value getSharedBuffer(mlir::Value matrix);
  /// Where a matrix starts in its buffer.
  Index getSlotOffset(mlir::Value matrix);
  mlir::Value createPointer(mlir::Value buffer, const Index &position,
                            int64_t span);
  mlir::LogicalResult lowerLoad(LoadOp load);
  mlir::LogicalResult lowerStore(StoreOp store);

  // LowerFragments.cpp
  /// Whether nothing can change what `op` reads before its tile's only mma.
  static bool canWaitForMma(mlir::Operation *op);
  Values loadMatrices(mlir::Value matrix, const Place &origin, Point first,
                      const MatrixLoad &form);
  void fetchWords(Registers &tile, mlir::Value matrix, const Place &origin,
                  Point point, const MatrixLoad &form);
  void fetchBytes(Registers &tile, mlir::Value matrix, const Place &origin,
                  Point point, const MatrixLoad &form);
  void loadShared(LoadOp load, const Place &origin);

  // LowerGlobal.cpp
  mlir::Value isInRange(LimitOp limit, const Place &place);
  /// Moves places in a lookup to those in its view.
  void lookUp(LookupOp lookup, llvm::MutableArrayRef<Place> places);
  /// The elements at places that are inside a global matrix.
  Values readGlobal(mlir::Value matrix, llvm::SmallVector<Place> places);
  void loadGlobal(LoadOp load, const Place &origin);

  // LowerOddRows.cpp
  /// Says whether the load is one of those.
  bool loadOddRows(LoadOp load, const Place &origin);

  // EarlyLoads.cpp
  void startLoadsEarly();

  ThreadBuilder builder;
  bool storesHalves = false;
  /// The threads of the current role or the kernel, and this one among them.
  int64_t threads;
  Index thread;

  /// A node-based map, since lowerings hold references while they add tiles.
  std::map<void *, Registers> tiles;
  Registers &lookup(mlir::Value tile) {
    return tiles.at(tile.getAsOpaquePointer());
  }
  llvm::DenseMap<std::pair<mlir::Value, mlir::Type>, mlir::Value> sharedBuffers;
  /// The copies of each op of a scalar region, by their operands.
  std::map<std::vector<void *>, mlir::Operation *> inlined;
  llvm::SmallVector<mlir::Operation *> lowered;
  /// Loads of tables and scales, whose addresses are valid in any trip.
  llvm::SetVector<mlir::Operation *> earlyLoads;
  /// The last, partial piece of each buffer with odd rows, by its elements.
  llvm::DenseMap<std::pair<mlir::Value, int64_t>, Values> tails;
};

} // namespace accy::tile

#endif // ACCY_CONVERSION_TILELOWERING_H

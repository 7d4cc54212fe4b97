//===- TileEmitter.h - Connects a work's tensors to tiles -----------------===//

#ifndef ACCY_LIB_KERNELS_TILEEMITTER_H
#define ACCY_LIB_KERNELS_TILEEMITTER_H

#include "DotTypes.h"
#include "Kernel.h"
#include "OperandPath.h"

#include "Accy/Arch/Transfer.h"
#include "Accy/Dialect/Tile/Layouts.h"

namespace accy {

using tile::LayoutAttr;
using tile::Place;
using tile::Point;

/// One product of a kernel: its types, and its layouts for a grid of warps.
struct Multiplier {
  /// `rows` x `columns` is the tile of sums.
  Multiplier(Kernel &kernel, const Product &product, const DotTypes &types,
             Point shape, int64_t warpsN = 1);
  /// A product that no op stands for.
  Multiplier(Kernel &kernel, const DotTypes &types, Point shape,
             int64_t warpsN = 1);

  Product product;
  DotTypes types;
  /// The element type of the product's result.
  mlir::Type result;
  tile::MmaLayouts layouts;
  Point shape;
  /// Whether its ring has been sized for quantized operands of any form.
  bool unpacks = false;

  mlir::RankedTensorType getSumsType() const;
  mlir::RankedTensorType getLeftType(int64_t depth) const;
  mlir::RankedTensorType getRightType(int64_t depth) const;
  /// The depth of one mma op, when `depth` is to be summed.
  int64_t getStep(int64_t depth) const;
};

/// The left operand of a product that stays for a whole loop.
struct HeldOperand {
  mlir::Value matrix;
  /// The tiles of its steps, if it stays in registers.
  Values resident;
};

class TileEmitter {
public:
  explicit TileEmitter(Kernel &kernel)
      : kernel(kernel), builder(kernel.builder) {}

  using Locator = llvm::function_ref<Element(const Index &, const Index &)>;
  /// An operand of `multiplier`, converted to the type that it multiplies in.
  /// It is a generated matrix only if no copy can take it (see OperandPath).
  mlir::Value getOperand(const Multiplier &multiplier, bool left, Point shape,
                         Locator locate, const tile::Axes &axes = {});
  /// The same matrix, but zero and not read outside [begin, end) along
  /// `dimension`.
  mlir::Value limit(mlir::Value matrix, int dimension, const Index &begin,
                    const Index &end);
  mlir::Value emitOperandElement(const Multiplier &multiplier, bool left,
                                 const Element &element);

  mlir::Value
  createView(mlir::Value buffer, Point shape,
             llvm::function_ref<Index(const Index &, const Index &)> locate,
             const OperandPath::Guards &guards = {},
             const tile::Axes &axes = {});
  /// From a place that counts covered lines, to the one that tensors have.
  Place expand(const tile::Axes &axes, const Place &place);
  mlir::Value splat(mlir::RankedTensorType type, mlir::TypedAttr element);
  mlir::Value getZeros(const Multiplier &multiplier);
  mlir::Value load(mlir::Type type, mlir::Value matrix, const Place &origin);
  void store(mlir::Value value, mlir::Value matrix, const Place &origin);
  mlir::Value convert(mlir::Value value, LayoutAttr layout);
  mlir::Value multiply(const Multiplier &multiplier, mlir::Value left,
                       mlir::Value right, mlir::Value sums);

  using MapBody = llvm::function_ref<Values(const Place &, mlir::ValueRange)>;
  Values map(mlir::TypeRange results, const Place &origin, Point bounds,
             mlir::ValueRange inputs, mlir::TypedAttr padding, MapBody body);
  /// A map that does not use its place.
  mlir::Value map(mlir::Type result, mlir::ValueRange inputs,
                  llvm::function_ref<mlir::Value(mlir::ValueRange)> body);
  mlir::Value
  reduce(mlir::Value input,
         llvm::function_ref<mlir::Value(mlir::Value, mlir::Value)> combine,
         bool partial = false);

  /// Copies a block of `source` to a new shared matrix.
  mlir::Value copyToShared(const Multiplier &multiplier, mlir::Value source,
                           const Place &origin, int64_t depth);
  /// Loads a shared matrix into registers, if the schedule says so.
  HeldOperand hold(const Multiplier &multiplier, mlir::Value matrix);
  /// The held operand times the same columns of each of `rights`, from zero.
  Values multiplyHeld(llvm::ArrayRef<Multiplier> multipliers,
                      const HeldOperand &left, mlir::ValueRange rights,
                      const Index &column);

  /// Makes a sum the element of the product's result that the next code reads.
  void bindSum(const Multiplier &multiplier, mlir::Value sum);
  /// Applies the epilogue to a tile of complete sums, and stores the outputs.
  /// Its rows count covered ones only.
  void storeOutputs(const Multiplier &multiplier, const Index &batch,
                    const Place &origin, mlir::Value sums);
  /// The same for a tile of any result of a hero, which is a matrix of shape
  /// `bounds`. Stores the outputs that are computed from that result.
  void storeResult(Point bounds, Locator locate, const Place &origin,
                   mlir::Value elements, const tile::Axes &axes = {});
  /// The same for several results whose epilogues meet.
  void
  storeResults(Point bounds,
               llvm::function_ref<llvm::SmallVector<Element, 2>(const Index &,
                                                                const Index &)>
                   locate,
               const Place &origin, Values results,
               const tile::Axes &axes = {});

private:
  void bindElement(mlir::Value result, mlir::Value scalar);
  mlir::Value createSource(const OperandPath &path, Point shape, Locator locate,
                           const tile::Axes &axes);
  /// Builds the scalar region of an op that is already in place.
  void fillRegion(mlir::Operation *op, std::optional<Point> bounds,
                  mlir::TypeRange elements, MapBody body);

  Kernel &kernel;
  ThreadBuilder &builder;
};

} // namespace accy

#endif // ACCY_LIB_KERNELS_TILEEMITTER_H

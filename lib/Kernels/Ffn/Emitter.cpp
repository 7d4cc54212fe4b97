//===- Emitter.cpp - Two products with the hidden slice in registers ------===//
//
// A block keeps its rows of the input in shared memory, and each warp owns some
// of them from there to the result. So a slice of the hidden tensor goes from
// sums to operand without leaving the warp.
//
//===----------------------------------------------------------------------===//

#include "Ffn.h"

#include "TileEmitter.h"

#include "Accy/Builders/TileLoops.h"

using namespace mlir;
using namespace accy;

/// Computes the block's rows of the input into shared memory, a few at a time,
/// each within one warp.
static Value normalizeToShared(Kernel &kernel, const FfnShape &shape,
                               const Multiplier &first, const Index &batch,
                               const Index &firstRow, int64_t width) {
  ThreadBuilder &builder = kernel.builder;
  TileEmitter tiles(kernel);
  const Product &product = first.product;
  Point whole{first.shape.row, width}, bounds{product.rows, product.depth};
  Type element = getScalarType(first.types.left);
  int64_t bytes = first.types.getBytes();
  LayoutAttr layout = tile::getBlockedLayout(
      builder.getContext(), whole, {1, kVectorBytes / bytes}, 1,
      kernel.schedule.threads, kWarpSize);
  auto swizzle =
      tile::chooseSwizzle(whole, 1, bytes, layout, first.layouts.lhs);
  Value shared = tile::AllocOp::create(
      builder,
      tile::MatrixType::get(builder.getContext(), whole, element, swizzle),
      IntegerAttr());
  int64_t rows =
      std::max(layout.getAtomShape().row, swizzle.getAtomShape().row);

  builder.forEach(0, whole.row / rows, {}, [&](const Index &trip, ValueRange) {
    SmallVector<ReduceOp> reduces;
    Values totals;
    auto compute = [&](TypedAttr padding,
                       function_ref<Value(const Place &)> body) {
      Type type = tile::getTileType({rows, width}, padding.getType(), layout);
      return tiles.map(
          type, {firstRow + trip * rows, 0}, bounds, totals, padding,
          [&](const Place &dense, ValueRange known) {
            Place place =
                tiles.expand({shape.ffn.contraction.covered.rows, {}}, dense);
            for (auto [reduce, total] : llvm::zip_equal(reduces, known)) {
              Value init =
                  kernel.elements.emit(reduce.getInitValues()[0], Index(0))[0];
              kernel.elements.bindEverywhere(
                  reduce.getResult(0),
                  buildScalarRegion(builder, reduce.getBody(),
                                    {init, total})[0]);
            }
            return Values{body(place)};
          })[0];
    };
    for (ArrayRef<ReduceOp> level : shape.levels) {
      for (ReduceOp reduce : level) {
        Value terms = compute(getScalarAttr(getIdentity(reduce.getBody())),
                              [&](const Place &place) {
                                Index row = batch * product.rows + place.row;
                                return kernel.elements.emit(
                                    reduce.getInputs()[0],
                                    row * product.depth + place.column)[0];
                              });
        totals.push_back(tiles.reduce(terms, [&](Value left, Value right) {
          return buildScalarRegion(builder, reduce.getBody(), {left, right})[0];
        }));
        reduces.push_back(reduce);
      }
    }
    Value input =
        compute(builder.getZeroAttr(element), [&](const Place &place) {
          return tiles.emitOperandElement(
              first, true,
              product.getLeft(builder.space, batch, place.row, place.column));
        });
    tiles.store(input, shared, {trip * rows, 0});
    return Values();
  });
  return shared;
}

void FfnShape::emit(Kernel &kernel) const {
  ThreadBuilder &builder = kernel.builder;
  IndexSpace &space = builder.space;
  const Schedule &schedule = kernel.schedule;
  TileEmitter tiles(kernel);
  const Product &last = ffn.contraction;
  tile::Axes axes{last.covered.rows, {}};
  Indices block = builder.delinearize(
      builder.getBlock(),
      {last.covered.batch.count(), axes[0].count().ceilDiv(schedule.tileM)});
  Index batch = builder.expand(last.covered.batch, block[0]),
        firstRow = block[1] * schedule.tileM;

  auto getWeights = [&](Multiplier &multiplier) {
    const Product &product = multiplier.product;
    multiplier.unpacks = unpacksWeights(product, multiplier.types);
    return tiles.getOperand(multiplier, false, {product.depth, product.columns},
                            [&](const Index &k, const Index &column) {
                              return product.getRight(space, batch, k, column);
                            });
  };
  SmallVector<Multiplier, 2> expansions;
  Values upWeights;
  for (const Product &product : ffn.expansions)
    upWeights.push_back(getWeights(expansions.emplace_back(
        kernel, product, DotTypes::chooseNarrowest(product, kernel.target),
        Point{schedule.tileM, kFfnSliceWidth})));
  int64_t passColumns = ffn.countPassColumns(schedule);
  Multiplier contraction(kernel, last,
                         DotTypes::chooseNarrowest(last, kernel.target),
                         {schedule.tileM, passColumns});
  Value downWeights = getWeights(contraction);

  const Multiplier &first = expansions[0];
  int64_t width = padToPanels(first.product.depth, first.types.getBytes(),
                              getArch(schedule));
  Value shared;
  if (levels.empty()) {
    Value input = tiles.getOperand(
        first, true, {last.rows, first.product.depth},
        [&](const Index &row, const Index &k) {
          return first.product.getLeft(space, batch, row, k);
        },
        axes);
    shared = tiles.copyToShared(first, input, {firstRow, 0}, width);
  } else {
    shared = normalizeToShared(kernel, *this, first, batch, firstRow, width);
  }
  HeldOperand input = tiles.hold(first, shared);

  auto doSlice = [&](const Index &firstColumn, const Index &slice,
                     ValueRange sums) {
    Index column = slice * kFfnSliceWidth;
    Values expanded = tiles.multiplyHeld(expansions, input, upWeights, column);
    // Past the hidden size the activation of zero could be anything, even NaN.
    Type element = getScalarType(contraction.types.left);
    TypedAttr padding = last.depth % kFfnSliceWidth
                            ? builder.getZeroAttr(element)
                            : TypedAttr();
    Value hidden = tiles.map(
        first.getSumsType().clone(element), {firstRow, column},
        {last.rows, last.depth}, expanded, padding,
        [&](const Place &dense, ValueRange products) {
          Place place = tiles.expand(axes, dense);
          for (auto [expansion, sum] : llvm::zip_equal(expansions, products))
            tiles.bindSum(expansion, sum);
          return Values{tiles.emitOperandElement(
              contraction, true,
              last.getLeft(space, batch, place.row, place.column))};
        })[0];
    hidden = tiles.convert(hidden, contraction.layouts.lhs);
    Value weights = tiles.load(contraction.getRightType(kFfnSliceWidth),
                               downWeights, {column, firstColumn});
    return Values{tiles.multiply(contraction, hidden, weights, sums[0])};
  };
  auto doPass = [&](const Index &pass, ValueRange) {
    Index firstColumn = pass * passColumns;
    Operation *loop = builder.createLoop(
        0, llvm::divideCeilSigned(last.depth, kFfnSliceWidth),
        tiles.getZeros(contraction), std::bind_front(doSlice, firstColumn));
    tile::RingShape{schedule.stages, schedule.chunkBytes}.write(loop);
    tiles.storeOutputs(contraction, batch, {firstRow, firstColumn},
                       tile::AwaitOp::create(builder, loop->getResult(0)));
    return Values();
  };
  builder.forEach(0, llvm::divideCeilSigned(last.columns, passColumns), {},
                  doPass);
}

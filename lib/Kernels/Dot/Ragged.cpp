//===- Ragged.cpp - Products of groups whose sizes are data ---------------===//
//
// Each group's rows are cut into tiles of one height, of which there cannot be
// more than a known number. The tiles are the batch of a plain dot, and each
// gathers its rows and its group's matrix where they lie.
//
// A sum over each group's rows is a plain dot too, whose operands are zero
// outside a range of K. Its kernel visits only that range.
//
//===----------------------------------------------------------------------===//

#include "Dot.h"

#include "Accy/Dialect/Accy/Symbolic.h"
#include "Accy/Support/AttributeNames.h"
#include "Tensors.h"

using namespace mlir;
using namespace accy;

/// A group's last tile is half empty on average, so an even share has a few.
static constexpr int64_t kTilesOfShare = 2, kLeastTile = 16, kMostTile = 128;

namespace {
/// How the first `used` rows are cut. Each call has the height that a program
/// of its own size would.
struct Tiling {
  Tiling(int64_t groups, int64_t rows, const Size &used);

  /// The greatest of any call.
  int64_t mostHeight, mostTiles = 0;
  Size height, logHeight = 0, tiles;
};

/// Of each tile, its group and its first row. Of each row, its place among the
/// rows of all tiles, or -1.
struct TileTables {
  Value groups, firstRows, places;
};

/// Tables of i32, which all products of the same groups share.
class Groups {
public:
  Groups(OpBuilder &builder, Value sizes, int64_t rows);
  Value multiplyRows(OpBuilder &builder, RaggedDotOp op);
  Value sumRows(OpBuilder &builder, RaggedDotOp op) const;

private:
  TileTables findTiles(OpBuilder &builder, const Tiling &tiling) const;

  int64_t count, rows;
  /// Of each group.
  Value begins, ends;
  /// By the rows that a call uses.
  std::map<Size, TileTables> tables;
};
} // namespace

Tiling::Tiling(int64_t groups, int64_t rows, const Size &used) {
  auto countTiles = [&](const Size &first, const Size &each) {
    return (first + first.min(groups) * (each - 1)).floorDiv(each);
  };
  int64_t own = std::min(rows, kLeastTile);
  mostHeight = std::clamp(static_cast<int64_t>(llvm::bit_floor<uint64_t>(
                              rows / groups / kTilesOfShare)),
                          own, kMostTile);
  height = own;
  logHeight = llvm::Log2_64(own);
  for (; own < mostHeight; own *= 2) {
    // A tile that starts earlier, so as not to pass the bound, needs all rows.
    int64_t least =
        std::min(2 * own * kTilesOfShare * groups, rows - mostHeight + 1);
    Size doubles = (used - least).isNotNegative();
    height = height + doubles * own;
    logHeight = logHeight + doubles;
    if (doubles != 1)
      mostTiles = std::max(mostTiles, countTiles(least - 1, own).getConstant());
  }
  mostTiles = std::max(mostTiles, countTiles(rows, mostHeight).getConstant());
  tiles = countTiles(used, height).min(mostTiles);
}

static Value sumUp(OpBuilder &builder, Value terms) {
  if (countElements(terms) == 1)
    return terms;
  Location location = terms.getLoc();
  auto scan = ScanOp::create(builder, location, terms, 0, /*reverse=*/false);
  Block &block = addCombinerBlock(scan.getBody(), terms.getType(), location);
  auto inside = OpBuilder::atBlockEnd(&block);
  YieldOp::create(inside, location,
                  AddOp::create(inside, location, block.getArgument(0),
                                block.getArgument(1))
                      .getResult());
  return scan.getResult(0);
}

/// Whether each of `extent` places is in the range of each group.
static Value isWithin(const TensorBuilder &b, Value begins, Value ends,
                      int64_t extent) {
  Dims shape{countElements(begins), extent};
  Value place = createIota(b, begins.getContext(), shape, 1);
  Value hasBegun = b.make<CompareOp>(place, b.broadcast(begins, shape, 0),
                                     ComparisonDirection::GE);
  return b.make<AndOp>(hasBegun,
                       b.make<CompareOp>(place, b.broadcast(ends, shape, 0),
                                         ComparisonDirection::LT));
}

Groups::Groups(OpBuilder &builder, Value sizes, int64_t rows)
    : count(countElements(sizes)), rows(rows) {
  TensorBuilder b(builder, sizes.getLoc());
  bool isUnsigned = getElementTypeOrSelf(sizes).isUnsignedInteger();
  sizes = b.convert(sizes, isUnsigned ? builder.getIntegerType(64, false)
                                      : builder.getI64Type());
  Value most = b.integerLike(sizes, rows);
  sizes = b.make<ClampOp>(b.integerLike(sizes, 0), sizes, most);
  Value sums = sumUp(builder, sizes);
  auto narrow = [&](Value wide) {
    return b.convert(b.make<MinOp>(wide, most), builder.getI32Type());
  };
  begins = narrow(b.make<SubOp>(sums, sizes));
  ends = narrow(sums);
}

TileTables Groups::findTiles(OpBuilder &builder, const Tiling &tiling) const {
  TensorBuilder b(builder, begins.getLoc());
  const Size &height = tiling.height;
  int64_t tiles = tiling.mostTiles;
  auto apply = [&]<typename Op>(Op, Value tensor, const Size &size) -> Value {
    return b.make<Op>(tensor, b.sizeLike(tensor, size));
  };
  auto divideByHeight = [&](Value tensor) {
    return height.isConstant()
               ? apply(DivOp(), tensor, height)
               : apply(ShiftRightLogicalOp(), tensor, tiling.logHeight);
  };
  Value own =
      divideByHeight(apply(AddOp(), b.make<SubOp>(ends, begins), height - 1));
  Value lastTiles = sumUp(builder, own),
        firstTiles = b.make<SubOp>(lastTiles, own);
  // What the one group that holds a place says of it.
  auto pick = [&](Value holds, Value values) {
    Value none = b.integerLike(createZero(b, values), -1);
    values = b.make<SelectOp>(holds, values, b.integerLike(values, -1));
    return count == 1 ? joinDimensions(b, values, 0)
                      : b.reduce<MaxOp>(values, none, 0);
  };
  auto spread = [&](Value ofGroups, int64_t extent) {
    return b.broadcast(ofGroups, {count, extent}, 0);
  };
  auto number = [&](int64_t extent, int64_t dimension) {
    return createIota(b, builder.getContext(), {count, extent}, dimension);
  };

  Value holds = isWithin(b, firstTiles, lastTiles, tiles);
  TileTables found;
  found.groups = pick(holds, number(tiles, 0));
  Value skipped = b.make<SubOp>(number(tiles, 1), spread(firstTiles, tiles));
  found.firstRows = pick(holds, b.make<AddOp>(spread(begins, tiles),
                                              apply(MulOp(), skipped, height)));

  // A tile that would pass the last row starts earlier, as a gather's window
  // does.
  Value row = number(rows, 1);
  Value before = divideByHeight(b.make<SubOp>(row, spread(begins, rows)));
  Value start =
      b.make<AddOp>(spread(begins, rows), apply(MulOp(), before, height));
  Value tile = b.make<AddOp>(spread(firstTiles, rows), before);
  Value inTile =
      b.make<SubOp>(row, apply(MinOp(), start, rows - tiling.mostHeight));
  found.places =
      pick(isWithin(b, begins, ends, rows),
           b.make<AddOp>(apply(MulOp(), tile, tiling.mostHeight), inTile));
  return found;
}

Value Groups::multiplyRows(OpBuilder &builder, RaggedDotOp op) {
  Coverage used =
      readCoverages(op->getAttr(kReadsAttrName)).value_or(Coverages{rows})[0];
  if (used.getExtent() != rows)
    used = rows;
  Tiling tiling(count, rows, used.getEnd());
  auto [entry, isNew] = tables.try_emplace(used.getEnd());
  if (isNew)
    entry->second = findTiles(builder, tiling);
  auto [groups, firstRows, places] = entry->second;
  TensorBuilder b(builder, op.getLoc());
  int64_t depth = getSizes(op.getLhs())[1], columns = getSizes(op)[1];
  Value left =
      b.make<GatherOp>(op.getLhs(), firstRows, Dims{1, 2}, Dims{}, Dims{},
                       Dims{}, Dims{0}, 1, Dims{tiling.mostHeight, depth});
  setCoverages(left.getDefiningOp(), kReadsAttrName, {used, depth});
  Value right =
      b.make<GatherOp>(op.getRhs(), groups, Dims{1, 2}, Dims{0}, Dims{}, Dims{},
                       Dims{0}, 1, Dims{1, depth, columns});
  Value sums =
      b.make<DotGeneralOp>(left, right, Dims{0}, Dims{0}, Dims{2}, Dims{1},
                           op.getType().getElementType(), op.getPrecision());
  Value own =
      b.make<GatherOp>(joinDimensions(b, sums, 0), places, Dims{1}, Dims{0},
                       Dims{}, Dims{}, Dims{0}, 1, Dims{1, columns});
  setCoverages(own.getDefiningOp(), kReadsAttrName,
               {Coverage::join({{tiling.mostTiles, tiling.tiles},
                                {tiling.mostHeight, tiling.height}}),
                columns});
  Value hasGroup = b.make<CompareOp>(places, b.integerLike(places, 0),
                                     ComparisonDirection::GE);
  return b.make<SelectOp>(
      b.broadcast(hasGroup, getSizes(op), 0), own,
      b.splat(op.getType(), getSplatElement(createZero(b, own))));
}

Value Groups::sumRows(OpBuilder &builder, RaggedDotOp op) const {
  TensorBuilder b(builder, op.getLoc());
  auto hideOthers = [&](Value matrix) {
    Dims shape{count, rows, getSizes(matrix)[1]};
    Value all = b.broadcast(matrix, shape, {1, 2});
    return b.make<SelectOp>(
        b.broadcast(isWithin(b, begins, ends, rows), shape, {0, 1}), all,
        b.splat(getTensorType(all), getSplatElement(createZero(b, all))));
  };
  Value left = hideOthers(op.getLhs());
  return b.make<DotGeneralOp>(left, hideOthers(op.getRhs()), Dims{0}, Dims{0},
                              Dims{1}, Dims{1}, op.getType().getElementType(),
                              op.getPrecision());
}

LogicalResult accy::expandRaggedDots(func::FuncOp function, const Planning &) {
  std::map<std::pair<void *, int64_t>, Groups> known;
  for (auto op : llvm::make_early_inc_range(function.getOps<RaggedDotOp>())) {
    if (llvm::is_contained(llvm::map_range(op->getOperands(), countElements),
                           0))
      return op.emitOpError("has an empty tensor; run accy-simplify first");
    OpBuilder builder(op);
    Value sizes = op.getGroupSizes();
    int64_t rows = getSizes(op.getLhs())[0];
    Groups &groups = known
                         .try_emplace({sizes.getAsOpaquePointer(), rows},
                                      builder, sizes, rows)
                         .first->second;
    op.replaceAllUsesWith(op.sumsRows() ? groups.sumRows(builder, op)
                                        : groups.multiplyRows(builder, op));
    op.erase();
  }
  return success();
}

/// The bound in `direction(k, bound)`, if that is what a mask's element is.
static std::optional<Element> findBound(IndexSpace &space, Element mask,
                                        ComparisonDirection direction,
                                        const Index &k) {
  mask = skipViews(space, mask);
  auto compare = mask.tensor.getDefiningOp<CompareOp>();
  if (!compare || compare.getComparisonDirection() != direction)
    return std::nullopt;
  Element place = skipViews(space, {compare.getLhs(), mask.position});
  auto iota = place.tensor.getDefiningOp<IotaOp>();
  if (!iota || !iota.getType().getElementType().isSignlessInteger(32) ||
      !llvm::isInt<32>(getSizes(iota)[iota.getIotaDimension()]) ||
      space.delinearize(place.position,
                        getSizes(iota))[iota.getIotaDimension()] != k)
    return std::nullopt;
  return skipViews(space, {compare.getRhs(), mask.position});
}

std::optional<std::array<Element, 2>>
accy::findDepthRange(IndexSpace &space, const Product &product,
                     const Index &batch) {
  std::optional<std::array<Element, 2>> range;
  Index k = space.addPosition(product.depth);
  for (bool isLeft : {true, false}) {
    Index free = space.addPosition(isLeft ? product.rows : product.columns);
    Element operand = isLeft ? product.getLeft(space, batch, free, k)
                             : product.getRight(space, batch, k, free);
    auto select = operand.tensor.getDefiningOp<SelectOp>();
    if (!select || !isZeroSplat(select->getOperand(2)))
      return std::nullopt;
    Element mask = skipViews(space, {select->getOperand(0), operand.position});
    auto both = mask.tensor.getDefiningOp<AndOp>();
    if (!both)
      return std::nullopt;
    auto begin = findBound(space, {both.getLhs(), mask.position},
                           ComparisonDirection::GE, k),
         end = findBound(space, {both.getRhs(), mask.position},
                         ComparisonDirection::LT, k);
    if (!begin || !end || (range && *range != std::array{*begin, *end}))
      return std::nullopt;
    range = {*begin, *end};
    for (const Element &bound : *range)
      if (space.dependsOn(bound.position, k) ||
          space.dependsOn(bound.position, free))
        return std::nullopt;
  }
  return range;
}

bool accy::hasDepthRange(const Product &product) {
  IndexSpace space;
  return product.covered.depth.isWhole() &&
         findDepthRange(space, product, space.addPosition(product.batch))
             .has_value();
}

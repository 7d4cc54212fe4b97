//===- Matrices.cpp - Places in the matrices of a kernel ------------------===//

#include "Accy/Builders/Matrices.h"
#include "Accy/Dialect/Accy/Symbolic.h"
#include "Accy/Support/AttributeNames.h"

#include "Accy/Support/Gpu.h"

using namespace mlir;
using namespace accy;
using namespace accy::tile;

template <typename Op>
static Op getSelfOrParent(Operation *op) {
  return isa<Op>(op) ? cast<Op>(op) : op->getParentOfType<Op>();
}

int64_t tile::getThreadCount(Operation *op) {
  if (auto role = getSelfOrParent<RoleOp>(op))
    return static_cast<int64_t>(role.getCount());
  auto kernel = getSelfOrParent<gpu::GPUFuncOp>(op);
  std::optional<ArrayRef<int32_t>> sizes = kernel.getKnownBlockSize();
  return sizes ? sizes->front() : 0;
}

static Index evaluate(ThreadBuilder &builder, ViewOp view,
                      AffineExpr expression, const Place &place) {
  Indices symbols;
  for (Value symbol : view.getSymbols()) {
    // Only the builder's own value of a size compares equal to its others.
    if (auto size = symbol.getDefiningOp<SizeOp>())
      symbol = builder.getSizeValue(size.getValue().getValue(), size.getType());
    symbols.push_back(builder.analyze(symbol));
  }
  return builder.space.evaluate(expression, {place.row, place.column}, symbols);
}

static Index evaluate(ThreadBuilder &builder, ViewOp view, size_t result,
                      const Place &place) {
  return evaluate(builder, view, view.getMap().getResult(result), place);
}

Index tile::getOffset(ThreadBuilder &builder, ViewOp view, const Place &place) {
  return evaluate(builder, view, 0, place);
}

Value tile::isStored(ThreadBuilder &builder, ViewOp view, const Place &place) {
  Value inside = builder.getBool(true);
  for (auto [number, extent] : llvm::enumerate(view.getExtents()))
    inside = builder.both(
        inside,
        builder.isWithin(evaluate(builder, view, number + 1, place), extent));
  return inside;
}

Axes tile::getAxes(ViewOp view) {
  Point shape = view.getType().getShape();
  std::optional<Coverages> axes =
      readCoverages(view->getDiscardableAttr(kCoveragesAttrName));
  if (axes && axes->size() == 2 && (*axes)[0].getExtent() == shape.row &&
      (*axes)[1].getExtent() == shape.column)
    return {(*axes)[0], (*axes)[1]};
  return {shape.row, shape.column};
}

bool tile::followsSizes(ThreadBuilder &builder, ViewOp view) {
  return view->hasAttr(kCoveragesAttrName) ||
         !builder.getCoverage(view.getBuffer()).isWhole();
}

/// Makes a dense place one at the bounds, and says whether the call has it.
static Value expandPlace(ThreadBuilder &builder, ViewOp view, Place &place,
                         bool clamps) {
  Value inside = builder.getBool(true);
  for (auto [axis, line] :
       llvm::zip_equal(getAxes(view), std::array{&place.row, &place.column})) {
    if (axis.isWhole())
      continue;
    inside = builder.both(inside, builder.isBelow(*line, axis.count()));
    if (clamps || !axis.isPrefix())
      *line = builder.expand(axis, *line);
  }
  return inside;
}

/// The position of an element, and whether it is no padding. Unless `clamps`,
/// that of padding is only within the view's extents.
static std::pair<Index, Value> findElement(ThreadBuilder &builder, ViewOp view,
                                           Place place, bool clamps) {
  Value inside = expandPlace(builder, view, place, clamps);
  inside = builder.both(inside, isStored(builder, view, place));
  Index position = getOffset(builder, view, place);
  if (view.getWithin() &&
      (clamps || !builder.getCoverage(view.getBuffer()).isPrefix()))
    position = builder.confine(position, countElements(view.getBuffer()));
  return {position, inside};
}

/// Nothing unless the view's last guards are the element's coordinates in the
/// runs of its buffer, but for a last run that is whole.
static std::optional<ThreadBuilder::Address>
locateByGuards(ThreadBuilder &builder, ViewOp view, Place place) {
  Coverage storage = builder.getCoverage(view.getBuffer());
  int64_t tail = storage.getAlignment();
  ArrayRef<Coverage::Run> runs = storage.getRuns().drop_back(tail > 1);
  ArrayRef<int64_t> extents = view.getExtents();
  if (storage.isPrefix() ||
      !llvm::equal(extents.take_back(runs.size()),
                   llvm::map_range(runs, std::mem_fn(&Coverage::Run::extent))))
    return std::nullopt;
  // Indices would join the digits of the position, and so not cancel.
  AffineMap map = view.getMap();
  AffineExpr inTail = map.getResult(0);
  int64_t stride = storage.getExtent();
  for (auto [coordinate, run] :
       llvm::zip_equal(map.getResults().take_back(runs.size()), runs))
    inTail = inTail - coordinate * (stride /= run.extent);
  inTail = simplifyAffineExpr(inTail, 2, map.getNumSymbols());

  Value inside = expandPlace(builder, view, place, /*clamps=*/false);
  Index rest = evaluate(builder, view, inTail, place);
  if (auto [low, high] = builder.space.getRange(rest); low < 0 || high >= tail)
    return std::nullopt;
  auto guards =
      llvm::map_to_vector(llvm::seq(extents.size()), [&](size_t each) {
        return evaluate(builder, view, each + 1, place);
      });
  Index offset;
  // These are within so many wherever the coordinates are covered.
  std::map<Index, int64_t> implied;
  for (auto [coordinate, run] :
       llvm::zip_equal(ArrayRef(guards).take_back(runs.size()), runs)) {
    offset = builder.multiply(offset, run.size) + coordinate;
    inside = builder.both(inside, builder.isLess(-1, coordinate));
    inside = builder.both(inside, builder.isBelow(coordinate, run.size));
    implied[coordinate] = run.extent;
    implied[builder.getSize(run.size) - 1 - coordinate] = run.extent;
  }
  for (auto [guard, extent] : llvm::zip_equal(guards, extents))
    if (!implied.contains(guard) || implied[guard] > extent)
      inside = builder.both(inside, builder.isWithin(guard, extent));
  return ThreadBuilder::Address{offset * tail + rest, inside};
}

ThreadBuilder::Address tile::locate(ThreadBuilder &builder, ViewOp view,
                                    Place place) {
  if (auto address = locateByGuards(builder, view, place))
    return *address;
  auto [position, inside] =
      findElement(builder, view, std::move(place), /*clamps=*/false);
  auto [offset, isValid] =
      builder.locate(view.getBuffer(), position, /*clamps=*/false);
  return {offset, builder.both(inside, isValid)};
}

Values tile::loadCovered(ThreadBuilder &builder, ViewOp view,
                         ArrayRef<Place> places) {
  Type element = view.getType().getElementType();
  auto load = [&] {
    Indices positions;
    Values conditions;
    for (const Place &place : places)
      std::tie(positions.emplace_back(), conditions.emplace_back()) =
          findElement(builder, view, place, /*clamps=*/true);
    Values values = builder.loadCovered(view.getBuffer(), positions);
    for (auto [value, inside] : llvm::zip_equal(values, conditions))
      value = builder.select(inside, value, builder.getZero(element));
    return values;
  };
  // A ring loads its first chunks even if there is no trip.
  Value hasElements = builder.getBool(true);
  for (const Coverage &axis : getAxes(view))
    hasElements = builder.both(hasElements, builder.isBelow(0, axis.count()));
  return builder.ifThenElse(hasElements, load, [&] {
    return Values(places.size(), builder.getZero(element));
  });
}

int64_t tile::getAlignedWidth(ThreadBuilder &builder, ViewOp view,
                              const Place &origin, int dimension) {
  Point shape = view.getType().getShape();
  int64_t most = kVectorBytes / getElementBytes(view.getBuffer().getType());
  for (const Coverage &coverage :
       {getAxes(view)[dimension], builder.getCoverage(view.getBuffer())})
    if (!coverage.isWhole())
      most = std::gcd(most, coverage.getAlignment());
  while (!origin[dimension].isMultipleOf(most))
    most /= 2;
  for (size_t result = 0; result < view.getMap().getNumResults(); ++result)
    most = (result == 0 ? accy::getAlignedWidth : getUniformWidth)(
        builder.space, {shape.row, shape.column}, dimension, most,
        [&](const Index &row, const Index &column) {
          return evaluate(builder, view, result, {row, column});
        });
  return most;
}

bool tile::hasOddRows(ThreadBuilder &builder, ViewOp view,
                      const Place &origin) {
  auto buffer = dyn_cast<BlockArgument>(Value(view.getBuffer()));
  int minor = getMinorDimension(builder, view);
  Point shape = view.getType().getShape();
  int64_t bytes = getElementBytes(view.getType().getElementType());
  return buffer && !view.getWithin() && getAxes(view)[minor].isPrefix() &&
         builder.getKernel().getArgAttr(buffer.getArgNumber(),
                                        kReadOnlyAttrName) &&
         shape[minor] * bytes > kVectorBytes &&
         getAlignedWidth(builder, view, origin, minor) * bytes < 4;
}

int tile::getMinorDimension(ThreadBuilder &builder, Value matrix) {
  if (auto generate = matrix.getDefiningOp<GenerateOp>())
    return static_cast<int>(generate.getMinor());
  if (auto lookup = matrix.getDefiningOp<LookupOp>())
    return 1 - static_cast<int>(lookup.getDimension());
  if (isa_and_present<LimitOp, ApplyOp>(matrix.getDefiningOp()))
    return getMinorDimension(builder, matrix.getDefiningOp()->getOperand(0));
  auto view = matrix.getDefiningOp<ViewOp>();
  if (!view)
    return 1;
  auto getDistance = [&](int dimension) {
    Index distance =
        getOffset(builder, view, Place{} + Point::along(dimension, 1)) -
        getOffset(builder, view, {});
    bool moves = view.getType().getShape()[dimension] > 1 &&
                 distance.isConstant() && distance.getConstant() != 0;
    return moves ? std::abs(distance.getConstant()) : INT64_MAX;
  };
  return getDistance(0) < getDistance(1) ? 0 : 1;
}

ViewOp tile::getCopiedView(Value matrix, int minor) {
  auto takesLines = [&](auto op) {
    return op && std::cmp_not_equal(op.getDimension(), minor);
  };
  while (takesLines(matrix.getDefiningOp<LimitOp>()) ||
         takesLines(matrix.getDefiningOp<LookupOp>()))
    matrix = matrix.getDefiningOp()->getOperand(0);
  return matrix.getDefiningOp<ViewOp>();
}

bool tile::areTransposes(ThreadBuilder &builder, Value lhs, Value rhs) {
  auto limit = lhs.getDefiningOp<LimitOp>(),
       otherLimit = rhs.getDefiningOp<LimitOp>();
  auto getRange = [&](LimitOp op) {
    return std::pair(builder.analyze(op.getBegin()),
                     builder.analyze(op.getEnd()));
  };
  if (limit && otherLimit)
    return limit.getDimension() != otherLimit.getDimension() &&
           getRange(limit) == getRange(otherLimit) &&
           areTransposes(builder, limit.getSource(), otherLimit.getSource());

  auto view = lhs.getDefiningOp<ViewOp>(), other = rhs.getDefiningOp<ViewOp>();
  Point shape = getShape(lhs.getType());
  if (!view || !other || view.getWithin() || other.getWithin() ||
      view.getBuffer() != other.getBuffer() ||
      getShape(rhs.getType()) != Point{shape.column, shape.row} ||
      !llvm::equal(getAxes(view), llvm::reverse(getAxes(other))))
    return false;
  Index row = builder.space.addPosition(shape.row),
        column = builder.space.addPosition(shape.column);
  return getOffset(builder, view, {row, column}) ==
         getOffset(builder, other, {column, row});
}

MapOp tile::getWidening(LoadOp load) {
  auto map = load->hasOneUse() ? dyn_cast<MapOp>(*load->user_begin()) : nullptr;
  bool widens = map && map.getInputs().size() == 1 &&
                map->getNumResults() == 1 &&
                getElementBytes(map.getType(0)) == 2 &&
                (getElementBytes(load.getType()) != 2 ||
                 getShape(load.getType()) != getShape(map.getType(0))) &&
                llvm::all_of(map->getUsers(), llvm::IsaPred<MmaOp>);
  return widens ? map : nullptr;
}

Value tile::getMemory(Value matrix) {
  if (auto slot = matrix.getDefiningOp<SlotOp>())
    return slot.getRing();
  if (auto view = matrix.getDefiningOp<ViewOp>())
    return view.getBuffer();
  return matrix.getDefiningOp<AllocOp>() ? matrix : Value();
}

//===- LowerGlobal.cpp - Loads from matrices outside shared memory --------===//

#include "Accy/Conversion/TileLowering.h"

#include "Accy/Support/Gpu.h"

#include <numeric>

using namespace mlir;
using namespace accy;
using namespace accy::tile;

static Index &getCoordinate(Place &place, uint32_t dimension) {
  return dimension == 0 ? place.row : place.column;
}

Value TileLowering::isInRange(LimitOp limit, const Place &place) {
  const Index &line = place[static_cast<int>(limit.getDimension())];
  Value hasBegun = builder.isLess(builder.analyze(limit.getBegin()) - 1, line);
  return builder.both(hasBegun,
                      builder.isLess(line, builder.analyze(limit.getEnd())));
}

void TileLowering::lookUp(LookupOp lookup, MutableArrayRef<Place> places) {
  uint32_t dimension = lookup.getDimension();
  auto runs = llvm::map_to_vector(places, [&](Place &place) {
    return RegionArguments{Place{getCoordinate(place, dimension), 0}, {}};
  });
  int64_t lines =
      getShape(lookup.getSource().getType())[static_cast<int>(dimension)];
  // Under a branch, the region may rely on its condition.
  bool loadsEarly = !lookup->getParentOfType<scf::IfOp>();
  for (auto [place, found] : llvm::zip_equal(
           places, inlineRegion(lookup.getBody(), runs, loadsEarly)))
    getCoordinate(place, dimension) =
        builder.min(builder.max(builder.analyze(found[0]), 0), lines - 1);
}

/// Moves places outside a limit's range to its nearest edge. The elements of a
/// vector stay neighbours.
static void moveIntoRange(ThreadBuilder &builder, LimitOp limit,
                          MutableArrayRef<Place> places) {
  auto dimension = static_cast<int>(limit.getDimension());
  MatrixType type = limit.getType();
  int64_t extent = type.getShape()[dimension];
  int64_t most = getMinorDimension(builder, limit) == dimension
                     ? kVectorBytes / getElementBytes(type.getElementType())
                     : 1;
  IndexSpace &space = builder.space;
  for (Place &place : places) {
    Index &line = getCoordinate(place, dimension);
    int64_t width = std::gcd(std::gcd(line.getStride(), extent), most);
    auto getVector = [&](const Index &edge) {
      return space.floorDiv(builder.min(builder.max(edge, 0), extent - 1),
                            width);
    };
    Index first = getVector(builder.analyze(limit.getBegin()));
    Index last = getVector(builder.analyze(limit.getEnd()) - 1);
    line = builder.max(builder.min(space.floorDiv(line, width), last), first) *
               width +
           space.mod(line, width);
  }
}

/// Padding reads some element nearby, and drops it.
static Values readView(ThreadBuilder &builder, ViewOp view,
                       ArrayRef<Place> places) {
  if (followsSizes(builder, view))
    return loadCovered(builder, view, places);
  Value buffer = view.getBuffer();
  Values values =
      builder.load(buffer, llvm::map_to_vector(places, [&](const Place &place) {
                     Index offset = getOffset(builder, view, place);
                     return view.getWithin()
                                ? builder.confine(offset, countElements(buffer))
                                : offset;
                   }));
  for (auto [value, place] : llvm::zip_equal(values, places))
    if (view.getWithin())
      value = builder.select(isStored(builder, view, place), value,
                             builder.getZero(value.getType()));
  return values;
}

Values TileLowering::readGlobal(Value matrix, SmallVector<Place> places) {
  Operation *op = matrix.getDefiningOp();
  if (auto view = dyn_cast<ViewOp>(op))
    return readView(builder, view, places);
  if (auto lookup = dyn_cast<LookupOp>(op)) {
    lookUp(lookup, places);
    return readGlobal(lookup.getSource(), places);
  }
  if (auto limit = dyn_cast<LimitOp>(op)) {
    SmallVector<Place> nearest = places;
    moveIntoRange(builder, limit, nearest);
    Values values = readGlobal(limit.getSource(), nearest);
    for (auto [value, place] : llvm::zip_equal(values, places))
      value = builder.select(isInRange(limit, place), value,
                             builder.getZero(value.getType()));
    return values;
  }

  auto runs = llvm::map_to_vector(
      places, [](const Place &place) { return RegionArguments{place, {}}; });
  if (auto apply = dyn_cast<ApplyOp>(op)) {
    Point factors =
        apply.getType().getShape() / apply.getSource().getType().getShape();
    for (Place &place : places)
      place = {builder.space.floorDiv(place.row, factors.row),
               builder.space.floorDiv(place.column, factors.column)};
    for (auto [run, element] :
         llvm::zip_equal(runs, readGlobal(apply.getSource(), places)))
      run.elements = {element};
  }
  return llvm::map_to_vector(inlineRegion(op->getRegion(0), runs),
                             [](const Values &results) { return results[0]; });
}

void TileLowering::loadGlobal(LoadOp load, const Place &origin) {
  LayoutAttr layout = getLayout(load.getType());
  SmallVector<Point> points =
      layout.getRegisterPoints(getShape(load.getType()));
  Point shape = load.getMatrix().getType().getShape();
  Place start = origin + getThreadPlace(layout.getThreadSteps());
  Values values = readGlobal(load.getMatrix(),
                             llvm::map_to_vector(points, [&](Point point) {
                               return confine(start + point, shape);
                             }));
  Registers &tile = define(load);
  for (auto [point, value] : llvm::zip_equal(points, values))
    tile.elements[point] = {builder.select(isInside(start + point, shape),
                                           value, builder.getZero(tile.type))};
}

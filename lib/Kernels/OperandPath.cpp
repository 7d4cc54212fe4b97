//===- OperandPath.cpp - From an operand back to what a copy can take -----===//

#include "OperandPath.h"
#include "Accy/Analysis/Demand.h"
#include "Accy/Analysis/SizeMask.h"
#include "Tensors.h"

#include "Packing.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace accy;

namespace {
/// The starts of windows, as variables.
class Starts {
public:
  explicit Starts(IndexSpace &space) : space(space) {}

  Index operator()(const Element &element, Interval range) {
    auto *known = llvm::find_if(starts, [&](const Start &start) {
      return start.element == element && start.high == range.high;
    });
    if (known != starts.end())
      return known->value;
    starts.push_back({element, range.high, space.addVariable(range)});
    return starts.back().value;
  }

  bool empty() const { return starts.empty(); }
  bool changeWith(const Index &variable) const {
    return llvm::any_of(starts, [&](const Start &start) {
      return !start.value.isConstant() &&
             space.dependsOn(start.element.position, variable);
    });
  }
  bool areIn(const Index &index) const {
    return llvm::any_of(starts, [&](const Start &start) {
      return space.dependsOn(index, start.value);
    });
  }

private:
  struct Start {
    Element element;
    int64_t high;
    Index value;
  };

  IndexSpace &space;
  SmallVector<Start> starts;
};
} // namespace

static Index takeStep(IndexSpace &space, Operation *op, const Index &position,
                      IndexReader read) {
  if (auto gather = dyn_cast<GatherOp>(op))
    return getGatheredPosition(space, gather, position, read);
  if (auto slice = dyn_cast<DynamicSliceOp>(op))
    return getWindowPosition(space, position, getSizes(slice),
                             slice.getStartIndices(),
                             getSizes(op->getOperand(0)), read);
  return getOperandPosition(space, op, position);
}

namespace {
/// Behind a pad, each coordinate is a variable that stays in its range, so that
/// the views there simplify. What it stands for is put in last.
struct Unpadding {
  Index enter(PadOp pad, const Index &position);
  void enter(const SizeMask &mask, const Index &position, IndexReader read);
  void guardRuns(const Index &position, const Coverage &storage);
  Index resolve(Index index) const {
    for (auto &[variable, value] : llvm::reverse(variables))
      index = space.substitute(index, variable, value);
    return index;
  }

  IndexSpace &space;
  SmallVector<std::pair<Index, Index>> variables = {};
  OperandPath::Guards guards = {};
};
} // namespace

Index Unpadding::enter(PadOp pad, const Index &position) {
  ArrayRef<int64_t> sizes = getSizes(pad.getOperand());
  Indices coordinates = space.delinearize(position, getSizes(pad));
  for (auto [coordinate, size, low, interior, padded] :
       llvm::zip_equal(coordinates, sizes, pad.getEdgePaddingLow(),
                       pad.getInteriorPadding(), getSizes(pad))) {
    if (low == 0 && interior == 0 && padded <= size)
      continue;
    if (interior > 0)
      guards.push_back({resolve(space.mod(coordinate - low, interior + 1)), 1});
    Index source = space.floorDiv(coordinate - low, interior + 1);
    guards.push_back({resolve(source), size});
    coordinate = space.addPosition(size);
    if (size > 1)
      variables.emplace_back(coordinate, source);
  }
  return space.linearize(coordinates, sizes);
}

void Unpadding::enter(const SizeMask &mask, const Index &position,
                      IndexReader read) {
  ArrayRef<int64_t> sizes = getSizes(mask.operand);
  int64_t extent = sizes[mask.dimension];
  Index coordinate =
      resolve(space.delinearize(position, sizes)[mask.dimension]);
  guards.push_back(
      {read({mask.size, 0}, {0, extent}) - 1 - coordinate, extent});
}

/// Padding lies outside the buffer, so its position shows no coordinates. The
/// last guards give them to tile::locate.
void Unpadding::guardRuns(const Index &position, const Coverage &storage) {
  if (guards.empty() || storage.isPrefix())
    return;
  auto extents = llvm::map_to_vector(storage.getRuns(),
                                     std::mem_fn(&Coverage::Run::extent));
  for (auto [coordinate, extent] :
       llvm::zip_equal(space.delinearize(position, extents), extents))
    guards.push_back({resolve(coordinate), extent});
  if (storage.getAlignment() > 1)
    guards.pop_back();
}

Index OperandPath::follow(IndexSpace &space, Locator locate, const Index &row,
                          const Index &column, IndexReader read,
                          Guards *guards) const {
  if (isQuantized)
    return space.substitute(space.substitute(word, wordPlace[0], row),
                            wordPlace[1], column);
  Index position = locate(row, column).position;
  Unpadding unpadding{space};
  for (Operation *op : steps)
    if (std::optional<SizeMask> mask = SizeMask::match(op))
      unpadding.enter(*mask, position, read);
    else if (auto pad = dyn_cast<PadOp>(op))
      position = unpadding.enter(pad, position);
    else
      position = takeStep(space, op, position, read);
  if (guards) {
    unpadding.guardRuns(position, getStorage(source));
    *guards = unpadding.guards;
  }
  return unpadding.resolve(position);
}

/// Whether all that an element is computed from is the same along its row, or
/// along its column.
static bool isScale(IndexSpace &space, const Element &element, const Index &row,
                    const Index &column) {
  bool varies = false;
  forEachRead(space, element, [&](const Read &read) {
    if (getSplatValue(read.tensor) || !space.dependsOn(read.position, row) ||
        !space.dependsOn(read.position, column))
      return false;
    varies |= !isTransparent(read.tensor.getDefiningOp());
    return !varies;
  });
  return !varies;
}

bool OperandPath::trace(IndexSpace &space, Element element, const Index &row,
                        const Index &column, IndexReader read) {
  SmallVector<Element> scales;
  for (Operation *op = element.tensor.getDefiningOp();
       op && (isa<ViewOpInterface>(op) || op->getParentOfType<WorkOp>());
       op = element.tensor.getDefiningOp()) {
    unsigned data = 0;
    if (isa<PadOp>(op) && isZeroSplat(op->getOperand(1))) {
      steps.push_back(op);
      element = {op->getOperand(0),
                 Unpadding{space}.enter(cast<PadOp>(op), element.position)};
      continue;
    }
    if (std::optional<SizeMask> mask = SizeMask::match(op)) {
      steps.push_back(op);
      element.tensor = mask->operand;
      continue;
    }
    if (isa<AddOp, SubOp, MulOp>(op)) {
      data = isScale(space, {op->getOperand(0), element.position}, row, column);
      scales.push_back({op->getOperand(1 - data), element.position});
      if (!isScale(space, scales.back(), row, column))
        return false;
    } else if (!isa<ViewOpInterface, GatherOp, DynamicSliceOp, ConvertOp,
                    BitcastOp>(op)) {
      return false;
    }
    widens |= isa<ElementwiseOpInterface>(op);
    steps.push_back(op);
    element = {op->getOperand(data),
               takeStep(space, op, element.position, read)};
  }
  source = element.tensor;
  if (llvm::any_of(steps, llvm::IsaPred<PadOp, SelectOp>) &&
      !llvm::all_of(steps, llvm::IsaPred<PadOp, SelectOp, ViewOpInterface>))
    return false;
  // The widening is given one element of the source, and can read no other.
  bool isReadAgain = false;
  for (const Element &scale : scales)
    forEachRead(space, scale, [&](const Read &other) {
      isReadAgain |= other.tensor == source;
      return !isReadAgain;
    });
  return !isReadAgain;
}

bool OperandPath::unpack(IndexSpace &space, tile::Point shape, Locator locate) {
  std::optional<Packing> found = Packing::find(space, shape, locate);
  if (!found)
    return false;
  *this = {};
  source = found->source;
  packing = found->factors;
  widens = isQuantized = true;
  wordPlace = {space.addPosition(shape.row / packing.row),
               space.addPosition(shape.column / packing.column)};
  word = found->locateWord(space, locate, wordPlace[0], wordPlace[1])->position;
  return true;
}

std::optional<OperandPath> OperandPath::find(IndexSpace &space,
                                             tile::Point shape, int contracted,
                                             Locator locate, Type type,
                                             const Arch &arch, RowSplit readers,
                                             bool unpacks) {
  OperandPath path;
  Starts starts(space);
  std::array place{space.addPosition(shape.row),
                   space.addPosition(shape.column)};
  if (!path.trace(space, locate(place[0], place[1]), place[0], place[1],
                  starts) &&
      !(unpacks && type.isFloat(16) && starts.empty() &&
        path.unpack(space, shape, locate)))
    return std::nullopt;
  shape = shape / path.packing;
  bool isPacked = path.packing != tile::Point{1, 1};
  Type stored = getElementTypeOrSelf(path.source);
  path.widens |= stored != type;
  // wgmma reads shared memory as it is. And many warps of few rows would spend
  // more on widening the same bytes than they save.
  bool isWidenedOnce =
      arch.multipliesShared || (readers.warps > 4 && readers.warpRows <= 16);
  // Even through registers, neighbours should load their word once.
  if (isPacked && arch.multipliesShared)
    return path;
  bool isConverted =
      stored.getIntOrFloatBitWidth() == 8 || (unpacks && stored.isF32());
  if (path.widens && !isPacked &&
      (!isConverted || !type.isFloat(16) || isWidenedOnce))
    return std::nullopt;

  auto offsetOf = [&](const Index &row, const Index &column) {
    return path.follow(space, locate, row, column, starts);
  };
  if (starts.changeWith(place[0]) || starts.changeWith(place[1])) {
    int across = starts.changeWith(place[0]) ? 0 : 1;
    path.lookedUp = across;
    Index inLine =
        offsetOf(place[0], place[1]) -
        (across == 0 ? offsetOf(place[0], 0) : offsetOf(0, place[1]));
    // Only TMA rounds f32 for wgmma, and it knows no tables.
    if (starts.changeWith(place[1 - across]) || starts.areIn(inLine) ||
        space.dependsOn(inLine, place[across]) ||
        (type.isF32() && arch.multipliesShared))
      return std::nullopt;
  }

  auto getGuards = [&](const Index &row, const Index &column) {
    Guards guards;
    path.follow(space, locate, row, column, starts, &guards);
    return guards;
  };
  size_t guards = getGuards(0, 0).size();
  // Only TMA rounds f32 for wgmma, and it knows no such padding either.
  if (guards > 0 && (path.widens || (type.isF32() && arch.multipliesShared)))
    return std::nullopt;
  int64_t bytes = getElementBytes(stored);
  for (int minor : {0, 1}) {
    if (minor == path.lookedUp ||
        (minor != contracted && !arch.transposes(getElementBytes(type))) ||
        offsetOf(1 - minor, minor) != offsetOf(0, 0) + 1)
      continue;
    int64_t width = getAlignedWidth(space, {shape.row, shape.column}, minor,
                                    kVectorBytes / bytes, offsetOf);
    if (Coverage storage = getStorage(path.source); !storage.isWhole())
      width = std::gcd(width, storage.getAlignment());
    for (size_t guard = 0; guard < guards; ++guard)
      width = getUniformWidth(space, {shape.row, shape.column}, minor, width,
                              [&](const Index &row, const Index &column) {
                                return getGuards(row, column)[guard].coordinate;
                              });
    int64_t run = bytes * width;
    if (run >= 4 && run > path.copyBytes)
      std::tie(path.copyBytes, path.minor) = std::pair(run, minor);
  }
  if (path.copyBytes == 0 && !isPacked &&
      (path.widens || !starts.empty() || guards > 0))
    return std::nullopt;
  return path;
}

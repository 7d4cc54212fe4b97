//===- Layouts.cpp - The layouts that generators choose from --------------===//

#include "Accy/Dialect/Tile/Layouts.h"

#include "Accy/Support/Gpu.h"

#include "mlir/IR/TypeUtilities.h"

#include <numeric>
#include <set>

using namespace mlir;
using namespace accy;
using namespace accy::tile;

static constexpr int64_t kBankRowBytes = 128, kBankBytes = 4;

static int64_t countBytes(Type element) {
  return llvm::divideCeil(element.getIntOrFloatBitWidth(), 8);
}

/// Appends the steps `from`, 2 `from`, ... that are below `to`.
static void appendSteps(SmallVector<Point> &steps, int dimension, int64_t from,
                        int64_t to) {
  for (int64_t size = from; size < to; size *= 2)
    steps.push_back(Point::along(dimension, size));
}

static SmallVector<Point> getWarpSteps(Point warps, Point perWarp) {
  SmallVector<Point> steps;
  for (int dimension : {1, 0})
    appendSteps(steps, dimension, perWarp[dimension],
                perWarp[dimension] * warps[dimension]);
  return steps;
}

MmaLayouts tile::getTensorCoreLayouts(MLIRContext *context, Point warps,
                                      int64_t warpColumns,
                                      int64_t elementBytes) {
  int64_t perWord = 4 / elementBytes;
  SmallVector<Point> sums{{0, 1}, {8, 0}}, lhs, rhs;
  appendSteps(sums, 1, 8, warpColumns);
  appendSteps(lhs, 1, 1, perWord);
  lhs.append({{8, 0}, {0, 4 * perWord}});
  appendSteps(rhs, 0, 1, perWord);
  rhs.push_back({4 * perWord, 0});
  appendSteps(rhs, 1, 8, warpColumns);

  auto result = LayoutAttr::get(context, sums, getFragmentLanes(1, 2),
                                getWarpSteps(warps, {16, warpColumns}));
  return {LayoutAttr::get(context, lhs, getFragmentLanes(1, perWord),
                          result.collapse(1).getWarps()),
          LayoutAttr::get(context, rhs, getFragmentLanes(0, perWord),
                          result.collapse(0).getWarps()),
          result};
}

MmaLayouts tile::spreadAlongK(const MmaLayouts &layouts, int64_t neighbours) {
  auto spread = [&](LayoutAttr layout, int contracted) {
    SmallVector<Point> registers;
    appendSteps(registers, contracted, 1, neighbours);
    registers.push_back(Point::along(contracted, 4 * neighbours));
    llvm::append_range(registers, layout.collapse(contracted).getRegisters());
    return LayoutAttr::get(layout.getContext(), registers,
                           getFragmentLanes(contracted, neighbours),
                           layout.getWarps());
  };
  return {spread(layouts.lhs, 1), spread(layouts.rhs, 0), layouts.sums};
}

MmaLayouts tile::spreadAcrossK(const MmaLayouts &layouts, int dimension,
                               int64_t neighbours) {
  // The three steps of an instruction's lines move up, past those of the next.
  auto move = [&](Point step) {
    int64_t size = step[dimension];
    if (size == 0 || size >= 8 * neighbours)
      return step;
    return Point::along(dimension, size < 8 ? size * neighbours : size / 8);
  };
  auto spread = [&](LayoutAttr layout) {
    return LayoutAttr::get(
        layout.getContext(), llvm::map_to_vector(layout.getRegisters(), move),
        llvm::map_to_vector(layout.getLanes(), move), layout.getWarps());
  };
  return {dimension == 0 ? spread(layouts.lhs) : layouts.lhs,
          dimension == 1 ? spread(layouts.rhs) : layouts.rhs,
          spread(layouts.sums)};
}

LayoutAttr tile::getCoarseLayout(LayoutAttr layout, Point factors) {
  auto divide = [&](ArrayRef<Point> steps) {
    return llvm::map_to_vector(steps,
                               [&](Point step) { return step / factors; });
  };
  SmallVector<Point> registers = divide(layout.getRegisters());
  llvm::erase(registers, Point{});
  return LayoutAttr::get(layout.getContext(), registers,
                         divide(layout.getLanes()), divide(layout.getWarps()));
}

MmaLayouts tile::getFmaLayouts(MLIRContext *context, Point warps,
                               int64_t elementBytes) {
  int64_t side = kVectorBytes / elementBytes;
  SmallVector<Point> registers, lanes;
  appendSteps(registers, 1, 1, side);
  appendSteps(registers, 0, 1, side);
  appendSteps(lanes, 1, side, 8 * side);
  appendSteps(lanes, 0, side, 4 * side);
  auto sums = LayoutAttr::get(context, registers, lanes,
                              getWarpSteps(warps, {4 * side, 8 * side}));
  auto operand = [&](int contracted) {
    LayoutAttr collapsed = sums.collapse(contracted);
    return LayoutAttr::get(context, registers, collapsed.getLanes(),
                           collapsed.getWarps());
  };
  return {operand(1), operand(0), sums};
}

LayoutAttr tile::getBlockedLayout(MLIRContext *context, Point shape,
                                  Point perThread, int minor, int64_t threads,
                                  int64_t mostAlongMinor) {
  SmallVector<Point> registers, steps;
  for (int dimension : {minor, 1 - minor}) {
    int64_t own = std::gcd(perThread[dimension], shape[dimension]);
    appendSteps(registers, dimension, 1, own);
    int64_t most = dimension == minor ? std::min(threads, mostAlongMinor)
                                      : threads >> steps.size();
    appendSteps(steps, dimension, own,
                own * std::gcd(shape[dimension] / own, most));
  }
  steps.resize(llvm::Log2_64(threads));
  ArrayRef<Point> all = steps;
  return LayoutAttr::get(context, registers, all.take_front(5),
                         all.drop_front(5));
}

LayoutAttr tile::getWidenedLayout(LayoutAttr layout, int64_t count) {
  SmallVector<Point> registers(layout.getRegisters()), lanes(layout.getLanes());
  for (Point wanted{0, 1}; wanted.column < count; wanted.column *= 2) {
    auto *lane = llvm::find(lanes, wanted);
    auto *spare = llvm::find_if(
        registers, [&](Point step) { return step.column >= count; });
    if (lane != lanes.end() && spare != registers.end())
      std::swap(*lane, *spare);
  }
  return LayoutAttr::get(layout.getContext(), registers, lanes,
                         layout.getWarps());
}

LayoutAttr tile::getCoalescedLayout(LayoutAttr layout) {
  SmallVector<Point> registers(layout.getRegisters()), lanes(layout.getLanes());
  for (Point &step : registers) {
    auto *lane = llvm::find_if(lanes, [](Point each) { return each.row > 0; });
    if (step.column > 0 && step.column < kWarpSize && lane != lanes.end())
      std::swap(*lane, step);
  }
  return LayoutAttr::get(layout.getContext(), registers, lanes,
                         layout.getWarps());
}

int64_t tile::getRunLength(LayoutAttr layout, int dimension) {
  int64_t length = 1;
  while (llvm::is_contained(layout.getRegisters(),
                            Point::along(dimension, length)))
    length *= 2;
  return length;
}

std::optional<MatrixLoad> tile::matchMatrixLoad(LayoutAttr layout, int minor,
                                                int64_t elementBytes) {
  int packed = layout.getLanes().front().row == 0 ? 1 : 0;
  int64_t perWord = 4 / elementBytes;
  bool transposed = packed != minor;
  if (transposed && elementBytes == 1 && getRunLength(layout, minor) > 1) {
    Point pair = Point::along(minor, 2, 1);
    std::optional<MatrixLoad> load =
        matchMatrixLoad(getCoarseLayout(layout, pair), minor, 2);
    if (!load)
      return std::nullopt;
    for (Point &step :
         llvm::concat<Point>(load->matrixSteps, load->addressSteps))
      step = {step.row * pair.row, step.column * pair.column};
    load->movesPairs = true;
    return load;
  }
  if (perWord == 0 || (transposed && elementBytes != 2) ||
      !llvm::equal(layout.getLanes(), getFragmentLanes(packed, perWord)) ||
      getRunLength(layout, packed) != perWord)
    return std::nullopt;

  MatrixLoad load{packed, transposed};
  for (Point step : layout.getRegisters())
    if (load.matrixSteps.size() < 2 &&
        (step[packed] == 0 || step[packed] >= perWord))
      load.matrixSteps.push_back(step);
  appendSteps(load.addressSteps, 1 - minor, 1, 8);
  load.addressSteps.append(load.matrixSteps);
  load.addressSteps.resize(5);
  llvm::append_range(load.addressSteps, layout.getWarps());
  return load;
}

std::optional<MatrixLoad> tile::matchBytePairLoad(LayoutAttr layout,
                                                  int minor) {
  std::optional<MatrixLoad> load = matchMatrixLoad(layout, minor, 2);
  auto holds = [&](Point step) {
    return llvm::is_contained(layout.getRegisters(), step);
  };
  Point nextLines = Point::along(minor, 0, 8);
  if (!load || !load->transposed || !holds(nextLines) ||
      !holds(Point::along(minor, 8)))
    return std::nullopt;
  // A matrix is 16 bytes wide.
  Point nextColumns = Point::along(minor, 16);
  load->matrixSteps = {nextLines};
  if (holds(nextColumns))
    load->matrixSteps.push_back(nextColumns);
  load->addressSteps[3] = nextLines;
  load->addressSteps[4] = holds(nextColumns) ? nextColumns : Point{};
  return load;
}

/// The wavefronts of the first 128 bytes that a warp asks for.
static size_t countWavefronts(SwizzleAttr swizzle, Point shape,
                              int64_t elementBytes, ArrayRef<Point> lanes,
                              int64_t accessBytes) {
  std::array<std::set<int64_t>, kBankRowBytes / kBankBytes> banks;
  int64_t phase = std::min(kWarpSize, kBankRowBytes / accessBytes);
  size_t wavefronts = 0;
  for (int64_t lane = 0; lane < phase; ++lane) {
    Point point;
    for (auto [bit, step] : llvm::enumerate(lanes.take_front(5)))
      if (lane >> bit & 1)
        point = point + step;
    int64_t offset =
        swizzle.getOffsetOfAtom(point, shape) + swizzle.getOffsetInAtom(point);
    int64_t word = offset * elementBytes / kBankBytes;
    std::set<int64_t> &bank = banks[word % banks.size()];
    bank.insert(word);
    wavefronts = std::max(wavefronts, bank.size());
  }
  return wavefronts;
}

/// Each line bit above the banks flips one of the three bits that pick a
/// 16-byte column, in turn from `columnBit` on.
static SwizzleAttr createSwizzle(MLIRContext *context, Point shape, int minor,
                                 int64_t elementBytes, int64_t atomLines,
                                 int columnBit) {
  int64_t vector = kVectorBytes / elementBytes;
  int64_t width = std::gcd(shape[minor], kBankRowBytes / elementBytes);
  SmallVector<int64_t> lines;
  for (int64_t line = 1; line < std::gcd(atomLines, shape[1 - minor]);
       line *= 2) {
    int64_t offset = line * width;
    bool aboveBanks = offset * elementBytes >= kBankRowBytes;
    lines.push_back(aboveBanks ? offset | vector << columnBit++ % 3 : offset);
  }
  return SwizzleAttr::get(context, minor, width, lines);
}

SwizzleAttr tile::getStandardSwizzle(MLIRContext *context, Point shape,
                                     int minor, int64_t elementBytes) {
  return createSwizzle(context, shape, minor, elementBytes, 8, 0);
}

bool tile::isStandard(MatrixType shared) {
  SwizzleAttr swizzle = shared.getSwizzle();
  int64_t bytes = countBytes(shared.getElementType());
  return swizzle.getLines().size() == 3 && swizzle.getWidth() * bytes >= 32 &&
         swizzle == getStandardSwizzle(shared.getContext(), shared.getShape(),
                                       swizzle.getMinor(), bytes);
}

SwizzleAttr tile::chooseSwizzle(Point shape, int minor, int64_t elementBytes,
                                LayoutAttr writer, LayoutAttr reader) {
  int64_t vector = kVectorBytes / elementBytes;
  auto cost = [&](SwizzleAttr swizzle, LayoutAttr layout, bool reads) {
    auto load = matchMatrixLoad(layout, minor, elementBytes);
    if (!load && elementBytes == 1)
      load = matchBytePairLoad(layout, minor);
    if (reads && load)
      return countWavefronts(swizzle, shape, elementBytes, load->addressSteps,
                             kVectorBytes);
    int64_t run = std::min(getRunLength(layout, minor), vector);
    return countWavefronts(swizzle, shape, elementBytes, layout.getLanes(),
                           run * elementBytes);
  };

  // The first candidate is the standard one. The others serve lanes that
  // stride over several lines.
  SwizzleAttr best;
  size_t leastCost = SIZE_MAX;
  for (int64_t atomLines : {8, 32}) {
    for (int firstColumnBit : {0, 1, 2}) {
      SwizzleAttr swizzle =
          createSwizzle(reader.getContext(), shape, minor, elementBytes,
                        atomLines, firstColumnBit);
      size_t total = cost(swizzle, writer, false) + cost(swizzle, reader, true);
      if (total < leastCost)
        std::tie(best, leastCost) = std::pair(swizzle, total);
    }
  }
  return best;
}

int64_t tile::countRegisters(Type tile) {
  size_t elements = getLayout(tile).getRegisterPoints(getShape(tile)).size();
  return llvm::divideCeilSigned(static_cast<int64_t>(elements) *
                                    countBytes(getElementTypeOrSelf(tile)),
                                4);
}

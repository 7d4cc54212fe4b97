//===- LowerFragments.cpp - Loads from shared memory ----------------------===//

#include "Accy/Conversion/TileLowering.h"

#include "Accy/Builders/TileLoops.h"
#include "Accy/Support/Gpu.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

using namespace mlir;
using namespace accy;
using namespace accy::tile;

/// A larger operand is loaded a fragment at a time, as its mma needs it.
static constexpr int64_t kMostEagerRegisters = 16;

bool TileLowering::canWaitForMma(Operation *op) {
  Operation *next = op->getNextNode();
  while (next && !llvm::is_contained(op->getUsers(), next) &&
         (isa<LoadOp, MmaOp>(next) || isMemoryEffectFree(next)))
    next = next->getNextNode();
  if (!op->hasOneUse() || next != *op->user_begin())
    return false;
  if (auto load = dyn_cast<LoadOp>(op); load && getWidening(load))
    return canWaitForMma(next);
  return isa<MmaOp>(next) &&
         countRegisters(op->getResult(0).getType()) > kMostEagerRegisters;
}

/// The steps from the first of an instruction's matrices to each.
static SmallVector<Point> getMatrices(const MatrixLoad &form) {
  SmallVector<Point> matrices{Point{}};
  for (Point step : form.matrixSteps)
    for (Point known : llvm::to_vector(matrices))
      matrices.push_back(known + step);
  return matrices;
}

static Point clearSteps(Point point, Point steps) {
  return {point.row & ~steps.row, point.column & ~steps.column};
}

static Value permuteBytes(ThreadBuilder &builder, Value low, Value high,
                          Value selector) {
  return LLVM::CallIntrinsicOp::create(builder, builder.getI32Type(),
                                       builder.getStringAttr("llvm.nvvm.prmt"),
                                       ValueRange{low, high, selector})
      .getResult(0);
}

/// One ldmatrix, which gives a word of each matrix.
Values TileLowering::loadMatrices(Value matrix, const Place &origin,
                                  Point first, const MatrixLoad &form) {
  Type element = cast<MatrixType>(matrix.getType()).getElementType();
  Value buffer = getSharedBuffer(matrix);
  Value address = createPointer(
      buffer, getSharedOffset(matrix, form.addressSteps, origin, first),
      kVectorBytes / getElementBytes(element));

  MLIRContext *context = builder.getContext();
  int64_t count = int64_t{1} << form.matrixSteps.size();
  SmallVector<Type> words(count, builder.getI32Type());
  Value loaded = NVVM::LdMatrixOp::create(
      builder,
      count == 1 ? words[0] : LLVM::LLVMStructType::getLiteral(context, words),
      address, count,
      form.transposed ? NVVM::MMALayout::col : NVVM::MMALayout::row,
      NVVM::LdStMatrixShapeAttr::get(context, 8, 8),
      NVVM::LdStMatrixEltType::B16);
  if (count == 1)
    return {loaded};
  return llvm::map_to_vector(llvm::seq(count), [&](int64_t number) -> Value {
    return LLVM::ExtractValueOp::create(builder, loaded, number);
  });
}

void TileLowering::fetchWords(Registers &tile, Value matrix,
                              const Place &origin, Point point,
                              const MatrixLoad &form) {
  int packed = form.packedDimension;
  SmallVector<Point> lanes;
  for (int64_t lane : llvm::seq(4 / getElementBytes(tile.type)))
    lanes.push_back(form.movesPairs ? Point::along(packed, lane % 2, lane / 2)
                                    : Point::along(packed, lane));
  SmallVector<Point> matrices = getMatrices(form);
  Point first = clearSteps(point, matrices.back() + lanes.back());
  Values words = loadMatrices(matrix, origin, first, form);
  for (auto [step, word] : llvm::zip_equal(matrices, words)) {
    // Neighbours along K are converted together.
    if (form.movesPairs)
      word =
          permuteBytes(builder, word, word,
                       builder.getConstant(builder.getI32IntegerAttr(0x3120)));
    for (auto [lane, place] : llvm::enumerate(lanes))
      tile.elements[first + step + place] = {word, static_cast<int>(lane)};
  }
}

/// Two matrices give quad q its four steps of K for columns 2q and 2q + 1, but
/// it needs columns q and q + 8. In a first shuffle, the lower quads offer
/// their even column and the upper ones their odd one, and in a second the
/// other.
void TileLowering::fetchBytes(Registers &tile, Value matrix,
                              const Place &origin, Point point,
                              const MatrixLoad &form) {
  auto along = [&](int64_t k, int64_t column) {
    return Point::along(form.packedDimension, k, column);
  };
  auto word = [&](int32_t value) {
    return builder.getConstant(builder.getI32IntegerAttr(value));
  };
  auto choose = [&](StringRef name, Value condition, int32_t yes, int32_t no) {
    return builder.share(name, condition, word(yes), [&] {
      return builder.select(condition, word(yes), word(no));
    });
  };
  IndexSpace &space = builder.space;
  Index quad = space.mod(space.floorDiv(thread, 4), 8);
  Value isLower = builder.isLess(quad, 4);
  Value isEven = builder.isLess(space.mod(quad, 2), 1);
  constexpr int32_t kEvenBytes = 0x6420, kOddBytes = 0x7531;
  std::array offered{choose("bytes", isLower, kEvenBytes, kOddBytes),
                     choose("bytes", isLower, kOddBytes, kEvenBytes)};
  Index partner = space.floorDiv(quad, 2) * 4 + space.mod(thread, 4);
  Index half = space.mod(quad, 2) * 16;

  SmallVector<Point> matrices = getMatrices(form);
  Point first = clearSteps(point, matrices.back() + along(1, 8));
  Values words = loadMatrices(matrix, origin, first, form);
  for (size_t pair = 0; pair < words.size(); pair += 2) {
    auto trade = [&](Value selector, const Index &lane) {
      Value bytes =
          permuteBytes(builder, words[pair], words[pair + 1], selector);
      Value index = builder.materialize(lane);
      Value from = builder.share("word", index, index, [&] {
        return arith::IndexCastOp::create(builder, builder.getI32Type(), index);
      });
      return gpu::ShuffleOp::create(builder, bytes, from, word(kWarpSize),
                                    gpu::ShuffleMode::IDX)
          .getShuffleResult();
    };
    std::array received{trade(offered[0], partner + half),
                        trade(offered[1], partner + 16 - half)};
    for (int upper : {0, 1}) {
      Value column =
          builder.select(isEven, received[upper], received[1 - upper]);
      for (auto [lane, k] : llvm::enumerate(std::array{0, 1, 8, 9}))
        tile.elements[first + matrices[pair] + along(k, upper ? 8 : 0)] = {
            column, static_cast<int>(lane)};
    }
  }
}

void TileLowering::loadShared(LoadOp load, const Place &origin) {
  Value matrix = load.getMatrix(), buffer = getSharedBuffer(matrix);
  LayoutAttr layout = getLayout(load.getType());
  SmallVector<Point> points =
      layout.getRegisterPoints(getShape(load.getType()));
  Registers &tile = define(load);
  int64_t bytes = getElementBytes(tile.type);
  int minor = load.getMatrix().getType().getSwizzle().getMinor();
  auto loadElements = [=, this](Registers &registers, ArrayRef<Point> some) {
    auto offsets = llvm::map_to_vector(some, [&](Point point) {
      return getSharedOffset(matrix, layout.getThreadSteps(), origin, point);
    });
    for (auto [point, value] : llvm::zip(some, builder.load(buffer, offsets)))
      registers.elements[point] = {value};
  };

  if (std::optional form = matchMatrixLoad(layout, minor, bytes)) {
    tile.fetch = [=, this, form = *form](Registers &registers, Point point) {
      fetchWords(registers, matrix, origin, point, form);
    };
  } else if (std::optional pairs = matchBytePairLoad(layout, minor);
             pairs && bytes == 1) {
    tile.fetch = [=, this, form = *pairs](Registers &registers, Point point) {
      fetchBytes(registers, matrix, origin, point, form);
    };
  } else if (getWidening(load) && getRunLength(layout, minor) == 2) {
    // Such a load is as many wavefronts as the wide elements would be.
    tile.fetch = [=](Registers &registers, Point point) {
      Point step = Point::along(minor, 1), first = clearSteps(point, step);
      loadElements(registers, {first, first + step});
    };
  } else {
    return loadElements(tile, points);
  }
  if (!canWaitForMma(load))
    for (Point point : points)
      getElement(tile, point);
}

//===- Reductions.cpp - Reductions and scans as lines of elements ---------===//

#include "Accy/Analysis/Reductions.h"

#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace accy;

LineLayout::LineLayout(ArrayRef<int64_t> shape, ArrayRef<int64_t> along) {
  for (size_t dimension = shape.size(); dimension-- > 0;) {
    if (shape[dimension] == 1)
      continue;
    bool isAlong = llvm::is_contained(along, static_cast<int64_t>(dimension));
    if (isAlong != (runs.size() % 2 == 0))
      runs.push_back(1);
    runs.back() *= shape[dimension];
    (isAlong ? length : count) *= shape[dimension];
  }
}

Index LineLayout::getPosition(IndexSpace &space, Index line,
                              Index place) const {
  Indices coordinates;
  for (auto [number, run] : llvm::enumerate(runs)) {
    Index &rest = number % 2 == 0 ? line : place;
    bool isOutermost = number + 2 >= runs.size();
    coordinates.insert(coordinates.begin(),
                       isOutermost ? rest : space.mod(rest, run));
    if (!isOutermost)
      rest = space.floorDiv(rest, run);
  }
  return space.linearize(coordinates, llvm::to_vector(llvm::reverse(runs)));
}

Index LineLayout::getLine(IndexSpace &space, const Index &position) const {
  auto sizes = llvm::to_vector(llvm::reverse(runs));
  Indices coordinates = space.delinearize(position, sizes);
  for (size_t along = sizes.size() % 2; along < sizes.size(); along += 2)
    std::tie(coordinates[along], sizes[along]) = std::pair(0, 1);
  return space.linearize(coordinates, sizes);
}

Lines::Lines(Operation *op) : op(op), chunkSize(0) {
  TypeSwitch<Operation *>(op)
      .Case<ReduceOp, ReduceChunksOp>([&](auto reduce) {
        inputs = reduce.getInputs();
        along = to_vector(reduce.getDimensions());
      })
      .Case<ScanOp, ScanChunksOp>([&](auto scan) {
        inputs = scan.getInputs();
        along = {scan.getDimension()};
      });
  TypeSwitch<Operation *>(op).Case<ReduceChunksOp, ScanChunksOp>(
      [&](auto chunked) { chunkSize = chunked.getChunkSize(); });
  llvm::sort(along);
  across = getOtherDimensions(static_cast<int64_t>(getSizes(inputs[0]).size()),
                              along);
  LineLayout::operator=({getSizes(inputs[0]), along});
  if (chunkSize == 0 || chunkSize > length)
    chunkSize = std::max<int64_t>(length, 1);
  chunks = llvm::divideCeilSigned(length, chunkSize);
}

bool Lines::areColumns() const {
  if (count == 1 || length == 1)
    return count > 1;
  IndexSpace space;
  auto distanceTo = [&](int64_t line, int64_t place) {
    return getMemoryDistance(inputs[0], 0,
                             getPosition(space, line, place).getConstant());
  };
  int64_t toNextLine = distanceTo(1, 0), toNextPlace = distanceTo(0, 1);
  // A source that is the same all along its lines says nothing.
  return toNextPlace == INT64_MAX ? !areRows() : toNextLine < toNextPlace;
}

static TypedAttr getFloatIdentity(Operation *op, FloatType type) {
  const llvm::fltSemantics &semantics = type.getFloatSemantics();
  if (isa<AddOp>(op))
    return FloatAttr::get(type, APFloat::getZero(semantics, /*Negative=*/true));
  if (isa<MulOp>(op))
    return FloatAttr::get(type, 1.0);
  if (!isa<MinOp, MaxOp>(op))
    return {};
  bool negative = isa<MaxOp>(op);
  return FloatAttr::get(type, APFloat::semanticsHasInf(semantics)
                                  ? APFloat::getInf(semantics, negative)
                                  : APFloat::getLargest(semantics, negative));
}

TypedAttr accy::getIdentity(Region &combiner) {
  Operation *op = getSingleCombinerOp(combiner);
  if (!op)
    return {};
  Type type = getElementTypeOrSelf(op->getResult(0));
  if (auto floats = dyn_cast<FloatType>(type))
    return getFloatIdentity(op, floats);
  unsigned bits = type.getIntOrFloatBitWidth();
  bool isSigned = !type.isUnsignedInteger() && bits > 1;
  std::optional<APInt> identity =
      TypeSwitch<Operation *, std::optional<APInt>>(op)
          .Case<AddOp, OrOp, XorOp>([&](auto) { return APInt(bits, 0); })
          .Case([&](MulOp) { return APInt(bits, 1); })
          .Case([&](AndOp) { return APInt::getAllOnes(bits); })
          .Case([&](MinOp) {
            return isSigned ? APInt::getSignedMaxValue(bits)
                            : APInt::getMaxValue(bits);
          })
          .Case([&](MaxOp) {
            return isSigned ? APInt::getSignedMinValue(bits) : APInt(bits, 0);
          })
          .Default(std::nullopt);
  return identity ? IntegerAttr::get(type, *identity) : TypedAttr();
}

bool accy::hasNativeAtomic(Region &combiner, bool fastMath) {
  Operation *op = getSingleCombinerOp(combiner);
  if (!op || getElementBytes(op->getResult(0).getType()) < 4)
    return false;
  // A float atomic's result depends on the order, and f32's flushes subnormals.
  if (isa<FloatType>(getElementTypeOrSelf(op->getResult(0))))
    return fastMath && isa<AddOp>(op);
  return isa<AddOp, MinOp, MaxOp, AndOp, OrOp, XorOp>(op);
}

//===- Lines.cpp - Reductions and scans as lines of elements --------------===//

#include "Accy/Analysis/Lines.h"

#include "Accy/Analysis/Strides.h"
#include "Accy/Dialect/Accy/Symbolic.h"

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

Index LineLayout::getPosition(IndexSpace &space, const Index &line,
                              const Index &place) const {
  Axis axes[] = {{{}, line}, {{}, place}};
  int64_t rank = std::ssize(runs);
  for (int64_t dimension = 0; dimension < rank; ++dimension)
    axes[(rank - 1 - dimension) % 2].dimensions.push_back(dimension);
  return joinAxes(space, llvm::to_vector(llvm::reverse(runs)), axes);
}

/// Joins the coordinates in every second run, from run `first` on.
static Index joinRuns(IndexSpace &space, const Index &position,
                      ArrayRef<int64_t> runs, size_t first) {
  auto sizes = llvm::to_vector(llvm::reverse(runs));
  Indices coordinates = space.delinearize(position, sizes);
  for (size_t other = (sizes.size() + first) % 2; other < sizes.size();
       other += 2)
    std::tie(coordinates[other], sizes[other]) = std::pair(0, 1);
  return space.linearize(coordinates, sizes);
}

Index LineLayout::getLine(IndexSpace &space, const Index &position) const {
  return joinRuns(space, position, runs, 0);
}

Index LineLayout::getPlace(IndexSpace &space, const Index &position) const {
  return joinRuns(space, position, runs, 1);
}

std::optional<LineLayout> LineLayout::match(IndexSpace &space,
                                            const Index &position,
                                            const Index &line) const {
  if (getLine(space, position) == line)
    return *this;
  // Positions and lines count up together until the second place of line 0.
  auto seen = llvm::seq(count);
  int64_t inner =
      llvm::partition_point(seen,
                            [&](int64_t at) {
                              return space.substitute(line, position, at) ==
                                     Index(at);
                            }) -
      seen.begin();
  if (inner == 0 || count % inner != 0)
    return std::nullopt;
  LineLayout moved({count / inner, length, inner}, 1);
  return moved.getLine(space, position) == line ? std::optional(moved)
                                                : std::nullopt;
}

std::pair<Coverage, Coverage>
LineLayout::split(const Coverage &coverage) const {
  if (coverage.isWhole())
    return {count, length};
  Coverage sides[2];
  int64_t stride = 1;
  for (auto [number, run] : llvm::enumerate(runs)) {
    sides[number % 2] =
        Coverage::join({coverage.project(stride, run), sides[number % 2]});
    stride *= run;
  }
  return {sides[0], sides[1]};
}

Grain LineLayout::findInputGrain(Value tensor, int64_t step) const {
  if (count == 1 || length == 1)
    return {};
  IndexSpace space;
  int64_t nextLine = getPosition(space, step, 0).getConstant(),
          nextPlace = getPosition(space, 0, 1).getConstant();
  return {hasInputAlong(tensor, nextPlace, nextLine),
          hasInputAlong(tensor, nextLine, nextPlace)};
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
  std::map<int64_t, Coverage> limits;
  if (hasWithin(op))
    for (auto [dimension, coverage] : llvm::zip_equal(along, getWithin(op)))
      limits.try_emplace(dimension, coverage);
  llvm::sort(along);
  across = getOtherDimensions(static_cast<int64_t>(getSizes(inputs[0]).size()),
                              along);
  LineLayout::operator=({getSizes(inputs[0]), along});
  if (chunkSize == 0 || chunkSize > length)
    chunkSize = std::max<int64_t>(length, 1);
  chunks = llvm::divideCeilSigned(length, chunkSize);
  within = limits.empty() ? length
                          : Coverage::join(llvm::to_vector_of<Coverage>(
                                llvm::make_second_range(limits)));
}

Coverages Lines::splitWithin() const {
  return within.split(llvm::map_to_vector(along, [&](int64_t dimension) {
    return getSizes(inputs[0])[dimension];
  }));
}

Coverage Lines::coverChunks(int64_t size) const {
  int64_t extent = llvm::divideCeilSigned(length, size);
  return {extent, within.count().ceilDiv(size).min(extent)};
}

Grain Lines::findGrain(int64_t step) const {
  Grain grain;
  for (Value input : inputs)
    grain = grain | findInputGrain(input, step);
  return grain == Grain() ? getGrain() : grain;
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

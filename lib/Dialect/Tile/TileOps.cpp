//===- TileOps.cpp - Verifiers of the tile dialect's ops ------------------===//

#include "Accy/Dialect/Tile/TileOps.h"

#include "Accy/Dialect/Tile/Layouts.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Interfaces/LoopLikeInterface.h"

using namespace mlir;
using namespace accy::tile;

#define GET_OP_CLASSES
#include "Accy/Dialect/Tile/TileOps.cpp.inc"

static LogicalResult verifyElements(Operation *op, MatrixType matrix,
                                    Type element) {
  if (matrix.getElementType() != element)
    return op->emitOpError("mixes elements of ")
           << matrix.getElementType() << " and " << element;
  return success();
}

static LogicalResult verifyScalarRegion(Operation *op, TypeRange arguments,
                                        TypeRange results) {
  Block &body = op->getRegion(0).front();
  if (!llvm::equal(body.getArgumentTypes(), arguments))
    return op->emitOpError("needs a region that takes ") << arguments;
  auto yield = dyn_cast<YieldOp>(body.back());
  if (!yield || !llvm::equal(yield.getOperandTypes(), results))
    return op->emitOpError("needs a region that yields ") << results;
  return success();
}

LogicalResult ViewOp::verify() {
  AffineMap map = getMap();
  if (map.getNumDims() != 2 || map.getNumResults() != 1 + getExtents().size() ||
      map.getNumSymbols() != getSymbols().size())
    return emitOpError("needs a map from a row, a column and its symbols to "
                       "one offset, and a coordinate for each extent");
  if (llvm::any_of(getExtents(), [](int64_t extent) {
        return extent < 1 || extent > int64_t{1} << 48;
      }))
    return emitOpError("needs extents from 1 to 2^48");
  bool dividesByPositives = true;
  map.walkExprs([&](AffineExpr expression) {
    auto binary = dyn_cast<AffineBinaryOpExpr>(expression);
    if (!binary || binary.getKind() <= AffineExprKind::Mul)
      return;
    auto divisor = dyn_cast<AffineConstantExpr>(binary.getRHS());
    dividesByPositives &= divisor && divisor.getValue() > 0;
  });
  if (!dividesByPositives ||
      !llvm::all_of(map.getResults(), std::mem_fn(&AffineExpr::isPureAffine)))
    return emitOpError("may multiply only by constants, and divide only by "
                       "positive ones");
  if (!getBuffer().getType().hasStaticShape())
    return emitOpError("cannot view a buffer of dynamic size");
  return verifyElements(*this, getType(), getElementTypeOrSelf(getBuffer()));
}

/// The region of a matrix, which runs wherever that is read.
static LogicalResult verifyRule(Operation *matrix, TypeRange arguments,
                                Type result) {
  auto findWrite = [&](Operation *op) -> WalkResult {
    if (hasEffect<MemoryEffects::Write>(op))
      return op->emitOpError("may not write memory in an ")
             << matrix->getName().getStringRef();
    return WalkResult::advance();
  };
  if (matrix->getRegion(0).walk(findWrite).wasInterrupted())
    return failure();
  return verifyScalarRegion(matrix, arguments, result);
}

LogicalResult GenerateOp::verifyRegions() {
  Type index = IndexType::get(getContext());
  return verifyRule(*this, {index, index}, getType().getElementType());
}

LogicalResult LookupOp::verifyRegions() {
  MatrixType source = getSource().getType();
  int other = 1 - static_cast<int>(getDimension());
  if (!getSource().getDefiningOp<ViewOp>() ||
      source.getShape()[other] != getType().getShape()[other])
    return emitOpError("needs a view whose lines are as long as its own");
  if (failed(verifyElements(*this, source, getType().getElementType())))
    return failure();
  Type index = IndexType::get(getContext());
  return verifyRule(*this, index, index);
}

static bool isCoarse(Point coarse, Point fine) {
  return fine.isMultipleOf(coarse) &&
         llvm::isPowerOf2_64(fine.row / coarse.row) &&
         llvm::isPowerOf2_64(fine.column / coarse.column);
}

LogicalResult ApplyOp::verifyRegions() {
  MatrixType source = getSource().getType();
  if (!isCoarse(source.getShape(), getType().getShape()))
    return emitOpError("needs a source of its own shape, or one that is "
                       "smaller by powers of two");
  Type index = IndexType::get(getContext());
  return verifyRule(*this, {index, index, source.getElementType()},
                    getType().getElementType());
}

LogicalResult LoadOp::verify() {
  return verifyElements(*this, getMatrix().getType(),
                        getType().getElementType());
}

LogicalResult StoreOp::verify() {
  if (isa_and_present<GenerateOp, LookupOp, LimitOp, ApplyOp>(
          getMatrix().getDefiningOp()))
    return emitOpError("cannot write a generated matrix");
  if (Operation *view = getMatrix().getDefiningOp<ViewOp>();
      view && view->hasAttr("within"))
    return emitOpError("cannot write a view with padding");
  return verifyElements(*this, getMatrix().getType(),
                        getElementTypeOrSelf(getValue()));
}

LogicalResult CopyOp::verify() {
  auto minor =
      static_cast<uint32_t>(getDestination().getType().getSwizzle().getMinor());
  Operation *source = getSource().getDefiningOp();
  // Malformed IR may have a cycle of limits.
  SmallPtrSet<Operation *, 4> seen;
  while (!getTma() && isa_and_present<LimitOp, LookupOp>(source) &&
         source->getNumOperands() > 0 && seen.insert(source).second) {
    auto dimension = source->getAttrOfType<IntegerAttr>("dimension");
    if (dimension && dimension.getValue() == minor)
      return emitOpError("can limit and look up only whole lines of its "
                         "destination");
    source = source->getOperand(0).getDefiningOp();
  }
  if (!isa_and_present<ViewOp>(source))
    return emitOpError("needs a view as its source");
  return verifyElements(*this, getSource().getType(),
                        getDestination().getType().getElementType());
}

LogicalResult SlotOp::verify() {
  auto offset = static_cast<int64_t>(getOffset());
  if (offset < 0 || offset % 128 != 0 ||
      offset > getRing().getType().getStageBytes() - getType().getBytes())
    return emitOpError("must lie within a stage, at a multiple of 128 bytes");
  return success();
}

static int64_t getElementsPerWord(Type tile) {
  return 32 / getElementTypeOrSelf(tile).getIntOrFloatBitWidth();
}

Point MmaOp::getSpread() {
  ArrayRef<Point> lanes = getLayout(getType()).getLanes();
  return {lanes[2].row, lanes[0].column / 2};
}

bool MmaOp::usesTensorCores() {
  int64_t perWord = getElementsPerWord(getLhs().getType());
  auto hasLanes = [](Type tile, int dimension, int64_t count, int64_t spread) {
    return llvm::equal(getLayout(tile).getLanes(),
                       getFragmentLanes(dimension, count, spread));
  };
  int64_t run = getLayout(getLhs().getType()).getLanes().front().column;
  auto [rows, columns] = getSpread();
  return perWord > 0 && run >= perWord && (rows == 1 || rows == 2) &&
         columns > 0 && hasLanes(getLhs().getType(), 1, run, rows) &&
         hasLanes(getRhs().getType(), 0, run, columns) &&
         hasLanes(getType(), 1, 2 * columns, rows);
}

static LogicalResult verifyTensorCoreOperands(MmaOp op) {
  Type lhs = getElementTypeOrSelf(op.getLhs());
  Type rhs = getElementTypeOrSelf(op.getRhs());
  Type sum = op.getType().getElementType();
  auto isFp8 = llvm::IsaPred<Float8E4M3FNType, Float8E5M2Type>;
  bool floats = (isFp8(lhs) && isFp8(rhs)) ||
                (lhs == rhs && (lhs.isF16() || lhs.isBF16() || lhs.isF32()));
  bool integers = lhs == rhs && lhs.isInteger(8);
  if (!(floats && sum.isF32()) && !(integers && sum.isInteger(32)))
    return op.emitOpError("has element types that tensor cores lack");

  int64_t perWord = getElementsPerWord(lhs);
  auto holds = [](Type tile, Point fragment) {
    LayoutAttr layout = getLayout(tile);
    return layout.getAtomShape().isMultipleOf(fragment) &&
           llvm::all_of(layout.getWarps(), [&](Point step) {
             return step.isMultipleOf(fragment);
           });
  };
  int64_t columns = 8 * op.getSpread().column;
  if (!holds(op.getLhs().getType(), {16, 8 * perWord}) ||
      !holds(op.getRhs().getType(), {8 * perWord, columns}) ||
      !holds(op.getType(), {16, columns}))
    return op.emitOpError("needs whole fragments in each warp");
  return success();
}

void MmaOp::getEffects(
    SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  if (readsShared(1))
    effects.emplace_back(MemoryEffects::Read::get());
}

Speculation::Speculatability MmaOp::getSpeculatability() {
  return readsShared(1) ? Speculation::NotSpeculatable
                        : Speculation::Speculatable;
}

static LogicalResult verifyInstruction(MmaOp op) {
  std::optional<Instruction> instruction = op.getInstruction();
  if (instruction && (instruction == Instruction::Fma) == op.usesTensorCores())
    return op.emitOpError("has layouts that ")
           << stringifyInstruction(*instruction) << " does not take";
  if ((op.getLhsShared() || op.getJoinsNext()) && !op.readsShared(1))
    return op.emitOpError("can have lhs_shared and joins_next only by wgmma");
  return success();
}

/// The parts into which the warps of a left operand cut its K.
static int64_t countDepthParts(Type lhs) {
  return int64_t{1} << llvm::count_if(getLayout(lhs).getWarps(),
                                      [](Point step) { return step.column; });
}

/// Whether each warp has one run of K, the same in both operands, and the rows
/// of the sums that stand for that part.
static bool matchParts(MmaOp op) {
  Type lhs = op.getLhs().getType();
  Point shape = getShape(lhs);
  int64_t run = shape.column / countDepthParts(lhs);
  SmallVector<Point> left, right;
  for (Point step : getLayout(op.getType()).getWarps()) {
    if (step.row % shape.row != 0)
      return false;
    left.push_back({0, step.row / shape.row * run});
    right.push_back({left.back().column, step.column});
  }
  return llvm::equal(getLayout(lhs).getWarps(), left) &&
         llvm::equal(getLayout(op.getRhs().getType()).getWarps(), right);
}

LogicalResult MmaOp::verify() {
  if (failed(verifyInstruction(*this)))
    return failure();
  Type lhs = getLhs().getType(), rhs = getRhs().getType();
  int64_t parts = countDepthParts(lhs);
  if (getShape(lhs).column != getShape(rhs).row ||
      getShape(getType()) !=
          Point{parts * getShape(lhs).row, getShape(rhs).column})
    return emitOpError("needs shapes M x K, K x N and M x N");

  LayoutAttr sums = getLayout(getType());
  LayoutAttr rows = sums.collapse(1), columns = sums.collapse(0);
  if (parts > 1 ? !usesTensorCores() || readsShared(1) || !matchParts(*this)
                : getLayout(lhs).getWarps() != rows.getWarps() ||
                      getLayout(rhs).getWarps() != columns.getWarps())
    return emitOpError("needs each warp to hold the rows and columns of its "
                       "own sums");
  for (Operation *user : getResult().getUsers()) {
    auto next = dyn_cast<MmaOp>(user);
    bool accumulates =
        next && next.getLhs() != getResult() && next.getRhs() != getResult();
    if (!accumulates && !isa<AwaitOp, LoopLikeOpInterface>(user) &&
        !user->hasTrait<OpTrait::IsTerminator>())
      return emitOpError("is used before an accy_tile.await");
  }
  if (usesTensorCores())
    return verifyTensorCoreOperands(*this);

  if (getLayout(lhs).getLanes() != rows.getLanes() ||
      getLayout(rhs).getLanes() != columns.getLanes())
    return emitOpError("needs fragments, or each thread to hold the rows and "
                       "columns of its own sums");
  Type sum = getType().getElementType();
  if (getElementTypeOrSelf(lhs) != sum || getElementTypeOrSelf(rhs) != sum)
    return emitOpError("needs one element type off the tensor cores");
  return success();
}

LogicalResult MapOp::verifyRegions() {
  if (getResults().empty())
    return emitOpError("needs a result");
  Type first = getResult(0).getType();
  auto matches = [&](Type tile, bool mayBroadcast) {
    Point shape = getShape(first);
    LayoutAttr layout = getLayout(first);
    for (int dimension : {0, 1}) {
      if (!mayBroadcast || getShape(tile)[dimension] != 1)
        continue;
      shape = Point::along(dimension, 1, shape[1 - dimension]);
      layout = layout.collapse(dimension);
    }
    if (mayBroadcast && getShape(tile) != shape &&
        isCoarse(getShape(tile), shape)) {
      layout = getCoarseLayout(layout, shape / getShape(tile));
      shape = getShape(tile);
    }
    return getShape(tile) == shape &&
           getLayout(tile).getThreadSteps() == layout.getThreadSteps();
  };

  SmallVector<Type> arguments(2, IndexType::get(getContext())), results;
  for (Type input : getInputs().getTypes()) {
    if (!matches(input, true))
      return emitOpError("needs inputs that lie in the results' threads");
    arguments.push_back(getElementTypeOrSelf(input));
  }
  for (Type result : getResultTypes()) {
    if (!matches(result, false))
      return emitOpError("needs results that lie in the same threads");
    results.push_back(getElementTypeOrSelf(result));
    if (TypedAttr padding = getPaddingAttr();
        padding && (!isa<IntegerAttr, FloatAttr>(padding) ||
                    padding.getType() != results.back()))
      return emitOpError("needs padding of the results' element type");
  }
  return verifyScalarRegion(*this, arguments, results);
}

RankedTensorType ReduceOp::getResultType(Type input, bool partial) {
  LayoutAttr layout = getLayout(input), rows = layout.collapse(1);
  SmallVector<Point> lanes(rows.getLanes());
  int64_t columns = 1;
  for (auto [lane, step] : llvm::zip_equal(lanes, layout.getLanes()))
    if (partial && step.column != 0)
      lane.column = std::exchange(columns, 2 * columns);
  return getTileType({getShape(input).row, columns},
                     getElementTypeOrSelf(input),
                     LayoutAttr::get(input.getContext(), rows.getRegisters(),
                                     lanes, rows.getWarps()));
}

LogicalResult ReduceOp::verifyRegions() {
  RankedTensorType input = getInput().getType();
  LayoutAttr layout = getLayout(input);
  if (layout.getWarps() != layout.collapse(1).getWarps())
    return emitOpError("needs each row to lie within one warp");
  Type element = input.getElementType();
  Type expected = getResultType(input, getPartial());
  if (getType() != expected)
    return emitOpError("gives ") << expected;
  return verifyScalarRegion(*this, {element, element}, element);
}

LogicalResult ConvertOp::verify() {
  LayoutAttr from = getLayout(getInput().getType()), to = getLayout(getType());
  bool keepsCopies =
      llvm::equal(from.getLanes(), to.getLanes(), [](Point lhs, Point rhs) {
        return lhs.isZero() == rhs.isZero();
      });
  if (from.getWarps() != to.getWarps() || !keepsCopies)
    return emitOpError("cannot move elements between warps, or change which "
                       "lanes hold copies");
  bool needsSpare = from.getLanes() != to.getLanes();
  if (needsSpare && from.getRegisters().empty() && to.getRegisters().empty())
    return emitOpError("needs a register bit to move elements through");
  return success();
}

LogicalResult CopyOutOp::verify() {
  if (!getDestination().getDefiningOp<ViewOp>())
    return emitOpError("needs a view as its destination");
  return verifyElements(*this, getSource().getType(),
                        getDestination().getType().getElementType());
}

LogicalResult RoleOp::verify() {
  uint64_t count = getCount();
  if (!llvm::isPowerOf2_64(count) || count < 128 || count > 512 ||
      getFirst() % count != 0 || getFirst() >= 1024)
    return emitOpError("needs a power of two of warpgroups, which starts at a "
                       "multiple of itself within a block");
  uint64_t registers = getRegisters().value_or(24);
  if (registers < 24 || registers > 256 || registers % 8 != 0)
    return emitOpError("needs 24 to 256 registers, in steps of 8");
  return success();
}

template <typename Op>
static LogicalResult verifyTensorMap(Op op) {
  size_t rank = op.getCoordinates().size();
  if (rank < 1 || rank > 5 || op.getSizes().size() != rank ||
      op.getStrides().size() != rank || op.getBox().size() != rank ||
      op.getStrides()[0] != 1)
    return op.emitOpError("needs 1 to 5 coordinates, sizes, strides and box "
                          "sizes, and an innermost stride of 1");
  return success();
}

LogicalResult TmaLoadOp::verify() { return verifyTensorMap(*this); }
LogicalResult TmaStoreOp::verify() { return verifyTensorMap(*this); }

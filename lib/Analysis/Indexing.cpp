//===- Indexing.cpp - Which elements an op reads --------------------------===//

#include "Accy/Analysis/Indexing.h"

#include "mlir/IR/TypeUtilities.h"

#include <set>

using namespace mlir;
using namespace accy;

int64_t accy::getElementBytes(Type type) {
  return llvm::divideCeil(getElementTypeOrSelf(type).getIntOrFloatBitWidth(),
                          8);
}

Attribute accy::getSplatValue(Value tensor) {
  auto constant = tensor.getDefiningOp<ConstantOp>();
  return constant && constant.getValue().isSplat() && countElements(tensor) > 0
             ? constant.getValue().getSplatValue<Attribute>()
             : Attribute();
}

bool accy::isHero(Operation *op) { return op && op->hasTrait<Hero>(); }

bool accy::updatesOperands(Operation *op) {
  return op && op->hasTrait<UpdatesOperands>();
}

Index accy::getOperandPosition(IndexSpace &space, Operation *transparent,
                               const Index &position) {
  auto view = dyn_cast<ViewOpInterface>(transparent);
  if (!view || isa<ReshapeOp>(transparent))
    return position;
  Indices result = space.delinearize(position, getSizes(view->getResult(0)));
  Indices operand;
  for (AffineExpr expression : view.getOperandMap().getResults())
    operand.push_back(space.evaluate(expression, result));
  return space.linearize(operand, getSizes(view->getOperand(0)));
}

std::optional<Index> accy::getResultPosition(IndexSpace &space, Operation *op,
                                             const Index &position) {
  if (!isTransparent(op) || isa<WindowOp>(op) ||
      countElements(op->getOperand(0)) != countElements(op->getResult(0)))
    return std::nullopt;
  auto view = dyn_cast<ViewOpInterface>(op);
  if (!view || isa<ReshapeOp>(op))
    return position;
  // A view of the same size permutes dimensions, and may mirror some. Either
  // way, each coordinate's expression is its own inverse.
  ArrayRef<int64_t> sizes = getSizes(op->getResult(0));
  Indices operand = space.delinearize(position, getSizes(op->getOperand(0)));
  Indices result(sizes.size());
  for (auto [expression, coordinate] :
       llvm::zip_equal(view.getOperandMap().getResults(), operand))
    for (auto [dimension, size] : llvm::enumerate(sizes))
      if (size > 1 && expression.isFunctionOfDim(dimension))
        result[dimension] =
            space.evaluate(expression, Indices(sizes.size(), coordinate));
  return space.linearize(result, sizes);
}

int64_t accy::getOperandStart(OpOperand &operand) {
  auto concatenate = cast<ConcatenateOp>(operand.getOwner());
  int64_t start = 0;
  for (Value before :
       concatenate.getInputs().take_front(operand.getOperandNumber()))
    start += getSizes(before)[concatenate.getDimension()];
  return start;
}

Element accy::skipViews(IndexSpace &space, Element element) {
  while (auto view = element.tensor.getDefiningOp<ViewOpInterface>())
    element = {view->getOperand(0),
               getOperandPosition(space, view, element.position)};
  return element;
}

void accy::forEachRead(IndexSpace &space, const Element &root,
                       function_ref<bool(const Read &)> visit) {
  std::set<std::pair<void *, Index>> seen;
  SmallVector<Read> worklist{Read{root}};
  while (!worklist.empty()) {
    Read read = worklist.pop_back_val();
    Operation *op = read.tensor.getDefiningOp();
    // All inexact reads of a tensor are alike.
    Index key = read.isExact ? read.position : Index(-1);
    if (!seen.insert({read.tensor.getAsOpaquePointer(), key}).second ||
        !visit(read) || !op || isHero(op))
      continue;
    bool follows = read.isExact && isTransparent(op);
    Index position = follows ? getOperandPosition(space, op, read.position) : 0;
    for (Value operand : llvm::reverse(op->getOperands()))
      worklist.push_back(
          {{operand, position}, follows || countElements(operand) == 1});
  }
}

SmallVector<Read> accy::findHeroReads(IndexSpace &space, const Element &root) {
  SmallVector<Read> reads;
  forEachRead(space, root, [&](const Read &read) {
    if (isHero(read.tensor.getDefiningOp()))
      reads.push_back(read);
    return true;
  });
  return reads;
}

std::optional<Index>
accy::traceThrough(IndexSpace &space, Operation *op,
                   const llvm::MapVector<Value, Index> &traced) {
  std::optional<Index> position;
  for (Value operand : op->getOperands()) {
    const auto *entry = traced.find(operand);
    if (entry == traced.end())
      continue;
    if (position && *position != entry->second)
      return std::nullopt;
    position = entry->second;
  }
  return position ? getResultPosition(space, op, *position) : std::nullopt;
}

llvm::MapVector<Value, Index> accy::traceForward(IndexSpace &space,
                                                 const Element &source,
                                                 Operation **stuck) {
  llvm::MapVector<Value, Index> traced;
  traced[source.tensor] = source.position;
  for (Operation &op :
       Value(source.tensor).getParentBlock()->without_terminator()) {
    if (std::optional<Index> position = traceThrough(space, &op, traced))
      traced[op.getResult(0)] = *position;
    else if (stuck && llvm::any_of(op.getOperands(), [&](Value operand) {
               return traced.contains(operand);
             }))
      *stuck = &op;
  }
  return traced;
}

llvm::MapVector<Value, Index> accy::traceForward(IndexSpace &space,
                                                 ArrayRef<Element> sources) {
  llvm::MapVector<Value, Index> traced = traceForward(space, sources[0]);
  for (const Element &source : sources.drop_front())
    for (auto &entry : traceForward(space, source))
      traced.insert(entry);
  return traced;
}

std::optional<Element> accy::findPart(IndexSpace &space,
                                      const Element &element) {
  auto concatenate = element.tensor.getDefiningOp<ConcatenateOp>();
  if (!concatenate)
    return std::nullopt;
  Indices coordinates =
      space.delinearize(element.position, getSizes(concatenate));
  Index &along = coordinates[concatenate.getDimension()];
  for (Value part : concatenate.getInputs()) {
    int64_t size = getSizes(part)[concatenate.getDimension()];
    if (auto [low, high] = space.getRange(along); low >= 0 && high < size)
      return Element{part, space.linearize(coordinates, getSizes(part))};
    along = along - size;
  }
  return std::nullopt;
}

/// The elements of the tensor that are touched through this use.
static int64_t countTouched(OpOperand &use, int depth) {
  constexpr int kMostDepth = 6;
  Operation *op = use.getOwner();
  int64_t whole = countElements(use.get());
  if (use.getOperandNumber() == 0 && isa<GatherOp, DynamicSliceOp>(op))
    return countElements(op->getResult(0));
  if (isa<SliceOp>(op))
    whole = countElements(op->getResult(0));
  if (use.getOperandNumber() == 0 && isa<DynamicUpdateSliceOp, ScatterOp>(op) &&
      llvm::all_of(op->getUsers(), llvm::IsaPred<YieldOp>))
    return countElements(
        op->getOperand(isa<ScatterOp>(op) ? op->getNumOperands() - 1 : 1));
  if (!isTransparent(op) || depth == kMostDepth)
    return whole;
  int64_t count = 0;
  for (OpOperand &next : op->getUses())
    if ((count += countTouched(next, depth + 1)) >= whole)
      return whole;
  return count;
}

int64_t accy::countMovedBytes(Value tensor) {
  int64_t count = tensor.use_empty() ? countElements(tensor) : 0;
  for (OpOperand &use : tensor.getUses())
    count = std::min(count + countTouched(use, 0), countElements(tensor));
  return count * getElementBytes(tensor.getType());
}

int64_t accy::getMemoryDistance(Value tensor, int64_t first, int64_t second) {
  IndexSpace space;
  auto findLargestSource = [&](int64_t position) {
    Read largest{{tensor, position}};
    int64_t bytes = 0;
    forEachRead(space, {tensor, position}, [&](const Read &read) {
      if (isa<BlockArgument>(read.tensor) && read.isExact &&
          countBytes(read.tensor) > bytes)
        std::tie(largest, bytes) = std::pair(read, countBytes(read.tensor));
      return true;
    });
    return largest.position.getConstant();
  };
  int64_t distance =
      std::abs(findLargestSource(second) - findLargestSource(first));
  return distance == 0 ? INT64_MAX : distance;
}

int64_t accy::getAlignedWidth(
    IndexSpace &space, std::array<int64_t, 2> shape, int dimension,
    int64_t most, function_ref<Index(const Index &, const Index &)> getOffset) {
  auto isAligned = [&](int64_t width) {
    Index along = space.addPosition(shape[dimension] / width) * width;
    Index across = space.addPosition(shape[1 - dimension]);
    auto offsetOf = [&](int64_t lane) {
      return dimension == 0 ? getOffset(along + lane, across)
                            : getOffset(across, along + lane);
    };
    Index first = offsetOf(0);
    return first.isMultipleOf(width) &&
           llvm::all_of(llvm::seq<int64_t>(1, width), [&](int64_t lane) {
             return offsetOf(lane) == first + lane;
           });
  };
  int64_t width = most;
  while (width > 1 && (shape[dimension] % width != 0 || !isAligned(width)))
    width /= 2;
  return width;
}

int64_t accy::getUniformWidth(
    IndexSpace &space, std::array<int64_t, 2> shape, int dimension,
    int64_t most, function_ref<Index(const Index &, const Index &)> getIndex) {
  return getAlignedWidth(space, shape, dimension, most,
                         [&](const Index &row, const Index &column) {
                           return getIndex(row, column) * most +
                                  (dimension == 0 ? row : column);
                         });
}

int64_t accy::getExtent(Value tensor, ArrayRef<int64_t> dimensions) {
  int64_t extent = 1;
  for (int64_t dimension : dimensions)
    extent *= getSizes(tensor)[dimension];
  return extent;
}

Index accy::joinAxes(IndexSpace &space, ArrayRef<int64_t> sizes,
                     ArrayRef<Axis> axes) {
  Indices coordinates(sizes.size());
  for (const Axis &axis : axes) {
    auto extents = llvm::map_to_vector(
        axis.dimensions, [&](int64_t dimension) { return sizes[dimension]; });
    for (auto [dimension, coordinate] : llvm::zip_equal(
             axis.dimensions, space.delinearize(axis.position, extents)))
      coordinates[dimension] = coordinate;
  }
  return space.linearize(coordinates, sizes);
}

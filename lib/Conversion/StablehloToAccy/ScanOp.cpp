//===- ScanOp.cpp - Imports chlo.scan -------------------------------------===//
//
// Its body takes a slice of each input and the carries, and gives a slice of
// each output and the next carries.
//
//===----------------------------------------------------------------------===//

#include "Accy/Conversion/Importing.h"
#include "SourceOp.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace accy;
using namespace accy::stablehlo;

namespace {
struct Scan {
  SizeTracker *sizes;
  /// The outputs are the source's, and give only their elements' types.
  ValueRange inputs, inits, outputs;
  int64_t dimension = 0;
  Size length;
  SmallVector<Sizes> outputShapes;
  bool isReverse = false;
  OwnedRegion body;

  Sizes getSlice(Value whole) const {
    Sizes shape = sizes->get(whole);
    shape.erase(shape.begin() + dimension);
    return shape;
  }
  /// Of a slice that keeps its dimension.
  Sizes getWindow(Value whole) const {
    Sizes shape = sizes->get(whole);
    shape[dimension] = 1;
    return shape;
  }
  /// What the body takes, for the inputs, or gives, for the outputs.
  SmallVector<Type> getBodyTypes(ValueRange wholes) const {
    SmallVector<Type> types;
    for (Value whole : wholes)
      types.push_back(
          RankedTensorType::Builder(getTensorType(whole)).dropDim(dimension));
    llvm::append_range(types, inits.getTypes());
    return types;
  }
};
} // namespace

static bool isSet(const SourceOp &source, StringRef flag) {
  return source.getAttribute(flag) == source.builder.getBoolAttr(true);
}

/// Whether each of the types is the declared one, but for its `?`.
static bool fit(TypeRange types, TypeRange declared) {
  return std::ranges::equal(
      llvm::to_vector(types), llvm::to_vector(declared),
      [](Type type, Type wanted) {
        return getElementTypeOrSelf(type) == getElementTypeOrSelf(wanted) &&
               succeeded(verifyCompatibleShape(type, wanted));
      });
}

static LogicalResult readLength(const SourceOp &source, Scan &scan) {
  std::optional<Size> length;
  if (auto given = hlo::readInteger(source.getAttribute("scan_dim_size"));
      given && ShapedType::isStatic(*given))
    length = *given;
  for (auto [number, whole] : llvm::enumerate(
           llvm::to_vector(llvm::concat<Value>(scan.inputs, scan.outputs)))) {
    RankedTensorType type = getTensorType(whole);
    if (scan.dimension < 0 || scan.dimension >= type.getRank())
      return source.error()
             << "dimension " << scan.dimension << " is not one of " << type;
    if (type.isDynamicDim(scan.dimension))
      continue;
    Size own = number < scan.inputs.size()
                   ? source.sizes.get(whole)[scan.dimension]
                   : type.getDimSize(scan.dimension);
    if (!length)
      length = own;
    if (failed(source.sizes.tie(source.op->getLoc(), *length, own)))
      return failure();
    if (length->getTypical() != own.getTypical())
      return source.error()
             << "needs inputs and outputs of length " << length->str();
  }
  if (!length || length->getTypical() < 0)
    return source.error() << "needs an input, an output or a 'scan_dim_size'";
  scan.length = *length;
  return success();
}

static LogicalResult readBody(const SourceOp &source, Scan &scan) {
  SmallVector<Sizes> arguments;
  for (Value input : scan.inputs)
    arguments.push_back(scan.getSlice(input));
  for (Value init : scan.inits)
    arguments.push_back(source.sizes.get(init));
  scan.body = source.importRegion(0, RegionRole::Body, arguments);
  if (!scan.body)
    return failure();
  SmallVector<Type> takes = scan.getBodyTypes(scan.inputs),
                    gives = scan.getBodyTypes(scan.outputs);
  ValueRange given = scan.body->front().back().getOperands();
  if (!llvm::equal(scan.body->getArgumentTypes(), takes) ||
      !fit(given.getTypes(), gives))
    return source.error() << "needs a body from (" << takes << ") to (" << gives
                          << ")";
  for (Value slice : given.take_front(scan.outputs.size())) {
    Sizes &shape = scan.outputShapes.emplace_back(source.sizes.get(slice));
    shape.insert(shape.begin() + scan.dimension, scan.length);
    if (failed(checkTensorType(source.op->getLoc(),
                               getTensorType(slice).clone(getTypicals(shape)))))
      return failure();
  }
  return success();
}

static FailureOr<Scan> readScan(const SourceOp &source) {
  auto segments = dyn_cast_if_present<DenseI32ArrayAttr>(
      source.getAttribute("operandSegmentSizes"));
  size_t carries = segments && segments.size() == 2 ? segments[1] : SIZE_MAX;
  ValueRange operands = source.operands, results = source.op->getResults();
  if (carries > std::min(operands.size(), results.size()) ||
      !fit(operands.take_back(carries).getTypes(),
           results.take_back(carries).getTypes()))
    return source.error() << "must end its results with its initial values' "
                             "types";
  FailureOr<int64_t> dimension = source.getInteger("dimension");
  if (failed(dimension))
    return failure();

  Scan scan{&source.sizes};
  scan.inputs = operands.drop_back(carries);
  scan.inits = operands.take_back(carries);
  scan.outputs = results.drop_back(carries);
  scan.dimension = *dimension;
  scan.isReverse = isSet(source, "is_reverse");
  if (failed(readLength(source, scan)) || failed(readBody(source, scan)))
    return failure();
  return scan;
}

/// Whether the body merges an element into a carry of its type, for each
/// input, and outputs the carries.
static bool outputsItsCarries(const Scan &scan) {
  size_t count = scan.inits.size();
  ValueRange given = scan.body->front().back().getOperands();
  return scan.inputs.size() == count &&
         fit(scan.inputs.getTypes(), scan.outputs.getTypes()) &&
         llvm::all_equal(llvm::map_to_vector(
             scan.inputs, [&](Value v) { return scan.sizes->get(v); })) &&
         llvm::equal(given.take_front(count), given.take_back(count));
}

/// The body on scalars, with the carries first. Null unless it is elementwise
/// and captures only splats.
static OwnedRegion makeCombiner(const SourceOp &source, const Scan &scan) {
  auto getScalarType = [](Value value) {
    return getTensorType(value).clone(ArrayRef<int64_t>());
  };
  auto combiner = std::make_unique<Region>();
  OpBuilder inside(source.builder.getContext());
  Block *block = inside.createBlock(combiner.get());
  TensorBuilder b(inside, source.op->getLoc());
  IRMapping scalars;
  size_t count = scan.inits.size();
  for (size_t i : llvm::seq(2 * count)) {
    Value slice = scan.body->getArgument((i + count) % (2 * count));
    scalars.map(slice,
                block->addArgument(getScalarType(slice), slice.getLoc()));
  }
  for (Operation &op : scan.body->front()) {
    if (isa<ConstantOp>(op))
      continue;
    Values operands;
    for (Value operand : op.getOperands()) {
      if (Attribute element = getSplatElement(operand))
        scalars.map(operand, b.splat(getScalarType(operand), element));
      if (!operands.emplace_back(scalars.lookupOrNull(operand)))
        return nullptr;
    }
    if (isa<YieldOp>(op))
      YieldOp::create(inside, op.getLoc(), ArrayRef(operands).take_back(count));
    else if (isa<ElementwiseOpInterface>(op))
      scalars.map(op.getResult(0), b.cloneElementwise(&op, operands));
    else if (isa<BroadcastInDimOp>(op) &&
             getTensorType(op.getOperand(0)).getRank() == 0)
      scalars.map(op.getResult(0), operands.front());
    else
      return nullptr;
  }
  return combiner;
}

static Values getStarts(TensorBuilder b, const Scan &scan, Value whole,
                        Value position) {
  Values starts(getTensorType(whole).getRank(), b.integerLike(position, 0));
  starts[scan.dimension] = position;
  return starts;
}

static Value takeSlice(const SizedBuilder &b, const Scan &scan, Value whole,
                       Value position) {
  Value window = b.dynamicSlice(whole, getStarts(b, scan, whole, position),
                                scan.getWindow(whole));
  return b.reshape(window, scan.getSlice(whole));
}

static Value makePosition(const SourceOp &source, const Size &position) {
  return source.sized().size(position, source.builder.getI64Type());
}

static Imported createScan(const SourceOp &source, const Scan &scan,
                           OwnedRegion combiner) {
  NamedAttrList attributes;
  attributes.set("dimension", source.builder.getI64IntegerAttr(scan.dimension));
  if (scan.isReverse)
    attributes.set("reverse", source.builder.getUnitAttr());
  Imported scanned =
      source.createAs(scan.inputs.getTypes(), ScanOp::getOperationName(),
                      scan.inputs, attributes, combiner);
  if (failed(scanned))
    return failure();

  // The combiner is associative, so the initial values may join last.
  SizedBuilder b = source.sized();
  RankedTensorType type = getTensorType(scan.inputs.front());
  Integers others = llvm::to_vector(llvm::seq(type.getRank()));
  others.erase(others.begin() + scan.dimension);
  Values inits = llvm::map_to_vector(scan.inits, [&](Value init) {
    return b.broadcast(init, source.sizes.get(scan.inputs.front()), others);
  });
  Values results = b.combine(scanned->front().getDefiningOp<ScanOp>().getBody(),
                             inits, *scanned);
  Value last = makePosition(source, scan.isReverse ? 0 : scan.length - 1);
  for (size_t i : llvm::seq(inits.size())) {
    source.sizes.claim(results[i], scan.outputShapes[i]);
    results.push_back(takeSlice(b, scan, results[i], last));
  }
  return results;
}

static Values makeBlankOutputs(const SourceOp &source, const Scan &scan) {
  Values blanks;
  for (auto [output, shape] : llvm::zip_equal(scan.outputs, scan.outputShapes))
    blanks.push_back(source.sized().fill(
        shape, source.builder.getZeroAttr(getElementTypeOrSelf(output))));
  return blanks;
}

/// Makes the body that of a loop which carries the position and the outputs
/// before the scan's own carries.
static void convertToTrip(const SourceOp &source, const Scan &scan,
                          ValueRange leading) {
  Block &block = scan.body->front();
  size_t count = scan.inputs.size();
  for (auto [i, value] : llvm::enumerate(leading))
    source.sizes.set(
        block.insertArgument(count + i, value.getType(), source.op->getLoc()),
        source.sizes.get(value));
  Value position = block.getArgument(count);

  OpBuilder::InsertionGuard guard(source.builder);
  SizedBuilder b = source.sized();
  source.builder.setInsertionPointToStart(&block);
  for (auto [slice, input] : llvm::zip(block.getArguments(), scan.inputs))
    slice.replaceAllUsesWith(takeSlice(b, scan, input, position));
  block.eraseArguments(0, count);

  Operation &yield = block.back();
  source.builder.setInsertionPoint(&yield);
  for (unsigned i : llvm::seq(scan.outputs.size())) {
    Value output = block.getArgument(1 + i);
    Value window = b.reshape(yield.getOperand(i), scan.getWindow(output));
    yield.setOperand(
        i, b.make<DynamicUpdateSliceOp>(output, window,
                                        getStarts(b, scan, output, position)));
  }
  Value step = makePosition(source, scan.isReverse ? -1 : 1);
  yield.insertOperands(0, b.make<AddOp>(position, step));
}

/// A condition for a loop that carries the position first.
static void fillCondition(const SourceOp &source, const Scan &scan,
                          Region &condition, size_t inputs) {
  OpBuilder::InsertionGuard guard(source.builder);
  Block *block = source.builder.createBlock(&condition);
  for (BlockArgument argument : scan.body->getArguments())
    block->addArgument(argument.getType(), argument.getLoc());
  Value goesOn = source.tensors().make<CompareOp>(
      block->getArgument(inputs),
      makePosition(source, scan.isReverse ? -1 : scan.length),
      ComparisonDirection::NE);
  YieldOp::create(source.builder, source.op->getLoc(), goesOn);
}

static Imported createLoop(const SourceOp &source, Scan scan) {
  Values carried{makePosition(source, scan.isReverse ? scan.length - 1 : 0)};
  carried.append(makeBlankOutputs(source, scan));
  convertToTrip(source, scan, carried);
  llvm::append_range(carried, scan.inits);

  Values operands = isolateRegions(scan.body, source.sizes);
  NamedAttrList attributes;
  attributes.set(LoopOp::getOperandSegmentSizeAttr(),
                 source.builder.getDenseI32ArrayAttr(
                     {static_cast<int32_t>(operands.size()),
                      static_cast<int32_t>(carried.size())}));
  auto condition = std::make_unique<Region>();
  if (scan.length.isConstant())
    attributes.set("count",
                   source.builder.getI64IntegerAttr(scan.length.getConstant()));
  else
    fillCondition(source, scan, *condition, operands.size());
  operands.append(carried);
  OwnedRegion regions[] = {std::move(condition), std::move(scan.body)};
  Imported results = source.createAs(ValueRange(carried).getTypes(),
                                     LoopOp::getOperationName(), operands,
                                     attributes, regions);
  if (succeeded(results))
    results->erase(results->begin());
  return results;
}

static Imported importScan(SourceOp &source) {
  FailureOr<Scan> scan = readScan(source);
  if (failed(scan))
    return failure();
  if (scan->length == 0 || source.op->getNumResults() == 0) {
    Values results = makeBlankOutputs(source, *scan);
    llvm::append_range(results, scan->inits);
    return results;
  }
  if (isSet(source, "is_associative") && outputsItsCarries(*scan))
    if (OwnedRegion combiner = makeCombiner(source, *scan))
      return createScan(source, *scan, std::move(combiner));
  return createLoop(source, std::move(*scan));
}

void accy::stablehlo::addScanConverters(Converters &converters) {
  converters["chlo.scan"] = importScan;
}

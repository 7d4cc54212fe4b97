//===- TileEmitter.cpp - Connects a work's tensors to tiles ---------------===//

#include "TileEmitter.h"
#include "Accy/Support/AttributeNames.h"

#include "OperandPath.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/Support/SaveAndRestore.h"

#include <numeric>

using namespace mlir;
using namespace accy;

/// Each lane of a quad then has 8 neighbours in a row: 16 bytes of 16-bit data.
static constexpr int64_t kWarpColumns = 32, kMostNeighbours = 8;

Multiplier::Multiplier(Kernel &kernel, const Product &product,
                       const DotTypes &types, Point shape, int64_t warpsN)
    : Multiplier(kernel, types, shape, warpsN) {
  this->product = product;
  result = getElementTypeOrSelf(product.op->getResult(0));
}

Multiplier::Multiplier(Kernel &kernel, const DotTypes &types, Point shape,
                       int64_t warpsN)
    : types(types), result(types.sums), shape(shape) {
  MLIRContext *context = kernel.builder.getContext();
  Point warps{kernel.schedule.threads / kWarpSize / warpsN, warpsN};
  layouts =
      types.usesTensorCores()
          ? tile::getTensorCoreLayouts(
                context, warps, std::gcd(shape.column / warpsN, kWarpColumns),
                types.getBytes())
          : tile::getFmaLayouts(context, warps, types.getBytes());
}

RankedTensorType Multiplier::getSumsType() const {
  return tile::getTileType(shape, types.sums, layouts.sums);
}

RankedTensorType Multiplier::getLeftType(int64_t depth) const {
  return tile::getTileType({shape.row, depth}, getScalarType(types.left),
                           layouts.lhs);
}

RankedTensorType Multiplier::getRightType(int64_t depth) const {
  return tile::getTileType({depth, shape.column}, getScalarType(types.right),
                           layouts.rhs);
}

int64_t Multiplier::getStep(int64_t depth) const {
  return types.promotes ? std::gcd(depth, kPromotionDepth)
                        : layouts.lhs.getAtomShape().column;
}

void TileEmitter::fillRegion(Operation *op, std::optional<Point> bounds,
                             TypeRange elements, MapBody body) {
  OpBuilder::InsertionGuard guard(builder);
  SmallVector<Type> types(bounds ? 2 : 0, builder.getIndexType());
  llvm::append_range(types, elements);
  Block *block =
      builder.createBlock(&op->getRegion(0), {}, types,
                          SmallVector<Location>(types.size(), op->getLoc()));
  Place place;
  if (bounds)
    place = {builder.assume(block->getArgument(0), {0, bounds->row - 1}),
             builder.assume(block->getArgument(1), {0, bounds->column - 1})};
  Values results =
      body(place, block->getArguments().take_back(elements.size()));
  tile::YieldOp::create(builder, results);
}

Value TileEmitter::createView(
    Value buffer, Point shape,
    function_ref<Index(const Index &, const Index &)> locate,
    const OperandPath::Guards &guards, const tile::Axes &axes) {
  MLIRContext *context = builder.getContext();
  Index row = builder.space.addPosition(shape.row),
        column = builder.space.addPosition(shape.column);
  SetVector<Value> symbols;
  auto convert = [&](const Index &index) {
    return builder.space.toAffine(index, context, [&](unsigned atom) {
      Index variable({atom, 1});
      if (variable == row || variable == column)
        return getAffineDimExpr(variable == row ? 0 : 1, context);
      Value symbol = builder.materialize(variable);
      symbols.insert(symbol);
      return getAffineSymbolExpr(llvm::find(symbols, symbol) - symbols.begin(),
                                 context);
    });
  };
  SmallVector<AffineExpr> results{convert(locate(row, column))};
  SmallVector<int64_t> extents;
  auto holds = [&](const auto &guard) {
    auto [low, high] = builder.space.getRange(guard.coordinate);
    return low >= 0 && high < guard.extent;
  };
  // In a buffer that follows the sizes, some also give its coordinates.
  bool keepsAll =
      !builder.getCoverage(buffer).isPrefix() && !llvm::all_of(guards, holds);
  for (const auto &guard : guards) {
    if (holds(guard) && !keepsAll)
      continue;
    results.push_back(convert(guard.coordinate));
    extents.push_back(guard.extent);
  }
  auto type =
      tile::MatrixType::get(context, shape, getElementTypeOrSelf(buffer), {});
  auto view = tile::ViewOp::create(
      builder, type, buffer,
      AffineMap::get(2, symbols.size(), results, context),
      symbols.getArrayRef(),
      extents.empty() ? nullptr : builder.getDenseI64ArrayAttr(extents));
  setCoverages(view, kCoveragesAttrName,
               {axes[0].isWhole() ? shape.row : axes[0],
                axes[1].isWhole() ? shape.column : axes[1]});
  return view;
}

Place TileEmitter::expand(const tile::Axes &axes, const Place &place) {
  // A region is built for any one element. Clamped by whole vectors, neighbours
  // stay so wherever it is inlined, and share their loads.
  auto expandAxis = [&](const Coverage &axis, const Index &dense) {
    if (axis.isWhole())
      return dense;
    int64_t width = std::gcd(axis.getAlignment(), kMostNeighbours);
    return builder.expand(axis, builder.space.floorDiv(dense, width) * width) +
           builder.space.mod(dense, width);
  };
  Index row = expandAxis(axes[0], place.row);
  return {row, expandAxis(axes[1], place.column)};
}

Value TileEmitter::emitOperandElement(const Multiplier &multiplier, bool left,
                                      const Element &element) {
  const DotTypes &types = multiplier.types;
  Value scalar = kernel.elements.emit(element.tensor, element.position)[0];
  Type type = getElementTypeOrSelf(element.tensor);
  Type result = multiplier.result;
  if (result.isInteger() && !types.usesTensorCores())
    scalar = buildScalarConvert(builder, builder.getLoc(), scalar,
                                std::exchange(type, result), result);
  return buildScalarConvert(builder, builder.getLoc(), scalar, type,
                            left ? types.left : types.right);
}

/// The matrix of the input's own elements that `path` leads to.
Value TileEmitter::createSource(const OperandPath &path, Point shape,
                                Locator locate, const tile::Axes &axes) {
  IndexSpace &space = builder.space;
  Value buffer = kernel.elements.getBuffer(path.source);
  OperandPath::Guards guards;
  auto getOffset = [&](const Index &row, const Index &column) {
    return path.follow(
        space, locate, row, column,
        [&](const Element &start, Interval range) {
          return kernel.elements.emitIndex(start.tensor, start.position, range);
        },
        &guards);
  };
  if (!path.lookedUp)
    return createView(buffer, shape / path.packing, getOffset, guards, axes);

  // The view has a line wherever one may start, which only the region's index
  // shows. So the op that takes both is built last.
  int across = *path.lookedUp;
  auto getOffsetIn = [&](const Index &line, const Index &along) {
    return across == 0 ? getOffset(line, along) : getOffset(along, line);
  };
  auto type = tile::MatrixType::get(builder.getContext(), shape,
                                    getElementTypeOrSelf(buffer), {});
  auto lookup = tile::LookupOp::create(builder, type, buffer, across);
  Block *body = builder.createBlock(&lookup.getBody(), {},
                                    builder.getIndexType(), lookup.getLoc());
  Index line =
      builder.expand(axes[across], builder.assume(body->getArgument(0),
                                                  {0, shape[across] - 1}));
  Index start = getOffsetIn(line, 0);
  int64_t pitch = std::max<int64_t>(start.getStride(), 1);
  Index number = space.floorDiv(start, pitch);
  Index along = space.addPosition(shape[1 - across]);
  Index inLine = getOffsetIn(line, along) - number * pitch;
  tile::YieldOp::create(builder, builder.materialize(number));

  builder.setInsertionPoint(lookup);
  tile::Axes inner = axes;
  inner[across] = {};
  lookup.getSourceMutable().set(createView(
      buffer,
      Point::along(across, space.getRange(number).high + 1, shape[1 - across]),
      [&](const Index &row, const Index &column) {
        Place place{row, column};
        return place[across] * pitch +
               space.substitute(inLine, along, place[1 - across]);
      },
      {}, inner));
  builder.setInsertionPointAfter(lookup);
  return lookup;
}

Value TileEmitter::limit(Value matrix, int dimension, const Index &begin,
                         const Index &end) {
  Value low = builder.materialize(begin), high = builder.materialize(end);
  // A loop stages only the matrices that are there before it.
  OpBuilder::InsertionGuard guard(builder);
  while (llvm::none_of(ValueRange{matrix, low, high}, [&](Value operand) {
    return operand.getParentBlock() == builder.getInsertionBlock();
  }))
    builder.setInsertionPoint(builder.getInsertionBlock()->getParentOp());
  return tile::LimitOp::create(builder, matrix.getType(), matrix, dimension,
                               low, high);
}

/// The warps that hold copies of an operand, and their share of the other one.
static RowSplit getReaders(const Multiplier &multiplier, bool left) {
  LayoutAttr layout = left ? multiplier.layouts.lhs : multiplier.layouts.rhs;
  int64_t warps = int64_t{1} << llvm::count(layout.getWarps(), Point{});
  return {warps, multiplier.shape[left ? 1 : 0] / warps};
}

Value TileEmitter::getOperand(const Multiplier &multiplier, bool left,
                              Point shape, Locator locate,
                              const tile::Axes &axes) {
  int contracted = left ? 1 : 0;
  Size depth = axes[contracted].count();
  Type type = left ? multiplier.types.left : multiplier.types.right;
  auto matrixType = tile::MatrixType::get(builder.getContext(), shape,
                                          getScalarType(type), {});
  auto emitInside = [&](const Place &dense) {
    Place place = expand(axes, dense);
    return Values{
        emitOperandElement(multiplier, left, locate(place.row, place.column))};
  };
  auto emitElement = [&](const Place &dense) {
    auto emit = std::bind_front(emitInside, dense);
    if (axes[contracted].isWhole())
      return emit();
    // A ring loads its first chunks even if there is no trip.
    Value zero = builder.getZero(getScalarType(type));
    Value element = builder.ifThenElse(builder.isBelow(0, depth), emit,
                                       [&] { return Values{zero}; })[0];
    return Values{builder.select(builder.isBelow(dense[contracted], depth),
                                 element, zero)};
  };
  std::optional<OperandPath> path = OperandPath::find(
      builder.space, shape, contracted, locate, type,
      left && kernel.schedule.swap ? getBaseArch() : getArch(kernel.schedule),
      getReaders(multiplier, left), multiplier.unpacks);
  // A size may end within a word.
  if (path && ((path->packing.row > 1 && !axes[0].isWhole()) ||
               (path->packing.column > 1 && !axes[1].isWhole())))
    path.reset();
  if (path && !multiplier.result.isInteger(1)) {
    Value source = createSource(*path, shape, locate, axes);
    if (path->lookedUp == contracted && !axes[contracted].isWhole())
      source = limit(source, contracted, 0, builder.getSize(depth));
    if (!path->widens)
      return source;
    auto apply = tile::ApplyOp::create(builder, matrixType, source);
    fillRegion(
        apply, shape, apply.getSource().getType().getElementType(),
        [&](const Place &place, ValueRange stored) {
          kernel.elements.bindEverywhere(
              path->source,
              kernel.elements.fromStored(
                  stored[0], getScalarType(path->source.getType())));
          llvm::SaveAndRestore selects(kernel.elements.avoidsBranches, true);
          return path->keepsZero() ? emitInside(place) : emitElement(place);
        });
    return apply;
  }

  Element first = locate(0, 0);
  auto getDistance = [&](int dimension) {
    if (shape[dimension] == 1)
      return INT64_MAX;
    Index step = locate(1 - dimension, dimension).position - first.position;
    return step.isConstant() && step.getConstant() > 0
               ? getMemoryDistance(first.tensor, 0, step.getConstant())
               : INT64_MAX;
  };
  auto matrix = tile::GenerateOp::create(
      builder, matrixType, getDistance(0) < getDistance(1) ? 0 : 1);
  fillRegion(matrix, shape, {}, [&](const Place &place, ValueRange) {
    return emitElement(place);
  });
  return matrix;
}

Value TileEmitter::splat(RankedTensorType type, TypedAttr element) {
  return arith::ConstantOp::create(builder,
                                   DenseElementsAttr::get(type, element));
}

Value TileEmitter::getZeros(const Multiplier &multiplier) {
  return splat(multiplier.getSumsType(),
               builder.getZeroAttr(multiplier.types.sums));
}

Value TileEmitter::load(Type type, Value matrix, const Place &origin) {
  Value row = builder.materialize(origin.row);
  return tile::LoadOp::create(builder, type, matrix, row,
                              builder.materialize(origin.column));
}

void TileEmitter::store(Value value, Value matrix, const Place &origin) {
  Value row = builder.materialize(origin.row);
  tile::StoreOp::create(builder, value, matrix, row,
                        builder.materialize(origin.column));
}

Value TileEmitter::convert(Value value, LayoutAttr layout) {
  auto type = cast<RankedTensorType>(value.getType());
  if (type.getEncoding() == layout)
    return value;
  return tile::ConvertOp::create(builder, type.cloneWithEncoding(layout),
                                 value);
}

Value TileEmitter::multiply(const Multiplier &multiplier, Value left,
                            Value right, Value sums) {
  const DotTypes &types = multiplier.types;
  return tile::MmaOp::create(builder, left, right, sums,
                             types.left.isUnsignedInteger(),
                             types.right.isUnsignedInteger(), types.promotes);
}

Values TileEmitter::map(TypeRange results, const Place &origin, Point bounds,
                        ValueRange inputs, TypedAttr padding, MapBody body) {
  Value row = builder.materialize(origin.row),
        column = builder.materialize(origin.column);
  auto op = tile::MapOp::create(
      builder, results, row, column, inputs,
      builder.getDenseI64ArrayAttr({bounds.row, bounds.column}), padding);
  fillRegion(
      op, bounds,
      llvm::map_to_vector(
          inputs, [](Value input) { return getElementTypeOrSelf(input); }),
      body);
  return op.getResults();
}

Value TileEmitter::map(Type result, ValueRange inputs,
                       function_ref<Value(ValueRange)> body) {
  return map(result, {}, tile::getShape(result), inputs, {},
             [&](const Place &, ValueRange elements) {
               return Values{body(elements)};
             })[0];
}

Value TileEmitter::reduce(Value input,
                          function_ref<Value(Value, Value)> combine,
                          bool partial) {
  Type type = input.getType(), element = getElementTypeOrSelf(type);
  auto op = tile::ReduceOp::create(
      builder, tile::ReduceOp::getResultType(type, partial), input, partial);
  fillRegion(op, std::nullopt, {element, element},
             [&](const Place &, ValueRange operands) {
               return Values{combine(operands[0], operands[1])};
             });
  return op;
}

/// ptxas starts all the loads of a piece at once, each with an address of its
/// own.
static void shrinkPiece(tile::Transfer &transfer, Value source,
                        int64_t threads) {
  constexpr int64_t kMostLoads = 64;
  while (auto limit = source.getDefiningOp<tile::LimitOp>())
    source = limit.getSource();
  int64_t loads = source.getDefiningOp<tile::ApplyOp>() ? 1 : 0;
  source.getDefiningOp()->walk([&](memref::LoadOp) { ++loads; });
  tile::SwizzleAttr swizzle = transfer.destination.getSwizzle();
  int major = 1 - swizzle.getMinor();
  int64_t least = std::max(swizzle.getAtomShape()[major],
                           transfer.registers.getAtomShape()[major]);
  Point &piece = transfer.piece;
  while (piece.row * piece.column * loads > kMostLoads * threads &&
         piece[major] % (2 * least) == 0)
    piece = Point::along(major, piece[major] / 2, piece[1 - major]);
}

Value TileEmitter::copyToShared(const Multiplier &multiplier, Value source,
                                const Place &origin, int64_t depth) {
  auto transfer = tile::Transfer::plan(
      builder, source, origin, {multiplier.shape.row, depth},
      multiplier.layouts.lhs, 1, kernel.schedule.threads);
  if (transfer.registers)
    shrinkPiece(transfer, source, kernel.schedule.threads);
  Value shared =
      tile::AllocOp::create(builder, transfer.destination, IntegerAttr());
  transfer.build(builder, source, origin, shared);
  return shared;
}

/// The steps through a held operand, of which the last may be shorter. ptxas
/// overlaps the promoted sums of mma.sync until it spills, so they are few.
static int64_t getHeldStep(const Kernel &kernel, const Multiplier &multiplier,
                           int64_t depth) {
  return multiplier.types.promotes && !kernel.schedule.warpgroups &&
                 depth > kPromotionDepth &&
                 llvm::isPowerOf2_64(depth % kPromotionDepth)
             ? kPromotionDepth
             : multiplier.getStep(depth);
}

HeldOperand TileEmitter::hold(const Multiplier &multiplier, Value matrix) {
  HeldOperand held{matrix};
  int64_t depth = tile::getShape(matrix.getType()).column,
          step = getHeldStep(kernel, multiplier, depth);
  for (int64_t k = 0; kernel.schedule.residentA && k < depth; k += step)
    held.resident.push_back(load(
        multiplier.getLeftType(std::min(step, depth - k)), matrix, {0, k}));
  return held;
}

Values TileEmitter::multiplyHeld(ArrayRef<Multiplier> multipliers,
                                 const HeldOperand &left, ValueRange rights,
                                 const Index &column) {
  int64_t depth = tile::getShape(left.matrix.getType()).column;
  int64_t step = getHeldStep(kernel, multipliers[0], depth);
  auto multiplyStep = [&](Value operand, const Index &number, ValueRange sums) {
    int64_t length = tile::getShape(operand.getType()).column;
    Values next;
    for (auto [multiplier, right, sum] :
         llvm::zip_equal(multipliers, rights, sums))
      next.push_back(multiply(
          multiplier, operand,
          load(multiplier.getRightType(length), right, {number * step, column}),
          sum));
    return next;
  };
  auto loadStep = [&](int64_t length, const Index &number, ValueRange sums) {
    return multiplyStep(load(multipliers[0].getLeftType(length), left.matrix,
                             {0, number * step}),
                        number, sums);
  };
  Values sums = llvm::map_to_vector(multipliers,
                                    [&](auto &each) { return getZeros(each); });
  for (auto [number, operand] : llvm::enumerate(left.resident))
    sums = multiplyStep(operand, static_cast<int64_t>(number), sums);
  if (left.resident.empty()) {
    sums =
        builder.forEach(0, depth / step, sums, std::bind_front(loadStep, step));
    if (depth % step != 0)
      sums = loadStep(depth % step, depth / step, sums);
  }
  for (Value &sum : sums)
    sum = tile::AwaitOp::create(builder, sum);
  return sums;
}

void TileEmitter::bindSum(const Multiplier &multiplier, Value sum) {
  bindElement(multiplier.product.op->getResult(0), sum);
}

void TileEmitter::bindElement(Value result, Value scalar) {
  kernel.elements.bindEverywhere(
      result,
      buildScalarConvert(builder, result.getLoc(), scalar, scalar.getType(),
                         getElementTypeOrSelf(result)));
}

void TileEmitter::storeOutputs(const Multiplier &multiplier, const Index &batch,
                               const Place &origin, Value sums) {
  const Product &product = multiplier.product;
  storeResult({product.rows, product.columns},
              [&](const Index &row, const Index &column) {
                return product.getResult(builder.space, batch, row, column);
              },
              origin, sums, {product.covered.rows, {}});
}

void TileEmitter::storeResult(Point bounds, Locator locate, const Place &origin,
                              Value elements, const tile::Axes &axes) {
  storeResults(
      bounds,
      [&](const Index &row, const Index &column) {
        return SmallVector<Element, 2>{locate(row, column)};
      },
      origin, {elements}, axes);
}

void TileEmitter::storeResults(
    Point bounds,
    function_ref<SmallVector<Element, 2>(const Index &, const Index &)> locate,
    const Place &origin, Values results, const tile::Axes &axes) {
  auto trace = [&](const Index &row, const Index &column) {
    return traceForward(builder.space, locate(row, column));
  };
  SmallVector<Element, 2> sources = locate(0, 0);
  auto reached = trace(0, 0);
  Values outputs, buffers, views;
  SmallVector<LayoutAttr> layouts;
  for (auto [number, output] :
       llvm::enumerate(kernel.work.getYieldedValues())) {
    if (!reached.contains(output))
      continue;
    outputs.push_back(output);
    buffers.push_back(kernel.elements.getOutputBuffer(number));
    views.push_back(createView(
        buffers.back(), bounds,
        [&, tensor = output](const Index &row, const Index &column) {
          return trace(row, column)[tensor];
        },
        {}, axes));
    auto view = views.back().getDefiningOp<tile::ViewOp>();
    int64_t width = tile::getAlignedWidth(builder, view, origin, 1);
    LayoutAttr layout = tile::getLayout(results[0].getType());
    // Pairs of words fill a sector already, and so many leave no registers for
    // the exchange.
    if (getElementBytes(getStoredType(output.getType())) == 4 &&
        tile::countRegisters(results[0].getType()) >= tile::kManySums)
      width = std::min<int64_t>(width, 2);
    // Rows that are not aligned are stored by elements, a row at a time.
    bool isOdd = width == 1 && bounds.column > kWarpColumns &&
                 tile::getMinorDimension(builder, view) == 1;
    layouts.push_back(isOdd ? tile::getCoalescedLayout(layout)
                            : tile::getWidenedLayout(
                                  layout, std::min(width, kMostNeighbours)));
  }
  if (outputs.empty())
    return;

  // Narrow results are cheaper to move than sums, but a residual is best read
  // in the layout of the stores.
  bool readsResidual = false;
  forEachRead(builder.space, {outputs[0], 0}, [&](const Read &read) {
    readsResidual |= isa<BlockArgument>(read.tensor) &&
                     countElements(read.tensor) >= countElements(outputs[0]);
    return true;
  });
  for (Value &result : results)
    result = readsResidual ? convert(result, layouts[0]) : result;
  auto types = llvm::map_to_vector(outputs, [&](Value output) -> Type {
    return cast<RankedTensorType>(results[0].getType())
        .clone(getStoredType(output.getType()));
  });
  Values tiles =
      map(types, origin, bounds, results, {},
          [&](const Place &place, ValueRange elements) {
            for (auto [source, element] : llvm::zip_equal(sources, elements))
              bindElement(source.tensor, element);
            auto [row, column] = expand(axes, place);
            auto positions = trace(row, column);
            Values stored;
            for (auto [output, buffer] : llvm::zip_equal(outputs, buffers))
              stored.push_back(kernel.elements.toStored(
                  kernel.elements.emit(output, positions[output])[0], buffer));
            return stored;
          });
  // Later outputs mostly follow from earlier ones and from more that is loaded,
  // which need not wait in registers if those go first.
  for (size_t number : llvm::reverse(llvm::seq(tiles.size())))
    store(convert(tiles[number], layouts[number]), views[number], origin);
}

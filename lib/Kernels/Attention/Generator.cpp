//===- Generator.cpp - What the kernels of attention share ----------------===//
//
// One loop takes the tiles that lie within all limits, and so need none of
// their comparisons. A second takes the *edges*: those on either side that a
// limit or the last position cuts. The rest are never visited.
//
//===----------------------------------------------------------------------===//

#include "Generator.h"

#include "Accy/Builders/TileLoops.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;
using namespace accy;
using llvm::divideCeilSigned;

/// So few rows wait for memory. A second loop would empty their ring, and save
/// only comparisons.
static constexpr int64_t kMostRowsOfOneLoop = 16;
/// About a third of an H100's L2.
static constexpr int64_t kSectionBytes = 16 << 20;

AttentionGenerator::AttentionGenerator(Kernel &kernel,
                                       const AttentionShape &shape,
                                       const Index &number)
    : kernel(kernel), builder(kernel.builder), shape(shape), view(shape.view),
      tiles(kernel), scorer(kernel,
                            DotTypes::choose(view.getElementType(),
                                             view.precision, kernel.target),
                            {kernel.schedule.tileM, kernel.schedule.tileN}),
      bounds{shape.countHeld(), shape.countStreamed()} {
  findHeldTile(number);
  visibility.emplace(shape, kernel.target.fastMath, builder.space, batch);
  range = visibility->emit(kernel, firstHeld, kernel.schedule.tileM);
  findTiles();
}

void accy::forEachHeldTile(Kernel &kernel, const AttentionShape &shape,
                           function_ref<void(const Index &)> body) {
  ThreadBuilder &builder = kernel.builder;
  if (!kernel.schedule.persistent)
    return body(builder.getBlock());
  builder.createLoop(
      builder.getBlock(),
      builder.getSize(shape.countCoveredTiles(kernel.schedule)), {},
      [&](const Index &number, ValueRange) {
        body(number);
        return Values();
      },
      builder.getBlockCount());
}

/// The heads whose streamed tensors fit L2 together. If a call decides their
/// number, the last section may have fewer.
static Size countSection(const AttentionShape &shape) {
  const AttentionView &view = shape.view;
  Size batches = shape.batches.count();
  Size headBytes = (shape.streamed.count() * (view.depth + view.valueDepth) *
                    getElementBytes(view.getElementType()))
                       .floorDiv(shape.batch / view.batch);
  Size most =
      Size(kSectionBytes).floorDiv(headBytes).max(1).min(batches.getBound());
  if (!batches.isConstant() || !most.isConstant())
    return most;
  int64_t section = most.getConstant();
  while (batches.getConstant() % section != 0)
    --section;
  return section;
}

/// Under a causal mask the last queries and the first keys take longest, so
/// they start first. Persistent blocks take their tiles in a fixed order, and
/// should each get as many long ones. So a *section* of heads, whose streamed
/// tensors share L2, is taken by length, and every other section in reverse.
void AttentionGenerator::findHeldTile(const Index &number) {
  const Schedule &schedule = kernel.schedule;
  IndexSpace &space = builder.space;
  Size count = shape.held.count().ceilDiv(schedule.tileM),
       batches = shape.batches.count();
  Size section = schedule.persistent ? countSection(shape) : 1,
       sections = batches.ceilDiv(section).max(1),
       parts = shape.countCoveredParts(schedule);
  Indices block =
      builder.delinearize(number, {sections, count, section, parts});
  if (Size last = (batches - 1).mod(section) + 1; last != section) {
    Index rest =
        builder.delinearize(number, {sections, count * section * parts})[1];
    Indices inLast = builder.delinearize(rest, {count, last, parts});
    Value isFull = builder.isBelow(block[0], sections - 1);
    for (auto [own, other] : llvm::zip(llvm::drop_begin(block), inLast))
      if (own != other)
        own = builder.analyze(builder.select(isFull, builder.materialize(own),
                                             builder.materialize(other)));
  }
  batch = builder.expand(shape.batches,
                         builder.multiply(block[0], section) + block[2]);
  part = block[3];
  auto reverse = [&](const Index &tile) {
    Index other = builder.getSize(count - 1) - tile;
    return count.isConstant() ? other : builder.max(other, 0);
  };
  Index tile = shape.holdsKeys() ? block[1] : reverse(block[1]);
  if (schedule.persistent && sections != 1) {
    // The last section ends with its shortest tiles.
    Value isReversed = builder.isLess(
        0, space.mod(block[0] + builder.getSize(sections) + 1, 2));
    tile = builder.analyze(builder.select(isReversed,
                                          builder.materialize(reverse(tile)),
                                          builder.materialize(tile)));
  }
  firstHeld = tile * schedule.tileM;
}

void AttentionGenerator::findTiles() {
  IndexSpace &space = builder.space;
  int64_t width = kernel.schedule.tileN;
  Size parts = shape.countCoveredParts(kernel.schedule);
  auto roundUp = [&](const Index &index, int64_t unit) {
    return space.floorDiv(index + unit - 1, unit);
  };
  Index begin = space.floorDiv(range.begin, width);
  Index end = builder.max(roundUp(range.end, width), begin);
  if (parts != 1) {
    // The parts share what is visible, however little of the cache that is.
    Index each;
    if (parts.isConstant())
      each = builder.max(roundUp(end - begin, parts.getConstant()), 0);
    else
      each = builder.delinearize(
          builder.max(end - begin + builder.getSize(parts) - 1, 0),
          {divideCeilSigned(bounds.column, width) + 1, parts})[0];
    Index skipped =
        each.isConstant()
            ? part * each.getConstant()
            : builder.analyze(builder.share<arith::MulIOp>(
                  builder.materialize(part), builder.materialize(each)));
    begin = builder.min(begin + builder.min(skipped, end), end);
    end = builder.min(begin + each, end);
  }
  auto clamp = [&](const Index &tile, const Index &least) {
    return builder.min(builder.max(tile, least), end);
  };
  visited = {begin, end, begin, begin};
  if (bounds.row > kMostRowsOfOneLoop && shape.goal != Goal::ScoresGrad) {
    if (range.wholeBegin != Index(0))
      visited.wholeBegin = clamp(roundUp(range.wholeBegin, width), begin);
    visited.wholeEnd =
        range.wholeEnd == Index(bounds.column) && bounds.column % width == 0
            ? end
            : clamp(space.floorDiv(range.wholeEnd, width), visited.wholeBegin);
  }
  if (visited.wholeBegin != visited.wholeEnd) {
    wholeBegin = visited.wholeBegin;
    wholeEnd =
        builder.min(visited.wholeEnd,
                    builder.getSize(shape.streamed.getEnd().floorDiv(width)));
  }
  // The first loop's ring starts before the held tiles arrive, and needs these.
  for (const Index &tile : {begin, end, wholeBegin, wholeEnd})
    builder.materialize(tile);
}

Element AttentionGenerator::locate(Value tensor, bool isOfKeys,
                                   const Index &place, const Index &column) {
  int64_t width = getSizes(tensor).back();
  return {tensor,
          isOfKeys
              ? shape.locateKey(builder.space, batch, place, column, width)
              : shape.locateRow(builder.space, batch, place, column, width)};
}

HeldOperand AttentionGenerator::hold(Value tensor) {
  int64_t depth = getSizes(tensor).back();
  Value source =
      tiles.getOperand(scorer, true, {bounds.row, depth},
                       [&](const Index &place, const Index &k) {
                         return locate(tensor, shape.holdsKeys(), place, k);
                       },
                       {shape.held, {}});
  int64_t padded = padDepth(depth, getArch(kernel.schedule));
  if (shape.holdsThroughRing(kernel.schedule))
    return {nullptr,
            {tiles.load(scorer.getLeftType(padded), source, {firstHeld, 0})}};
  return tiles.hold(scorer,
                    tiles.copyToShared(scorer, source, {firstHeld, 0}, padded));
}

Value AttentionGenerator::startProduct(const HeldOperand &held,
                                       const Streamed &matrix,
                                       const Trip &trip) {
  if (held.matrix) {
    Value awaited = tiles.multiplyHeld(scorer, held, trip.select(matrix),
                                       trip.origin.column)[0];
    return awaited.getDefiningOp<tile::AwaitOp>().getValue();
  }
  int64_t depth = tile::getShape(held.resident[0].getType()).column;
  Value zeros = tiles.getZeros(scorer);
  return tiles.multiply(scorer, held.resident[0],
                        tiles.load(scorer.getRightType(depth),
                                   trip.select(matrix),
                                   {0, trip.origin.column}),
                        zeros);
}

AttentionGenerator::Streamed AttentionGenerator::stream(Value tensor,
                                                        bool contractsDepth) {
  int64_t depth = getSizes(tensor).back();
  int along = contractsDepth ? 1 : 0;
  tile::Axes axes;
  axes[along] = {bounds.column, shape.streamed.getEnd()};
  Value matrix = tiles.getOperand(
      scorer, false, Point::along(along, bounds.column, depth),
      [&](const Index &row, const Index &column) {
        return contractsDepth ? locate(tensor, !shape.holdsKeys(), column, row)
                              : locate(tensor, !shape.holdsKeys(), row, column);
      },
      axes);
  // What lies past a cache's length may be NaN, which a weight of 0 would keep.
  // A limit costs warpgroups their TMA, so they have it only for such lengths.
  bool isLimited = !shape.holdsKeys() && visibility->hasLimits() &&
                   (!kernel.schedule.warpgroups || visibility->readsData());
  return {matrix, isLimited ? tiles.limit(matrix, along, range.begin, range.end)
                            : matrix};
}

Values
AttentionGenerator::runLoop(const Index &begin, const Index &end,
                            ValueRange running, size_t sums,
                            function_ref<Values(Index, ValueRange)> body) {
  if (builder.space.getRange(end - begin).high <= 0)
    return running;
  nextExchange = 0;
  Operation *loop = builder.createLoop(begin, end, running, body);
  tile::RingShape{kernel.schedule.stages, kernel.schedule.chunkBytes}.write(
      loop);
  Values results = loop->getResults();
  for (Value &sum : MutableArrayRef(results).take_back(sums))
    sum = tile::AwaitOp::create(builder, sum);
  return results;
}

Values AttentionGenerator::sweepWhole(const Index &begin, const Index &end,
                                      ValueRange running, size_t sums,
                                      TripBody body) {
  return runLoop(
      begin, end, running, sums, [&](const Index &tile, ValueRange carried) {
        return body({{firstHeld, tile * kernel.schedule.tileN}, false},
                    carried);
      });
}

Values AttentionGenerator::sweepEdges(ValueRange running, size_t sums,
                                      TripBody body) {
  int64_t width = kernel.schedule.tileN;
  Index begin = visited.begin, end = visited.end,
        skipped = visited.wholeEnd - visited.wholeBegin;
  bool isTwoSided = visited.wholeBegin != begin && visited.wholeEnd != end;
  if (isTwoSided)
    end = end - skipped;
  else if (visited.wholeBegin == begin)
    begin = visited.wholeEnd;
  else
    end = visited.wholeBegin;
  // In a known last tile some weights are constant zeros. ptxas would set those
  // between a persistent block's products, and so serialize them.
  if (kernel.schedule.persistent && bounds.column % width != 0 &&
      begin.isConstant() && begin != Index(0))
    begin = builder.analyze(builder.select(
        builder.isLess(builder.getBlock(), builder.getBlockCount()),
        builder.materialize(begin), builder.materialize(0)));
  return runLoop(
      begin, end, running, sums, [&](Index tile, ValueRange carried) {
        if (isTwoSided)
          tile = builder.confine(builder.analyze(builder.select(
                                     builder.isLess(tile, visited.wholeBegin),
                                     builder.materialize(tile),
                                     builder.materialize(tile + skipped))),
                                 divideCeilSigned(bounds.column, width));
        return body({{firstHeld, tile * width}, true}, carried);
      });
}

Multiplier AttentionGenerator::getAccumulator(int64_t width) {
  return {kernel,
          scorer.types,
          {kernel.schedule.tileM, padWidth(width, scorer.types)}};
}

Value AttentionGenerator::prepareWeights(const Multiplier &accumulator,
                                         Value weights) {
  Type type = scorer.types.left;
  if (!type.isF32())
    weights = tiles.map(
        scorer.getSumsType().clone(type), weights, [&](ValueRange weight) {
          return arith::TruncFOp::create(builder, type, weight[0]);
        });
  if (scorer.types.usesTensorCores())
    return tiles.convert(weights, accumulator.layouts.lhs);

  // Each thread needs whole rows of them.
  if (nextExchange == exchanges.size()) {
    OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPointToStart(&builder.getKernel().front());
    tile::SwizzleAttr swizzle =
        getArch(kernel.schedule)
            .chooseSwizzle(scorer.shape, 1, getElementBytes(type),
                           scorer.layouts.sums, accumulator.layouts.lhs);
    exchanges.push_back(tile::AllocOp::create(
        builder,
        tile::MatrixType::get(builder.getContext(), scorer.shape, type,
                              swizzle),
        IntegerAttr()));
  }
  Value shared = exchanges[nextExchange++];
  tiles.store(weights, shared, {});
  return shared;
}

Value AttentionGenerator::accumulate(const Multiplier &accumulator,
                                     Value weights, const Streamed &matrix,
                                     const Trip &trip, Value sums) {
  int64_t width = kernel.schedule.tileN;
  auto loadRight = [&](int64_t count, const Index &offset) {
    return tiles.load(accumulator.getRightType(count), trip.select(matrix),
                      {trip.origin.column + offset, 0});
  };
  if (scorer.types.usesTensorCores())
    return tiles.multiply(accumulator, weights, loadRight(width, 0), sums);
  int64_t step = accumulator.getStep(width);
  for (int64_t k = 0; k < width; k += step) {
    Value left = tiles.load(accumulator.getLeftType(step), weights, {0, k});
    sums = tiles.multiply(accumulator, left, loadRight(step, k), sums);
  }
  return sums;
}

Values AttentionGenerator::mapScores(
    const Trip &trip, size_t results, ValueRange inputs, double padding,
    function_ref<Values(ValueRange, RegionReader)> body) {
  ElementEmitter &elements = kernel.elements;
  bool isRagged = trip.isEdge && bounds.column % kernel.schedule.tileN != 0;
  return tiles.map(
      SmallVector<Type>(results, scorer.getSumsType()), trip.origin, bounds,
      inputs,
      isRagged ? builder.getF32FloatAttr(static_cast<float>(padding))
               : TypedAttr(),
      [&](const Place &place, ValueRange scalars) {
        int ofRows = shape.holdsKeys() ? 1 : 0;
        Index position = shape.locateRow(builder.space, batch, place[ofRows],
                                         place[1 - ofRows], view.keys);
        for (auto [condition, truth] : visibility->decided)
          elements.bindEverywhere(
              condition, trip.isEdge ? Value() : builder.getBool(truth));
        for (auto [argument, side] :
             llvm::zip_equal(view.getSideArguments(), view.getSides()))
          elements.bindEverywhere(argument, elements.emit(side, position));
        Values computed = body(scalars, [&](Value value) {
          return elements.emit(value, position)[0];
        });
        for (Value condition : llvm::make_first_range(visibility->decided))
          elements.bindEverywhere(condition, Value());
        if (trip.isEdge && !shape.streamed.isWhole())
          for (Value &value : computed)
            value =
                builder.select(builder.isCovered(shape.streamed, place.column),
                               value, getConstant(padding));
        return computed;
      });
}

void AttentionGenerator::storeHeld(Value result, int64_t width, Value tile) {
  if (result.use_empty())
    return;
  int64_t perPart = countElements(result) / shape.countParts(kernel.schedule);
  tiles.storeResult({bounds.row, width},
                    [&](const Index &place, const Index &column) -> Element {
                      Index own =
                          shape.holdsKeys()
                              ? (batch * bounds.row + place) * width + column
                              : shape.locateRow(builder.space, batch, place,
                                                column, width);
                      return {result, part * perPart + own};
                    },
                    {firstHeld, 0}, tile, {shape.held, {}});
}

Value AttentionGenerator::getConstant(double value) {
  return builder.getConstant(
      builder.getF32FloatAttr(static_cast<float>(value)));
}

Value AttentionGenerator::add(Value left, Value right) {
  return arith::AddFOp::create(builder, left, right);
}

Value AttentionGenerator::subtract(Value left, Value right) {
  return arith::SubFOp::create(builder, left, right);
}

Value AttentionGenerator::multiply(Value left, Value right) {
  return arith::MulFOp::create(builder, left, right);
}

Value AttentionGenerator::takeMaximum(Value left, Value right) {
  return arith::MaximumFOp::create(builder, left, right);
}

/// Tensor cores round the weights by far more than the instruction errs.
bool AttentionGenerator::mayApproximate() const {
  return kernel.target.fastMath || scorer.types.usesTensorCores();
}

Value AttentionGenerator::exp2(Value power) {
  return math::Exp2Op::create(builder, power, arith::FastMathFlags::afn);
}

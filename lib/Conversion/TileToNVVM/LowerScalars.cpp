//===- LowerScalars.cpp - Map, reduce, convert and scalar products --------===//

#include "Accy/Conversion/TileLowering.h"

#include "Accy/Builders/TileLoops.h"
#include "Accy/Support/Gpu.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"

#include <numeric>

using namespace mlir;
using namespace accy;
using namespace accy::tile;

/// Enough elements for the widest access, and few enough to keep in registers.
static constexpr size_t kBatchSize = 16;
/// Beside many sums, a whole row's bias cannot wait in registers for the
/// next row. An epilogue then takes all rows of a strip of columns together.
static constexpr int64_t kStripColumns = 32;

namespace {
/// One run of a scalar region. Indices stay symbolic, so that the loads of
/// neighbouring runs can be seen to be neighbours.
struct Call {
  explicit Call(ThreadBuilder *builder) : builder(builder) {}

  ThreadBuilder *builder;
  IRMapping values;
  DenseMap<Value, Index> indices;

  Index getIndex(Value value) {
    auto known = indices.find(value);
    return known != indices.end()
               ? known->second
               : builder->analyze(values.lookupOrDefault(value));
  }

  Value getValue(Value value) {
    if (auto known = indices.find(value); known != indices.end())
      values.map(value, builder->materialize(known->second));
    return values.lookupOrDefault(value);
  }

  /// The result of a choice or of integer arithmetic that constants decide. So
  /// a field of a packed word shows its place.
  Value fold(Operation *op) {
    if (auto select = dyn_cast<arith::SelectOp>(op)) {
      BoolAttr truth;
      if (matchPattern(getValue(select.getCondition()), m_Constant(&truth)))
        return getValue(op->getOperand(truth.getValue() ? 1 : 2));
    }
    if (!isa<arith::ArithDialect>(op->getDialect()) ||
        op->getNumOperands() == 0 || op->getNumResults() != 1 ||
        !op->getResult(0).getType().isInteger())
      return {};
    SmallVector<Attribute> constants(op->getNumOperands());
    for (auto [operand, constant] :
         llvm::zip_equal(op->getOperands(), constants))
      if (!matchPattern(getValue(operand), m_Constant(&constant)))
        return {};
    // A folder may change its op, which stays as it is for the other runs.
    OwningOpRef<Operation *> copy = op->clone(values);
    SmallVector<OpFoldResult> results;
    auto number =
        succeeded(copy->fold(constants, results)) && !results.empty()
            ? dyn_cast_if_present<IntegerAttr>(dyn_cast<Attribute>(results[0]))
            : IntegerAttr();
    return number ? builder->getConstant(number) : Value();
  }

  /// Does `op` on symbolic indices, if it can be.
  bool interpret(Operation *op) {
    if (op->getNumOperands() != 2 || op->getNumResults() != 1 ||
        !llvm::all_of(op->getOperandTypes(), llvm::IsaPred<IndexType>))
      return false;
    Index lhs = getIndex(op->getOperand(0)), rhs = getIndex(op->getOperand(1));
    auto compare = dyn_cast<arith::CmpIOp>(op);
    if (compare && compare.getPredicate() == arith::CmpIPredicate::slt) {
      values.map(compare.getResult(), builder->isLess(lhs, rhs));
      return true;
    }
    std::optional<Index> index =
        isa<arith::MinSIOp>(op)   ? builder->min(lhs, rhs)
        : isa<arith::MaxSIOp>(op) ? builder->max(lhs, rhs)
                                  : builder->interpret(op, {lhs, rhs});
    if (index)
      indices[op->getResult(0)] = *index;
    return index.has_value();
  }
};
} // namespace

/// A thread's scales are aligned to as many as it needs in a trip, though it
/// asks for one at a time. Together they are one load.
static void addNeighbours(ThreadBuilder &builder, Value scales,
                          Indices &positions) {
  if (!builder.getCoverage(scales).isWhole())
    return;
  int64_t most = std::gcd(countElements(scales),
                          kVectorBytes / getElementBytes(scales.getType()));
  for (const Index &position : Indices(positions)) {
    int64_t width = std::gcd(position.getStride(), most);
    for (int64_t lane : llvm::seq(width))
      if (Index other =
              position + lane - llvm::mod(position.getConstant(), width);
          !llvm::is_contained(positions, other))
        positions.push_back(other);
  }
}

SmallVector<Values> TileLowering::inlineRegion(Region &region,
                                               ArrayRef<RegionArguments> runs,
                                               bool loadsEarly) {
  Block &body = region.front();
  auto cloneOnce = [&](Operation *op, Call &call) {
    std::vector<void *> key{op};
    for (Value used : getUsedValues(op))
      key.push_back(call.getValue(used).getAsOpaquePointer());
    if (Value folded = call.fold(op))
      return call.values.map(op->getResult(0), folded);
    Operation *&copy = inlined[key];
    if (!copy || op->getNumResults() == 0 || !isMemoryEffectFree(op) ||
        !builder.isVisible(copy->getResult(0)))
      copy = builder.clone(*op, call.values);
    call.values.map(op->getResults(), copy->getResults());
  };

  SmallVector<Values> results;
  for (; !runs.empty();
       runs = runs.drop_front(std::min(kBatchSize, runs.size()))) {
    SmallVector<Call, 0> calls;
    for (const RegionArguments &run : runs.take_front(kBatchSize)) {
      Call &call = calls.emplace_back(&builder);
      call.values.map(body.getArguments().take_back(run.elements.size()),
                      run.elements);
      for (int dimension : {0, 1})
        if (run.place && std::cmp_less(dimension, body.getNumArguments()))
          call.indices[body.getArgument(dimension)] = (*run.place)[dimension];
    }
    for (Operation &op : body.without_terminator()) {
      auto load = dyn_cast<memref::LoadOp>(op);
      if (load && load.getIndices().size() == 1 &&
          load.getMemRefType().hasStaticShape() &&
          load.getMemRef().getParentRegion() != &region) {
        Indices positions = llvm::map_to_vector(calls, [&](Call &call) {
          return call.getIndex(load.getIndices()[0]);
        });
        if (loadsEarly && isa<MapOp>(region.getParentOp()) &&
            body.getNumArguments() == 3)
          addNeighbours(builder, load.getMemRef(), positions);
        Values loaded = builder.load(load.getMemRef(), positions);
        for (auto [call, value] : llvm::zip(calls, loaded)) {
          call.values.map(load.getResult(), value);
          auto lane = value.getDefiningOp<vector::ExtractOp>();
          if (loadsEarly)
            earlyLoads.insert(
                (lane ? lane.getSource() : value).getDefiningOp());
        }
        continue;
      }
      for (Call &call : calls)
        if (!call.interpret(&op))
          cloneOnce(&op, call);
    }
    for (Call &call : calls)
      results.push_back(llvm::map_to_vector(
          body.getTerminator()->getOperands(),
          [&](Value value) { return call.getValue(value); }));
  }
  return results;
}

void TileLowering::computeElements(MapOp map, ArrayRef<Point> points,
                                   bool loadsEarly) {
  LayoutAttr layout = getLayout(map.getType(0));
  Point bounds{map.getBounds()[0], map.getBounds()[1]};
  Place origin = getOrigin(builder, map),
        thread = getThreadPlace(layout.getThreadSteps()), nearest = origin;
  // A tile that is all inside or all outside is confined as a whole, so that
  // its elements still share their scales.
  Point shape = getShape(map.getType(0));
  for (auto [dimension, start] :
       llvm::enumerate(std::array{&nearest.row, &nearest.column}))
    if (int64_t extent = shape[static_cast<int>(dimension)],
        bound = bounds[static_cast<int>(dimension)];
        start->isMultipleOf(extent) && bound % extent == 0 &&
        map.getPaddingAttr())
      *start = builder.confine(*start, bound);
  origin = origin + thread;

  // Only a region that uses its place needs it confined.
  Block &body = map.getBody().front();
  SmallVector<RegionArguments> runs;
  for (Point point : points) {
    Place place = nearest + thread + point;
    RegionArguments &run = runs.emplace_back();
    run.place = confine({body.getArgument(0).use_empty() ? 0 : place.row,
                         body.getArgument(1).use_empty() ? 0 : place.column},
                        bounds);
    for (Value input : map.getInputs()) {
      Point factors = getShape(map.getType(0)) / getShape(input.getType());
      run.elements.push_back(getScalar(lookup(input), point / factors));
    }
  }
  SmallVector<Values> computed = inlineRegion(map.getBody(), runs, loadsEarly);
  for (auto [point, scalars] : llvm::zip_equal(points, computed)) {
    for (auto [result, scalar] : llvm::zip_equal(map.getResults(), scalars)) {
      if (TypedAttr padding = map.getPaddingAttr())
        scalar = builder.select(isInside(origin + point, bounds), scalar,
                                builder.getConstant(padding));
      lookup(result).elements[point] = {scalar};
    }
  }
}

static bool isOnlyStored(Operation *op) {
  Type type = op->getResult(0).getType();
  int64_t strip =
      std::max(kStripColumns, getLayout(type).getAtomShape().column);
  return getShape(type).column % (2 * strip) == 0 &&
         llvm::all_of(op->getUsers(), [&](Operation *user) {
           return user->getBlock() == op->getBlock() &&
                  (isa<StoreOp>(user) ||
                   (isa<tile::ConvertOp>(user) && isOnlyStored(user)));
         });
}

bool TileLowering::isMadeInHalves(Operation *op) const {
  if (auto convert = dyn_cast_if_present<ConvertOp>(op))
    return isMadeInHalves(convert.getInput().getDefiningOp());
  auto map = dyn_cast_if_present<MapOp>(op);
  if (!map || !storesHalves || !onlyReads(map))
    return false;
  Type type = map.getType(0);
  // Sums are converted first for a residual, all of which ptxas loads at once.
  return std::ssize(getLayout(type).getRegisterPoints(getShape(type))) >=
             kManySums &&
         isOnlyStored(map) && llvm::none_of(map.getInputs(), [](Value input) {
           return input.getDefiningOp<ConvertOp>();
         });
}

SmallVector<Point> TileLowering::getHalf(Type tile, ArrayRef<Point> points,
                                         Point member) {
  int64_t middle = getShape(tile).column / 2;
  return llvm::filter_to_vector(points, [&](Point point) {
    return (point.column < middle) == (member.column < middle);
  });
}

void TileLowering::lowerMap(MapOp map) {
  for (Value result : map.getResults())
    define(result);
  Type type = map.getType(0);
  Value input = map.getInputs().size() == 1 ? map.getInputs()[0] : Value();
  // Under a branch, the region may rely on its condition.
  auto load = input ? input.getDefiningOp<LoadOp>() : nullptr;
  bool widens = input && llvm::all_of(map->getUsers(), llvm::IsaPred<MmaOp>) &&
                (getElementBytes(input.getType()) == 1 ||
                 getShape(input.getType()) != getShape(type));
  bool accumulates = llvm::all_of(map->getUsers(), llvm::IsaPred<scf::YieldOp>);
  bool loadsEarly =
      (widens || accumulates) && !map->getParentOfType<scf::IfOp>();
  int packed = getLayout(type).getLanes().front().row == 0 ? 1 : 0;
  if (load && getWidening(load) && onlyReads(map) && canWaitForMma(map) &&
      getRunLength(getLayout(type), packed) >= 2) {
    // The wide tile is never whole in registers, but made a word at a time.
    lookup(map.getResult(0)).fetch = [=, this](Registers &, Point point) {
      Point first = point + Point::along(packed, -(point[packed] % 2));
      computeElements(map, {first, first + Point::along(packed, 1)},
                      loadsEarly);
    };
    return;
  }
  // Sorted, so that a batch holds whole runs of neighbours in a row.
  SmallVector<Point> points = getLayout(type).getRegisterPoints(getShape(type));
  bool inHalves = isMadeInHalves(map);
  bool takesStrips =
      inHalves || (std::ssize(points) >= kManySums &&
                   llvm::all_of(map->getUsers(), llvm::IsaPred<ConvertOp>));
  auto rank = [&](Point point) {
    return std::pair(takesStrips ? point.column / kStripColumns : 0, point);
  };
  llvm::sort(points,
             [&](Point lhs, Point rhs) { return rank(lhs) < rank(rhs); });
  if (!inHalves)
    return computeElements(map, points, loadsEarly);
  for (Value result : map.getResults())
    lookup(result).fetch = [=, this](Registers &, Point point) {
      computeElements(map, getHalf(type, points, point), loadsEarly);
    };
}

void TileLowering::lowerReduce(ReduceOp reduce) {
  auto combine = [&](Value lhs, Value rhs) {
    return inlineRegion(reduce.getBody(),
                        RegionArguments{std::nullopt, {lhs, rhs}})[0][0];
  };
  Type type = reduce.getInput().getType();
  LayoutAttr layout = getLayout(type);
  std::map<int64_t, Value> rows;
  for (Point point : layout.getRegisterPoints(getShape(type))) {
    Value scalar = getScalar(lookup(reduce.getInput()), point);
    Value &partial = rows[point.row];
    partial = partial ? combine(partial, scalar) : scalar;
  }
  for (auto [bit, step] : llvm::enumerate(layout.getLanes()))
    if (step.column != 0 && !reduce.getPartial())
      for (Value &partial : llvm::make_second_range(rows))
        partial = combine(partial, builder.shuffle(partial, int64_t{1} << bit));
  Registers &result = define(reduce);
  for (auto [row, total] : rows)
    result.elements[{row, 0}] = {total};
}

static bool hasStep(Point point, Point step) {
  return (point.row & step.row) || (point.column & step.column);
}

namespace {
/// Lane bit `bit` takes the step `taken` from the registers, and gives them its
/// own.
struct Exchange {
  size_t bit;
  Point given, taken;
};
} // namespace

static SmallVector<Exchange> planExchanges(LayoutAttr from, LayoutAttr to) {
  SmallVector<Point> lanes(from.getLanes());
  auto isInRegisters = [&](Point step) {
    return !llvm::is_contained(lanes, step);
  };
  SmallVector<Exchange> exchanges;
  while (!llvm::equal(lanes, to.getLanes())) {
    auto bits = llvm::seq(lanes.size());
    auto ready = llvm::find_if(
        bits, [&](size_t bit) { return isInRegisters(to.getLanes()[bit]); });
    size_t bit =
        ready != bits.end()
            ? *ready
            : llvm::mismatch(lanes, to.getLanes()).first - lanes.begin();
    Point taken = to.getLanes()[bit];
    // Lanes that want each other's steps go by way of a register.
    if (ready == bits.end())
      taken = *llvm::find_if(
          llvm::to_vector(llvm::concat<const Point>(
              from.getRegisters(), to.getRegisters(), from.getLanes())),
          isInRegisters);
    exchanges.push_back({bit, std::exchange(lanes[bit], taken), taken});
  }
  return exchanges;
}

void TileLowering::lowerConvert(ConvertOp convert) {
  Type type = convert.getInput().getType();
  SmallVector<Point> points = getLayout(type).getRegisterPoints(getShape(type));
  Registers &result = define(convert);
  if (isMadeInHalves(convert))
    result.fetch = [=, this](Registers &, Point point) {
      convertElements(convert, getHalf(type, points, point));
    };
  else if (planExchanges(getLayout(type), getLayout(convert.getType())).empty())
    result = lookup(convert.getInput());
  else
    convertElements(convert, points);
}

void TileLowering::convertElements(ConvertOp convert, ArrayRef<Point> points) {
  Registers &input = lookup(convert.getInput());
  LayoutAttr from = getLayout(convert.getInput().getType());
  SmallVector<Exchange> exchanges =
      planExchanges(from, getLayout(convert.getType()));

  // Elements that stay together travel in one word.
  size_t perWord =
      input.type.isInteger(1) ? 1 : 32 / input.type.getIntOrFloatBitWidth();
  SmallVector<Point> inWord{Point{}};
  for (Point step : from.getRegisters())
    if (inWord.size() < perWord &&
        llvm::none_of(exchanges, [&](Exchange e) { return e.taken == step; }))
      for (Point known : llvm::to_vector(inWord))
        inWord.push_back(known + step);
  bool isPacked = perWord > 1 && inWord.size() == perWord;
  inWord.resize(isPacked ? perWord : 1);

  std::map<Point, Value> held;
  for (Point point : points) {
    if (hasStep(point, inWord.back()))
      continue;
    auto members =
        llvm::map_to_vector(inWord, [&](Point step) { return point + step; });
    held[point] = isPacked ? getWord(input, members) : getScalar(input, point);
  }
  for (auto [bit, given, taken] : exchanges) {
    int64_t mask = int64_t{1} << bit;
    Value isLow = builder.isLess(builder.space.mod(thread, 2 * mask), mask);
    std::map<Point, Value> next;
    for (auto [point, low] : held) {
      if (hasStep(point, taken))
        continue;
      Value high = held.at(point + taken);
      Value received = builder.shuffle(builder.select(isLow, high, low), mask);
      next[point] = builder.select(isLow, low, received);
      next[point + given] = builder.select(isLow, received, high);
    }
    held = std::move(next);
  }
  Registers &result = lookup(convert);
  for (auto [point, value] : held)
    for (auto [lane, step] : llvm::enumerate(inWord))
      result.elements[point + step] = {value,
                                       isPacked ? static_cast<int>(lane) : -1};
}

void TileLowering::lowerScalarMma(MmaOp mma) {
  Registers &lhs = lookup(mma.getLhs()), &rhs = lookup(mma.getRhs());
  Registers &result = define(mma) = lookup(mma.getAccumulator());
  SmallVector<Point> points =
      getLayout(mma.getType()).getRegisterPoints(getShape(mma.getType()));
  for (int64_t k = 0; k < getShape(mma.getLhs().getType()).column; ++k) {
    for (Point point : points) {
      Value left = getScalar(lhs, {point.row, k});
      Value right = getScalar(rhs, {k, point.column});
      Value sum = getScalar(result, point);
      if (isa<FloatType>(result.type))
        sum = math::FmaOp::create(builder, left, right, sum);
      else
        sum = arith::AddIOp::create(
            builder, sum, arith::MulIOp::create(builder, left, right));
      result.elements[point] = {sum};
    }
  }
}

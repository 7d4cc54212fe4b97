//===- Arrivals.cpp - The parts of a split K meet inside their launch -----===//
//
// Each warp stores its sums, and counts itself. The one that arrives last adds
// all the parts in their order, its own too, so the bits do not depend on which
// that is. No warp waits, and none needs the others of its block.
//
// One warp would be long in reading many large parts. Those first meet in
// teams, and the totals of the teams then meet in the same way.
//
//===----------------------------------------------------------------------===//

#include "Arrivals.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace accy;

static constexpr int64_t kMostLoadedRegisters = 64;
/// A second round takes about as long as a thread's loading so many sums.
static constexpr int64_t kSumsOfRound = 256;

Size DotShape::countUsefulParts(const Schedule &schedule) const {
  Size depth = product.covered.depth.count();
  return depth.isConstant() ? schedule.splits
                            : depth.ceilDiv(kLeastTrips * schedule.tileK);
}

Size accy::countParts(const DotShape &shape, const Schedule &schedule) {
  return shape.countUsefulParts(schedule).min(schedule.splits).max(1);
}

Size accy::countTrips(const DotShape &shape, const Schedule &schedule) {
  Size depth = shape.product.covered.depth.count(),
       trips = depth.ceilDiv(schedule.tileK *
                             std::max<int64_t>(schedule.splits, 1));
  if (depth.isConstant() || !schedule.splits)
    return trips;
  return trips.max(depth.ceilDiv(schedule.tileK).min(kLeastTrips));
}

SmallVector<int64_t, 2> accy::planRounds(int64_t parts, int64_t sums) {
  int64_t teams = 1;
  for (int64_t count = 2; count * count <= parts; ++count)
    teams = parts % count == 0 ? count : teams;
  if ((parts - parts / teams - teams) * sums < kSumsOfRound)
    return {parts};
  return {parts / teams, teams};
}

/// The teams of a tile, or 0 if its parts meet in one round.
static int64_t countTeams(ArrayRef<int64_t> rounds) {
  return rounds.size() > 1 ? rounds.back() : 0;
}

std::array<int64_t, 2> accy::countScratch(const DotShape &shape,
                                          const Schedule &schedule) {
  int64_t
      tiles =
          shape.orient(schedule.swap).countCoveredTiles(schedule).getBound(),
      sums = schedule.tileM * schedule.tileN * (shape.twin ? 2 : 1),
      teams = countTeams(planRounds(schedule.splits, sums / schedule.threads));
  return {tiles * (schedule.splits + teams) * sums,
          tiles * (1 + teams) * schedule.threads / kWarpSize};
}

Type accy::getPartType(const DotShape &shape, const DotTypes &types) {
  return getScalarType(shape.groups ? shape.groups->sum->getResultTypes()[0]
                                    : types.sums);
}

int64_t accy::countPartsAtOnce(int64_t parts, int64_t registers,
                               int64_t pieces) {
  // The registers of the block's own sums are free once those are stored.
  int64_t count = std::clamp<int64_t>(
      std::max(kMostLoadedRegisters, registers) / (registers / pieces), 1,
      parts);
  while (parts % count != 0)
    --count;
  return count;
}

int64_t accy::countPieces(int64_t registers, int64_t columns,
                          int64_t leastColumns) {
  int64_t most = columns / leastColumns, count = 1;
  while (count < most &&
         (most % count != 0 || registers > count * kMostLoadedRegisters))
    ++count;
  return count;
}

/// A fragment of 16 x 8 sums lies in the order of its lanes, so that a warp
/// moves it in one access of four whole lines.
static Index locateInFragment(IndexSpace &space, const Index &row,
                              const Index &column, int64_t columns) {
  Indices rows = space.delinearize(space.mod(row, 16), {2, 8});
  Indices pairs = space.delinearize(space.mod(column, 8), {4, 2});
  return space.floorDiv(row, 16) * (16 * columns) +
         space.floorDiv(column, 8) * 128 + (rows[1] * 4 + pairs[0]) * 4 +
         rows[0] * 2 + pairs[1];
}

/// 1 in the warp that counts itself last of `expected`, and else 0. A warp
/// counts itself if `isPresent` is 1.
static Index arrive(Kernel &kernel, Value counters, const Index &meeting,
                    const Index &expected, const Index &isPresent) {
  ThreadBuilder &builder = kernel.builder;
  auto word = [&](int64_t value) {
    return builder.getConstant(
        builder.getI32IntegerAttr(static_cast<int32_t>(value)));
  };
  int64_t warps = kernel.schedule.threads / kWarpSize;
  Index thread = builder.getThread();
  Index warp =
      builder.space.mod(builder.space.floorDiv(thread, kWarpSize), warps);
  NVVM::MembarOp::create(builder, NVVM::MemScopeKind::GPU);
  NVVM::SyncWarpOp::create(builder, word(-1));
  Value earlier = builder.ifThenElse(
      builder.isLess(builder.space.mod(thread, kWarpSize), isPresent),
      [&]() -> Values {
        return {memref::AtomicRMWOp::create(
            builder, arith::AtomicRMWKind::addi, word(1), counters,
            builder.materialize(meeting * warps + warp))};
      },
      [&]() -> Values { return {word(0)}; })[0];
  earlier = gpu::ShuffleOp::create(builder, earlier, 0, kWarpSize,
                                   gpu::ShuffleMode::IDX)
                .getShuffleResult();
  Value isLast = arith::CmpIOp::create(
      builder, arith::CmpIPredicate::uge, earlier,
      arith::IndexCastOp::create(builder, builder.getI32Type(),
                                 builder.materialize(expected - 1)));
  return builder.assume(builder.select(isLast, builder.materialize(isPresent),
                                       builder.materialize(0)),
                        {0, 1});
}

void accy::emitArrival(
    Kernel &kernel, const Index &tile, const Index &part, const Size &used,
    ValueRange sums, function_ref<void(const Values &, const Index &)> finish) {
  ThreadBuilder &builder = kernel.builder;
  TileEmitter tiles(kernel);
  auto type = cast<RankedTensorType>(sums[0].getType());
  Point shape = tile::getShape(type);
  size_t outputs = kernel.work.getOutputs().size();
  Value buffer = kernel.elements.getOutputBuffer(outputs - 2);
  bool hasFragments = tile::getLayout(type).getRegisters()[1] == Point{8, 0};
  Value partials = tiles.createView(
      buffer, {countElements(buffer) / shape.column, shape.column},
      [&](const Index &row, const Index &column) {
        return hasFragments
                   ? locateInFragment(builder.space, row, column, shape.column)
                   : row * shape.column + column;
      });
  auto count = static_cast<int64_t>(sums.size());
  int64_t parts = kernel.schedule.splits,
          registers = count * tile::countRegisters(type);
  SmallVector<int64_t, 2> rounds = planRounds(
      parts, count * shape.row * shape.column / kernel.schedule.threads);
  int64_t teams = countTeams(rounds);
  // A tile's slots are those of its parts, and then those of its teams.
  auto locate = [&](const Index &slot, int64_t product, const Index &column) {
    return Place{((tile * (parts + teams) + slot) * count + product) *
                     shape.row,
                 column};
  };
  auto store = [&](const Index &slot, ValueRange values, const Index &column) {
    for (int64_t product : llvm::seq(count))
      tiles.store(values[product], partials, locate(slot, product, column));
  };
  store(part, sums, 0);

  int64_t pieces = countPieces(registers, shape.column,
                               tile::getLayout(type).getAtomShape().column);
  int64_t width = shape.column / pieces;
  type = type.clone({shape.row, width});
  Type element = type.getElementType();
  // Of `most` slots from the first on, so many are `filled`.
  auto addSlots = [&](const Index &first, int64_t most, const Index &filled,
                      const Index &column) {
    int64_t atOnce = countPartsAtOnce(most, registers, pieces);
    auto addSome = [&](const Index &trip, ValueRange totals) {
      Values areFilled;
      for (int64_t number : llvm::seq(atOnce))
        areFilled.push_back(builder.isLess(trip * atOnce + number, filled));
      auto add = [&](ValueRange elements) {
        Value sum = elements[0];
        for (auto [isFilled, own] :
             llvm::zip_equal(areFilled, elements.drop_front())) {
          Value term = builder.select(isFilled, own, builder.getZero(element));
          sum = isa<FloatType>(element)
                    ? Value(arith::AddFOp::create(builder, sum, term))
                    : Value(arith::AddIOp::create(builder, sum, term));
        }
        return sum;
      };
      return llvm::map_to_vector(llvm::seq(count), [&](int64_t product) {
        Values terms{totals[product]};
        for (int64_t number : llvm::seq(atOnce)) {
          Index slot = first + builder.min(trip * atOnce + number, filled - 1);
          terms.push_back(
              tiles.load(type, partials, locate(slot, product, column)));
        }
        return tiles.map(type, terms, add);
      });
    };
    Values zeros(count, tiles.splat(type, builder.getZeroAttr(element)));
    if (filled.isConstant())
      return builder.forEach(0, most / atOnce, zeros, addSome);
    Index trips = builder.space.floorDiv(filled + atOnce - 1, atOnce);
    return Values(builder.createLoop(0, trips, zeros, addSome)->getResults());
  };
  Value counters = kernel.elements.getOutputBuffer(outputs - 1);
  Index isLast = 1;
  auto meet = [&](const Index &counter, const Index &first, int64_t most,
                  const Index &filled, decltype(finish) take) {
    isLast =
        arrive(kernel, counters, tile * (1 + teams) + counter, filled, isLast);
    builder.ifThen(builder.isLess(0, isLast), [&] {
      NVVM::MembarOp::create(builder, NVVM::MemScopeKind::GPU);
    });
    // Only loops may hold tiles, so this one makes no trip in the other warps.
    builder.createLoop(0, isLast * pieces, {},
                       [&](const Index &piece, ValueRange) {
                         Index column = pieces > 1 ? piece * width : Index(0);
                         take(addSlots(first, most, filled, column), column);
                         return Values();
                       });
  };
  if (teams == 0)
    return meet(0, 0, parts, builder.getSize(used), finish);
  int64_t members = rounds.front();
  Index team = builder.space.floorDiv(part, members);
  Index rest = builder.max(builder.getSize(used) - team * members, 1);
  meet(team, team * members, members, builder.min(rest, members),
       [&](const Values &totals, const Index &column) {
         store(team + parts, totals, column);
       });
  meet(teams, parts, teams, builder.getSize(used.ceilDiv(members)), finish);
}

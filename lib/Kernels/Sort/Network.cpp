//===- Network.cpp - A bitonic sort of what a block holds -----------------===//
//
// Each of a chunk's `lanes` threads has `unroll` neighbouring ranks. It sorts
// those, and then sorted runs of lanes are merged in pairs: one step mirrors a
// run on its neighbour, and each further one halves the distance. Every step
// leaves the earlier item at the lower rank, so none needs a direction.
//
// Only items move. At the end each says where its rank's elements are, which
// have waited in shared memory.
//
//===----------------------------------------------------------------------===//

#include "Order.h"

#include "Combiner.h"

using namespace mlir;
using namespace accy;

/// Keeps the rows of places, one for each thread, off each other's banks.
static constexpr int64_t kRowGap = 4;
/// With fewer results than one in so many, their elements are read again.
static constexpr int64_t kLeastRereadShare = 8;

using Items = SmallVector<Values>;

namespace {
class Network {
public:
  Network(Kernel &kernel, const SortShape &shape);
  void run();

private:
  /// The place or rank of a thread's item, such that a warp covers a run.
  Index getStriped(int64_t item) const;
  Index getPosition(const LineLayout &layout, const Index &place);
  Items load();
  void stash(ArrayRef<Index> positions);
  void order(Values &lower, Values &upper);
  void mergeOwn(Items &items, int64_t distance);
  void sortOwn(Items &items);
  Items fetchShared(const Items &items, Value mask);
  Values exchange(ValueRange state, Value mask, Value upperBit, bool mirrors);
  void mergeLanes(Items &items);
  Values spread(const Items &items, int64_t count);
  Value read(Value input, const Index &place);
  void store(const Items &items);
  Items unflatten(ValueRange state) const;
  Value getWord(int64_t value) {
    return builder.getConstant(
        builder.getI32IntegerAttr(static_cast<int32_t>(value)));
  }

  Kernel &kernel;
  ThreadBuilder &builder;
  const SortShape &shape;
  Order rule;
  int64_t threads, lanes, held, vector, capacity;
  Team team;
  Index line, start, slot;
  /// For the inputs that wait in shared memory.
  DenseMap<Value, Value> stashes;
};
} // namespace

int64_t accy::countExchangedBytes(const SortShape &shape,
                                  const Schedule &schedule) {
  int64_t itemBytes = 0;
  for (Type type : Order(shape).getItemTypes(schedule.lanes * schedule.unroll))
    itemBytes += getElementBytes(type);
  int64_t items = schedule.lanes > kWarpSize ? schedule.unroll * itemBytes : 0,
          places = schedule.lanes > 1 && schedule.unroll > schedule.vector
                       ? (schedule.unroll + kRowGap) * 4
                       : 0;
  return schedule.threads * std::max(items, places);
}

Network::Network(Kernel &kernel, const SortShape &shape)
    : kernel(kernel), builder(kernel.builder), shape(shape), rule(shape),
      threads(kernel.schedule.threads), lanes(kernel.schedule.lanes),
      held(kernel.schedule.unroll), vector(kernel.schedule.vector),
      capacity(lanes * held), team(kernel, builder.getBlock(), lanes,
                                   shape.covered.count() * shape.chunks,
                                   /*columns=*/false) {
  Indices parts =
      builder.delinearize(team.group, {shape.covered.count(), shape.chunks});
  line = builder.expand(shape.covered, parts[0]);
  start = parts[1] * shape.chunkSize;
  slot = builder.space.floorDiv(builder.getThread(), lanes);
}

Index Network::getStriped(int64_t item) const {
  return (team.lane + item / vector * lanes) * vector + item % vector;
}

Index Network::getPosition(const LineLayout &layout, const Index &place) {
  return layout.getPosition(builder.space, line,
                            builder.confine(start + place, layout.length));
}

Items Network::unflatten(ValueRange state) const {
  size_t size = state.size() / held;
  return llvm::map_to_vector(llvm::seq<size_t>(held), [&](size_t item) {
    return Values(state.slice(item * size, size));
  });
}

static Values flatten(const Items &items) {
  Values state;
  for (const Values &item : items)
    state.append(item);
  return state;
}

void Network::stash(ArrayRef<Index> positions) {
  int64_t offset = countExchangedBytes(shape, kernel.schedule);
  if (shape.kept.length * kLeastRereadShare <= shape.lines.length)
    return;
  for (auto [input, result] :
       llvm::zip_equal(shape.op->getOperands(), shape.op->getResults())) {
    bool readsMemory = false;
    forEachRead(builder.space, {input, 0}, [&](const Read &read) {
      readsMemory |= isa<BlockArgument>(read.tensor);
      return !readsMemory;
    });
    int64_t bytes = threads * held * getElementBytes(input.getType());
    if (result.use_empty() || !readsMemory || stashes.contains(input) ||
        offset + bytes > kernel.target.gpu.sharedBytesPerBlock)
      continue;
    Value buffer = stashes[input] =
        builder.viewShared(getStoredType(input.getType()), threads * held,
                           std::exchange(offset, offset + bytes));
    Indices places;
    Values stored;
    for (Value scalar : kernel.elements.emit(input, positions)) {
      places.push_back(slot * capacity + getStriped(std::ssize(places)));
      stored.push_back(kernel.elements.toStored(scalar, buffer));
    }
    builder.store(buffer, places, stored);
  }
}

Items Network::load() {
  Indices positions;
  for (int64_t item : llvm::seq(held))
    positions.push_back(getPosition(shape.lines, getStriped(item)));
  Items items = rule.read(kernel, positions);
  stash(positions);
  for (auto [number, item] : llvm::enumerate(items)) {
    Index place = getStriped(static_cast<int64_t>(number));
    Value inChunk = builder.isLess(place, shape.getSpan());
    item = rule.pack(
        builder, item, place,
        builder.both(inChunk, builder.isBelow(start + place, shape.length)),
        capacity);
  }
  return items;
}

void Network::order(Values &lower, Values &upper) {
  Value swaps = rule.isBefore(builder, upper, lower);
  for (auto [first, second] : llvm::zip_equal(lower, upper)) {
    Value earlier = builder.select(swaps, second, first);
    second = builder.select(swaps, first, second);
    first = earlier;
  }
}

void Network::mergeOwn(Items &items, int64_t distance) {
  for (; distance > 0; distance /= 2)
    for (int64_t item : llvm::seq(held))
      if (!(item & distance))
        order(items[item], items[item + distance]);
}

/// Batcher's odd-even merge sort, which has fewer comparisons.
void Network::sortOwn(Items &items) {
  for (int64_t run = 1; run < held; run *= 2)
    for (int64_t distance = run; distance > 0; distance /= 2)
      for (int64_t item = 0; item + distance < held; ++item)
        if (((item & distance) == 0) == (distance == run) &&
            item / (2 * run) == (item + distance) / (2 * run))
          order(items[item], items[item + distance]);
}

/// The items of the thread whose number differs in the bits of `mask`.
Items Network::fetchShared(const Items &items, Value mask) {
  Index own = builder.getThread();
  Value number = arith::IndexCastOp::create(builder, builder.getI32Type(),
                                            builder.materialize(own));
  Index other = kernel.elements.toIndex(
      arith::XOrIOp::create(builder, number, mask), false, {0, threads - 1});
  Values buffers;
  int64_t offset = 0;
  gpu::BarrierOp::create(builder);
  for (auto [part, scalar] : llvm::enumerate(items[0])) {
    Type type = getStoredType(scalar.getType());
    Value buffer =
        buffers.emplace_back(builder.viewShared(type, threads * held, offset));
    offset += threads * held * getElementBytes(type);
    for (int64_t item : llvm::seq(held))
      builder.store(buffer, own + item * threads,
                    kernel.elements.toStored(items[item][part], buffer));
  }
  gpu::BarrierOp::create(builder);
  Items fetched(held);
  for (int64_t item : llvm::seq(held))
    for (auto [buffer, scalar] : llvm::zip_equal(buffers, items[item]))
      fetched[item].push_back(kernel.elements.fromStored(
          builder.load(buffer, other + item * threads)[0], scalar.getType()));
  return fetched;
}

/// One step between threads. Those that have `upperBit` keep the later items.
Values Network::exchange(ValueRange state, Value mask, Value upperBit,
                         bool mirrors) {
  Value thread = arith::IndexCastOp::create(
      builder, builder.getI32Type(), builder.materialize(builder.getThread()));
  Value isUpper = arith::CmpIOp::create(
      builder, arith::CmpIPredicate::ne,
      arith::AndIOp::create(builder, thread, upperBit), getWord(0));
  Items items = unflatten(state);
  auto choose = [&](function_ref<Values(int64_t)> fetch) {
    Items kept(held);
    for (int64_t step : llvm::seq(held)) {
      // An item is then dead as soon as its mirror image is.
      int64_t item = !mirrors   ? step
                     : step % 2 ? held - 1 - step / 2
                                : step / 2;
      Values other = fetch(mirrors ? held - 1 - item : item);
      Value takes = arith::XOrIOp::create(
          builder, rule.isBefore(builder, other, items[item]), isUpper);
      for (auto [theirs, own] : llvm::zip_equal(other, items[item]))
        kept[item].push_back(builder.select(takes, theirs, own));
    }
    return flatten(kept);
  };
  auto inWarp = [&] {
    return choose([&](int64_t item) {
      return llvm::map_to_vector(items[item], [&](Value scalar) {
        return builder.shuffle(scalar, mask);
      });
    });
  };
  if (lanes <= kWarpSize)
    return inWarp();
  return builder.ifThenElse(
      arith::CmpIOp::create(builder, arith::CmpIPredicate::ult, mask,
                            getWord(kWarpSize)),
      inWarp, [&] {
        Items fetched = fetchShared(items, mask);
        return choose([&](int64_t item) { return fetched[item]; });
      });
}

void Network::mergeLanes(Items &items) {
  auto getPower = [&](const Index &exponent) -> Value {
    return arith::ShLIOp::create(
        builder, getWord(1),
        arith::IndexCastOp::create(builder, builder.getI32Type(),
                                   builder.materialize(exponent)));
  };
  auto merge = [&](const Index &level, ValueRange before) {
    Value run = getPower(level);
    Values state = exchange(
        before, arith::SubIOp::create(builder, getPower(level + 1), getWord(1)),
        run, /*mirrors=*/true);
    state = builder.forEach(
        0, level, state, [&](const Index &step, ValueRange running) {
          Value mask = getPower(level - 1 - step);
          return exchange(running, mask, mask, /*mirrors=*/false);
        });
    Items own = unflatten(state);
    mergeOwn(own, held / 2);
    return flatten(own);
  };
  items = unflatten(
      builder.forEach(0, llvm::Log2_64(lanes), flatten(items), merge));
}

/// The places of the thread's first `count` striped ranks.
Values Network::spread(const Items &items, int64_t count) {
  Values places = llvm::map_to_vector(items, [&](const Values &item) {
    return rule.getPlace(builder, item, capacity);
  });
  if (lanes == 1 || held == vector) {
    if (!stashes.empty())
      gpu::BarrierOp::create(builder);
    places.truncate(count);
    return places;
  }
  IndexSpace &space = builder.space;
  int64_t pitch = held + kRowGap;
  if (lanes > kWarpSize)
    gpu::BarrierOp::create(builder);
  Value buffer = builder.viewShared(builder.getI32Type(), threads * pitch, 0);
  builder.store(buffer, getRun(builder.getThread() * pitch, held), places);
  gpu::BarrierOp::create(builder);
  return builder.load(
      buffer, llvm::map_to_vector(llvm::seq(count), [&](int64_t item) {
        Index rank = getStriped(item);
        return (slot * lanes + space.floorDiv(rank, held)) * pitch +
               space.mod(rank, held);
      }));
}

Value Network::read(Value input, const Index &place) {
  Value buffer = stashes.lookup(input);
  if (!buffer)
    return kernel.elements.emit(input, getPosition(shape.lines, place))[0];
  return kernel.elements.fromStored(
      builder.load(buffer, slot * capacity + place)[0],
      getScalarType(input.getType()));
}

void Network::store(const Items &items) {
  int64_t kept = std::min(shape.getSpan(), shape.kept.length);
  Indices positions;
  Values conditions;
  for (auto [item, word] : llvm::enumerate(spread(
           items, llvm::divideCeilSigned(kept, lanes * vector) * vector))) {
    Index rank = getStriped(static_cast<int64_t>(item));
    // It would stand for the last rank, and replace that one's elements.
    if (builder.space.getRange(rank).low >= kept)
      continue;
    Index place = kernel.elements.toIndex(word, true, {0, shape.getSpan() - 1});
    positions.push_back(getPosition(shape.kept, rank));
    Value exists = builder.both(team.exists, builder.isLess(rank, kept));
    conditions.push_back(
        builder.both(exists, builder.isLess(start + rank, shape.kept.length)));
    for (auto [input, result] :
         llvm::zip_equal(shape.op->getOperands(), shape.op->getResults()))
      if (!result.use_empty())
        kernel.elements.bind(result, positions.back(), read(input, place));
  }
  kernel.elements.emitOutputs(positions, conditions);
}

void Network::run() {
  Items items = load();
  sortOwn(items);
  mergeLanes(items);
  store(items);
}

void accy::emitNetwork(Kernel &kernel, const SortShape &shape) {
  Network(kernel, shape).run();
}

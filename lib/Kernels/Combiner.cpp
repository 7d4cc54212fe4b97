//===- Combiner.cpp - Folds elements with a combiner region ---------------===//

#include "Combiner.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace accy;

Values Combiner::getEmpty() const {
  ThreadBuilder &builder = kernel->builder;
  if (identity)
    return {builder.getConstant(getScalarAttr(identity))};
  Values state;
  for (Type type : region->front().getTerminator()->getOperandTypes())
    state.push_back(builder.getZero(getScalarType(type)));
  state.push_back(builder.getBool(false));
  return state;
}

Values Combiner::lift(Values elements, Value exists) const {
  if (identity)
    return select(exists, elements, getEmpty());
  elements.push_back(exists);
  return elements;
}

Values Combiner::unwrap(Values state) const {
  if (!identity)
    state.pop_back();
  return state;
}

Values Combiner::select(Value condition, ValueRange onTrue,
                        ValueRange onFalse) const {
  Values chosen;
  for (auto [first, second] : llvm::zip_equal(onTrue, onFalse))
    chosen.push_back(kernel->builder.select(condition, first, second));
  return chosen;
}

Values Combiner::combine(ValueRange left, ValueRange right) const {
  ThreadBuilder &builder = kernel->builder;
  Values operands = unwrap(left);
  operands.append(unwrap(right));
  Values state = buildScalarRegion(builder, *region, operands);
  if (identity)
    return state;
  state.push_back(builder.getBool(true));
  return select(left.back(), select(right.back(), state, left), right);
}

Value Combiner::isUpperThread(int64_t mask) const {
  ThreadBuilder &builder = kernel->builder;
  return builder.isLess(mask - 1,
                        builder.space.mod(builder.getThread(), 2 * mask));
}

std::pair<Values, Values> Combiner::exchange(ValueRange state,
                                             int64_t mask) const {
  Values other = llvm::map_to_vector(
      state, [&](Value value) { return kernel->builder.shuffle(value, mask); });
  if (identity)
    return {other, combine(state, other)};
  Value isUpper = isUpperThread(mask);
  Values left = select(isUpper, other, state);
  return {other, combine(left, select(isUpper, state, other))};
}

Team::Team(Kernel &kernel, const Index &block, int64_t lanes,
           const Size &groups, bool columns) {
  ThreadBuilder &builder = kernel.builder;
  int64_t perBlock = kernel.schedule.threads / lanes;
  Indices place = builder.space.delinearize(
      builder.getThread(), columns ? ArrayRef<int64_t>{lanes, perBlock}
                                   : ArrayRef<int64_t>{perBlock, lanes});
  Index wanted = block * perBlock + place[columns ? 1 : 0];
  lane = place[columns ? 0 : 1];
  exists = builder.isBelow(wanted, groups);
  group = builder.confineBelow(wanted, groups);
  stride = columns ? perBlock : 1;
}

void Accumulator::fold(Kernel &kernel, ArrayRef<Index> places,
                       ValueRange wanted) {
  Indices positions;
  for (const Index &place : places)
    for (const Index &line : lines)
      positions.push_back(shape.getPosition(kernel.builder.space, line, place));
  auto inputs = llvm::map_to_vector(shape.inputs, [&](Value input) {
    return kernel.elements.emit(input, positions);
  });
  // The walk may cover more, for another reduction.
  auto takesPart = [&](size_t place) {
    return kernel.builder.both(
        wanted[place], kernel.builder.isCovered(shape.within, places[place]));
  };
  for (size_t first = 0, end = 0; first < places.size(); first = end) {
    // A dynamic line has many guards. A vector under one is dropped as a whole.
    Value guard = takesPart(first);
    for (++end; !shape.within.isWhole() && end < places.size() &&
                takesPart(end) == guard;)
      ++end;
    bool isVector = end - first > 1;
    Value exists = isVector ? kernel.builder.getBool(true) : guard;
    for (auto [line, state] : llvm::enumerate(states)) {
      Values before = state;
      for (size_t place : llvm::seq(first, end)) {
        Values elements = llvm::map_to_vector(inputs, [&](Values &all) {
          return all[place * lines.size() + line];
        });
        state = combiner.combine(state, combiner.lift(elements, exists));
      }
      if (isVector)
        state = combiner.select(guard, state, before);
    }
  }
}

void Accumulator::foldIf(Kernel &kernel, Value condition,
                         function_ref<void()> body) {
  auto flatten = [&] {
    Values values;
    for (const Values &state : states)
      values.append(state);
    return values;
  };
  Values before = flatten();
  Values after = kernel.builder.ifThenElse(
      condition,
      [&] {
        body();
        return flatten();
      },
      [&] { return before; });
  const Value *next = after.begin();
  for (Values &state : states)
    for (Value &value : state)
      value = *next++;
}

Values Accumulator::finish(Kernel &kernel, size_t number) const {
  Values elements = combiner.unwrap(states[number]);
  auto reduce = dyn_cast<ReduceOp>(shape.op);
  if (!reduce)
    return elements;
  Values operands;
  for (Value init : reduce.getInitValues())
    operands.push_back(kernel.elements.emit(init, Index(0))[0]);
  operands.append(elements);
  return buildScalarRegion(kernel.builder, reduce.getBody(), operands);
}

/// Combines the states of the threads whose numbers differ in these bits.
static void combineLanes(MutableArrayRef<Accumulator> accumulators,
                         int64_t firstMask, int64_t endMask) {
  for (int64_t mask = firstMask; mask < endMask; mask *= 2)
    for (Accumulator &accumulator : accumulators)
      for (Values &state : accumulator.states)
        state = accumulator.combiner.exchange(state, mask).second;
}

/// Each warp publishes its results, and every thread folds those of its own
/// line in order. The lanes that a line has in each warp share that fold.
static void combineWarps(Kernel &kernel,
                         MutableArrayRef<Accumulator> accumulators,
                         int64_t stride, int64_t lanes) {
  ThreadBuilder &builder = kernel.builder;
  IndexSpace &space = builder.space;
  int64_t perWarp = std::min(stride, kWarpSize), warpStride = stride / perWarp;
  int64_t warps = stride * lanes / (kWarpSize * warpStride);
  Index warp = space.floorDiv(builder.getThread(), kWarpSize);
  int64_t sharers = warps > 4 ? std::min(warps, kWarpSize / perWarp) : 1;
  int64_t share = warps / sharers;
  // Each sharer folds a run of warps. The runs are interleaved, so that the
  // sharers read neighbouring banks.
  Index slot = warp;
  if (sharers > 1 && share > 1)
    slot = space.mod(warp, share) * sharers + space.floorDiv(warp, share);
  Index own = slot * perWarp + space.mod(builder.getThread(), perWarp);
  Index first = space.floorDiv(warp, warpStride * warps) * (stride * warps) +
                space.mod(builder.getThread(), stride);
  int64_t size = kernel.schedule.threads / kWarpSize * perWarp;

  Values buffers;
  Value publishes =
      builder.isLess(space.mod(builder.getThread(), kWarpSize), perWarp);
  for (Accumulator &accumulator : accumulators) {
    for (Values &state : accumulator.states) {
      for (Value value : state) {
        Value buffer =
            builder.allocateShared(getStoredType(value.getType()), size);
        builder.store(buffer, own, kernel.elements.toStored(value, buffer),
                      publishes);
        buffers.push_back(buffer);
      }
    }
  }
  gpu::BarrierOp::create(builder);

  Index sharer =
      space.mod(space.floorDiv(builder.getThread(), stride), sharers);
  Indices positions = llvm::map_to_vector(llvm::seq(share), [&](int64_t turn) {
    return first + (sharer + turn * sharers) * stride;
  });
  Value *next = buffers.begin();
  for (Accumulator &accumulator : accumulators) {
    for (Values &state : accumulator.states) {
      SmallVector<Values> partials(positions.size());
      for (Value value : state)
        for (auto [partial, stored] :
             llvm::zip(partials, builder.load(*next++, positions)))
          partial.push_back(
              kernel.elements.fromStored(stored, value.getType()));
      state = partials.front();
      for (const Values &partial : llvm::drop_begin(partials))
        state = accumulator.combiner.combine(state, partial);
    }
  }
  combineLanes(accumulators, stride, stride * sharers);
}

void accy::accumulate(Kernel &kernel, MutableArrayRef<Accumulator> accumulators,
                      Walk walk, int64_t stride,
                      MutableArrayRef<Piece> pieces) {
  if (accumulators.empty())
    return;
  auto flatten = [&] {
    Values values;
    for (Accumulator &accumulator : accumulators)
      for (Values &state : accumulator.states)
        values.append(state);
    return values;
  };
  auto assign = [&](ValueRange values) {
    auto next = values.begin();
    for (Accumulator &accumulator : accumulators)
      for (Values &state : accumulator.states)
        for (Value &value : state)
          value = *next++;
  };
  for (Accumulator &accumulator : accumulators) {
    accumulator.states.assign(accumulator.lines.size(),
                              accumulator.combiner.getEmpty());
    walk.inRuns |= !accumulator.combiner.commutes();
  }
  auto fold = [&](ArrayRef<Index> places, ValueRange wanted) {
    for (Accumulator &accumulator : accumulators)
      accumulator.fold(kernel, places, wanted);
    return flatten();
  };
  for (Piece &piece : pieces)
    assign(kernel.elements.emitIn(piece.branch, flatten(), [&] {
      return fold(piece.places, piece.wanted);
    }));
  if (pieces.empty())
    assign(walk.forEachStep(
        kernel.builder, flatten(),
        [&](ArrayRef<Index> places, ValueRange wanted, ValueRange running) {
          assign(running);
          return fold(places, wanted);
        }));

  combineLanes(accumulators, stride, std::min(stride * walk.lanes, kWarpSize));
  if (walk.lanes > 1 && stride * walk.lanes > kWarpSize)
    combineWarps(kernel, accumulators, stride, walk.lanes);
}

void accy::emitNativeAtomic(ThreadBuilder &builder, Region &combiner,
                            Value buffer, const Index &position, Value value) {
  using Kind = arith::AtomicRMWKind;
  Operation *op = getSingleCombinerOp(combiner);
  Type type = getElementTypeOrSelf(op->getResult(0));
  Kind kind = TypeSwitch<Operation *, Kind>(op)
                  .Case([&](AddOp) {
                    return type.isInteger() ? Kind::addi : Kind::addf;
                  })
                  .Case([&](MinOp) {
                    return type.isUnsignedInteger() ? Kind::minu : Kind::mins;
                  })
                  .Case([&](MaxOp) {
                    return type.isUnsignedInteger() ? Kind::maxu : Kind::maxs;
                  })
                  .Case([](AndOp) { return Kind::andi; })
                  .Case([](OrOp) { return Kind::ori; })
                  .Default(Kind::xori);
  auto [offset, isValid] = builder.locate(buffer, position, /*clamps=*/false);
  builder.ifThen(isValid, [&] {
    memref::AtomicRMWOp::create(builder, kind, value, buffer,
                                builder.materialize(offset));
  });
}

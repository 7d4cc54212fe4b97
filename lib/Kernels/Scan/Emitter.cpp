//===- Emitter.cpp - Running results along lines --------------------------===//
//
// Up to a warp of lanes shares a chunk of a line. In each step a lane scans a
// short run by itself, the lanes scan their totals with shuffles, and the total
// of all carries on to the next step. The elements after a line's last whole
// vector get a step of their own.
//
//===----------------------------------------------------------------------===//

#include "Scan.h"

#include "Combiner.h"

using namespace mlir;
using namespace accy;

namespace {
class ScanGenerator {
public:
  ScanGenerator(Kernel &kernel, const ScanShape &shape);
  void run();

private:
  Values loadCarries();
  /// Scans the places that `locate` gives for the numbers below `count`.
  Values emitStep(int64_t count, ValueRange carries,
                  function_ref<std::pair<Index, Value>(int64_t)> locate);
  Values emitVectors(ValueRange carries);
  Values emitTail(ValueRange carries);

  Kernel &kernel;
  ThreadBuilder &builder;
  const ScanShape &shape;
  Combiner combiner;
  /// A lane's run has `along` times `unroll` places, on each of `lines`.
  int64_t along, perLane, laneStride;
  Size steps;
  /// The places of a line that make whole vectors.
  Size whole;
  Indices lines;
  Index lane, chunk;
  Value exists;
};
} // namespace

ScanGenerator::ScanGenerator(Kernel &kernel, const ScanShape &shape)
    : kernel(kernel), builder(kernel.builder), shape(shape),
      combiner(kernel, shape.lines.getCombiner()) {
  const Schedule &schedule = kernel.schedule;
  IndexSpace &space = builder.space;
  bool columns = shape.grain.across;
  int64_t vector = shape.fitVector(schedule.vector);
  int64_t across = columns ? vector : 1, perWarp = kWarpSize / schedule.lanes;
  along = columns ? 1 : vector;
  Size length = shape.lines.within.count();
  whole = length.floorDiv(along) * along;
  Size span = (length.isConstant() ? length : whole).min(shape.lines.chunkSize);
  perLane = along *
            std::clamp<int64_t>(span.ceilDiv(along * schedule.lanes).getBound(),
                                1, schedule.unroll);
  steps = span.ceilDiv(perLane * schedule.lanes);
  laneStride = columns ? perWarp : 1;

  Index thread = builder.getBlock() * schedule.threads + builder.getThread();
  lane = space.mod(space.floorDiv(thread, laneStride), schedule.lanes);
  Index group =
      space.floorDiv(thread, laneStride * schedule.lanes) * laneStride +
      space.mod(thread, laneStride);
  Size perChunk = shape.covered.count().floorDiv(across),
       groups = perChunk * shape.countChunks();
  exists = builder.isBelow(group, groups);
  Indices parts = builder.delinearize(builder.confineBelow(group, groups),
                                      {shape.countChunks(), perChunk});
  chunk = parts[0];
  for (int64_t line = 0; line < across; ++line)
    lines.push_back(builder.expand(shape.covered, parts[1] * across + line));
}

Values ScanGenerator::loadCarries() {
  auto chunked = dyn_cast<ScanChunksOp>(shape.lines.op);
  Index previous = chunk + (shape.reverse ? 1 : -1);
  int64_t chunks = shape.lines.chunks;
  Values carries;
  for (const Index &line : lines) {
    if (!chunked) {
      carries.append(combiner.getEmpty());
      continue;
    }
    Values elements;
    for (Value carry : chunked.getCarries())
      elements.push_back(kernel.elements.emit(
          carry, line * chunks + builder.confine(previous, chunks))[0]);
    Value hasBegun = builder.isLess(-1, previous);
    Value isBeforeEnd = builder.isBelow(previous, shape.countChunks());
    carries.append(
        combiner.lift(elements, builder.both(hasBegun, isBeforeEnd)));
  }
  return carries;
}

Values
ScanGenerator::emitStep(int64_t count, ValueRange carries,
                        function_ref<std::pair<Index, Value>(int64_t)> locate) {
  int64_t lanes = kernel.schedule.lanes;
  Indices positions;
  Values conditions;
  for (int64_t number = 0; number < count; ++number) {
    auto [place, wanted] = locate(number);
    for (const Index &line : lines) {
      positions.push_back(shape.lines.getPosition(builder.space, line, place));
      conditions.push_back(builder.both(exists, wanted));
    }
  }
  auto inputs = llvm::map_to_vector(shape.lines.inputs, [&](Value input) {
    return kernel.elements.emit(input, positions);
  });

  Values nextCarries;
  size_t stateSize = carries.size() / lines.size();
  for (size_t line = 0; line < lines.size(); ++line) {
    SmallVector<Values> running;
    for (size_t number = line; number < positions.size();
         number += lines.size()) {
      Values state = combiner.lift(
          llvm::map_to_vector(inputs, [&](Values &all) { return all[number]; }),
          conditions[number]);
      running.push_back(
          running.empty() ? state : combiner.combine(running.back(), state));
    }
    Values total = running.back(), before = combiner.getEmpty();
    for (int64_t mask = laneStride; mask < laneStride * lanes; mask *= 2) {
      auto [other, both] = combiner.exchange(total, mask);
      Value isUpper = combiner.isUpperThread(mask);
      before =
          combiner.select(isUpper, combiner.combine(other, before), before);
      total = both;
    }
    ValueRange carry = carries.slice(line * stateSize, stateSize);
    before = combiner.combine(carry, before);
    nextCarries.append(combiner.combine(carry, total));
    for (auto [number, state] : llvm::enumerate(running))
      for (auto [result, value] :
           llvm::zip(shape.lines.op->getResults(),
                     combiner.unwrap(combiner.combine(before, state))))
        kernel.elements.bind(result, positions[number * lines.size() + line],
                             value);
  }
  kernel.elements.emitOutputs(positions, conditions);
  return nextCarries;
}

Values ScanGenerator::emitVectors(ValueRange carries) {
  int64_t lanes = kernel.schedule.lanes, chunkSize = shape.lines.chunkSize;
  auto body = [&](const Index &step, ValueRange running) {
    return emitStep(perLane, running, [&](int64_t number) {
      Index offset = (step * lanes + lane) * perLane + number;
      if (shape.reverse)
        offset = builder.getSize(steps) * (lanes * perLane) - 1 - offset;
      Index place = chunk * chunkSize + offset;
      Value inChunk =
          builder.isLess(offset, std::min(chunkSize, whole.getBound()));
      Value wanted = builder.both(inChunk, builder.isBelow(place, whole));
      return std::pair(builder.expand(shape.lines.within,
                                      builder.confineBelow(place, whole)),
                       wanted);
    });
  };
  return builder.forEach(0, builder.getSize(steps), carries, body);
}

Values ScanGenerator::emitTail(ValueRange carries) {
  Size length = shape.lines.within.count(), tail = length.mod(along);
  if (tail == 0)
    return carries;
  int64_t lanes = kernel.schedule.lanes,
          count = llvm::divideCeilSigned(tail.getBound(), lanes);
  Value isLast =
      builder.isLess(builder.getSize(shape.countChunks()) - 2, chunk);
  auto locate = [&](int64_t number) {
    Index offset = lane * count + number;
    if (shape.reverse)
      offset = Index(lanes * count - 1) - offset;
    Value wanted = builder.both(isLast, builder.isBelow(offset, tail));
    return std::pair(
        length.isConstant()
            ? builder.min(offset, tail.getConstant() - 1) + whole.getConstant()
            : builder.confineBelow(builder.getSize(whole) + offset, length),
        wanted);
  };
  return builder.ifThenElse(
      builder.isBelow(0, tail),
      [&] { return emitStep(count, carries, locate); },
      [&] { return Values(carries); });
}

void ScanGenerator::run() {
  if (shape.reverse)
    emitVectors(emitTail(loadCarries()));
  else
    emitTail(emitVectors(loadCarries()));
}

void ScanShape::emit(Kernel &kernel) const {
  ScanGenerator(kernel, *this).run();
}

//===- Merge.cpp - Merges the sorted halves of each chunk -----------------===//
//
// Each thread gives `vector` neighbouring ranks. A binary search finds how many
// of the earlier ranks come from the first half, and it merges on from there.
//
//===----------------------------------------------------------------------===//

#include "Order.h"

using namespace mlir;
using namespace accy;

using Predicate = arith::CmpIPredicate;

void accy::emitMerge(Kernel &kernel, const SortShape &shape) {
  ThreadBuilder &builder = kernel.builder;
  IndexSpace &space = builder.space;
  const LineLayout &lines = shape.lines;
  Order rule(shape);
  int64_t vector = kernel.schedule.vector, length = lines.length,
          half = std::min(shape.chunkSize / 2, length);
  Index thread =
      builder.getBlock() * kernel.schedule.threads + builder.getThread();
  Size count = shape.covered.count(), perLine = shape.length.ceilDiv(vector);
  Indices own = builder.delinearize(
      builder.confineBelow(thread, count * perLine), {count, perLine});
  own[0] = builder.expand(shape.covered, own[0]);
  Index first = own[1] * vector,
        start = space.floorDiv(first, shape.chunkSize) * shape.chunkSize;

  // Places are plain integers, which are clamped wherever they are read.
  Type type = builder.getIntegerType(llvm::isInt<30>(length) ? 32 : 64);
  auto toInteger = [&](const Index &index) -> Value {
    return arith::IndexCastOp::create(builder, type,
                                      builder.materialize(index));
  };
  auto add = [&](Value lhs, Value rhs) -> Value {
    return arith::AddIOp::create(builder, lhs, rhs);
  };
  auto isLess = [&](Value lhs, Value rhs) -> Value {
    return arith::CmpIOp::create(builder, Predicate::slt, lhs, rhs);
  };
  auto locate = [&](Value place) {
    return lines.getPosition(
        space, own[0], kernel.elements.toIndex(place, false, {0, length - 1}));
  };
  auto read = [&](Value place) { return rule.read(kernel, locate(place))[0]; };
  Index middle = builder.min(start + half, builder.getSize(shape.length)),
        end = builder.min(start + 2 * half, builder.getSize(shape.length));
  // The two places that a merge has reached add up to this.
  Value one = toInteger(1), total = toInteger(first + middle);
  auto getOther = [&](Value place) -> Value {
    return arith::SubIOp::create(builder, total, place);
  };

  auto halve = [&](const Index &, ValueRange range) {
    Value probe = arith::ShRUIOp::create(builder, add(range[0], range[1]), one);
    Value next = add(probe, one);
    Values early = read(probe), late = read(getOther(next));
    Value isLater = builder.select(isLess(range[0], range[1]),
                                   rule.isStrictlyBefore(builder, late, early),
                                   builder.getBool(true));
    return Values{builder.select(isLater, range[0], next),
                  builder.select(isLater, probe, range[1])};
  };
  Value low = toInteger(builder.max(start, first + middle - end));
  Value left =
      builder.forEach(0, llvm::Log2_64(half) + 1,
                      {low, toInteger(builder.min(first, middle))}, halve)[0];

  Value right = getOther(left), leftEnd = toInteger(middle),
        rightEnd = toInteger(end);
  Values early = read(left), late = read(right), conditions;
  Indices positions;
  for (int64_t step = 0; step < std::min(vector, length); ++step) {
    Value takesLate = builder.select(
        isLess(left, leftEnd), rule.isStrictlyBefore(builder, late, early),
        builder.getBool(true));
    takesLate = builder.both(takesLate, isLess(right, rightEnd));
    Value taken = builder.select(takesLate, right, left),
          next = add(taken, one);
    positions.push_back(lines.getPosition(
        space, own[0], builder.confine(first + step, length)));
    conditions.push_back(builder.both(builder.isBelow(thread, count * perLine),
                                      builder.isLess(first + step, length)));
    Index source = locate(taken);
    Values following = read(next);
    for (auto [input, mine, theirs, fresh] :
         llvm::zip_equal(rule.getCompared(), early, late, following)) {
      kernel.elements.bind(shape.op->getOperand(input), source,
                           builder.select(takesLate, theirs, mine));
      mine = builder.select(takesLate, mine, fresh);
      theirs = builder.select(takesLate, fresh, theirs);
    }
    for (auto [input, result] :
         llvm::zip_equal(shape.op->getOperands(), shape.op->getResults()))
      if (!result.use_empty())
        kernel.elements.bind(result, positions.back(),
                             kernel.elements.emit(input, source)[0]);
    left = builder.select(takesLate, left, next);
    right = builder.select(takesLate, next, right);
  }
  kernel.elements.emitOutputs(positions, conditions);
}

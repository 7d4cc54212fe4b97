//===- Emitter.cpp - One thread for each element or vector of updates -----===//

#include "Scatter.h"

#include "Combiner.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace accy;

bool UpdateShape::storesBits(Target target) const {
  auto scatter = dyn_cast<ScatterOp>(op);
  return scatter && !scatter.getUniqueIndices() &&
         !hasNativeAtomic(scatter.getBody(), target.fastMath);
}

/// Where the update at `position` goes, and whether that is inside the operand.
static std::pair<Index, Value> locate(Kernel &kernel, ScatterOp scatter,
                                      const Index &position) {
  ThreadBuilder &builder = kernel.builder;
  ArrayRef<int64_t> sizes = getSizes(scatter.getResult(0));
  Indices update =
      builder.space.delinearize(position, getSizes(scatter.getUpdates()[0]));
  Indices batch, target(sizes.size());
  for (int64_t dimension : getOtherDimensions(
           static_cast<int64_t>(update.size()), scatter.getUpdateWindowDims()))
    batch.push_back(update[dimension]);
  for (auto [from, to] :
       llvm::zip_equal(scatter.getUpdateWindowDims(),
                       getOtherDimensions(static_cast<int64_t>(sizes.size()),
                                          scatter.getInsertedWindowDims(),
                                          scatter.getInputBatchingDims())))
    target[to] = update[from];
  int64_t vectorDimension = scatter.getIndexVectorDim();
  for (auto [from, to] :
       llvm::zip_equal(scatter.getScatterIndicesBatchingDims(),
                       scatter.getInputBatchingDims()))
    target[to] = batch[from - (from > vectorDimension ? 1 : 0)];

  Value inside = builder.getBool(true);
  for (auto [component, dimension] :
       llvm::enumerate(scatter.getScatterDimsToOperandDims())) {
    // Past these bounds, a window is as wholly outside as it is at them.
    int64_t size = sizes[dimension];
    Index coordinate = target[dimension] +
                       kernel.elements.emitWindowStart(
                           scatter.getScatterIndices(), vectorDimension, batch,
                           static_cast<int64_t>(component), {-size, size});
    inside = builder.both(inside, builder.isWithin(coordinate, size));
    target[dimension] = builder.confine(coordinate, size);
  }
  return {builder.space.linearize(target, sizes), inside};
}

/// For an update that no one instruction combines.
static void swapAtomically(Kernel &kernel, Region &combiner,
                           const Index &offset, Value update) {
  ThreadBuilder &builder = kernel.builder;
  ElementEmitter &elements = kernel.elements;
  Value buffer = elements.getOutputBuffer(0);
  Value position = builder.materialize(offset);
  if (combiner.front().getTerminator()->getOperand(0) ==
          combiner.getArgument(1) &&
      getElementBytes(buffer.getType()) >= 4) {
    memref::AtomicRMWOp::create(builder, arith::AtomicRMWKind::assign,
                                elements.toStored(update, buffer), buffer,
                                position);
    return;
  }
  auto loop = memref::GenericAtomicRMWOp::create(builder, buffer, position);
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToEnd(&loop.body().front());
  Value current = elements.fromStored(loop.getCurrentValue(), update.getType());
  Value combined = buildScalarRegion(builder, combiner, {current, update})[0];
  memref::AtomicYieldOp::create(builder, elements.toStored(combined, buffer));
}

static void updateAtomically(Kernel &kernel, ScatterOp scatter,
                             const Index &target, Value update) {
  ThreadBuilder &builder = kernel.builder;
  Region &combiner = scatter.getBody();
  Value buffer = kernel.elements.getOutputBuffer(0);
  if (hasNativeAtomic(combiner, kernel.target.fastMath))
    return emitNativeAtomic(builder, combiner, buffer, target, update);
  auto [offset, isValid] = builder.locate(buffer, target, /*clamps=*/false);
  builder.ifThen(isValid,
                 [&] { swapAtomically(kernel, combiner, offset, update); });
}

/// The schedule's vectors lie wholly inside the operand or wholly outside.
static void emitScatter(Kernel &kernel, ScatterOp scatter,
                        ArrayRef<Index> positions, ArrayRef<Values> updates) {
  ThreadBuilder &builder = kernel.builder;
  ElementEmitter &elements = kernel.elements;
  auto [first, inside] = locate(kernel, scatter, positions[0]);
  builder.ifThen(inside, [&] {
    if (!scatter.getUniqueIndices())
      return updateAtomically(kernel, scatter, first, updates[0][0]);
    Indices targets = getRun(first, kernel.schedule.vector);
    SmallVector<Values> operands, results(updates.size());
    for (Value destination : scatter.getInputs())
      operands.push_back(elements.emit(destination, targets));
    llvm::append_range(operands, updates);
    for (size_t lane = 0; lane < targets.size(); ++lane) {
      Values scalars =
          llvm::map_to_vector(operands, [&](Values &all) { return all[lane]; });
      for (auto [values, value] : llvm::zip_equal(
               results, buildScalarRegion(builder, scatter.getBody(), scalars)))
        values.push_back(value);
    }
    for (auto [output, values] : llvm::enumerate(results))
      elements.store(output, targets, values,
                     Values(targets.size(), builder.getBool(true)));
  });
}

/// The exchange hands each update the one that was at the front before it.
static void emitLink(Kernel &kernel, LinkUpdatesOp link, const Index &update) {
  ThreadBuilder &builder = kernel.builder;
  int64_t elements = countElements(link) - countElements(link.getTargets());
  Index target =
      kernel.elements.emitIndex(link.getTargets(), update, {-1, elements});
  builder.ifThen(builder.isWithin(target, elements), [&] {
    Value links = kernel.elements.getOutputBuffer(0);
    Value number = arith::IndexCastOp::create(
        builder, getElementTypeOrSelf(links), builder.materialize(update));
    Value next = memref::AtomicRMWOp::create(
        builder, arith::AtomicRMWKind::assign, number, links,
        builder.materialize(builder.confine(target, elements)));
    builder.store(links, update + elements, next);
  });
}

/// An element whose list is empty is neither read nor written.
static void emitFold(Kernel &kernel, FoldUpdatesOp fold,
                     const Index &position) {
  ThreadBuilder &builder = kernel.builder;
  ElementEmitter &elements = kernel.elements;
  int64_t updates = countElements(fold.getUpdates()[0]);
  Value first = elements.emit(fold.getLinks(), position)[0];
  auto number = [&](int64_t value) {
    return builder.getConstant(builder.getIntegerAttr(first.getType(), value));
  };
  auto isUpdate = [&](Value link) -> Value {
    return arith::CmpIOp::create(builder, arith::CmpIPredicate::ult, link,
                                 number(updates));
  };
  auto emitEach = [&](ValueRange tensors, const Index &at) {
    return llvm::map_to_vector(
        tensors, [&](Value tensor) { return elements.emit(tensor, at)[0]; });
  };
  // The loop carries the elements so far, the next update and the trips made.
  auto apply = [&](Values state) {
    Value trips =
        arith::AddIOp::create(builder, state.pop_back_val(), number(1));
    Index update = elements.toIndex(state.pop_back_val(), /*isUnsigned=*/false,
                                    {0, updates - 1});
    Value next = elements.emit(fold.getLinks(),
                               update + countElements(fold.getResult(0)))[0];
    state.append(emitEach(fold.getUpdates(), update));
    state = buildScalarRegion(builder, fold.getBody(), state);
    state.append({next, trips});
    Value hasNext = isUpdate(next);
    return std::pair(builder.both(hasNext, isUpdate(trips)), state);
  };
  builder.ifThen(isUpdate(first), [&] {
    Values state = emitEach(fold.getInputs(), position);
    state.append({first, number(0)});
    state = builder.doWhile(state, apply);
    for (size_t output = 0; output < fold.getNumResults(); ++output)
      elements.store(output, position, state[output], builder.getBool(true));
  });
}

void UpdateShape::emit(Kernel &kernel) const {
  ThreadBuilder &builder = kernel.builder;
  int64_t vector = kernel.schedule.vector;
  Coverage vectors = coarsen(covered, vector);
  Index thread =
      builder.getBlock() * kernel.schedule.threads + builder.getThread();
  builder.ifThen(builder.isBelow(thread, vectors.count()), [&] {
    Index own = builder.confineBelow(thread, vectors.count());
    Indices positions = getRun(builder.expand(vectors, own) * vector, vector);
    if (auto link = dyn_cast<LinkUpdatesOp>(op))
      return emitLink(kernel, link, positions[0]);
    if (auto fold = dyn_cast<FoldUpdatesOp>(op))
      return emitFold(kernel, fold, positions[0]);
    auto values = llvm::map_to_vector(updates, [&](Value update) {
      return kernel.elements.emit(update, positions);
    });
    if (auto scatter = dyn_cast<ScatterOp>(op))
      return emitScatter(kernel, scatter, positions, values);

    auto update = cast<DynamicUpdateSliceOp>(op);
    Index first = kernel.elements.locateInWindow(
        positions[0], getSizes(update.getUpdate()), update.getStartIndices(),
        getSizes(update));
    kernel.elements.store(0, getRun(first, vector), values[0],
                          Values(vector, builder.getBool(true)));
  });
}

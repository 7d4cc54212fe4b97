//===- Splitter.cpp - One work for each launch ----------------------------===//

#include "Splitter.h"
#include "Accy/Analysis/Demand.h"
#include "Accy/Analysis/Launches.h"
#include "Accy/Support/AttributeNames.h"

#include "MemoryModel.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace accy;

WorkOp Splitter::launch(WorkKind kind, SmallVector<Value> values,
                        Operation *update) {
  Block &body = work.getBody().front();
  DenseSet<Value> needed(values.begin(), values.end());
  SmallVector<Operation *> ops;
  for (Operation &op : llvm::reverse(body)) {
    if (llvm::none_of(op.getResults(),
                      [&](Value result) { return needed.contains(result); }))
      continue;
    ops.push_back(&op);
    needed.insert_range(op.getOperands());
  }
  std::reverse(ops.begin(), ops.end());
  OpBuilder outside(work);
  return stages.emplace_back(createWork(outside, kind, ops, values, update));
}

WorkOp Splitter::launchBulk(WorkKind kind, SmallVector<Value> values) {
  WorkOp stage = launch(kind, std::move(values));
  Schedule rest = schedule;
  rest.splits = 0;
  // A shorter sum may fit other types, and so need other tiles.
  AnalyzedWork shape = analyzeWork(stage);
  if (succeeded(shape) && findBrokenRule(**shape, rest, target).empty()) {
    stage.setScheduleAttr(rest.getAttribute(stage.getContext()));
    bulk.emplace(PlannedWork{stage, target, *shape, rest});
  }
  return stage;
}

WorkOp Splitter::launchInstead(WorkOp other, WorkKind kind, const Size &when) {
  WorkOp stage = launch(kind, outputs);
  requireCondition(stage, when);
  if (other)
    setDestinations(stage, other.getResults());
  return stage;
}

void Splitter::launchWithScratch(ValueRange scratch) {
  OpBuilder outside(work);
  auto whole =
      WorkOp::create(outside, work.getLoc(), work.getKind(), work.getInputs(),
                     llvm::to_vector(llvm::concat<Value>(
                         ValueRange(work.getOutputs()), scratch)));
  whole->setDiscardableAttrs(work->getDiscardableAttrDictionary());
  whole->removeAttr(kCoveragesAttrName);
  whole.setScheduleAttr(schedule.getAttribute(work.getContext()));
  IRMapping mapping;
  mapping.map(work.getInputArguments(), whole.getInputArguments());
  auto inside = OpBuilder::atBlockEnd(&whole.getBody().front());
  for (Operation &op : work.getBody().front())
    inside.clone(op, mapping);
  whole.getBody().front().back().insertOperands(
      outputs.size(), whole.getOutputArguments().take_back(scratch.size()));
  outputs =
      llvm::to_vector_of<Value>(whole.getResults().take_front(outputs.size()));
  bulk.emplace(PlannedWork{whole, target, *analyzeWork(whole), schedule});
  stages.push_back(whole);
}

void Splitter::replace(Value old, Value value) {
  llvm::replace(outputs, old, value);
  old.replaceAllUsesWith(value);
}

void Splitter::replace(Operation *op, ValueRange values) {
  for (auto [result, value] : llvm::zip_equal(op->getResults(), values))
    replace(result, value);
}

Value Splitter::splat(Type type, Attribute element) {
  return ConstantOp::create(
      builder, DenseElementsAttr::get(cast<ShapedType>(type), element));
}

ReduceChunksOp Splitter::createChunks(const Lines &lines, bool reversed) {
  builder.setInsertionPoint(lines.op);
  auto chunks = ReduceChunksOp::create(
      builder, lines.inputs, lines.along,
      getSplitSize(lines.within.countTypical(), schedule.splits));
  setCoverages(chunks, kWithinAttrName, lines.splitWithin());
  Block &original = lines.getCombiner().front();
  Block &combiner = addCombinerBlock(chunks.getBody(), lines.inputs.getTypes(),
                                     chunks.getLoc());
  SmallVector<Value> arguments(combiner.getArguments());
  if (reversed)
    std::rotate(arguments.begin(), arguments.begin() + lines.inputs.size(),
                arguments.end());
  IRMapping mapping;
  mapping.map(original.getArguments(), arguments);
  auto inside = OpBuilder::atBlockEnd(&combiner);
  for (Operation &op : original)
    inside.clone(op, mapping);
  return chunks;
}

SmallVector<WorkOp> Splitter::finish() {
  for (auto [argument, input] :
       llvm::zip_equal(work.getInputArguments(), work.getInputs()))
    argument.replaceAllUsesWith(input);
  work.replaceAllUsesWith(outputs);
  eraseWithDestinations(work);
  return stages;
}

SmallVector<WorkOp> PlannedWork::split() const {
  Splitter splitter(*this);
  shape->split(splitter);
  return splitter.finish();
}

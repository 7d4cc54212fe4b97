//===- ExpandWorks.cpp - One work for each launch -------------------------===//
//
// A work whose schedule has splits is taken apart into plain ops again, its
// hero is rewritten into stages, and each stage becomes a work:
//
//   reduce   reduce_chunks, then a reduce of the partial results
//   atomic   a fill with the init value, then a reduce into that
//   scan     reduce_chunks, a scan of the partial results, then scan_chunks
//   dot      a dot with the parts of K as a batch, then their sum in order
//
//===----------------------------------------------------------------------===//

#include "Fusion.h"

#include "Accy/Support/ModuleTarget.h"
#include "Accy/Transforms/Passes.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"

namespace accy {
#define GEN_PASS_DEF_EXPANDWORKSPASS
#include "Accy/Transforms/Passes.h.inc"
} // namespace accy

using namespace mlir;
using namespace accy;

namespace {
class Expander {
public:
  Expander(WorkOp work, const Schedule &schedule, Target target)
      : work(work), schedule(schedule), target(target),
        builder(work.getLoc(), work), outputs(work.getYieldedValues()) {}

  LogicalResult run(const WorkShape &shape);

private:
  /// Moves what computes `values` into a work of its own.
  ValueRange launch(WorkKind kind, SmallVector<Value> values,
                    Operation *update = nullptr);
  void replace(Operation *op, ValueRange values);
  Value splat(Type type, Attribute element);
  ReduceChunksOp createChunks(const Lines &lines, bool reversed);
  Value splitOperand(Value operand, const Product::Side &side, int64_t padded);

  void expandAtomic();
  void expandReduction();
  void expandScan(const ScanShape &shape);
  void expandDot(DotGeneralOp dot);

  WorkOp work;
  Schedule schedule;
  Target target;
  ImplicitLocOpBuilder builder;
  SmallVector<Value> outputs;
  SmallVector<WorkOp> stages;
};
} // namespace

ValueRange Expander::launch(WorkKind kind, SmallVector<Value> values,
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
  return stages.emplace_back(createWork(outside, kind, ops, values, update))
      .getResults();
}

void Expander::replace(Operation *op, ValueRange values) {
  for (auto [result, value] : llvm::zip_equal(op->getResults(), values))
    llvm::replace(outputs, Value(result), value);
  op->replaceAllUsesWith(values);
}

Value Expander::splat(Type type, Attribute element) {
  return ConstantOp::create(
      builder, DenseElementsAttr::get(cast<ShapedType>(type), element));
}

ReduceChunksOp Expander::createChunks(const Lines &lines, bool reversed) {
  builder.setInsertionPoint(lines.op);
  auto chunks =
      ReduceChunksOp::create(builder, lines.inputs, lines.along,
                             getSplitSize(lines.length, schedule.splits));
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

void Expander::expandAtomic() {
  auto reduce = outputs[0].getDefiningOp<ReduceOp>();
  builder.setInsertionPoint(reduce);
  Value init = reduce.getInitValues()[0];
  Value filled =
      launch(WorkKind::Elementwise,
             {BroadcastInDimOp::create(builder, outputs[0].getType(), init,
                                       ArrayRef<int64_t>{})})[0];
  reduce.getInitValuesMutable().assign(
      splat(init.getType(), getIdentity(reduce.getBody())));
  builder.setInsertionPointAfter(reduce);
  Operation *update = builder.create(
      reduce.getLoc(),
      getSingleCombinerOp(reduce.getBody())->getName().getIdentifier(),
      {filled, outputs[0]}, filled.getType());
  outputs = launch(WorkKind::Reduction, {update->getResult(0)}, update);
  stages.back().setScheduleAttr(work.getScheduleAttr());
}

void Expander::expandReduction() {
  auto reduces = llvm::to_vector(work.getBody().getOps<ReduceOp>());
  SmallVector<Value> partials;
  for (ReduceOp reduce : reduces)
    llvm::append_range(partials,
                       createChunks(Lines(reduce), false).getResults());
  ValueRange stored = launch(WorkKind::Reduction, partials);
  for (ReduceOp reduce : reduces) {
    reduce.getInputsMutable().assign(
        stored.take_front(reduce->getNumResults()));
    reduce.setDimensions(
        static_cast<int64_t>(getSizes(reduce.getResult(0)).size()));
    stored = stored.drop_front(reduce->getNumResults());
  }
  outputs = launch(WorkKind::Reduction, outputs);
}

void Expander::expandScan(const ScanShape &shape) {
  auto scan = cast<ScanOp>(shape.lines.op);
  ReduceChunksOp chunks = createChunks(shape.lines, shape.reverse);
  ValueRange totals = launch(WorkKind::Reduction, chunks.getResults());
  auto running = ScanOp::create(builder, totals,
                                static_cast<int64_t>(shape.lines.across.size()),
                                shape.reverse);
  IRMapping forRunning, forLast;
  scan.getBody().cloneInto(&running.getBody(), forRunning);
  ValueRange carries = launch(WorkKind::Scan, running.getResults());
  auto last = ScanChunksOp::create(builder, scan.getInputs(), carries,
                                   scan.getDimension(), shape.reverse,
                                   chunks.getChunkSize());
  scan.getBody().cloneInto(&last.getBody(), forLast);
  replace(scan, last.getResults());
  outputs = launch(WorkKind::Scan, outputs);
}

/// The operand as [batch, free, part, K of a part].
Value Expander::splitOperand(Value operand, const Product::Side &side,
                             int64_t padded) {
  int64_t batch = getExtent(operand, side.batch),
          free = getExtent(operand, side.free);
  int64_t depth = getExtent(operand, side.contracted);
  auto order = llvm::to_vector(
      llvm::concat<const int64_t>(side.batch, side.free, side.contracted));
  operand =
      ReshapeOp::create(builder, TransposeOp::create(builder, operand, order),
                        ArrayRef<int64_t>{batch, free, depth});
  if (padded > depth) {
    Type element = getElementTypeOrSelf(operand);
    Value zero =
        splat(RankedTensorType::get({}, element), builder.getZeroAttr(element));
    operand = PadOp::create(builder, operand, zero, ArrayRef<int64_t>{0, 0, 0},
                            ArrayRef<int64_t>{0, 0, padded - depth},
                            ArrayRef<int64_t>{0, 0, 0});
  }
  return ReshapeOp::create(builder, operand,
                           ArrayRef<int64_t>{batch, free, schedule.splits,
                                             padded / schedule.splits});
}

void Expander::expandDot(DotGeneralOp dot) {
  Product product(dot);
  builder.setInsertionPoint(dot);
  Type result = getElementTypeOrSelf(dot.getType());
  DotTypes types = DotTypes::choose(product, target.gpu, target.fastMath);
  // Integer sums wrap alike in any grouping, so they keep their own type.
  Type sums = result.isInteger() ? result : types.sums;
  int64_t padded = roundUp(product.depth, schedule.splits);
  Value left = splitOperand(product.left, product.leftSide, padded);
  Value right = splitOperand(product.right, product.rightSide, padded);
  Value parts = launch(WorkKind::DotGeneral,
                       {DotGeneralOp::create(
                           builder, left, right, ArrayRef<int64_t>{2, 0},
                           ArrayRef<int64_t>{2, 0}, ArrayRef<int64_t>{3},
                           ArrayRef<int64_t>{3}, sums, dot.getPrecision())})[0];
  Value total;
  for (int64_t part = 0; part < schedule.splits; ++part) {
    Value slice =
        SliceOp::create(builder, parts, ArrayRef<int64_t>{part, 0, 0, 0},
                        ArrayRef<int64_t>{part + 1, product.batch, product.rows,
                                          product.columns},
                        ArrayRef<int64_t>{1, 1, 1, 1});
    total = total ? AddOp::create(builder, total, slice) : slice;
  }
  total = ReshapeOp::create(builder, total, getSizes(dot));
  replace(dot, ConvertOp::create(builder, dot.getType(), total)->getResults());
  outputs = launch(WorkKind::Elementwise, outputs);
}

LogicalResult Expander::run(const WorkShape &shape) {
  if (const auto *scan = std::get_if<ScanShape>(&shape))
    expandScan(*scan);
  else if (const auto *product = std::get_if<Product>(&shape))
    expandDot(product->op);
  else if (schedule.atomic)
    expandAtomic();
  else
    expandReduction();

  for (auto [argument, input] :
       llvm::zip_equal(work.getInputArguments(), work.getInputs()))
    argument.replaceAllUsesWith(input);
  work.replaceAllUsesWith(outputs);
  SetVector<Operation *> destinations;
  for (Value output : work.getOutputs())
    if (auto empty = output.getDefiningOp<tensor::EmptyOp>())
      destinations.insert(empty);
  work.erase();
  for (Operation *empty : destinations)
    if (empty->use_empty())
      empty->erase();

  for (WorkOp stage : stages) {
    FailureOr<PlannedWork> plan = planWork(stage, target);
    if (failed(plan))
      return failure();
    stage.setScheduleAttr(plan->schedule.getAttribute(stage.getContext()));
  }
  return success();
}

namespace {
struct ExpandWorksPass : accy::impl::ExpandWorksPassBase<ExpandWorksPass> {
  void runOnOperation() override {
    const Gpu *gpu = getTarget(getOperation());
    if (!gpu)
      return signalPassFailure();
    Target target{*gpu, hasFastMath(getOperation())};
    SmallVector<WorkOp> works;
    getOperation().walk([&](WorkOp work) {
      DictionaryAttr schedule = work.getScheduleAttr();
      if (schedule && schedule.contains("splits") &&
          work->getNumResults() > 0 && work.getOutputArguments()[0].use_empty())
        works.push_back(work);
    });
    for (WorkOp work : works) {
      FailureOr<PlannedWork> plan = planWork(work, target);
      if (failed(plan) ||
          failed(Expander(work, plan->schedule, target).run(plan->shape)))
        return signalPassFailure();
    }
  }
};
} // namespace

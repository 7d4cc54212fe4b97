//===- CombinerRules.cpp - Simplifies reduce, scan and scatter ------------===//

#include "Rules.h"

#include "Accy/Dialect/Accy/Symbolic.h"
#include "Accy/Support/AttributeNames.h"

#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/EquivalenceClasses.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace accy;
using namespace accy::simplify;

/// A reduction of one element combines it with the initial value.
static Replacement simplifyOp(OpBuilder &builder, ReduceOp op) {
  RankedTensorType type = getTensorType(op.getResult(0));
  if (type.getNumElements() !=
      getTensorType(op.getInputs()[0]).getNumElements())
    return {};
  TensorBuilder b(builder, op.getLoc());
  auto inputs = llvm::map_to_vector(op.getInputs(), [&](Value input) {
    return b.reshape(input, type.getShape());
  });
  return b.combine(op.getBody(), op.getInitValues(), inputs);
}

static Replacement simplifyOp(OpBuilder &, ScanOp op) {
  if (getTensorType(op.getInputs()[0]).getDimSize(op.getDimension()) != 1)
    return {};
  return op.getInputs();
}

/// If only the first elements of its results are read, it keeps only those.
static Replacement simplifyOp(OpBuilder &builder, SortOp op) {
  int64_t dim = op.getDimension(), read = 1;
  ArrayRef<int64_t> shape = getTensorType(op.getResult(0)).getShape();
  if (getTensorType(op.getInputs()[0]).getDimSize(dim) == 1)
    return op.getInputs();
  for (Operation *user : op->getUsers()) {
    auto slice = dyn_cast<SliceOp>(user);
    read = std::max(read, slice ? slice.getLimitIndices()[dim] : shape[dim]);
  }
  if (read >= shape[dim])
    return {};
  auto first = SortOp::create(builder, op.getLoc(), op.getInputs(), dim,
                              builder.getI64IntegerAttr(read));
  setCoverages(first, kWithinAttrName, getWithin(op));
  IRMapping mapping;
  op.getComparator().cloneInto(&first.getComparator(), mapping);
  // The slices are as right on these shorter tensors.
  return first.getResults();
}

using Group = SmallVector<unsigned>;

/// Groups the positions of a combiner's results, so that no group reads the
/// operands of another.
static SmallVector<Group, 1> findIndependentGroups(Block &combiner) {
  unsigned count = combiner.getNumArguments() / 2;
  llvm::EquivalenceClasses<Value> related;
  for (BlockArgument argument : combiner.getArguments())
    related.unionSets(combiner.getArgument(argument.getArgNumber() % count),
                      argument);
  // Values that come from constants alone tie nothing together.
  auto relate = [&](Value user, Value operand) {
    if (related.contains(operand))
      related.unionSets(operand, user);
  };
  for (Operation &op : combiner.without_terminator())
    for (Value operand : op.getOperands())
      relate(op.getResult(0), operand);
  for (unsigned i : llvm::seq(count))
    relate(combiner.getArgument(i), combiner.back().getOperand(i));

  llvm::MapVector<Value, Group> groups;
  for (unsigned i : llvm::seq(count))
    groups[related.getLeaderValue(combiner.getArgument(i))].push_back(i);
  return llvm::to_vector<1>(llvm::make_second_range(groups));
}

static SmallVector<Value> pick(ValueRange values, const Group &group) {
  return llvm::map_to_vector(group, [&](unsigned i) { return values[i]; });
}

static void extractCombiner(Block &from, const Group &group, ScatterOp into) {
  Block &block =
      addCombinerBlock(into.getBody(), into.getResultTypes(), into.getLoc());
  ValueRange arguments = from.getArguments();
  size_t count = arguments.size() / 2;
  IRMapping mapping;
  mapping.map(pick(arguments, group),
              block.getArguments().take_front(group.size()));
  mapping.map(pick(arguments.drop_front(count), group),
              block.getArguments().take_back(group.size()));
  auto builder = OpBuilder::atBlockEnd(&block);
  for (Operation &op : from.without_terminator())
    if (llvm::all_of(op.getOperands(),
                     [&](Value operand) { return mapping.contains(operand); }))
      builder.clone(op, mapping);
  YieldOp::create(
      builder, from.back().getLoc(),
      llvm::map_to_vector(pick(from.back().getOperands(), group),
                          [&](Value v) { return mapping.lookup(v); }));
}

static Replacement simplifyOp(OpBuilder &builder, ScatterOp op) {
  SmallVector<Group, 1> groups = findIndependentGroups(op.getBody().front());
  if (groups.size() == 1)
    return {};
  Replacement results(op.getNumResults());
  for (const Group &group : groups) {
    auto part = ScatterOp::create(
        builder, op.getLoc(), pick(op.getInputs(), group),
        op.getScatterIndices(), pick(op.getUpdates(), group),
        op.getUpdateWindowDims(), op.getInsertedWindowDims(),
        op.getInputBatchingDims(), op.getScatterIndicesBatchingDims(),
        op.getScatterDimsToOperandDims(), op.getIndexVectorDim(),
        op.getUniqueIndices());
    extractCombiner(op.getBody().front(), group, part);
    for (auto [i, result] : llvm::zip_equal(group, part.getResults()))
      results[i] = result;
  }
  return results;
}

Replacement accy::simplify::simplifyCombining(OpBuilder &builder,
                                              Operation *op) {
  return TypeSwitch<Operation *, Replacement>(op)
      .Case<ReduceOp, ScanOp, ScatterOp, SortOp>(
          [&](auto typed) { return simplifyOp(builder, typed); })
      .Default(Replacement());
}

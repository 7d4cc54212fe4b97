//===- ControlRules.cpp - Simplifies loops and branches -------------------===//

#include "Rules.h"

#include "Accy/Dialect/Accy/Symbolic.h"
#include "Accy/Support/AttributeNames.h"

#include "mlir/IR/PatternMatch.h"

using namespace mlir;
using namespace accy;
using namespace accy::simplify;

static SmallVector<Block *> getBlocks(Operation *op) {
  SmallVector<Block *> blocks;
  for (Region &region : op->getRegions())
    if (!region.empty())
      blocks.push_back(&region.front());
  return blocks;
}

static MutableOperandRange getInputs(Operation *op) {
  auto loop = dyn_cast<LoopOp>(op);
  return loop ? loop.getInputsMutable() : cast<CaseOp>(op).getInputsMutable();
}

/// Copies into the regions what takes no kernel of its own there, so that it is
/// not stored for them. Then drops the inputs that they do not need.
static bool sinkInputs(Operation *op) {
  bool hasChanged = false;
  SmallVector<Value> inputs(OperandRange(getInputs(op))), kept;
  SmallVector<Block *> blocks = getBlocks(op);
  DenseMap<Value, unsigned> numbers;
  BitVector dropped(blocks[0]->getNumArguments());
  for (auto [number, input] : llvm::enumerate(inputs)) {
    auto replaceInside = [&](function_ref<Value(OpBuilder &, Value)> build) {
      for (Block *block : blocks) {
        auto builder = OpBuilder::atBlockBegin(block);
        Value argument = block->getArgument(number);
        auto uses = to_vector(llvm::make_pointer_range(argument.getUses()));
        Value value = build(builder, argument);
        for (OpOperand *use : uses)
          use->set(value);
      }
      hasChanged = true;
    };
    // A part of a temporary stays outside, which frees the rest.
    for (auto view = input.getDefiningOp<ViewOpInterface>();
         view &&
         (!isa<SliceOp>(view) || isa<BlockArgument>(view->getOperand(0)));
         view = input.getDefiningOp<ViewOpInterface>()) {
      input = view->getOperand(0);
      replaceInside([&](OpBuilder &builder, Value argument) {
        argument.setType(input.getType());
        Operation *clone = builder.clone(*view);
        clone->setOperand(0, argument);
        return clone->getResult(0);
      });
    }
    auto [earlier, isNew] = numbers.try_emplace(input, number);
    if (isEmpty(input))
      replaceInside(createEmpty);
    else if (getSplatElement(input) ||
             isa_and_present<IotaOp, SizeOp>(input.getDefiningOp()))
      replaceInside([&](OpBuilder &builder, Value) {
        return builder.clone(*input.getDefiningOp())->getResult(0);
      });
    else if (!isNew && !dropped[earlier->second])
      replaceInside([&](OpBuilder &builder, Value) {
        return builder.getInsertionBlock()->getArgument(earlier->second);
      });
    dropped[number] = llvm::all_of(blocks, [&](Block *block) {
      return block->getArgument(number).use_empty();
    });
    if (!dropped[number])
      kept.push_back(input);
  }
  getInputs(op).assign(kept);
  for (Block *block : blocks)
    block->eraseArguments(dropped);
  return hasChanged || dropped.any();
}

/// Replaces the op with one that lacks these results, which nothing uses.
static void dropResults(Operation *op, const BitVector &dropped) {
  auto kept = llvm::filter_to_vector(op->getResults(), [&](OpResult result) {
    return !dropped[result.getResultNumber()];
  });
  if (!kept.empty()) {
    OperationState state(op->getLoc(), op->getName(), op->getOperands(), {},
                         op->getAttrs());
    for (Value result : kept)
      state.addTypes(result.getType());
    for (Region &region : op->getRegions()) {
      if (!isa<LoopOp>(op) || region.getRegionNumber() == 1)
        region.front().back().eraseOperands(dropped);
      state.addRegion()->takeBody(region);
    }
    for (auto [result, next] :
         llvm::zip_equal(kept, OpBuilder(op).create(state)->getResults()))
      result.replaceAllUsesWith(next);
  }
  op->erase();
}

/// The carried tensors that a used result or the condition depends on.
static BitVector findLiveCarried(LoopOp loop) {
  Operation *yield = &loop.getBody().front().back();
  BitVector live(loop.getNumResults());
  SetVector<Value> needed;
  auto need = [&](unsigned carried) {
    live.set(carried);
    needed.insert(yield->getOperand(carried));
  };
  for (OpResult result : loop.getResults())
    if (!result.use_empty())
      need(result.getResultNumber());
  if (!loop.getCondition().empty())
    needed.insert(loop.getCondition().front().back().getOperand(0));
  for (size_t next = 0; next < needed.size(); ++next)
    if (Operation *op = needed[next].getDefiningOp())
      needed.insert_range(op->getOperands());
    else if (unsigned number = cast<BlockArgument>(needed[next]).getArgNumber();
             number >= loop.getInputs().size())
      need(number - loop.getInputs().size());
  return live;
}

/// What no trip changes, or nothing needs, becomes an input.
static bool dropCarried(LoopOp loop) {
  BitVector dropped = findLiveCarried(loop).flip();
  Block &body = loop.getBody().front();
  for (unsigned number = loop.getNumResults(); number-- > 0;) {
    Value initial = loop.getCarried()[number];
    unsigned place = loop.getInputs().size() + number;
    if (!dropped[number] && !isEmpty(initial) &&
        body.back().getOperand(number) != body.getArgument(place))
      continue;
    dropped.set(number);
    loop.getResult(number).replaceAllUsesWith(initial);
    for (Block *block : getBlocks(loop)) {
      BlockArgument moved =
          block->insertArgument(0U, initial.getType(), loop.getLoc());
      block->getArgument(place + 1).replaceAllUsesWith(moved);
      block->eraseArgument(place + 1);
    }
    loop.getCarriedMutable().erase(number);
    SmallVector<Value> inputs{initial};
    llvm::append_range(inputs, loop.getInputs());
    loop.getInputsMutable().assign(inputs);
  }
  if (dropped.any())
    dropResults(loop, dropped);
  return dropped.any();
}

/// Puts one run of the region in the op's place.
static void inlineOnce(Operation *op, Region &region, ValueRange operands) {
  IRRewriter rewriter(op);
  Operation *yield = &region.front().back();
  rewriter.inlineBlockBefore(&region.front(), op, operands);
  rewriter.replaceOp(op, yield->getOperands());
  rewriter.eraseOp(yield);
}

static bool simplifyOp(LoopOp loop) {
  bool hasChanged = sinkInputs(loop);
  std::optional<Size> trips = loop.getCount() ? std::nullopt : countTrips(loop);
  loop->removeAttr(kTripsAttrName);
  if (trips && !trips->isConstant()) {
    loop->setAttr(kTripsAttrName, getSizeAttr(loop.getContext(), *trips));
  } else if (trips) {
    loop.setCount(trips->getConstant());
    loop.getCondition().dropAllReferences();
    loop.getCondition().getBlocks().clear();
    hasChanged = true;
  }
  if (loop.getCount() == 0)
    IRRewriter(loop).replaceOp(loop, loop.getCarried());
  else if (loop.getCount() == 1)
    inlineOnce(loop, loop.getBody(), loop->getOperands());
  else
    return dropCarried(loop) || hasChanged;
  return true;
}

static bool simplifyOp(CaseOp choice) {
  auto index =
      dyn_cast_if_present<IntegerAttr>(getSplatElement(choice.getIndex()));
  if (unsigned last = choice.getNumRegions() - 1; index || last == 0) {
    inlineOnce(
        choice,
        choice.getRegion(index ? index.getValue().getLimitedValue(last) : 0),
        choice.getInputs());
    return true;
  }
  bool hasChanged = sinkInputs(choice);
  BitVector dropped;
  OpBuilder builder(choice);
  for (Value result : choice.getResults()) {
    if (isEmpty(result))
      result.replaceAllUsesWith(createEmpty(builder, result));
    dropped.push_back(result.use_empty());
  }
  if (dropped.any())
    dropResults(choice, dropped);
  return hasChanged || dropped.any();
}

bool accy::simplify::simplifyControlFlow(Operation *root) {
  SmallVector<Operation *> ops;
  root->walk([&](Operation *op) {
    if (isa<LoopOp, CaseOp>(op) && !op->getParentOfType<WorkOp>())
      ops.push_back(op);
  });
  // Inner ones first, since a rule may erase all that its op holds.
  bool hasChanged = false;
  for (Operation *op : ops)
    hasChanged |= isa<LoopOp>(op) ? simplifyOp(cast<LoopOp>(op))
                                  : simplifyOp(cast<CaseOp>(op));
  return hasChanged;
}

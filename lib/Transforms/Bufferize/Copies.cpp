//===- Copies.cpp - Decides what is updated in place ----------------------===//

// This stands in for One-Shot Bufferize's analysis, which visits every use of a
// buffer for each use, and so is quadratic in the readers of an argument. In
// one block of works, a tensor may be overwritten exactly at its last use.

#include "Accy/Dialect/Accy/AccyOps.h"
#include "Accy/Support/AttributeNames.h"
#include "Steps.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace accy;

static bool isRead(OpOperand &operand) {
  return !cast<WorkOp>(operand.getOwner())
              .getBody()
              .getArgument(operand.getOperandNumber())
              .use_empty();
}

bool accy::isAlternative(OpOperand &destination) {
  auto before = destination.get().getDefiningOp<WorkOp>();
  return before && before->hasAttr(kWhenAttrName) &&
         destination.getOwner()->hasAttr(kWhenAttrName) && !isRead(destination);
}

bool accy::isUpdated(OpOperand &destination) {
  return isRead(destination) || isAlternative(destination);
}

static Value buildEmptyLike(OpBuilder &b, Location loc, Value tensor) {
  auto type = cast<RankedTensorType>(tensor.getType());
  return tensor::EmptyOp::create(b, loc, type.getShape(),
                                 type.getElementType());
}

/// A work that writes the value that `buildBody` gives to a new tensor.
static Value buildFill(OpBuilder &b, Location loc, Value like,
                       ValueRange inputs,
                       function_ref<Value(WorkOp)> buildBody) {
  Value destination = buildEmptyLike(b, loc, like);
  if (cast<ShapedType>(like.getType()).getNumElements() == 0)
    return destination;
  auto work =
      WorkOp::create(b, loc, WorkKind::Elementwise, inputs, destination);
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(&work.getBody().front());
  YieldOp::create(b, loc, buildBody(work));
  return work.getResult(0);
}

void accy::giveCopy(OpOperand &use) {
  OpBuilder b(use.getOwner());
  Location loc = use.getOwner()->getLoc();
  Value tensor = use.get();
  if (tensor.getDefiningOp<tensor::EmptyOp>())
    return use.set(buildEmptyLike(b, loc, tensor));
  use.set(buildFill(b, loc, tensor, tensor,
                    [](WorkOp work) { return work.getInputArguments()[0]; }));
}

void accy::fillSplats(Block &block) {
  for (auto constant : llvm::make_early_inc_range(block.getOps<ConstantOp>())) {
    if (constant->use_empty()) {
      constant.erase();
    } else if (constant.getValue().isSplat()) {
      OpBuilder b(constant);
      constant.replaceAllUsesWith(
          buildFill(b, constant.getLoc(), constant, {},
                    [&](WorkOp) { return b.clone(*constant)->getResult(0); }));
      constant.erase();
    }
  }
}

static bool mayOverwrite(Value tensor, Value home) {
  // Only as a result, so that the plan's aliases show each one that is written.
  if (isa<BlockArgument>(tensor))
    return tensor == home;
  return !tensor.getDefiningOp<ConstantOp>();
}

void accy::insertCopies(func::FuncOp function, ArrayRef<Value> homes) {
  Block &block = function.front();
  DenseSet<Value> usedLater;
  for (OpOperand &result : block.getTerminator()->getOpOperands()) {
    Value tensor = result.get();
    bool isRepeated = !usedLater.insert(tensor).second;
    if (!isa<BlockArgument>(tensor) &&
        (isRepeated || tensor.getDefiningOp<ConstantOp>()))
      giveCopy(result);
  }

  // For the tensors whose buffers end up holding results, those results' homes.
  DenseMap<Value, Value> homeOf;
  for (auto [result, home] :
       llvm::zip_equal(block.getTerminator()->getOperands(), homes))
    homeOf.try_emplace(result, home);

  // The copies read what is already known to be used, so they need no visit.
  auto works = llvm::to_vector(block.getOps<WorkOp>());
  for (WorkOp work : llvm::reverse(works)) {
    usedLater.insert_range(work.getInputs());
    for (OpOperand &output : work.getOutputsMutable()) {
      Value tensor = output.get();
      if (!isUpdated(output)) {
        OpBuilder b(work);
        output.set(buildEmptyLike(b, work.getLoc(), tensor));
        continue;
      }
      bool isLastUse = usedLater.insert(tensor).second;
      Value home = homeOf.lookup(work.getTiedOpResult(&output));
      if (isLastUse && mayOverwrite(tensor, home))
        homeOf[tensor] = home;
      else
        giveCopy(output);
    }
  }
}

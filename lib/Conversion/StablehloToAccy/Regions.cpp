//===- Regions.cpp - Imports the regions of an op -------------------------===//

#include "Importer.h"

#include "mlir/Analysis/TopologicalSortUtils.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace accy;
using namespace accy::stablehlo;

/// Copies into `block` what it uses from outside, which must not depend on the
/// program's arguments.
static LogicalResult isolate(Operation *owner, Block &block) {
  llvm::SetVector<Operation *> captured;
  auto capture = [&](Operation &user) {
    for (Value operand : user.getOperands()) {
      if (operand.getParentBlock() == &block)
        continue;
      Operation *producer = operand.getDefiningOp();
      if (!isa_and_present<ConstantOp, ElementwiseOpInterface>(producer))
        return false;
      captured.insert(producer);
    }
    return true;
  };
  bool isConstant = llvm::all_of(block, capture);
  for (size_t i = 0; isConstant && i < captured.size(); ++i)
    isConstant = capture(*captured[i]);
  if (!isConstant)
    return owner->emitOpError("has a combiner that uses a value from outside "
                              "it, which is supported only for constants");

  IRMapping copies;
  SmallVector<Operation *> producers = captured.takeVector();
  for (Operation *producer : producers)
    block.push_front(producer->clone(copies));
  for (Operation &op : block)
    for (OpOperand &operand : op.getOpOperands())
      operand.set(copies.lookupOrDefault(operand.get()));
  sortTopologically(&block);
  return success();
}

OwnedRegion Importer::importRegion(Operation *owner, unsigned number,
                                   RegionRole role, IRMapping &values,
                                   ArrayRef<Sizes> arguments) {
  if (number >= owner->getNumRegions() ||
      !owner->getRegion(number).hasOneBlock()) {
    owner->emitOpError("needs a region #") << number << " of one block";
    return nullptr;
  }
  Region &region = owner->getRegion(number);
  if (failed(checkTypes(owner->getLoc(), region.front().getArgumentTypes())))
    return nullptr;

  // Ops are verified as they are made, which needs them to have a parent.
  OpBuilder::InsertionGuard guard(builder);
  llvm::SaveAndRestore<std::optional<RegionRole>> inside(place, role);
  OperationState state(owner->getLoc(), owner->getName());
  state.addRegion();
  OwningOpRef<Operation *> holder = builder.create(state);
  Block *block = builder.createBlock(&holder->getRegion(0));
  for (auto [number, argument] : llvm::enumerate(region.getArguments())) {
    RankedTensorType type = getTensorType(argument);
    Sizes shape = toSizes(type.getShape());
    if (number < arguments.size() && arguments[number].size() == shape.size()) {
      if (failed(sizes.tieDeclared(owner->getLoc(), arguments[number], type)))
        return nullptr;
      for (auto [dim, size] : llvm::enumerate(arguments[number]))
        if (type.isDynamicDim(dim))
          shape[dim] = size;
    }
    type = type.clone(getTypicals(shape));
    if (failed(checkTensorType(owner->getLoc(), type)))
      return nullptr;
    sizes.set(block->addArgument(type, argument.getLoc()), shape);
  }
  Imported results = importBody(region, block->getArguments(), values);
  if (failed(results))
    return nullptr;
  YieldOp::create(builder, region.front().back().getLoc(), *results);
  if (failed(eraseTuples(*block)) ||
      (role == RegionRole::Combiner && failed(isolate(owner, *block))))
    return nullptr;
  auto imported = std::make_unique<Region>();
  imported->takeBody(holder->getRegion(0));
  return imported;
}

void stablehlo::permuteArguments(Block &block, ArrayRef<unsigned> order) {
  for (unsigned number : order) {
    BlockArgument old = block.getArgument(number);
    old.replaceAllUsesWith(block.addArgument(old.getType(), old.getLoc()));
  }
  block.eraseArguments(0, order.size());
}

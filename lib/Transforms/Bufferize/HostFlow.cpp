//===- HostFlow.cpp - Loops and branches become scf on buffers ------------===//

#include "HostFlow.h"

#include "Accy/Dialect/Accy/Symbolic.h"
#include "Accy/Support/AttributeNames.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;
using namespace accy;

/// The number of its flow. It never outlives the pass.
static constexpr StringLiteral kStandInAttrName = "accy.stand_in";

bool HostFlow::isStandIn(WorkOp work) {
  return work->hasAttr(kStandInAttrName);
}

/// Its outputs are the homes, then the fresh tensors, then the arena.
WorkOp HostFlow::createStandIn(Operation *op, Flow &flow,
                               ArrayRef<std::optional<unsigned>> homes,
                               TypeRange fresh) {
  ImplicitLocOpBuilder builder(op->getLoc(), op);
  OperandRange taken = getRegionOperands(op);
  SmallVector<Value> inputs(op->getOperands().drop_back(taken.size())), outputs;
  SmallVector<int64_t> outputOf(taken.size(), -1);
  for (std::optional<unsigned> home : homes)
    if (home) {
      outputOf[*home] = std::ssize(outputs);
      outputs.push_back(taken[*home]);
    }
  size_t updated = outputs.size(), firstOutput = op->getNumOperands() - updated;
  for (auto [operand, output] : llvm::zip_equal(taken, outputOf)) {
    flow.operands.push_back(output < 0 ? inputs.size() : firstOutput + output);
    if (output < 0)
      inputs.push_back(operand);
  }
  int64_t arenaBytes = 0;
  for (OwningOpRef<func::FuncOp> &region : flow.regions)
    arenaBytes = std::max(
        arenaBytes,
        cast<MemRefType>(region->getArgumentTypes().back()).getNumElements());
  for (Type type : fresh) {
    flow.operands.push_back(firstOutput + outputs.size());
    outputs.push_back(tensor::EmptyOp::create(builder, type, ValueRange()));
  }
  outputs.push_back(tensor::EmptyOp::create(builder, ArrayRef(arenaBytes),
                                            builder.getI8Type()));

  auto work = WorkOp::create(builder, WorkKind::Elementwise, inputs, outputs);
  work->setAttr(kStandInAttrName,
                builder.getI64IntegerAttr(std::ssize(flows) - 1));
  builder.setInsertionPointToEnd(&work.getBody().front());
  SmallVector<Value> yielded(work.getOutputArguments());
  for (Value &tensor : llvm::drop_begin(yielded, updated))
    tensor = tensor::EmptyOp::create(builder, tensor.getType(), ValueRange());
  YieldOp::create(builder, yielded);
  return work;
}

/// Gives the function an argument for each fresh tensor, which holds the next
/// result that has no home.
static void passFresh(func::FuncOp function, TypeRange fresh,
                      ArrayRef<size_t> results) {
  Builder builder(function);
  for (auto [number, type] : llvm::enumerate(fresh)) {
    NamedAttrList marks;
    if (number < results.size())
      marks.set(
          kHoldsResultAttrName,
          builder.getI64IntegerAttr(static_cast<int64_t>(results[number])));
    (void)function.insertArgument(function.getNumArguments(), type,
                                  marks.getDictionary(builder.getContext()),
                                  function.getLoc());
  }
}

LogicalResult
HostFlow::insertStandIns(func::FuncOp function,
                         function_ref<LogicalResult(func::FuncOp)> bufferize) {
  for (Operation *op : llvm::filter_to_vector(
           llvm::make_pointer_range(function.front()), isControlFlow)) {
    SmallVector<std::optional<unsigned>> homes = getHomes(op);
    SmallVector<size_t> homeless;
    SmallVector<Type> fresh;
    for (auto [number, home] : llvm::enumerate(homes))
      if (!home) {
        homeless.push_back(number);
        fresh.push_back(op->getResult(number).getType());
      }
    Flow &flow = flows.emplace_back();
    flow.isCase = isa<CaseOp>(op);
    flow.count = readSize(op->getAttr(kTripsAttrName));
    if (auto loop = dyn_cast<LoopOp>(op); loop && loop.getCount())
      flow.count = static_cast<int64_t>(*loop.getCount());
    else if (loop && !flow.count)
      fresh.push_back(loop.getCondition().front().back().getOperandTypes()[0]);
    for (Region &region : op->getRegions()) {
      if (region.empty() || (flow.count && isCondition(region)))
        continue;
      func::FuncOp part =
          *flow.regions.emplace_back(outline(region, function, homes));
      passFresh(part, fresh,
                isCondition(region) ? SmallVector<size_t>{0} : homeless);
      if (failed(bufferize(part)))
        return failure();
    }

    WorkOp work = createStandIn(op, flow, homes, fresh);
    size_t nextUpdated = 0, nextFresh = homes.size() - homeless.size();
    for (auto [result, home] : llvm::zip_equal(op->getResults(), homes))
      result.replaceAllUsesWith(
          work.getResult(home ? nextUpdated++ : nextFresh++));
    op->erase();
  }
  return success();
}

/// Its arena is a part of the outer one.
static void inlineRegion(func::FuncOp region, ValueRange buffers,
                         memref::ViewOp arena, Block &block) {
  Block &body = region.front();
  for (auto [parameter, buffer] : llvm::zip(body.getArguments(), buffers))
    parameter.replaceAllUsesWith(buffer);
  for (Operation *user :
       llvm::to_vector(body.getArguments().back().getUsers())) {
    auto view = cast<memref::ViewOp>(user);
    OpBuilder builder(view);
    Operation *old = view.getByteShift().getDefiningOp();
    view.getSourceMutable().set(arena.getSource());
    view.getByteShiftMutable().set(arith::ConstantIndexOp::create(
        builder, view.getLoc(),
        *getConstantIntValue(arena.getByteShift()) +
            *getConstantIntValue(view.getByteShift())));
    old->erase();
  }
  block.getOperations().splice(block.begin(), body.getOperations(),
                               body.begin(), std::prev(body.end()));
}

void HostFlow::replace(WorkOp work, Flow &flow) {
  ImplicitLocOpBuilder builder(work.getLoc(), work);
  auto buffers = llvm::map_to_vector(
      flow.operands, [&](unsigned number) { return work->getOperand(number); });
  auto arena = work.getOutputs().back().getDefiningOp<memref::ViewOp>();
  SmallVector<Block *> blocks;
  auto addBlock = [&](Region &region) {
    blocks.push_back(builder.createBlock(&region));
  };
  if (flow.count) {
    // A clean-up would inline a loop of at most one trip, which may have none.
    int64_t most = std::max<int64_t>(flow.count->getBound(),
                                     flow.count->isConstant() ? 0 : 2);
    Value zero = arith::ConstantIndexOp::create(builder, 0),
          count = arith::ConstantIndexOp::create(builder, most),
          one = arith::ConstantIndexOp::create(builder, 1);
    auto loop = scf::ForOp::create(builder, zero, count, one);
    if (!flow.count->isConstant())
      loop->setAttr(kTripsAttrName,
                    getSizeAttr(work.getContext(), *flow.count));
    blocks.push_back(loop.getBody());
  } else if (flow.isCase) {
    Value index = arith::IndexCastOp::create(
        builder, builder.getIndexType(),
        memref::LoadOp::create(builder, work->getOperand(0), ValueRange()));
    int64_t cases = std::ssize(flow.regions) - 1;
    auto choice = scf::IndexSwitchOp::create(
        builder, TypeRange(), index, llvm::to_vector(llvm::seq(cases)), cases);
    for (Region &region : llvm::concat<Region>(
             choice.getCaseRegions(), choice->getRegions().take_front())) {
      addBlock(region);
      scf::YieldOp::create(builder);
    }
  } else {
    auto loop = scf::WhileOp::create(builder, TypeRange(), ValueRange());
    addBlock(loop.getBefore());
    scf::ConditionOp::create(
        builder, memref::LoadOp::create(builder, buffers.back(), ValueRange()),
        ValueRange());
    addBlock(loop.getAfter());
    scf::YieldOp::create(builder);
  }
  for (auto [region, block] : llvm::zip_equal(flow.regions, blocks))
    inlineRegion(*region, buffers, arena, *block);
  work.erase();
  Operation *offset = arena.getByteShift().getDefiningOp();
  arena.erase();
  offset->erase();
}

void HostFlow::replaceStandIns(func::FuncOp function) {
  for (WorkOp work : llvm::to_vector(function.getOps<WorkOp>()))
    if (auto number = work->getAttrOfType<IntegerAttr>(kStandInAttrName))
      replace(work, flows[number.getInt()]);
  flows.clear();
}

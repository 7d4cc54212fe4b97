//===- Fusion.cpp - Groups, and the works that they become ----------------===//

#include "Accy/Transforms/Fusion.h"

#include "mlir/Analysis/TopologicalSortUtils.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace accy;

/// Looking no further back for an equal access keeps the search linear.
static constexpr size_t kRememberedAccesses = 16;

bool accy::isIdentity(const Access &access, Value tensor) {
  return access.isExact && access.index == access.domain->position &&
         access.domain->size == countElements(tensor);
}

bool accy::hasRoom(const Group &group, Operation *op) {
  return group.ops.size() < kMostOpsInWork &&
         group.inputs.size() + op->getNumOperands() +
                 2 * kMostReductionsOfWork <=
             kMostKernelArguments;
}

Group &accy::findEarliestGroup(ArrayRef<Access> reads) {
  return *llvm::min_element(reads, [](const Access &lhs, const Access &rhs) {
            return lhs.domain->group->position < rhs.domain->group->position;
          })->domain->group;
}

Accesses accy::filterByGroup(ArrayRef<Access> reads, const Group &group) {
  return llvm::filter_to_vector<2>(
      reads, [&](const Access &read) { return read.domain->group == &group; });
}

LogicalResult Fusion::run(ArrayRef<GrouperFactory> kinds) {
  for (GrouperFactory create : kinds)
    groupers.emplace_back(create(*this))->separate();
  int64_t position = 0;
  for (Operation &op : function.front()) {
    positions[&op] = position;
    if (!isFusible(&op)) {
      SetVector<Value> used(op.operand_begin(), op.operand_end());
      getUsedValuesDefinedAbove(op.getRegions(), used);
      for (Value tensor : used)
        requireInMemory(tensor, position);
    }
    ++position;
  }

  if (ask([](Grouper &grouper) { return failed(grouper.claim()); }))
    return failure();
  for (const std::unique_ptr<Grouper> &grouper : groupers)
    grouper->groupClaimed();

  for (Operation &op : llvm::reverse(function.front())) {
    if (!isFusible(&op) || claimedOps.contains(&op) ||
        findNeededResults(&op).empty() ||
        ask([&](Grouper &grouper) { return grouper.place(&op); }))
      continue;
    if (!isHero(&op))
      visitProducer(&op);
    else if (failed(visitHero(&op)))
      return failure();
  }
  return outline();
}

bool Fusion::isFusible(Operation *op) {
  if (isa_and_present<ConstantOp>(op))
    return static_cast<bool>(getSplatValue(op->getResult(0)));
  return op && isa_and_present<AccyDialect>(op->getDialect()) &&
         !isa<WorkOp, StorageOp, PointerOp, OptimizationBarrierOp, LoopOp,
              CaseOp>(op);
}

SmallVector<Value> Fusion::findNeededResults(Operation *op) {
  return llvm::filter_to_vector(
      ValueRange(op->getResults()), [&](Value result) {
        return deadlines.contains(result) || !accesses[result].empty();
      });
}

void Fusion::requireInMemory(Value tensor, int64_t before) {
  int64_t &deadline = deadlines.try_emplace(tensor, before).first->second;
  deadline = std::min(deadline, before);
}

Group &Fusion::addGroup(std::optional<WorkKind> kind, Operation *last) {
  return groups.emplace_back(kind, positions[last]);
}

Domain *Fusion::addDomain(Group &group, Domain::Role role, int64_t size) {
  return &domains.emplace_back(
      Domain{&group, role, size, space.addPosition(size)});
}

void Fusion::addAccess(Value tensor, const Access &access) {
  // Every work makes its own splats.
  if (getSplatValue(tensor))
    return;
  access.domain->group->inputs.insert(tensor);
  Accesses &known = accesses[tensor];
  if (llvm::none_of(ArrayRef(known).take_back(kRememberedAccesses),
                    [&](const Access &other) {
                      return other.domain == access.domain &&
                             other.index == access.index;
                    }))
    known.push_back(access);
}

void Fusion::readAll(Value tensor, Domain *domain, double repeats) {
  addAccess(tensor, {domain, domain->position,
                     repeats * static_cast<double>(domain->size)});
}

WorkOp accy::createWork(OpBuilder &builder, WorkKind kind,
                        ArrayRef<Operation *> ops, ValueRange outputs,
                        Operation *update) {
  DenseSet<Operation *> members(ops.begin(), ops.end());
  SetVector<Value> inputs, splats;
  Operation *hero = ops.empty() ? nullptr : ops.back();
  auto read = [&](Value tensor) {
    if (!members.contains(tensor.getDefiningOp()))
      (getSplatValue(tensor) ? splats : inputs).insert(tensor);
  };
  for (Operation *op : ops) {
    llvm::for_each(
        op->getOperands().drop_front(op == update ? outputs.size() : 0), read);
    hero = isHero(op) ? op : hero;
  }
  llvm::for_each(outputs, read);

  Location location = hero ? hero->getLoc() : outputs[0].getLoc();
  SmallVector<Value> destinations;
  for (auto [number, output] : llvm::enumerate(outputs))
    destinations.push_back(update ? update->getOperand(number)
                                  : tensor::EmptyOp::create(builder, location,
                                                            output.getType(),
                                                            ValueRange{}));
  auto work = WorkOp::create(builder, location, kind, inputs.getArrayRef(),
                             destinations);

  auto body = OpBuilder::atBlockEnd(&work.getBody().front());
  IRMapping mapping;
  mapping.map(inputs, work.getInputArguments());
  for (Value splat : splats)
    body.clone(*splat.getDefiningOp(), mapping);
  for (Operation *op : ops) {
    Operation *clone = body.clone(*op, mapping);
    if (op == update)
      clone->setOperands(0, outputs.size(), work.getOutputArguments());
  }
  YieldOp::create(body, location,
                  llvm::map_to_vector(outputs, [&](Value output) {
                    return mapping.lookup(output);
                  }));
  return work;
}

void accy::setDestinations(WorkOp work, ValueRange destinations) {
  SetVector<Operation *> former;
  for (Value output : work.getOutputs())
    if (auto empty = output.getDefiningOp<tensor::EmptyOp>())
      former.insert(empty);
  work.getOutputsMutable().assign(destinations);
  for (Operation *empty : former)
    if (empty->use_empty())
      empty->erase();
}

void accy::eraseWithDestinations(WorkOp work) {
  setDestinations(work, {});
  work.erase();
}

LogicalResult Fusion::outline() {
  Block &block = function.front();
  auto replaced =
      llvm::filter_to_vector(llvm::make_pointer_range(block),
                             [&](Operation *op) { return isFusible(op); });
  auto all = llvm::to_vector(llvm::make_pointer_range(block));
  SmallVector<std::pair<Value, Value>> replacements;
  for (Group &group : groups) {
    SmallVector<Operation *> ops(group.ops.begin(), group.ops.end());
    llvm::sort(ops, [&](Operation *lhs, Operation *rhs) {
      return positions[lhs] < positions[rhs];
    });
    OpBuilder builder(all[group.position]);
    WorkOp work = createWork(builder, WorkKind(), ops,
                             group.outputs.getArrayRef(), group.update);
    if (!group.kind)
      group.kind = ask(
          [&](Grouper &grouper) { return grouper.adoptGroup(group, work); });
    if (!group.kind)
      return emitError(work.getLoc(), "no kind of kernel runs these ops");
    work.setKind(*group.kind);
    if (ops.size() > 1)
      log.add(work, "work", true,
              Twine(ops.size()) + " ops run as one " +
                  stringifyWorkKind(work.getKind()) +
                  " kernel, and what passes between them stays on the chip");
    for (auto [output, result] :
         llvm::zip_equal(group.outputs, work.getResults()))
      replacements.emplace_back(output, result);
  }
  for (auto [output, result] : replacements)
    output.replaceAllUsesWith(result);
  for (Operation *op : llvm::reverse(replaced))
    op->erase();
  // A view that an epilogue gave back may stand before the dot's work.
  sortTopologically(&block);
  return success();
}

//===- ModelBuilder.cpp - Reads a kernel's control flow -------------------===//

#include "ModelBuilder.h"

#include "Cases.h"

#include "Accy/Dialect/Accy/Schedule.h"
#include "Accy/Support/AttributeNames.h"
#include "Accy/Support/Grid.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "llvm/IR/Attributes.h"
#include "llvm/IR/Intrinsics.h"
#include "llvm/Support/ModRef.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace accy::certify;

/// What one step of an induction may cost. If it fails, a weaker one is tried.

/// These work on registers, or only order other accesses. An op with no pointer
/// may still reach memory, as wgmma does through a descriptor.
static constexpr StringLiteral kHarmlessNvvmOps[] = {
    "bar.warp.sync",
    "barrier",
    "barrier.arrive",
    "barrier0",
    "cluster.arrive",
    "cluster.arrive.relaxed",
    "cluster.wait",
    "cp.async.bulk.commit.group",
    "cp.async.bulk.wait_group",
    "cp.async.commit.group",
    "cp.async.wait.group",
    "dot.accumulate.2way",
    "dot.accumulate.4way",
    "elect.sync",
    "fence.mbarrier.init",
    "fence.proxy",
    "fence.sc.cluster",
    "griddepcontrol",
    "match.sync",
    "memory.barrier",
    "mma.sp.sync",
    "mma.sync",
    "nanosleep",
    "prmt",
    "rcp.approx.ftz.f",
    "redux.sync",
    "setmaxregister",
    "shfl.sync",
    "vote.sync",
    "wgmma.commit.group.sync.aligned",
    "wgmma.fence.aligned",
    "wgmma.wait.group.sync.aligned",
    "wmma.mma"};

void ModelBuilder::giveUp(Operation *op, const Twine &reason) {
  if (!model.obstacle)
    model.obstacle = {op->getLoc(), reason.str()};
}

Scope &ModelBuilder::addScope() {
  return model.scopes.emplace_back(scope ? *scope : Scope());
}

Term ModelBuilder::addCounter(Scope &inner, const Integer &count) {
  Term counter = terms.addVariable({Integer(0), count - 1});
  if (!counter.isConstant())
    inner.counters.push_back(counter.addends.front().atom);
  return counter;
}

/// Whether `goal >= 0` is proved for the current scope.
bool ModelBuilder::follows(const Term &goal) {
  return lemmas.prove(budget, scope->guards, goal) ||
         certify::follows(terms, budget, scope->guards, goal);
}

bool ModelBuilder::areEqual(const Term &lhs, const Term &rhs) {
  return follows(lhs - rhs) && follows(rhs - lhs);
}

/// An op that breaks a promise to LLVM gives poison, which no guard confines.
void ModelBuilder::checkPromise(Operation *op, StringRef name,
                                const Term &goal) {
  if (!isGuessing && !model.obstacle && !follows(goal))
    giveUp(op, "the '" + name + "' of '" + op->getName().getStringRef() +
                   "' may not hold");
}

void ModelBuilder::readRegion(Region &region, const Scope &inner) {
  if (region.empty())
    return;
  if (!region.hasOneBlock())
    giveUp(region.getParentOp(), "its control flow is not structured");
  llvm::SaveAndRestore enter(scope, &inner);
  for (Operation &op : region.front())
    readOp(&op);
}

void ModelBuilder::readIf(scf::IfOp branch) {
  Term condition = getUnsigned(branch.getCondition());
  for (bool isThen : {true, false}) {
    Region &region = isThen ? branch.getThenRegion() : branch.getElseRegion();
    if (region.empty())
      continue;
    Scope &inner = addScope();
    addConstraint(terms, inner.guards,
                  isThen ? condition - 1 : Term() - condition);
    readRegion(region, inner);
  }
  for (OpResult result : branch.getResults()) {
    if (!isNumber(result))
      continue;
    unsigned number = result.getResultNumber();
    define(result, terms.select(condition,
                                lookup(branch.thenYield().getOperand(number)),
                                lookup(branch.elseYield().getOperand(number))));
  }
}

/// There is no telling how often the regions of `op` run, or on what.
void ModelBuilder::readRepeated(Operation *op) {
  Scope &inner = addScope();
  inner.guards.push_back(
      terms.addVariable({Integer(-1), Integer(0)}, Origin::Opaque));
  defineUnknown(op->getRegion(0).getArguments());
  readRegion(op->getRegion(0), inner);
  auto loop = dyn_cast<scf::WhileOp>(op);
  if (!loop)
    return;
  llvm::SaveAndRestore<const Scope *> enter(scope, &inner);
  Scope &body = addScope();
  scf::ConditionOp test = loop.getConditionOp();
  addConstraint(terms, body.guards, getUnsigned(test.getCondition()) - 1);
  for (auto [argument, passed] :
       llvm::zip_equal(loop.getAfterArguments(), test.getArgs()))
    if (isNumber(argument))
      define(argument, lookup(passed));
  readRegion(loop.getAfter(), body);
}

/// Whether an op with no memref or pointer among its operands is sure to leave
/// memory alone, and to let the thread go on.
bool ModelBuilder::isHarmless(Operation *op) {
  if (auto call = dyn_cast<LLVM::CallIntrinsicOp>(op)) {
    llvm::Intrinsic::ID id =
        llvm::Intrinsic::lookupIntrinsicID(call.getIntrin());
    return id != llvm::Intrinsic::not_intrinsic &&
           llvm::Intrinsic::getFnAttributes(intrinsics, id)
               .getMemoryEffects()
               .doesNotAccessMemory();
  }
  if (!isa_and_present<NVVM::NVVMDialect>(op->getDialect()))
    return isa<gpu::BarrierOp, gpu::PrintfOp, gpu::AllReduceOp,
               gpu::SubgroupReduceOp>(op) ||
           isMemoryEffectFree(op);
  StringRef name = op->getName().stripDialect();
  return name.starts_with("read.ptx.sreg.") || name.starts_with("convert.") ||
         llvm::is_contained(kHarmlessNvvmOps, name);
}

void ModelBuilder::readOp(Operation *op) {
  // An op is read again for each new guess about a loop around it.
  budget.spend(1);
  defineUnknown(op->getResults());
  if (auto branch = dyn_cast<scf::IfOp>(op))
    return readIf(branch);
  if (auto loop = dyn_cast<scf::ForOp>(op))
    return readFor(loop);
  if (auto shuffle = dyn_cast<gpu::ShuffleOp>(op))
    return readShuffle(shuffle);
  if (auto assembly = dyn_cast<LLVM::InlineAsmOp>(op))
    return readAssembly(assembly);

  bool isKnown = readBufferOp(op) || readMemoryOp(op) || readPointerOp(op);
  if (isa<scf::WhileOp, memref::GenericAtomicRMWOp>(op))
    return readRepeated(op);
  if (isKnown || isa<scf::YieldOp, scf::ConditionOp>(op))
    return;
  bool takesMemory =
      !isa<arith::SelectOp>(op) &&
      llvm::any_of(op->getOperandTypes(),
                   llvm::IsaPred<BaseMemRefType, LLVM::LLVMPointerType>);
  bool hasCode = llvm::any_of(op->getRegions(),
                              [](Region &region) { return !region.empty(); });
  if (takesMemory || hasCode || !isHarmless(op))
    return giveUp(op, "the prover does not know what '" +
                          op->getName().getStringRef() + "' accesses");
  if (op->getNumResults() != 1 || !isNumber(op->getResult(0)))
    return;
  checkWrapFlags(op);
  checkExactFlag(op);
  std::optional<Term> term = interpretSized(op);
  if (!term)
    term = interpret(op);
  if (term)
    define(op->getResult(0), std::move(*term), op);
}

void ModelBuilder::run() {
  model.arguments.resize(kernel.getNumArguments());
  for (auto [number, argument] : llvm::enumerate(model.arguments))
    argument.isReadOnly =
        kernel.getArgAttr(number, kReadOnlyAttrName) != nullptr;
  auto threads = kernel.getKnownBlockSize();
  DenseI32ArrayAttr blocks = getLargestGrid(kernel);
  auto isPositive = [](int32_t size) { return size > 0; };
  if (!threads || !blocks || !llvm::all_of(*threads, isPositive) ||
      !llvm::all_of(blocks.asArrayRef(), isPositive))
    return giveUp(kernel, "it needs a positive known_block_size and "
                          "known_grid_size or accy.max_blocks");
  if (Attribute bits = kernel->getAttr(kIndexBitsAttrName)) {
    auto number = dyn_cast<IntegerAttr>(bits);
    indexBits = number ? number.getValue().getLimitedValue(UINT_MAX) : 0;
    if (indexBits != 32 && indexBits != 64)
      return giveUp(kernel, kIndexBitsAttrName + " must be 32 or 64");
  }

  coverages =
      readCoverages(kernel->getAttr(kCoveragesAttrName)).value_or(Coverages());
  std::optional<Size> needed = readSize(kernel->getAttr(kBlocksAttrName));
  Scope &launch = addScope();
  for (int axis : {0, 1, 2}) {
    if (axis == 0 && needed &&
        !Schedule::find(kernel).value_or(Schedule()).persistent) {
      grid[0] = getSize(*needed);
      model.block[0] =
          addCounter(launch, Integer(std::max<int64_t>(needed->getBound(), 1)));
    } else if (axis == 0 && !kernel.getKnownGridSize()) {
      addAnyGrid(launch, Integer(blocks[0]));
    } else {
      grid[axis] = blocks[axis];
      model.block[axis] = addCounter(launch, Integer(blocks[axis]));
    }
    model.thread[axis] = addCounter(launch, Integer((*threads)[axis]));
  }
  assumeSizes(launch);
  defineUnknown(kernel.getArguments(), Origin::Parameter);
  // Workgroup and private attributions come after the arguments.
  for (auto [number, value] : llvm::enumerate(kernel.getArguments()))
    defineRoot(value, number < model.arguments.size() ? &model.arguments[number]
                                                      : nullptr);
  readRegion(kernel.getBody(), launch);
}

void accy::certify::buildModel(gpu::GPUFuncOp kernel,
                               ArrayRef<Size> requirements, KernelModel &model,
                               Budget &budget) {
  ModelBuilder(kernel, requirements, model, budget).run();
}

//===- Prepare.cpp - The accy-prepare pass --------------------------------===//

#include "Rewrites.h"

#include "Accy/Analysis/Fingerprint.h"
#include "Accy/Dialect/Accy/Symbolic.h"
#include "Accy/Dialect/Tile/TileOps.h"
#include "Accy/Kernels/FormerKinds.h"
#include "Accy/Support/AttributeNames.h"
#include "Accy/Support/OptionFlags.h"
#include "Accy/Transforms/Passes.h"
#include "Accy/Transforms/Regions.h"
#include "Accy/Transforms/RegisterUsage.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace accy {
#define GEN_PASS_DEF_PREPAREPASS
#include "Accy/Transforms/Passes.h.inc"
} // namespace accy

using namespace mlir;
using namespace accy;

static constexpr size_t kMostConcatenated = 64;

/// A kernel has room for only so many pointers.
static void splitConcatenate(ConcatenateOp concatenate) {
  OpBuilder builder(concatenate);
  SmallVector<Value> parts = concatenate.getInputs();
  while (parts.size() > kMostConcatenated) {
    SmallVector<Value> joined;
    for (ArrayRef<Value> rest = parts; !rest.empty();) {
      ArrayRef<Value> next = rest.take_front(kMostConcatenated);
      joined.push_back(ConcatenateOp::create(builder, concatenate.getLoc(),
                                             next, concatenate.getDimension()));
      rest = rest.drop_front(next.size());
    }
    parts = std::move(joined);
  }
  concatenate.getInputsMutable().assign(parts);
}

/// Makes the other readers of a tensor that is returned in another shape read
/// that result, so that their kernel can store it, as a norm does its mean.
static void readThroughResult(Value result) {
  Operation *view = result.getDefiningOp();
  if (!isa_and_present<ReshapeOp, BroadcastInDimOp>(view))
    return;
  Value source = view->getOperand(0);
  IndexSpace space;
  Index position = space.addPosition(countElements(result));
  if (!isa_and_present<ElementwiseOpInterface, ReduceOp>(
          source.getDefiningOp()) ||
      source.hasOneUse() || countElements(source) != countElements(result) ||
      getOperandPosition(space, view, position) != position ||
      llvm::any_of(
          source.getUsers(),
          llvm::IsaPred<func::ReturnOp, WorkOp, OptimizationBarrierOp>))
    return;
  view->moveAfter(source.getDefiningOp());
  OpBuilder builder(view->getNextNode());
  source.replaceAllUsesExcept(
      ReshapeOp::create(builder, view->getLoc(), result, getSizes(source)),
      view);
}

/// Whether the op computes a tensor, or is a work that does.
static bool isTensorOp(Operation *op) {
  return isa_and_present<AccyDialect>(op->getDialect()) &&
         !isa<StorageOp, PointerOp, YieldOp>(op);
}

static void replaceWithEmpty(Operation *op) {
  OpBuilder builder(op);
  for (Value result : op->getResults())
    result.replaceAllUsesWith(tensor::EmptyOp::create(
        builder, op->getLoc(), result.getType(), ValueRange{}));
  op->erase();
}

static void prepareOp(Operation *op, ArrayRef<const Kind *> kinds,
                      const Planning &planning) {
  if (countElements(op->getResult(0)) == 0 && !isControlFlow(op))
    return replaceWithEmpty(op);
  if (auto concatenate = dyn_cast<ConcatenateOp>(op))
    return splitConcatenate(concatenate);
  if (auto constant = dyn_cast<ConstantOp>(op))
    return expandTriangle(constant);
  for (const Kind *kind : kinds)
    if (kind->prepareOp && kind->prepareOp(op, planning))
      return;
}

static LogicalResult prepareFunction(func::FuncOp function,
                                     ArrayRef<const Kind *> kinds,
                                     const Planning &planning) {
  Block &block = function.front();
  prepareBarriers(function);
  for (const Kind *kind : kinds)
    if (kind->raise && failed(kind->raise(function, planning)))
      return failure();
  for (Operation *hero :
       llvm::filter_to_vector(llvm::make_pointer_range(block), isHero))
    for (const Kind *kind : kinds)
      if (kind->prepareOperands)
        kind->prepareOperands(hero, planning);
  narrowDots(function, planning.log);
  for (Operation &op : llvm::make_early_inc_range(block))
    if (isTensorOp(&op) && !isa<WorkOp, OptimizationBarrierOp>(op))
      prepareOp(&op, kinds, planning);
  llvm::for_each(block.back().getOperands(), readThroughResult);
  return success();
}

/// Fuses a copy as the first release did, and marks the heroes of the works
/// that the tuning file names, since some of those works have changed.
static void markFormerWorks(func::FuncOp function, const Planning &planning) {
  MLIRContext *context = function.getContext();
  OwningOpRef<ModuleOp> module = ModuleOp::create(function.getLoc());
  func::FuncOp copy = function.clone();
  module->push_back(copy);
  // A work takes the location of its last hero.
  // The rewrites that are newer leave a marked hero alone.
  for (auto [op, clone] : llvm::zip_equal(function.front(), copy.front())) {
    clone.setLoc(getTrialLocation(OpaqueLoc::get(&op, context)));
    if (isHero(&clone))
      clone.setAttr(kFormerWorkAttrName, StringAttr::get(context));
  }

  QuietTrial quiet(context);
  DecisionLog log(*module);
  Planning trial{planning.target, planning.options, log};
  SmallVector<const Kind *> kinds = getFormerKinds();
  auto groupers = llvm::map_to_vector(kinds, std::mem_fn(&Kind::createGrouper));
  if (failed(prepareFunction(copy, kinds, trial)) ||
      failed(Fusion(copy, trial).run(groupers)))
    return;
  copy.walk([](Operation *op) { op->removeAttr(kFormerWorkAttrName); });
  for (WorkOp work : copy.getOps<WorkOp>()) {
    auto origin = work.getLoc()->findInstanceOf<OpaqueLoc>();
    auto *hero = origin ? OpaqueLoc::getUnderlyingLocation<Operation *>(origin)
                        : nullptr;
    std::string hash = hashCanonicalForm(work);
    if (isHero(hero) && StringRef(planning.options.tuning).contains(hash))
      hero->setAttr(kFormerWorkAttrName, StringAttr::get(context, hash));
  }
}

static LogicalResult checkStraightFunctions(ModuleOp module) {
  for (auto function : module.getOps<func::FuncOp>())
    if (!function.getBody().hasOneBlock())
      return emitError(function.getLoc(),
                       "a function must have exactly one block");
  WalkResult result =
      module.walk<WalkOrder::PreOrder>([&](Operation *op) -> WalkResult {
        if (!isTensorOp(op))
          return WalkResult::advance();
        Operation *parent = op->getParentOp();
        if (isControlFlow(parent) ||
            (isa<func::FuncOp>(parent) && parent->getParentOp() == module))
          return isControlFlow(op) ? WalkResult::advance() : WalkResult::skip();
        return op->emitOpError(
                   "must stand directly in a function of the module, or in an "
                   "accy.loop or accy.case, but is in ")
               << parent->getName();
      });
  return failure(result.wasInterrupted());
}

static LogicalResult prepareProgram(func::FuncOp function,
                                    const Planning &planning) {
  if (!planning.options.tuning.empty() && !isSymbolic(function))
    markFormerWorks(function, planning);
  // These would hide a pattern. Other slices could break one up, so they wait.
  narrowDots(function, planning.log, /*onlyScores=*/true);
  if (failed(prepareFunction(function, getKinds(), planning)))
    return failure();
  return forEachRegion(function, [&](func::FuncOp region) {
    return prepareProgram(region, planning);
  });
}

LogicalResult accy::prepareForFusion(ModuleOp module,
                                     const Planning &planning) {
  if (hasUnboundSizes(module))
    return emitError(module.getLoc(),
                     "the program has symbols; run accy-bound-sizes first");
  if (failed(checkStraightFunctions(module)))
    return failure();
  if (module->hasAttr(kPreparedAttrName))
    return success();
  for (auto function : module.getOps<func::FuncOp>())
    if (failed(prepareProgram(function, planning)))
      return failure();
  module->setAttr(kPreparedAttrName, UnitAttr::get(module.getContext()));
  return success();
}

namespace {
struct PreparePass : accy::impl::PreparePassBase<PreparePass> {
  explicit PreparePass(const CompileOptions &options)
      : flags(*this, kPreparePass, options) {}
  PreparePass(const PreparePass &other)
      : Base(other), flags(*this, kPreparePass, other.flags.get()) {}

  void getDependentDialects(DialectRegistry &registry) const override {
    Base::getDependentDialects(registry);
    // Fusion builds kernels on trial.
    if (!flags.get().tuning.empty())
      registry.insert<AccyDialect, tile::TileDialect, arith::ArithDialect,
                      gpu::GPUDialect, LLVM::LLVMDialect, math::MathDialect,
                      memref::MemRefDialect, NVVM::NVVMDialect, scf::SCFDialect,
                      vector::VectorDialect>();
  }

  void runOnOperation() override {
    CompileOptions options = flags.get();
    std::optional<Target> target = Target::assign(getOperation(), options);
    DecisionLog log(getOperation());
    if (!target ||
        failed(prepareForFusion(getOperation(), {*target, options, log})))
      signalPassFailure();
  }

  OptionFlags flags;
};
} // namespace

std::unique_ptr<Pass> accy::createPreparePass(const CompileOptions &options) {
  return std::make_unique<PreparePass>(options);
}

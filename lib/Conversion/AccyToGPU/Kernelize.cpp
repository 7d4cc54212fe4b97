//===- Kernelize.cpp - The accy-kernelize pass ----------------------------===//

#include "Accy/Analysis/Fingerprint.h"
#include "Accy/Dialect/Accy/Symbolic.h"
#include "Accy/Dialect/Tile/TileOps.h"
#include "Accy/Kernels/InPlace.h"
#include "Accy/Support/AttributeNames.h"
#include "Accy/Support/Grid.h"
#include "Accy/Support/ModuleTarget.h"
#include "Accy/Support/Report.h"
#include "Accy/Support/Words.h"
#include "Accy/Transforms/Passes.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace accy {
#define GEN_PASS_DEF_KERNELIZEPASS
#include "Accy/Transforms/Passes.h.inc"
} // namespace accy

using namespace mlir;
using namespace accy;

namespace {
class Kernelizer {
public:
  Kernelizer(ModuleOp module, Target target)
      : module(module), target(target), report(module, "kernels") {}

  LogicalResult run();

private:
  gpu::GPUFuncOp createKernel(WorkOp work);
  void describe(gpu::GPUFuncOp kernel, WorkOp work,
                const KernelDescription &description);

  ModuleOp module;
  Target target;
  ReportSection report;
  gpu::GPUModuleOp kernels;
  /// By the keys of their works.
  llvm::StringMap<gpu::GPUFuncOp> made;
};
} // namespace

/// Equal for works that can share a kernel.
static std::string getKernelKey(WorkOp work) {
  std::string key = hashCanonicalForm(work);
  ValueRange outputs = work.getOutputs();
  for (Value input : work.getInputs())
    key += ' ' + std::to_string(llvm::find(outputs, input) - outputs.begin());
  return key;
}

static bool racesWithItself(WorkOp work, const WorkShape &shape) {
  auto isRead = [&](Value output) {
    return llvm::is_contained(work.getInputs(), output);
  };
  if (llvm::none_of(work.getOutputs(), isRead))
    return false;
  InPlaceAnalysis analysis(work, shape);
  return llvm::any_of(llvm::enumerate(work.getOutputs()), [&](auto output) {
    return isRead(output.value()) &&
           !analysis.mayOverwrite(output.index(), output.value());
  });
}

void Kernelizer::describe(gpu::GPUFuncOp kernel, WorkOp work,
                          const KernelDescription &description) {
  Builder builder(kernel);
  SmallVector<Attribute> sizes;
  for (auto [name, size] : description.sizes)
    sizes.push_back(builder.getDictionaryAttr(
        NamedAttribute(name, builder.getI64IntegerAttr(size))));
  auto whole = [&](double count) {
    return builder.getI64IntegerAttr(
        static_cast<int64_t>(std::min(count, 9e18)));
  };
  llvm::MapVector<StringRef, int64_t> counts;
  for (Operation &op : work.getBody().front().without_terminator())
    if (!isa<ConstantOp>(op))
      ++counts[op.getName().stripDialect()];
  NamedAttrList ops;
  for (auto [name, count] : counts)
    ops.append(name, whole(count));
  report.add({{"kernel", kernel.getNameAttr()},
              {"kind", kernel->getAttr(kKindAttrName)},
              {"location", LocationAttr(kernel.getLoc())},
              {"ops", builder.getDictionaryAttr(ops)},
              {"inputs", whole(work.getInputs().size())},
              {"schedule", kernel->getAttr(kScheduleAttrName)},
              {"sizes", builder.getArrayAttr(sizes)},
              {"reduction_plan",
               builder.getStringAttr(stringify(description.reductionPlan))},
              {"flops", whole(description.flops)},
              {"bytes", whole(description.bytes)}});
}

/// The scopes of a name such as JAX's "jit(f)/mlp/dot_general", or all of a
/// name that has no slash. Each word follows an underscore, as PTX can spell
/// it.
static std::string getSourceName(Location location) {
  constexpr size_t kLongest = 48;
  StringRef name;
  location->walk([&](Location part) {
    auto named = dyn_cast<NameLoc>(part);
    if (named && !name.contains('/') &&
        (name.empty() || named.getName().strref().contains('/')))
      name = named.getName();
    return WalkResult::advance();
  });
  std::string words;
  for (StringRef scope : llvm::split(name.rsplit('/').first, '/'))
    if (std::string own = getWords(scope);
        !own.empty() && !scope.starts_with("jit("))
      words += "_" + own;
  // The innermost scopes say the most.
  size_t start = words.size() - std::min(words.size(), kLongest);
  return words.substr(std::min(words.find('_', start), words.size()));
}

gpu::GPUFuncOp Kernelizer::createKernel(WorkOp work) {
  FailureOr<PlannedWork> plan = PlannedWork::get(work, target);
  if (failed(plan))
    return nullptr;
  const WorkShape &shape = *plan->shape;
  KernelDescription description = plan->describe();
  StringRef refusal;
  if (work->getNumResults() > 0)
    refusal = "the work is on tensors; run accy-bufferize first";
  else if (isSymbolic(work) &&
           !work->getParentOfType<func::FuncOp>()->hasAttr(kSlotAttrName))
    refusal = "the program has symbols; run accy-fit-sizes first";
  else if (shape.needsSplitting(plan->schedule))
    refusal = "the work takes several launches; run accy-expand-works first";
  else if (racesWithItself(work, shape))
    refusal = "the work reads a buffer that it writes, at other elements";
  else if (description.blocks > kMaxGridX)
    refusal = "the kernel is past the limit of 2^31 - 1 blocks";
  if (!refusal.empty()) {
    emitError(work.getLoc(), refusal);
    return nullptr;
  }

  auto builder = OpBuilder::atBlockEnd(kernels.getBody());
  gpu::GPUFuncOp function = plan->createKernel(
      builder, (stringifyWorkKind(work.getKind()) + "_" +
                Twine(made.size() - 1) + getSourceName(work.getLoc()))
                   .str());
  if (int64_t shared = getDynamicSharedBytes(function);
      shared > target.gpu.sharedBytesPerBlock) {
    emitError(work.getLoc(), "the schedule needs ")
        << shared << " bytes of shared memory, but the limit of "
        << target.gpu.name << " is " << target.gpu.sharedBytesPerBlock;
    return nullptr;
  }
  describe(function, work, description);
  return function;
}

static void replaceWithLaunch(WorkOp work, gpu::GPUFuncOp kernel) {
  ImplicitLocOpBuilder builder(work.getLoc(), work);
  SmallVector<Value> buffers;
  for (auto [buffer, type] :
       llvm::zip_equal(work.getOperands(), kernel.getArgumentTypes()))
    buffers.push_back(StorageOp::create(builder, type, buffer));
  Value one = arith::ConstantIndexOp::create(builder, 1);
  auto sizeOf = [&](int64_t size) {
    return gpu::KernelDim3{arith::ConstantIndexOp::create(builder, size), one,
                           one};
  };
  int64_t persistent = Schedule::find(kernel).value_or(Schedule()).persistent;
  gpu::KernelDim3 grid = sizeOf(
      persistent ? std::min<int64_t>(persistent, getLargestGrid(kernel)[0])
                 : getLargestGrid(kernel)[0]);
  auto launch = gpu::LaunchFuncOp::create(
      builder, kernel, grid, sizeOf(kernel.getKnownBlockSizeAttr()[0]), Value(),
      buffers);
  launch->setAttr(kKindAttrName, kernel->getAttr(kKindAttrName));
  for (StringRef name : {kJoinsNextAttrName, kWhenAttrName})
    if (Attribute mark = work->getAttr(name))
      launch->setAttr(name, mark);
  work.erase();
}

LogicalResult Kernelizer::run() {
  SmallVector<WorkOp> works;
  module.walk([&](WorkOp work) { works.push_back(work); });
  if (module.lookupSymbol("kernels"))
    return works.empty() ? success()
                         : emitError(module.getLoc(),
                                     "the name @kernels is already taken");
  auto builder = OpBuilder::atBlockEnd(module.getBody());
  module->setAttr(gpu::GPUDialect::getContainerModuleAttrName(),
                  builder.getUnitAttr());
  kernels = gpu::GPUModuleOp::create(builder, module.getLoc(), "kernels");
  for (WorkOp work : works) {
    gpu::GPUFuncOp &kernel = made[getKernelKey(work)];
    kernel = kernel ? kernel : createKernel(work);
    if (!kernel)
      return failure();
    replaceWithLaunch(work, kernel);
  }
  return success();
}

namespace {
struct KernelizePass : accy::impl::KernelizePassBase<KernelizePass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    std::optional<Target> target = Target::find(module);
    if (!target || failed(Kernelizer(module, *target).run()))
      signalPassFailure();
  }
};
} // namespace

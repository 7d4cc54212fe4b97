//===- RegisterUsage.cpp - Whether a tile kernel fits its registers -------===//

#include "Accy/Transforms/RegisterUsage.h"

#include "Accy/Analysis/Registers.h"
#include "Accy/Arch/Arch.h"
#include "Accy/Builders/Matrices.h"
#include "Accy/Builders/TileChecks.h"
#include "Accy/Support/AttributeNames.h"
#include "Accy/Support/Report.h"
#include "Accy/Transforms/TileStages.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Pass/PassManager.h"
#include "llvm/Support/Threading.h"

using namespace mlir;
using namespace accy;

QuietTrial::QuietTrial(MLIRContext *context)
    : ScopedDiagnosticHandler(context,
                              [own = llvm::get_threadid()](Diagnostic &) {
                                return success(llvm::get_threadid() == own);
                              }) {}

static FailureOr<RegisterUsage> lowerAndCount(ModuleOp module,
                                              gpu::GPUFuncOp kernel,
                                              Target target, bool pairs) {
  const Arch &arch = getArch(kernel);
  int64_t budget =
      arch.getRegisterBudget(tile::getThreadCount(kernel), /*isStaged=*/false);
  PassManager passes(module.getContext());
  passes.enableVerifier(false);
  SmallVector<TileStage> stages = getTileStages();
  for (TileStage &stage : llvm::drop_begin(stages, pairs ? 0 : 1))
    passes.addPass(std::move(stage.pass));
  if (failed(passes.run(module)) || failed(tile::checkBlockSize(kernel)))
    return failure();

  // The consumers come last. A producer can compute its addresses again.
  bool hasRoles = false;
  for (tile::RoleOp role : kernel.getOps<tile::RoleOp>()) {
    budget = static_cast<int64_t>(
        role.getRegisters().value_or(kMaxRegistersPerThread));
    hasRoles = true;
  }
  if (failed(arch.lowerTiles(kernel, /*asTrial=*/true)))
    return failure();

  // Roles become the sides of the kernel's last branch.
  Region *code = &kernel.getBody();
  if (hasRoles)
    for (scf::IfOp branch : kernel.getOps<scf::IfOp>())
      code = &branch.getElseRegion();
  LiveRegisters counts = countLiveRegisters(*code);
  int64_t live = target.fastMath ? counts.values : counts.withFunctions;
  // ptxas moves synchronous products, and their fragments, among all the rest.
  int64_t nearProducts =
      arch.multipliesShared ? counts.atProducts : counts.values;
  int64_t needed =
      std::max(live + kSpareElsewhere, nearProducts + kSpareNearProducts);
  return RegisterUsage{live, needed, budget};
}

FailureOr<RegisterUsage>
accy::estimateRegisters(Location location, Target target, bool pairs,
                        function_ref<gpu::GPUFuncOp(OpBuilder &)> build) {
  location = getTrialLocation(location);
  OwningOpRef<ModuleOp> module = ModuleOp::create(location);
  auto builder = OpBuilder::atBlockEnd(module->getBody());
  (*module)->setAttr(kTargetAttrName, builder.getStringAttr(target.gpu.name));
  builder.setInsertionPointToEnd(
      gpu::GPUModuleOp::create(builder, location, "kernels").getBody());
  gpu::GPUFuncOp kernel = build(builder);
  kernel.walk([&](Operation *op) { op->setLoc(location); });
  return lowerAndCount(*module, kernel, target, pairs);
}

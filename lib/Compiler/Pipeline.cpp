//===- Pipeline.cpp - The stages from source to PTX -----------------------===//

#include "Accy/Compiler/Pipeline.h"

#include "Accy/Certify/Passes.h"
#include "Accy/Conversion/Backend.h"
#include "Accy/Conversion/Frontend.h"
#include "Accy/Dialect/Accy/AccyOps.h"
#include "Accy/Support/OptionFlags.h"
#include "Accy/Target/Passes.h"
#include "Accy/Transforms/Bufferize.h"
#include "Accy/Transforms/Passes.h"
#include "Accy/Transforms/Symbolic.h"
#include "Accy/Transforms/TileStages.h"
#include "Estimates.h"

#include "mlir/Pass/PassManager.h"
#include "mlir/Pass/PassRegistry.h"

using namespace mlir;
using namespace accy;

std::vector<Stage> accy::getStages(const CompileOptions &options) {
  std::vector<Stage> stages;
  auto add = [&](StringRef name, int64_t version, Stage::Estimate estimate,
                 std::unique_ptr<Pass> pass) {
    stages.push_back({name, version, estimate, std::move(pass)});
  };
  auto endPhase = [&] { stages.back().endsPhase = true; };

  add("import", 7, countInlinedOps,
      createConvertLinalgToAccy({options.entry, options.bounds}));
  add("bound-sizes", 2, countSymbolicOps, createBoundSizesPass());
  add("simplify", 4, countOps, createAccySimplify());
  add("prepare", 4, countOps, createPreparePass(options));
  add("schedule", 9, countOps, createSchedulePass(options));
  add("expand-works", 6, countOps, createExpandWorksPass());
  add("bufferize", 6, countOps, createBufferizePass());
  add("fit-sizes", 3, countSymbolicOps, createFitSizesPass());
  add("kernelize", 8, countKernelOps, createKernelizePass());
  for (TileStage &stage :
       getTileStages(getMode(options.pairN64) == Mode::Require))
    add(stage.name, stage.version, countOps, std::move(stage.pass));
  endPhase();
  add("lower-tiles", 7, countThreadOps, createLowerTilesPass());
  add(kCertifyStage, 5, countOps,
      options.certify ? createCertifyPass() : nullptr);
  add("lower-math", 3, countOps, createLowerMathPass());
  add("join-kernels", 2, countOps, createJoinKernelsPass());
  add("overlap-launches", 2, countOps, createOverlapLaunchesPass());
  endPhase();
  add("nvvm", 3, countOps, createConvertAccyGpuToNVVMPass());
  // LLVM verifies what this stage takes.
  add("ptx", 3, countOps, createEmitPtxPass({options.lineInfo}));
  return stages;
}

namespace {

struct PipelineOptions : PassPipelineOptions<PipelineOptions> {
  OptionFlags flags{*this, kPipeline};
};

} // namespace

void accy::registerPipeline() {
  auto build = [](OpPassManager &passes, StringRef text,
                  function_ref<LogicalResult(const Twine &)> fail) {
    PipelineOptions parsed;
    if (failed(parsed.parseFromString(text)))
      return failure();
    CompileOptions options = parsed.flags.get();
    if (llvm::Error error = checkOptions(options))
      return fail(llvm::toString(std::move(error)));
    if (hasSeveralBuilds(options))
      return fail("a pipeline takes one target and one entry");
    for (Stage &stage : getStages(options))
      if (stage.pass)
        passes.addPass(std::move(stage.pass));
    return success();
  };
  registerPassPipeline(
      "accy-to-ptx", "Compiles a program to a gpu.binary that holds its PTX",
      build, [](function_ref<void(const mlir::detail::PassOptions &)> show) {
        show(PipelineOptions());
      });
}

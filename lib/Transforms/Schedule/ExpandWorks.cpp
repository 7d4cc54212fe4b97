//===- ExpandWorks.cpp - The accy-expand-works pass -----------------------===//

#include "Accy/Dialect/Tile/TileOps.h"
#include "Accy/Kernels/Kind.h"
#include "Accy/Transforms/Passes.h"
#include "Accy/Transforms/Symbolic.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace accy {
#define GEN_PASS_DEF_EXPANDWORKSPASS
#include "Accy/Transforms/Passes.h.inc"
} // namespace accy

using namespace mlir;
using namespace accy;

static LogicalResult expand(ModuleOp module, ArrayRef<WorkOp> works,
                            Target target) {
  FailureOr<SmallVector<WorkOp>> stages = splitWorks(works, target);
  if (failed(stages))
    return failure();
  if (!stages->empty())
    coverWorks(module);
  return success(llvm::all_of(*stages, [&](WorkOp stage) {
    return succeeded(scheduleStage(stage, target));
  }));
}

namespace {
struct ExpandWorksPass : accy::impl::ExpandWorksPassBase<ExpandWorksPass> {
  void runOnOperation() override {
    std::optional<Target> target = Target::find(getOperation());
    if (!target)
      return signalPassFailure();
    SmallVector<WorkOp> works;
    getOperation().walk([&](WorkOp work) {
      if (work->getNumResults() > 0)
        works.push_back(work);
    });
    if (failed(expand(getOperation(), works, *target)))
      signalPassFailure();
  }
};
} // namespace

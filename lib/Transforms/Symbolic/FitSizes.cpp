//===- FitSizes.cpp - The accy-fit-sizes pass -----------------------------===//

#include "Accy/Dialect/Accy/Symbolic.h"
#include "Accy/Dialect/Tile/TileOps.h"
#include "Accy/Support/AttributeNames.h"
#include "Accy/Transforms/Symbolic.h"
#include "Fitting.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace accy {
#define GEN_PASS_DEF_FITSIZESPASS
#include "Accy/Transforms/Symbolic.h.inc"
} // namespace accy

using namespace mlir;
using namespace accy;

static LogicalResult fitSizes(ModuleOp module) {
  std::optional<Target> target = Target::find(module);
  if (!target)
    return failure();
  SmallVector<func::FuncOp> functions;
  for (auto function : module.getOps<func::FuncOp>()) {
    if (!function->hasAttr(kResultsAttrName) || function.getNumArguments() == 0)
      return emitError(function.getLoc(),
                       "the function is on tensors; run accy-bufferize first");
    if (!function->hasAttr(kSlotAttrName))
      functions.push_back(function);
  }
  if (!functions.empty())
    coverWorks(module);
  for (func::FuncOp function : functions) {
    symbolic::layOutArena(function);
    if (failed(symbolic::addVariants(function, *target)))
      return failure();
  }
  return success();
}

namespace {
struct FitSizesPass : accy::impl::FitSizesPassBase<FitSizesPass> {
  void runOnOperation() override {
    if (isSymbolic(getOperation()) && failed(fitSizes(getOperation())))
      signalPassFailure();
  }
};
} // namespace

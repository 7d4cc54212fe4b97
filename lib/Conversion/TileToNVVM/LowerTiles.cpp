//===- LowerTiles.cpp - The accy-lower-tiles pass -------------------------===//

#include "Accy/Arch/Arch.h"
#include "Accy/Builders/Barriers.h"
#include "Accy/Builders/TileChecks.h"
#include "Accy/Dialect/Accy/AccyOps.h"
#include "Accy/Transforms/Passes.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace accy {
#define GEN_PASS_DEF_LOWERTILESPASS
#include "Accy/Transforms/Passes.h.inc"
} // namespace accy

using namespace mlir;
using namespace accy;

static LogicalResult lower(gpu::GPUFuncOp kernel) {
  if (failed(tile::checkBlockSize(kernel)) || failed(tile::checkRings(kernel)))
    return failure();
  tile::warnOfMissingBarriers(kernel);
  // A pipeline may leave accy-choose-products out.
  const Arch &arch = getArch(kernel);
  arch.chooseProducts(kernel);
  return arch.lowerTiles(kernel, /*asTrial=*/false);
}

namespace {
struct LowerTilesPass : accy::impl::LowerTilesPassBase<LowerTilesPass> {
  void runOnOperation() override {
    if (failed(tile::forEachTileKernel(getOperation(), lower)))
      signalPassFailure();
  }
};
} // namespace

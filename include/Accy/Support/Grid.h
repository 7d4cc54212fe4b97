//===- Grid.h - What a kernel may be launched with ------------------------===//

#ifndef ACCY_SUPPORT_GRID_H
#define ACCY_SUPPORT_GRID_H

#include "Accy/Support/AttributeNames.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"

namespace accy {

/// The kernel's known grid size, or else the largest that `accy.max_blocks`
/// allows. Null if it has neither.
inline mlir::DenseI32ArrayAttr getLargestGrid(mlir::gpu::GPUFuncOp kernel) {
  auto most = kernel->getAttrOfType<mlir::IntegerAttr>(kMaxBlocksAttrName);
  if (kernel.getKnownGridSize() || !most || !most.getValue().isIntN(31))
    return kernel.getKnownGridSizeAttr();
  return mlir::DenseI32ArrayAttr::get(
      kernel.getContext(),
      {static_cast<int32_t>(most.getValue().getZExtValue()), 1, 1});
}

inline int64_t getDynamicSharedBytes(mlir::gpu::GPUFuncOp kernel) {
  auto bytes = kernel->getAttrOfType<mlir::IntegerAttr>(kSharedBytesAttrName);
  return bytes ? bytes.getValue().trySExtValue().value_or(0) : 0;
}

} // namespace accy

#endif // ACCY_SUPPORT_GRID_H

//===- TensorMap.h - A view as TMA sees it --------------------------------===//

#ifndef ACCY_LIB_ARCH_HOPPER_TENSORMAP_H
#define ACCY_LIB_ARCH_HOPPER_TENSORMAP_H

#include "Accy/Builders/Matrices.h"

namespace accy::tile {

/// A view as TMA sees it: along dimension `minor`, along the other, and through
/// the batch. All are in elements.
struct TensorMap {
  /// Sets `refusal` if TMA cannot address the view.
  TensorMap(ThreadBuilder &builder, ViewOp view, int minor);

  llvm::StringRef refusal;
  int64_t offset = 0;
  llvm::SmallVector<Size, 3> sizes, strides;

  /// The coordinate along the third dimension, if there is one.
  Index getBatch(ThreadBuilder &builder) const;

private:
  void followSizes(ThreadBuilder &builder, ViewOp view, int minor,
                   int64_t pitch);

  mlir::Value buffer;
  /// The position of the view's first element.
  Index start;
};

} // namespace accy::tile

#endif // ACCY_LIB_ARCH_HOPPER_TENSORMAP_H

//===- SizeMask.h - Zeros past the size of a dimension --------------------===//

#ifndef ACCY_ANALYSIS_SIZEMASK_H
#define ACCY_ANALYSIS_SIZEMASK_H

#include "Accy/Dialect/Accy/AccyOps.h"

namespace accy {

/// A comparison that holds wherever one coordinate is below a size.
struct SizeTest {
  static std::optional<SizeTest> match(mlir::Operation *op);

  SizeOp size;
  int64_t dimension;
};

/// A select by such a comparison.
struct SizeChoice {
  static std::optional<SizeChoice> match(mlir::Operation *op);

  mlir::Value earlier, later;
  SizeOp size;
  int64_t dimension;
};

/// A select that gives 0 wherever one coordinate has reached a size. It is the
/// padding of a dynamic dimension, and a copy can fill it in like any other.
struct SizeMask {
  static std::optional<SizeMask> match(mlir::Operation *op);

  /// `size` is the result of an accy.size.
  mlir::Value operand, size;
  int64_t dimension;
};

} // namespace accy

#endif // ACCY_ANALYSIS_SIZEMASK_H

//===- DotTypes.h - The types and the unit of a product -------------------===//

#ifndef ACCY_LIB_KERNELS_DOTTYPES_H
#define ACCY_LIB_KERNELS_DOTTYPES_H

#include "Accy/Analysis/Product.h"
#include "Accy/Arch/Arch.h"
#include "Accy/Kernels/Kind.h"

namespace accy {

/// The element types that a dot computes in.
struct DotTypes {
  static DotTypes choose(const Product &product, Target target);
  /// The same, but fp8 is kept even where streaming it widened would be faster.
  static DotTypes chooseNarrowest(const Product &product, Target target);
  /// For operands of one float type, of 16 or 32 bits.
  static DotTypes choose(mlir::Type type, Precision precision, Target target);

  mlir::Type left, right, sums;
  /// Whether the hardware's short fp8 sums are moved into f32 ones.
  bool promotes = false;
  /// Empty for a dot on the tensor cores.
  llvm::StringRef whyNotTensorCores;

  bool usesTensorCores() const { return whyNotTensorCores.empty(); }
  int64_t getBytes() const { return getElementBytes(left); }
  double getFlopsPerSecond(const Gpu &gpu) const;
  /// The generation whose instructions suit the product.
  const Arch &getArch(const Gpu &gpu) const {
    return usesTensorCores() ? accy::getArch(gpu) : getBaseArch();
  }
};

/// So few rows leave most of a warpgroup's idle, and wait for their weights.
constexpr int64_t kFewRows = 32;

/// The most of K that the hardware sums before a promotion.
constexpr int64_t kPromotionDepth = 128;

/// The element type before the conversion that the operand is a view of.
mlir::Type getTypeBeforeConversion(mlir::Value operand);
/// Gives the operand the same views, of the tensor before the conversion.
void dropConversion(mlir::OpOperand &operand);
/// Tensor cores multiply bytes and 16-bit floats exactly, so these need not be
/// widened first. Float sums differ, so `mayRegroup` must allow those.
void undoWidening(DotGeneralOp dot, bool mayRegroup, DecisionLog &log);
/// The same, with floats where the dot is on the tensor cores anyway.
void undoWidening(DotGeneralOp dot, const Planning &planning);

} // namespace accy

#endif // ACCY_LIB_KERNELS_DOTTYPES_H

//===- AmpereLowering.h - Tiles to mma.sync and cp.async ------------------===//

#ifndef ACCY_LIB_ARCH_AMPERE_AMPERELOWERING_H
#define ACCY_LIB_ARCH_AMPERE_AMPERELOWERING_H

#include "Accy/Conversion/TileLowering.h"

#include <array>

namespace accy::tile {

/// The registers of an m16n8 tile of sums, and of its left operand.
inline std::array<Point, 4> getSumSteps(MmaOp mma) {
  auto [rows, columns] = mma.getSpread();
  int64_t lower = rows == 1 ? 8 : 1;
  return {{{0, 0}, {0, columns}, {lower, 0}, {lower, columns}}};
}
inline std::array<Point, 4> getLeftSteps(MmaOp mma, int64_t depth) {
  int64_t lower = getSumSteps(mma).back().row;
  return {{{0, 0}, {lower, 0}, {0, depth / 2}, {lower, depth / 2}}};
}

class AmpereLowering : public TileLowering {
public:
  using TileLowering::TileLowering;

protected:
  mlir::LogicalResult lowerOp(mlir::Operation *op) override;
  /// Whether a tie between two tf32 values goes to the even one, or away from
  /// 0.
  virtual bool roundsToEven() const { return false; }

  // LowerMma.cpp
  mlir::Value roundToTf32(mlir::Value scalar);
  /// The register of operand 0 or 1 that starts at `first`.
  mlir::Value getOperandWord(MmaOp mma, int operand, Point first);
  void lowerTensorCoreMma(MmaOp mma);

  // AmpereLowering.cpp
  mlir::LogicalResult lowerCopy(CopyOp copy);
};

} // namespace accy::tile

#endif // ACCY_LIB_ARCH_AMPERE_AMPERELOWERING_H

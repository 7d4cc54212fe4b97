//===- SizeMask.cpp - Zeros past the size of a dimension ------------------===//

#include "Accy/Analysis/SizeMask.h"

#include "Accy/Analysis/Indexing.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace accy;

std::optional<SizeMask> SizeMask::match(Operation *op) {
  if (!isa_and_present<SelectOp>(op) ||
      getSplatValue(op->getOperand(2)) !=
          Builder(op).getZeroAttr(getElementTypeOrSelf(op->getResult(0))))
    return std::nullopt;
  auto spread = op->getOperand(0).getDefiningOp<BroadcastInDimOp>();
  auto below = spread && spread.getBroadcastDimensions().size() == 1
                   ? spread.getOperand().getDefiningOp<CompareOp>()
                   : nullptr;
  if (!below || below.getComparisonDirection() != ComparisonDirection::LT ||
      !below.getLhs().getDefiningOp<IotaOp>())
    return std::nullopt;
  int64_t dimension = spread.getBroadcastDimensions()[0];
  auto end = below.getRhs().getDefiningOp<BroadcastInDimOp>();
  if (!end || !end.getOperand().getDefiningOp<SizeOp>() ||
      countElements(below) != getSizes(spread)[dimension])
    return std::nullopt;
  return SizeMask{op->getOperand(1), end.getOperand(), dimension};
}

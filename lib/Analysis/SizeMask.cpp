//===- SizeMask.cpp - Zeros past the size of a dimension ------------------===//

#include "Accy/Analysis/SizeMask.h"

#include "Accy/Analysis/Indexing.h"
#include "Accy/Dialect/Accy/Size.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace accy;

std::optional<SizeTest> SizeTest::match(Operation *op) {
  auto below = dyn_cast_if_present<CompareOp>(op);
  if (!below || below.getComparisonDirection() != ComparisonDirection::LT)
    return std::nullopt;
  auto iota = below.getLhs().getDefiningOp<IotaOp>();
  auto end = below.getRhs().getDefiningOp<BroadcastInDimOp>();
  auto size = end ? end.getOperand().getDefiningOp<SizeOp>() : nullptr;
  if (!iota || !size)
    return std::nullopt;
  // Neither may wrap around.
  auto type = cast<IntegerType>(getElementTypeOrSelf(size.getType()));
  const Size &value = size.getValue().getValue();
  int64_t dimension = iota.getIotaDimension();
  if (type.isUnsigned() || !llvm::isIntN(type.getWidth(), value.getLeast()) ||
      !llvm::isIntN(type.getWidth(),
                    std::max(value.getBound(), getSizes(iota)[dimension] - 1)))
    return std::nullopt;
  return SizeTest{size, dimension};
}

std::optional<SizeChoice> SizeChoice::match(Operation *op) {
  if (!isa_and_present<SelectOp>(op))
    return std::nullopt;
  auto spread = op->getOperand(0).getDefiningOp<BroadcastInDimOp>();
  std::optional<SizeTest> test;
  if (spread && spread.getBroadcastDimensions().size() == 1)
    test = SizeTest::match(spread.getOperand().getDefiningOp());
  if (!test)
    return std::nullopt;
  int64_t dimension = spread.getBroadcastDimensions()[0];
  if (countElements(spread.getOperand()) != getSizes(spread)[dimension])
    return std::nullopt;
  return SizeChoice{op->getOperand(1), op->getOperand(2), test->size,
                    dimension};
}

std::optional<SizeMask> SizeMask::match(Operation *op) {
  std::optional<SizeChoice> choice = SizeChoice::match(op);
  if (!choice ||
      getSplatValue(choice->later) !=
          Builder(op).getZeroAttr(getElementTypeOrSelf(choice->later)))
    return std::nullopt;
  return SizeMask{choice->earlier, choice->size, choice->dimension};
}

//===- Layouts.cpp - Operands are stored as the copies take them ----------===//

#include "Window.h"

#include "Accy/Analysis/SizeMask.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace accy;

bool Layouts::isComputed(Value tensor) {
  IndexSpace space;
  Operation *source = skipViews(space, {tensor, 0}).tensor.getDefiningOp();
  return Fusion::isFusible(source) && !isa<ConstantOp>(source);
}

bool Layouts::liesAlong(Value tensor, int64_t dimension) {
  while (std::optional<SizeMask> mask = SizeMask::match(tensor.getDefiningOp()))
    tensor = mask->operand;
  IndexSpace space;
  int64_t extent = getSizes(tensor)[dimension],
          word = llvm::divideCeilSigned<int64_t>(
              4, getElementBytes(tensor.getType()));
  if (isComputed(tensor) || extent % word != 0 || extent == 1)
    return false;
  Indices place = llvm::map_to_vector<4>(
      getSizes(tensor), [&](int64_t size) { return space.addPosition(size); });
  Index position = space.linearize(place, getSizes(tensor));
  return (skipViews(space, {tensor, position}).position - place[dimension])
      .isMultipleOf(extent);
}

Value Layouts::lay(Value tensor, ArrayRef<int64_t> order, int64_t extent) {
  Value &stored = laid[{tensor.getAsOpaquePointer(), Dims(order), extent}];
  if (stored)
    return stored;
  auto uses = llvm::to_vector(llvm::make_pointer_range(tensor.getUses()));
  OpBuilder builder(tensor.getContext());
  builder.setInsertionPointAfterValue(tensor);
  TensorBuilder b(builder, tensor.getLoc());
  // A kernel's copy is made when it is needed, so that it does not stay live.
  if (!isComputed(tensor)) {
    OpOperand *first = *llvm::min_element(uses, [](auto *lhs, auto *rhs) {
      return lhs->getOwner()->isBeforeInBlock(rhs->getOwner());
    });
    builder.setInsertionPoint(first->getOwner());
  }
  stored = b.transpose(tensor, order);
  if (extent)
    stored = padAlong(b, stored, std::ssize(order) - 1, extent,
                      createZero(b, tensor));
  if (getSplatValue(tensor))
    return stored;
  stored = store(builder, stored);
  if (!isComputed(tensor) || countElements(stored) != countElements(tensor))
    return stored;
  // Its other readers take this copy, so that only one is stored.
  Value back = b.transpose(stored, invertPermutationVector(order));
  for (OpOperand *use : uses)
    if (!isa<func::ReturnOp>(use->getOwner()))
      use->set(back);
  return stored;
}

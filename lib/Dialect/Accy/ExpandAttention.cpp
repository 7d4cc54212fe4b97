//===- ExpandAttention.cpp - Attention as plain ops -----------------------===//

#include "Accy/Dialect/Accy/AttentionView.h"
#include "Accy/Dialect/Accy/Symbolic.h"
#include "Accy/Dialect/Accy/TensorBuilder.h"
#include "Accy/Support/AttributeNames.h"

#include "mlir/Interfaces/SideEffectInterfaces.h"

#include <cfloat>
#include <cmath>

using namespace mlir;
using namespace accy;

namespace {
class Expander {
public:
  explicit Expander(Operation *op)
      : view(op), builder(op), b(builder, op->getLoc()) {}

  SmallVector<Value> expand(AttentionOp op);
  SmallVector<Value> expand(AttentionPartsOp op);
  SmallVector<Value> expand(AttentionGradOp op);

private:
  /// Before the division.
  struct Sums {
    Value output, maximum, sum;
  };
  Sums attend();
  /// Lets the op that gives `sums` combine only the keys that take part.
  Value overKeys(Value sums) {
    setCoverages(sums.getDefiningOp(), kWithinAttrName, getWithin(view.op)[0]);
    return sums;
  }
  Value overQueries(Value sums) {
    setCoverages(sums.getDefiningOp(), kWithinAttrName,
                 {view.group, getWithin(view.op)[1]});
    return sums;
  }
  Value multiply(Value left, ArrayRef<int64_t> leftDims, Value right,
                 ArrayRef<int64_t> rightDims);
  /// A row's value for each element of `like`.
  Value spread(Value rows, Value like) {
    return b.broadcast(rows, getTensorType(like).getShape(), {0, 1, 2});
  }
  Value applyFactor(Value weights, ValueRange yielded) {
    return view.getFactor() ? b.make<MulOp>(weights, yielded.back()) : weights;
  }

  AttentionView view;
  OpBuilder builder;
  TensorBuilder b;
};
} // namespace

Value accy::guardSums(OpBuilder &builder, AttentionOp op, Value sums) {
  Size keys = getWithin(op)[0].count();
  if (keys.getLeast() > 0)
    return sums;
  TensorBuilder b(builder, op.getLoc());
  Type integer = builder.getI32Type();
  Value zero =
      b.splat(getTensorType(sums).clone(integer), builder.getZeroAttr(integer));
  Value isEmpty = b.sizeLike(zero, 1 - keys.min(1));
  return b.make<AddOp>(sums, b.convert(isEmpty, builder.getF32Type()));
}

Value Expander::multiply(Value left, ArrayRef<int64_t> leftDims, Value right,
                         ArrayRef<int64_t> rightDims) {
  std::array<int64_t, 1> batch{0};
  return b.make<DotGeneralOp>(b.convert(left, view.getElementType()), right,
                              batch, batch, leftDims, rightDims,
                              builder.getF32Type(), view.precision);
}

Expander::Sums Expander::attend() {
  SmallVector<Value> arguments{
      multiply(view.getQueries(), 3, view.getKeys(), 2)};
  llvm::append_range(arguments, view.getSides());
  SmallVector<Value> yielded = b.combine(view.op->getRegion(0), {}, arguments);
  Value scores = yielded[0];
  Value maximum = overKeys(b.reduce<MaxOp>(scores, b.real(-FLT_MAX), 3));
  Value weights = b.make<ExpOp>(b.make<SubOp>(scores, spread(maximum, scores)));
  Value sum = overKeys(b.reduce<AddOp>(weights, b.real(0), 3));
  return {
      overKeys(multiply(applyFactor(weights, yielded), 3, view.getValues(), 1)),
      maximum, sum};
}

SmallVector<Value> Expander::expand(AttentionOp op) {
  auto [output, maximum, sum] = attend();
  // The sum of a row that is not empty is at least 1.
  Value divisor = op.getZeroEmptyRows() ? b.make<MaxOp>(sum, b.realLike(sum, 1))
                                        : guardSums(builder, op, sum);
  return {b.make<DivOp>(output, spread(divisor, output)), maximum,
          b.make<LogOp>(sum)};
}

/// The first part takes all the keys.
SmallVector<Value> Expander::expand(AttentionPartsOp op) {
  auto addEmptyParts = [&](Value first, double empty) {
    SmallVector<int64_t> shape(getTensorType(first).getShape());
    shape.insert(shape.begin(), 1);
    SmallVector<int64_t> zeros(shape.size()), high = zeros;
    high[0] = op.getParts() - 1;
    return b.make<PadOp>(b.reshape(first, shape), b.real(empty), zeros, high,
                         zeros);
  };
  auto [output, maximum, sum] = attend();
  return {addEmptyParts(output, 0), addEmptyParts(maximum, -FLT_MAX),
          addEmptyParts(sum, 0)};
}

SmallVector<Value> Expander::expand(AttentionGradOp op) {
  Value products = multiply(op.getQueries(), 3, op.getKeys(), 2);
  auto applyRegion = [&](Value scoresGrad) {
    return b.combine(op.getBody(), products,
                     llvm::to_vector(llvm::concat<Value>(
                         ValueRange(scoresGrad), ValueRange(op.getSides()))));
  };
  // The scores and the factor ignore the second argument.
  SmallVector<Value> yielded = applyRegion(products);
  Value logSum = b.make<MaxOp>(op.getLogSum(), b.realLike(op.getLogSum(), 0));
  Value shifted = b.make<SubOp>(yielded[0], spread(op.getMaximum(), products));
  Value weights =
      b.make<ExpOp>(b.make<SubOp>(shifted, spread(logSum, products)));
  Value weightsGrad =
      applyFactor(multiply(op.getOutputGrad(), 3, op.getValues(), 2), yielded);
  Value scoresGrad = b.make<MulOp>(
      weights, b.make<SubOp>(weightsGrad, spread(op.getDelta(), products)));
  Value productsGrad = applyRegion(scoresGrad)[1];
  return {overKeys(multiply(productsGrad, 3, op.getKeys(), 1)),
          overQueries(multiply(productsGrad, {1, 2}, op.getQueries(), {1, 2})),
          overQueries(multiply(applyFactor(weights, yielded), {1, 2},
                               op.getOutputGrad(), {1, 2})),
          scoresGrad};
}

void accy::expandAttention(Operation *op) {
  Operation *before = op->getPrevNode();
  Expander expander(op);
  if (auto forward = dyn_cast<AttentionOp>(op))
    op->replaceAllUsesWith(expander.expand(forward));
  else if (auto parts = dyn_cast<AttentionPartsOp>(op))
    op->replaceAllUsesWith(expander.expand(parts));
  else
    op->replaceAllUsesWith(expander.expand(cast<AttentionGradOp>(op)));
  while (op != before) {
    Operation *last = std::exchange(op, op->getPrevNode());
    if (last->use_empty())
      last->erase();
  }
}

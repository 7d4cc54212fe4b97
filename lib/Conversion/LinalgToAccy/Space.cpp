//===- Space.cpp - Scalars of many trips at once, as tensors --------------===//

#include "Space.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace accy;
using namespace accy::raising;

std::optional<int64_t> Raised::getConstant() const {
  std::optional<APInt> value = range ? range->getConstantValue() : std::nullopt;
  return value ? value->trySExtValue() : std::nullopt;
}

bool Raised::isBelow(int64_t size) const {
  return range && range->smin().isNonNegative() && range->smax().slt(size);
}

bool Raised::isUniform() const { return uniteLoops(*this).empty(); }

Type raising::getElementType(Type source) {
  Type element = getElementTypeOrSelf(source);
  return element.isIndex() ? IntegerType::get(source.getContext(), 64)
                           : element;
}

Dims raising::uniteLoops(ArrayRef<Raised> values) {
  Dims loops;
  for (const Raised &value : values) {
    loops.append(value.loops);
    if (value.expr)
      value.expr.walk([&](AffineExpr part) {
        if (auto loop = dyn_cast<AffineDimExpr>(part))
          loops.push_back(loop.getPosition());
      });
  }
  llvm::sort(loops);
  loops.erase(llvm::unique(loops), loops.end());
  return loops;
}

Dims Space::getAllLoops() const {
  return to_vector(llvm::seq<int64_t>(extents.size()));
}

Sizes Space::getExtents(ArrayRef<int64_t> loops) const {
  return llvm::map_to_vector(loops,
                             [&](int64_t loop) { return extents[loop]; });
}

Value Space::getZeros(ArrayRef<Size> shape, Type element) {
  return tensors().fill(shape, builder.getZeroAttr(element));
}

Value Space::spread(const Raised &scalar, ArrayRef<int64_t> loops) {
  Raised own = materialize(scalar);
  if (own.loops == loops)
    return own.tensor;
  Dims order, places;
  for (auto [place, loop] : llvm::enumerate(loops))
    if (const int64_t *found = llvm::find(own.loops, loop);
        found != own.loops.end()) {
      order.push_back(found - own.loops.begin());
      places.push_back(place);
    }
  SizedBuilder b = tensors();
  return b.broadcast(b.transpose(own.tensor, order), getExtents(loops), places);
}

Raised Space::map(ArrayRef<Raised> operands,
                  function_ref<Value(ValueRange)> function) {
  Dims loops = uniteLoops(operands);
  // Operands that agree on an order need no transposes.
  SmallVector<Dims> orders;
  for (const Raised &operand : operands)
    if (operand.loops.size() == loops.size())
      orders.push_back(operand.loops);
  if (!orders.empty() && llvm::all_equal(orders))
    loops = orders.front();
  Values tensors = llvm::map_to_vector(
      operands, [&](const Raised &operand) { return spread(operand, loops); });
  // A function that ignores its operands gives a splat.
  Value result = function(tensors);
  return {result ? sizes.claim(result, getSizes(tensors.back())) : result,
          loops};
}

Raised Space::select(const Raised &condition, const Raised &onTrue,
                     const Raised &onFalse) {
  if (std::optional<int64_t> known = condition.getConstant())
    return *known ? onTrue : onFalse;
  Raised result = map({condition, onTrue, onFalse}, [&](ValueRange x) {
    SizedBuilder b = tensors();
    Value mask =
        getShape(x[0]).empty() ? b.broadcast(x[0], getSizes(x[1])) : x[0];
    return b.make<SelectOp>(mask, x[1], x[2]);
  });
  if (onTrue.range && onFalse.range)
    result.range = onTrue.range->rangeUnion(*onFalse.range);
  return result;
}

void Space::fillCombiner(Region &region, TypeRange inputs, Combiner combiner) {
  OpBuilder::InsertionGuard guard(builder);
  Block &block = addCombinerBlock(region, inputs, loc);
  builder.setInsertionPointToEnd(&block);
  ValueRange arguments = block.getArguments();
  Values results = combiner(arguments.take_front(inputs.size()),
                            arguments.take_back(inputs.size()));
  YieldOp::create(builder, loc, results);
}

Value Space::any(const Raised &condition) {
  Value mask = materialize(condition).tensor;
  if (getShape(mask).empty())
    return mask;
  return tensors().reduce<OrOp>(
      mask, getZeros({}, builder.getI1Type()),
      to_vector(llvm::seq<int64_t>(getShape(mask).size())));
}

LogicalResult Space::checkSize(ArrayRef<int64_t> loops, int64_t copies) {
  Dims shape = getTypicals(getExtents(loops));
  if (copies > 1)
    shape.push_back(copies);
  return checkTensorType(loc,
                         RankedTensorType::get(shape, builder.getI1Type()));
}

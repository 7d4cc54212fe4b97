//===- Dots.cpp - A dot_general as a batch of matrix products -------------===//

#include "Accy/Analysis/Dots.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace accy;

Product::Product(DotGeneralOp op, bool swapped) : op(op), swapped(swapped) {
  if (!op)
    return;
  left = op.getLhs();
  right = op.getRhs();
  leftSide = {to_vector(op.getLhsBatchingDimensions()),
              op.getLhsFreeDimensions()};
  rightSide = {to_vector(op.getRhsBatchingDimensions()),
               op.getRhsFreeDimensions()};

  // K runs fastest along the pair that is innermost in either operand.
  SmallVector<std::pair<int64_t, int64_t>> pairs;
  for (auto [lhs, rhs] : llvm::zip_equal(op.getLhsContractingDimensions(),
                                         op.getRhsContractingDimensions()))
    pairs.emplace_back(lhs, rhs);
  auto lhsRank = static_cast<int64_t>(getSizes(left).size());
  if (llvm::is_contained(op.getLhsContractingDimensions(), lhsRank - 1))
    llvm::sort(pairs);
  else
    llvm::sort(pairs, llvm::less_second());
  llvm::append_range(leftSide.contracted, llvm::make_first_range(pairs));
  llvm::append_range(rightSide.contracted, llvm::make_second_range(pairs));

  if (swapped) {
    std::swap(left, right);
    std::swap(leftSide, rightSide);
  }
  batch = getExtent(left, leftSide.batch);
  rows = getExtent(left, leftSide.free);
  depth = getExtent(left, leftSide.contracted);
  columns = getExtent(right, rightSide.free);
}

static Element getOperand(IndexSpace &space, Value tensor,
                          const Product::Side &side, const Index &batch,
                          const Index &free, const Index &k) {
  return {
      tensor,
      joinAxes(space, getSizes(tensor),
               {{side.batch, batch}, {side.free, free}, {side.contracted, k}})};
}

Element Product::getLeft(IndexSpace &space, const Index &batch,
                         const Index &row, const Index &k) const {
  return getOperand(space, left, leftSide, batch, row, k);
}

Element Product::getRight(IndexSpace &space, const Index &batch, const Index &k,
                          const Index &column) const {
  return getOperand(space, right, rightSide, batch, column, k);
}

Element Product::getResult(IndexSpace &space, const Index &batch,
                           const Index &row, const Index &column) const {
  return {op->getResult(0),
          swapped ? space.linearize({batch, column, row},
                                    {this->batch, columns, rows})
                  : space.linearize({batch, row, column},
                                    {this->batch, rows, columns})};
}

std::array<Index, 3> Product::locate(IndexSpace &space,
                                     const Index &position) const {
  Indices place = space.delinearize(
      position, {batch, swapped ? columns : rows, swapped ? rows : columns});
  return {place[0], place[swapped ? 2 : 1], place[swapped ? 1 : 2]};
}

double Product::countFlops() const {
  return 2.0 * static_cast<double>(batch * rows * columns) *
         static_cast<double>(depth);
}

/// The longest sum of products of bytes that cannot overflow 32 bits.
static constexpr int64_t kMostExactDepth = INT32_MAX / (255 * 255);

DotTypes DotTypes::choose(const Product &product, const Gpu &gpu,
                          bool fastMath) {
  DotGeneralOp op = product.op;
  Builder builder(op);
  Type left = getElementTypeOrSelf(product.left);
  Type right = getElementTypeOrSelf(product.right);
  Type result = getElementTypeOrSelf(op.getType());
  auto scalar = [](Type type, StringRef reason) {
    return DotTypes{type, type, type, false, reason};
  };

  if (result.isInteger()) {
    bool fits = !result.isInteger(64) || product.depth <= kMostExactDepth;
    if (left.isInteger(8) && right.isInteger(8) && !result.isInteger(1) && fits)
      return {left, right, builder.getI32Type()};
    return scalar(builder.getIntegerType(result.isInteger(64) ? 64 : 32),
                  "tensor cores take only 8-bit integers, into 32-bit sums");
  }
  if (left.isF64() || right.isF64() || result.isF64())
    return scalar(builder.getF64Type(), "f64 is summed with FMA instructions");

  Type f32 = builder.getF32Type();
  if (left.isFloat(8) && right.isFloat(8) &&
      (gpu.hasFp8Mma || gpu.hasWarpgroups))
    return {left, right, f32, !fastMath};
  // Both 16-bit types hold every value of 8 bits or fewer.
  for (Type half : {Type(builder.getF16Type()), Type(builder.getBF16Type())})
    if (llvm::all_of(ArrayRef{left, right}, [&](Type type) {
          return type == half || type.getIntOrFloatBitWidth() <= 8;
        }))
      return {half, half, f32};

  if (op.getPrecision() == Precision::Highest)
    return scalar(f32, "the op asks for the highest precision");
  if (op.getPrecision() == Precision::Tf32 || fastMath)
    return {f32, f32, f32};
  return scalar(f32, "true f32 products need FMA instructions; precision = "
                     "tf32 or --math=fast allows the tensor cores");
}

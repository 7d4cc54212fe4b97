//===- Product.cpp - A dot_general as a batch of matrix products ----------===//

#include "Accy/Analysis/Product.h"
#include "Accy/Analysis/Demand.h"

using namespace mlir;
using namespace accy;

static bool viewsWindow(Value tensor) {
  Operation *op = tensor.getDefiningOp();
  return isa_and_present<ViewOpInterface>(op) &&
         (isa<WindowOp>(op) || viewsWindow(op->getOperand(0)));
}

Product::Product(DotGeneralOp op, bool swapped) : op(op), swapped(swapped) {
  if (!op)
    return;
  left = op.getLhs();
  right = op.getRhs();
  leftSide = {to_vector(op.getLhsBatchingDimensions()),
              op.getLhsFreeDimensions()};
  rightSide = {to_vector(op.getRhsBatchingDimensions()),
               op.getRhsFreeDimensions()};

  // K runs fastest along the pair that is innermost in either operand. A
  // window's taps only seem to be innermost, and there the op's order holds.
  SmallVector<std::pair<int64_t, int64_t>> pairs;
  for (auto [lhs, rhs] : llvm::zip_equal(op.getLhsContractingDimensions(),
                                         op.getRhsContractingDimensions()))
    pairs.emplace_back(lhs, rhs);
  auto lhsRank = static_cast<int64_t>(getSizes(left).size());
  if (!viewsWindow(left) && !viewsWindow(right)) {
    if (llvm::is_contained(op.getLhsContractingDimensions(), lhsRank - 1))
      llvm::sort(pairs);
    else
      llvm::sort(pairs, llvm::less_second());
  }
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

  covered = {batch, rows, columns, depth};
  if (Coverage needed = getDemand(op.getResult()); !needed.isWhole()) {
    Coverages axes = needed.split(
        {batch, swapped ? columns : rows, swapped ? rows : columns});
    covered = {axes[0], axes[swapped ? 2 : 1], axes[swapped ? 1 : 2], depth};
  }
  if (hasWithin(op)) {
    Coverages within = getWithin(op);
    ArrayRef<int64_t> listed = op.getLhsContractingDimensions();
    covered.depth = Coverage::join(llvm::map_to_vector(pairs, [&](auto pair) {
      return within[llvm::find(listed, pair.first) - listed.begin()];
    }));
  }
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

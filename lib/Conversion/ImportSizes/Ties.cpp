//===- Ties.cpp - What an op asks of its operands' sizes ------------------===//

#include "Accy/Support/AttributeNames.h"
#include "OpReader.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace accy;

LogicalResult SizeTracker::require(Location loc, const Size &size,
                                   const Twine &message) {
  if (size.isConstant() || size.getLeast() >= 0)
    return success();
  return success(succeeded(symbols.require(loc, size, message)) &&
                 size.getTypical() >= 0);
}

LogicalResult SizeTracker::tie(Location loc, const Size &lhs, const Size &rhs) {
  if (lhs == rhs || (lhs.isConstant() && rhs.isConstant()))
    return success();
  return success(succeeded(symbols.equate(
                     loc, lhs, rhs, lhs.str() + " must equal " + rhs.str())) &&
                 lhs.getTypical() == rhs.getTypical());
}

LogicalResult SizeTracker::tieAll(Location loc, ArrayRef<Size> lhs,
                                  ArrayRef<Size> rhs) {
  if (lhs.size() == rhs.size())
    for (auto [left, right] : llvm::zip_equal(lhs, rhs))
      if (failed(tie(loc, left, right)))
        return failure();
  return success();
}

LogicalResult SizeTracker::tieCounts(Location loc, Sizes lhs, Sizes rhs) {
  if (getProduct(lhs) == getProduct(rhs))
    return success();
  for (Size &size : lhs)
    if (Size *same = llvm::find(rhs, size); same != rhs.end())
      size = *same = 1;
  return tie(loc, getProduct(lhs), getProduct(rhs));
}

LogicalResult SizeTracker::tieDeclared(Location loc, ArrayRef<Size> sizes,
                                       Type declared) {
  auto type = dyn_cast<RankedTensorType>(declared);
  if (type && type.getRank() == std::ssize(sizes))
    for (auto [size, wanted] : llvm::zip_equal(sizes, type.getShape()))
      if (ShapedType::isStatic(wanted) && failed(tie(loc, size, wanted)))
        return failure();
  return success();
}

namespace {
/// Takes no further step after one that fails.
struct Ties {
  void tie(const Size &lhs, const Size &rhs) {
    holds = holds && succeeded(sizes.tie(op.op->getLoc(), lhs, rhs));
  }
  void tieAll(ArrayRef<Size> lhs, ArrayRef<Size> rhs) {
    holds = holds && succeeded(sizes.tieAll(op.op->getLoc(), lhs, rhs));
  }
  void require(const Size &size, const Twine &message) {
    holds = holds && succeeded(sizes.require(op.op->getLoc(), size, message));
  }
  /// Dimensions of the first two operands.
  void pair(StringRef ofFirst, StringRef ofSecond) {
    for (auto [left, right] :
         llvm::zip(op.getList(ofFirst), op.getList(ofSecond)))
      tie(op.getSize(0, left), op.getSize(1, right));
  }
  void tieAlike() {
    for (const Sizes &other : op.getAlike())
      tieAll(op.operands.front(), other);
  }
  void fitWindow(ArrayRef<Size> window) {
    for (auto [size, whole] : llvm::zip(window, op.getSizes(0)))
      require(whole - size, "a window of " + size.str() +
                                " is larger than the size " + whole.str());
  }
  void tieYields(Region &region) {
    for (auto [yielded, result] :
         llvm::zip(region.front().back().getOperands(), op.op->getResults()))
      tieAll(sizes.get(yielded), sizes.get(result));
  }
  void tieConcatenation();
  void tieScatter();
  void fitSlice();

  SizeTracker &sizes;
  OpReader op;
  Sizes result;
  bool holds = true;
};
} // namespace

void Ties::tieConcatenation() {
  for (const Sizes &part : op.operands)
    for (int64_t dim :
         getOtherDimensions(std::ssize(part), op.getInteger("dimension", 0)))
      tie(part[dim], op.getSize(0, dim));
}

void Ties::tieScatter() {
  tieAlike();
  size_t indices = op.op->getNumResults(), updates = indices + 1;
  for (auto [own, other] :
       llvm::zip(getOtherDimensions(std::ssize(op.getSizes(indices)),
                                    op.getInteger("index_vector_dim", 0)),
                 getOtherDimensions(std::ssize(op.getSizes(updates)),
                                    op.getList("update_window_dims"))))
    tie(op.getSize(indices, own), op.getSize(updates, other));
}

void Ties::fitSlice() {
  Sizes starts = readSizes(op.op->getDiscardableAttr(kStartsAttrName))
                     .value_or(toSizes(op.getList("start_indices")));
  for (auto [start, size, step, whole] :
       llvm::zip(starts, result, op.getList("strides"), op.getSizes(0))) {
    Size end = start + (size - 1) * step + 1;
    require(start, "a slice cannot start at " + start.str());
    require(whole - end,
            "a slice up to " + end.str() + " is past the size " + whole.str());
  }
}

LogicalResult SizeTracker::tieOperands(Operation *op) {
  if (symbols.empty() || op->getNumResults() == 0)
    return success();
  Ties ties{*this, OpReader(*this, op), get(op->getResult(0))};
  const OpReader &read = ties.op;
  TypeSwitch<Operation *>(op)
      .Case<ElementwiseOpInterface, ReduceOp, ReduceWindowOp, ScanOp, SortOp>(
          [&](auto) { ties.tieAlike(); })
      .Case([&](BroadcastInDimOp) {
        for (auto [size, dim] :
             llvm::zip(read.getSizes(0), read.getList("broadcast_dimensions")))
          if (size != 1 && dim >= 0 && dim < std::ssize(ties.result))
            ties.tie(size, ties.result[dim]);
      })
      .Case([&](ReshapeOp) {
        ties.holds =
            succeeded(tieCounts(op->getLoc(), read.getSizes(0), ties.result));
      })
      .Case([&](ConcatenateOp) { ties.tieConcatenation(); })
      .Case([&](SliceOp) { ties.fitSlice(); })
      .Case([&](DynamicSliceOp) { ties.fitWindow(ties.result); })
      .Case([&](DynamicUpdateSliceOp) { ties.fitWindow(read.getSizes(1)); })
      .Case([&](GatherOp) {
        ties.pair("operand_batching_dims", "start_indices_batching_dims");
      })
      .Case([&](ScatterOp) { ties.tieScatter(); })
      .Case([&](DotGeneralOp) {
        ties.pair("lhs_batching_dimensions", "rhs_batching_dimensions");
        ties.pair("lhs_contracting_dimensions", "rhs_contracting_dimensions");
      })
      .Case([&](ConvolutionOp) {
        ties.tie(read.getSize(0, read.getEntry("lhs_dimensions", 1, -1)),
                 read.getSize(1, read.getEntry("rhs_dimensions", 1, -1)) *
                     read.getInteger("feature_group_count", 1));
      })
      .Case([&](LoopOp) { ties.tieYields(op->getRegions().back()); })
      .Case([&](CaseOp) {
        for (Region &branch : op->getRegions())
          ties.tieYields(branch);
      });
  return success(ties.holds);
}

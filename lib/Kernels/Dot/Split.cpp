//===- Split.cpp - The parts of K as a batch, then their sum --------------===//

#include "Dot.h"

#include "Arrivals.h"
#include "DotTypes.h"
#include "Splitter.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace accy;

/// The operand as [batch, free, part, K of a part].
static Value splitOperand(Splitter &splitter, Value operand,
                          const Product::Side &side, int64_t padded) {
  ImplicitLocOpBuilder &builder = splitter.builder;
  int64_t batch = getExtent(operand, side.batch),
          free = getExtent(operand, side.free);
  int64_t depth = getExtent(operand, side.contracted);
  auto order = llvm::to_vector(
      llvm::concat<const int64_t>(side.batch, side.free, side.contracted));
  operand =
      ReshapeOp::create(builder, TransposeOp::create(builder, operand, order),
                        ArrayRef<int64_t>{batch, free, depth});
  if (padded > depth) {
    Type element = getElementTypeOrSelf(operand);
    Value zero = splitter.splat(RankedTensorType::get({}, element),
                                builder.getZeroAttr(element));
    operand = PadOp::create(builder, operand, zero, ArrayRef<int64_t>{0, 0, 0},
                            ArrayRef<int64_t>{0, 0, padded - depth},
                            ArrayRef<int64_t>{0, 0, 0});
  }
  return ReshapeOp::create(
      builder, operand,
      ArrayRef<int64_t>{batch, free, splitter.schedule.splits,
                        padded / splitter.schedule.splits});
}

/// The work stays one, with two more outputs.
static void addScratch(const DotShape &shape, Splitter &splitter) {
  ImplicitLocOpBuilder &builder = splitter.builder;
  auto [partials, counters] = countScratch(shape, splitter.schedule);
  // The variants for fewer rows have more and smaller tiles, and their parts
  // may fill multiprocessors that this schedule leaves idle.
  if (shape.isDynamic()) {
    counters *= 4;
    partials += partials / 2;
  }
  Type sums =
      getPartType(shape, DotTypes::choose(shape.product, splitter.target));
  Value room = tensor::EmptyOp::create(builder, ArrayRef(partials), sums);
  builder.setInsertionPointToStart(&splitter.work.getBody().front());
  Value zeros =
      splitter.splat(RankedTensorType::get(counters, builder.getI32Type()),
                     builder.getI32IntegerAttr(0));
  Value cleared = splitter.launch(WorkKind::Elementwise, {zeros}).getResult(0);
  zeros.getDefiningOp()->erase();
  splitter.launchWithScratch({room, cleared});
}

void DotShape::split(Splitter &splitter) const {
  if (splitter.schedule.atomic)
    return addScratch(*this, splitter);
  ImplicitLocOpBuilder &builder = splitter.builder;
  DotGeneralOp dot = product.op;
  builder.setInsertionPoint(dot);
  Type result = getElementTypeOrSelf(dot.getType());
  DotTypes types = DotTypes::choose(product, splitter.target);
  // Integer sums wrap alike in any grouping, so they keep their own type.
  Type sums = result.isInteger() ? result : types.sums;
  int64_t padded = roundUp(product.depth, splitter.schedule.splits);
  Value left = splitOperand(splitter, product.left, product.leftSide, padded);
  Value right =
      splitOperand(splitter, product.right, product.rightSide, padded);
  Value parts =
      splitter
          .launchBulk(WorkKind::DotGeneral,
                      {DotGeneralOp::create(
                          builder, left, right, ArrayRef<int64_t>{2, 0},
                          ArrayRef<int64_t>{2, 0}, ArrayRef<int64_t>{3},
                          ArrayRef<int64_t>{3}, sums, dot.getPrecision())})
          .getResult(0);
  Value total;
  for (int64_t part = 0; part < splitter.schedule.splits; ++part) {
    Value slice =
        SliceOp::create(builder, parts, ArrayRef<int64_t>{part, 0, 0, 0},
                        ArrayRef<int64_t>{part + 1, product.batch, product.rows,
                                          product.columns},
                        ArrayRef<int64_t>{1, 1, 1, 1});
    total = total ? AddOp::create(builder, total, slice) : slice;
  }
  if (product.swapped)
    total = TransposeOp::create(builder, total, ArrayRef<int64_t>{0, 1, 3, 2});
  total = ReshapeOp::create(builder, total, getSizes(dot));
  splitter.replace(
      dot, ConvertOp::create(builder, dot.getType(), total)->getResults());
  splitter.outputs =
      splitter.launch(WorkKind::Elementwise, splitter.outputs).getResults();
}

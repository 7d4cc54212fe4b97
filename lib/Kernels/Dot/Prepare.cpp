//===- Prepare.cpp - Thin dots become reductions --------------------------===//

#include "Accy/Dialect/Accy/Symbolic.h"
#include "Accy/Support/AttributeNames.h"
#include "Dot.h"

#include "DotTypes.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace accy;

/// A smaller product would leave most of the smallest FMA tile idle.
static constexpr int64_t kLeastTiledSums = 32;

/// The dot as products over the result's dimensions and K's, and their sum.
static void rewriteAsReduction(const Product &product, Type sums) {
  DotGeneralOp dot = product.op;
  ImplicitLocOpBuilder builder(dot.getLoc(), dot);
  auto rank = static_cast<int64_t>(getSizes(dot).size());
  SmallVector<int64_t> sizes(getSizes(dot));
  for (int64_t dimension : product.leftSide.contracted)
    sizes.push_back(getSizes(product.left)[dimension]);
  auto convert = [&](Value tensor, Type element) -> Value {
    return ConvertOp::create(
        builder, cast<RankedTensorType>(tensor.getType()).clone(element),
        tensor);
  };
  Type result = getElementTypeOrSelf(dot.getType());
  auto spread = [&](Value operand, const Product::Side &side,
                    size_t firstFree) -> Value {
    SmallVector<int64_t> places(getSizes(operand).size());
    for (auto [dimensions, first] :
         {std::pair(side.batch, size_t{0}), std::pair(side.free, firstFree),
          std::pair(side.contracted, static_cast<size_t>(rank))})
      for (auto [number, dimension] : llvm::enumerate(dimensions))
        places[dimension] = static_cast<int64_t>(first + number);
    operand = result.isInteger() ? convert(operand, result) : operand;
    Type type = RankedTensorType::get(sizes, getElementTypeOrSelf(operand));
    return convert(BroadcastInDimOp::create(builder, type, operand, places),
                   sums);
  };
  size_t batch = product.leftSide.batch.size();
  Value left = spread(product.left, product.leftSide, batch);
  Value right = spread(product.right, product.rightSide,
                       batch + product.leftSide.free.size());
  Value products = MulOp::create(builder, left, right);

  Value zero = ConstantOp::create(
      builder, DenseElementsAttr::get(RankedTensorType::get({}, sums),
                                      builder.getZeroAttr(sums)));
  auto reduce = ReduceOp::create(
      builder, products, zero,
      llvm::to_vector(llvm::seq(rank, static_cast<int64_t>(sizes.size()))));
  setCoverages(reduce, kWithinAttrName,
               product.covered.depth.split(ArrayRef(sizes).drop_front(rank)));
  dot.replaceAllUsesWith(convert(reduce.getResult(0), result));
  dot.erase();
  Block &combiner = addCombinerBlock(reduce.getBody(), sums, reduce.getLoc());
  builder.setInsertionPointToEnd(&combiner);
  YieldOp::create(builder,
                  ValueRange{AddOp::create(builder, combiner.getArgument(0),
                                           combiner.getArgument(1))});
}

bool accy::prepareDot(Operation *op, const Planning &planning) {
  auto dot = dyn_cast<DotGeneralOp>(op);
  if (!dot)
    return false;
  Product product(dot);
  DotTypes types = DotTypes::choose(product, planning.target);
  bool isVector = product.rows == 1 || product.columns == 1;
  bool isScalar = product.rows == 1 && product.columns == 1;
  auto rank = static_cast<int64_t>(getSizes(dot).size() +
                                   product.leftSide.contracted.size());
  bool isTiny = !types.usesTensorCores() &&
                product.rows * product.columns < kLeastTiledSums;
  bool isThin =
      types.usesTensorCores() && types.getBytes() < 4 ? isScalar : isVector;
  if (!(isThin || isTiny) || rank > kMaxRank || product.depth == 0 ||
      product.countFlops() > 2 * static_cast<double>(kMaxElements)) {
    if (!hasWithin(dot) && !alignOddRows(dot, planning))
      alignOperands(product, planning);
    return true;
  }
  planning.log.add(
      dot, "tensor-cores", false,
      Twine(isThin ? "a product with a vector" : "so small a product") +
          " is bound by memory, and runs as a reduction");
  bool isWide = getElementTypeOrSelf(dot.getType()).isInteger(64);
  rewriteAsReduction(product, isWide ? IntegerType::get(dot.getContext(), 64)
                                     : types.sums);
  return true;
}

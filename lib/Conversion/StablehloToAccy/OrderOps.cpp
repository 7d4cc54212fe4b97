//===- OrderOps.cpp - Imports sort and top_k ------------------------------===//

#include "SourceOp.h"

#include "mlir/IR/Verifier.h"

using namespace mlir;
using namespace accy;
using namespace accy::stablehlo;

/// StableHLO's comparator takes a pair for each input.
static OwnedRegion importComparator(SourceOp &source, unsigned inputs) {
  OwnedRegion region = source.importRegion(0, RegionRole::Combiner);
  if (!region)
    return nullptr;
  SmallVector<Type> pairs;
  for (Value input : ArrayRef(source.operands).take_front(inputs))
    pairs.append(2, getTensorType(input).clone(ArrayRef<int64_t>()));
  if (!llvm::equal(region->getArgumentTypes(), pairs)) {
    source.error() << "needs a comparator that takes (" << pairs << ")";
    return nullptr;
  }
  SmallVector<unsigned> order;
  for (unsigned side : {0, 1})
    for (unsigned input : llvm::seq(inputs))
      order.push_back(2 * input + side);
  permuteArguments(region->front(), order);
  return region;
}

/// Keeps `limit` elements, or else all.
static Imported createSort(SourceOp &source, ValueRange inputs,
                           int64_t dimension, const std::optional<Size> &limit,
                           OwnedRegion comparator) {
  if (!comparator)
    return failure();
  NamedAttrList attributes;
  attributes.set("dimension", source.builder.getI64IntegerAttr(dimension));
  if (limit) {
    Size whole = source.sizes.get(inputs[0])[dimension];
    if (failed(source.sizes.require(source.op->getLoc(), whole - *limit,
                                    "cannot take the first " + limit->str() +
                                        " of " + whole.str() + " elements")))
      return failure();
  }
  if (limit && limit->isConstant())
    attributes.set("limit",
                   source.builder.getI64IntegerAttr(limit->getConstant()));
  if (!limit || limit->isConstant())
    return source.create(SortOp::getOperationName(), inputs, attributes,
                         comparator);
  Imported sorted =
      source.createAs(inputs.getTypes(), SortOp::getOperationName(), inputs,
                      attributes, comparator);
  if (failed(sorted))
    return failure();
  for (Value &result : *sorted) {
    Sizes shape = source.sizes.get(result);
    shape[dimension] = *limit;
    result = source.sized().cut(result, shape);
  }
  return sorted;
}

static Imported importSort(SourceOp &source) {
  FailureOr<int64_t> dimension = -1;
  if (source.getAttribute("dimension"))
    dimension = source.getInteger("dimension");
  if (failed(dimension))
    return failure();
  if (source.operands.empty())
    return source.error() << "needs an operand";
  if (int64_t rank = getTensorType(source.operands[0]).getRank();
      *dimension < 0 && *dimension >= -rank)
    *dimension += rank;
  return createSort(source, source.operands, *dimension, std::nullopt,
                    importComparator(source, source.operands.size()));
}

static Imported createTopK(SourceOp &source, const Size &k) {
  RankedTensorType type = getTensorType(source.operands[0]);
  if (type.getRank() == 0)
    return source.error() << "needs an operand of rank 1 or more";
  int64_t last = type.getRank() - 1;
  Type index = source.getResultType(1).getElementType();
  Values inputs{source.operands[0],
                source.sized().iota(source.getSizes(0), index, last)};
  if (failed(verify(inputs[1].getDefiningOp())))
    return failure();

  Location loc = source.op->getLoc();
  auto comparator = std::make_unique<Region>();
  Block &block =
      addCombinerBlock(*comparator, ValueRange(inputs).getTypes(), loc);
  OpBuilder inside(loc.getContext());
  inside.setInsertionPointToEnd(&block);
  bool wantsLeast = source.getAttribute("largest") == inside.getBoolAttr(false);
  auto first = CompareOp::create(
      inside, loc, block.getArgument(0), block.getArgument(2),
      wantsLeast ? ComparisonDirection::LT : ComparisonDirection::GT);
  first.setTotalOrder(isa<FloatType>(type.getElementType()));
  YieldOp::create(inside, loc, first.getResult());
  return createSort(source, inputs, last, k, std::move(comparator));
}

static Imported importTopK(SourceOp &source) {
  FailureOr<int64_t> k = source.getInteger("k");
  if (failed(k) || failed(source.expectOperands(1, 2)))
    return failure();
  return createTopK(source, *k);
}

static Imported importDynamicTopK(SourceOp &source) {
  if (failed(source.expectOperands(2, 2)))
    return failure();
  FailureOr<Sizes> k = source.evaluate(source.operands[1], 1, "k");
  return failed(k) ? Imported() : createTopK(source, k->front());
}

/// The exact answer meets any recall. Its results may hold more than k. After
/// the initial values come a k that is dynamic, and shapes that are.
template <bool TakesK>
static Imported importApproxTopK(SourceOp &source) {
  unsigned count = source.op->getNumResults();
  bool takesShapes =
      source.getAttribute("indices_of_shape_operands") != nullptr;
  FailureOr<int64_t> dimension = source.getInteger("reduction_dim");
  if (failed(dimension) || failed(source.expectOperands(
                               (takesShapes ? 3 : 2) * count + TakesK, count)))
    return failure();
  int64_t rank = count == 0 ? 0 : source.getResultType().getRank();
  if (*dimension < 0 || *dimension >= rank ||
      std::ssize(source.getSizes(0)) != rank)
    return source.error() << "needs results that have its 'reduction_dim'";
  FailureOr<Sizes> shape = toSizes(source.getResultType().getShape());
  if (!takesShapes && source.getResultType().isDynamicDim(*dimension))
    return source.error() << "needs the dynamic shapes of its results";
  if (takesShapes)
    shape = source.evaluate(source.operands.back(), rank, "shape");
  if (failed(shape))
    return failure();
  return createSort(source, ArrayRef(source.operands).take_front(count),
                    *dimension, (*shape)[*dimension],
                    importComparator(source, count));
}

void accy::stablehlo::addOrderConverters(Converters &converters) {
  converters["stablehlo.sort"] = importSort;
  converters["chlo.top_k"] = importTopK;
  converters["@mhlo.topk"] = importTopK;
  converters["@stablehlo.dynamic_top_k"] = importDynamicTopK;
  converters["@ApproxTopK"] = importApproxTopK<false>;
  converters["@stablehlo.dynamic_approx_top_k"] = importApproxTopK<true>;
}

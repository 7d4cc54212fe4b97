//===- CombiningOps.cpp - Imports the ops that have a combiner ------------===//

#include "Slicings.h"

using namespace mlir;
using namespace accy;
using namespace accy::stablehlo;

OwnedRegion stablehlo::importCombiner(SourceOp &source, size_t extra) {
  size_t count = source.op->getNumResults();
  if (count == 0 || source.operands.size() != 2 * count + extra) {
    source.error() << "has the wrong number of operands for its " << count
                   << " results";
    return nullptr;
  }
  for (auto [i, result] : llvm::enumerate(source.op->getResults()))
    for (size_t position : {i, count + extra + i})
      source.operands[position] = source.tensors().convert(
          source.operands[position], getTensorType(result).getElementType());
  return source.importRegion(0, RegionRole::Combiner);
}

static Imported importReduce(SourceOp &source) {
  FailureOr<Integers> dims = source.getIntegers("dimensions");
  if (failed(dims))
    return failure();
  OwnedRegion combiner = importCombiner(source, 0);
  if (!combiner)
    return failure();
  return source.create(
      ReduceOp::getOperationName(), source.operands,
      NamedAttribute("dimensions", source.builder.getDenseI64ArrayAttr(*dims)),
      combiner);
}

static Imported importScatter(SourceOp &source) {
  auto attributes =
      source.getFields<hlo::ScatterAttr>("scatter_dimension_numbers");
  if (failed(attributes))
    return failure();
  if (source.op->getAttr("unique_indices") == source.builder.getBoolAttr(true))
    attributes->set("unique_indices", source.builder.getUnitAttr());
  OwnedRegion combiner = importCombiner(source, 1);
  if (!combiner)
    return failure();
  return raiseSlicing(source,
                      source.create(ScatterOp::getOperationName(),
                                    source.operands, *attributes, combiner));
}

static Imported importMap(SourceOp &source) {
  FailureOr<Integers> dims = source.getIntegers("dimensions");
  if (failed(dims))
    return failure();
  if (source.operands.empty() || source.op->getNumResults() != 1)
    return source.error() << "must have an operand and one result";
  Sizes shape = source.getSizes(0);
  RankedTensorType type = source.getResultType();
  if (!type.hasStaticShape())
    type = type.clone(getTypicals(shape));
  if (!llvm::equal(*dims, llvm::seq(type.getRank())))
    return source.error() << "must map all dimensions, in order";
  SmallVector<Type> scalars;
  for (Value operand : source.operands) {
    if (failed(source.sizes.tieAll(source.op->getLoc(), shape,
                                   source.sizes.get(operand))))
      return failure();
    if (getTensorType(operand).getShape() != type.getShape())
      return source.error() << "needs operands of its result's shape";
    scalars.push_back(getTensorType(operand).clone(ArrayRef<int64_t>()));
  }
  OwnedRegion body = source.importRegion(0, RegionRole::Combiner);
  if (!body)
    return failure();
  if (!llvm::equal(body->getArgumentTypes(), scalars))
    return source.error() << "needs a region that takes (" << scalars << ")";
  for (Operation &op : body->front().without_terminator())
    if (!isa<ElementwiseOpInterface, ConstantOp>(op) ||
        getTensorType(op.getResult(0)).getRank() != 0)
      return source.error() << "is supported only with a region of "
                               "elementwise ops and constants of rank 0";
  Values results = source.tensors().combine(*body, {}, source.operands);
  for (Value result : results)
    source.sizes.claim(result, shape);
  return results;
}

void accy::stablehlo::addCombiningConverters(Converters &converters) {
  converters["stablehlo.reduce"] = importReduce;
  converters["stablehlo.map"] = importMap;
  converters["stablehlo.scatter"] = importScatter;
}

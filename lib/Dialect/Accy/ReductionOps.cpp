//===- ReductionOps.cpp - Constraints of reductions, scans and dots -------===//

#include "Accy/Dialect/Accy/AccyOps.h"
#include "Constraints.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace accy;

static bool checkInputs(const Constraints &check, ValueRange inputs,
                        ArrayRef<int64_t> dims) {
  return check.shareShape("inputs", inputs) &&
         check.areDimensions("dimensions", getTensorType(inputs[0]).getRank(),
                             dims);
}

static SmallVector<int64_t> getKeptShape(Value input, ArrayRef<int64_t> dims) {
  RankedTensorType type = getTensorType(input);
  return getSizes(type, getOtherDimensions(type.getRank(), dims));
}

static SmallVector<int64_t> getChunkedShape(Value input, ArrayRef<int64_t> dims,
                                            int64_t chunkSize) {
  SmallVector<int64_t> shape = getKeptShape(input, dims);
  int64_t length = llvm::product_of(getSizes(getTensorType(input), dims));
  shape.push_back(llvm::divideCeilSigned(length, chunkSize));
  return shape;
}

static void appendTypes(SmallVectorImpl<Type> &types, ValueRange inputs,
                        ArrayRef<int64_t> shape) {
  for (Value input : inputs)
    types.push_back(getTensorType(input).clone(shape));
}

LogicalResult ReduceOp::inferReturnTypes(MLIRContext *,
                                         std::optional<Location> loc,
                                         Adaptor op,
                                         SmallVectorImpl<Type> &types) {
  Constraints check(loc, getOperationName());
  if (!check.hasInitValues(op) ||
      !checkInputs(check, op.getInputs(), op.getDimensions()))
    return failure();
  appendTypes(types, op.getInputs(),
              getKeptShape(op.getInputs()[0], op.getDimensions()));
  return success();
}

LogicalResult ScanOp::inferReturnTypes(MLIRContext *,
                                       std::optional<Location> loc, Adaptor op,
                                       SmallVectorImpl<Type> &types) {
  llvm::append_range(types, op.getInputs().getTypes());
  return success(checkInputs(Constraints(loc, getOperationName()),
                             op.getInputs(), op.getDimension()));
}

LogicalResult ReduceChunksOp::inferReturnTypes(MLIRContext *,
                                               std::optional<Location> loc,
                                               Adaptor op,
                                               SmallVectorImpl<Type> &types) {
  Constraints check(loc, getOperationName());
  if (!checkInputs(check, op.getInputs(), op.getDimensions()) ||
      !check.require(op.getChunkSize() > 0, "chunk_size must be positive"))
    return failure();
  appendTypes(types, op.getInputs(),
              getChunkedShape(op.getInputs()[0], op.getDimensions(),
                              op.getChunkSize()));
  return success();
}

LogicalResult ScanChunksOp::inferReturnTypes(MLIRContext *,
                                             std::optional<Location> loc,
                                             Adaptor op,
                                             SmallVectorImpl<Type> &types) {
  Constraints check(loc, getOperationName());
  llvm::append_range(types, op.getInputs().getTypes());
  return success(
      check.require(op.getOperands().size() % 2 == 0,
                    "must have one carry for each input") &&
      checkInputs(check, op.getInputs(), op.getDimension()) &&
      check.require(op.getChunkSize() > 0, "chunk_size must be positive") &&
      check.matchInputs("carries", op.getCarries(), op.getInputs(),
                        getChunkedShape(op.getInputs()[0], op.getDimension(),
                                        op.getChunkSize())));
}

static SmallVector<int64_t> getDotShape(RankedTensorType lhs,
                                        RankedTensorType rhs,
                                        ArrayRef<int64_t> lhsBatching,
                                        ArrayRef<int64_t> lhsFree,
                                        ArrayRef<int64_t> rhsFree) {
  SmallVector<int64_t> shape = getSizes(lhs, lhsBatching);
  shape.append(getSizes(lhs, lhsFree));
  shape.append(getSizes(rhs, rhsFree));
  return shape;
}

void DotGeneralOp::build(OpBuilder &builder, OperationState &state, Value lhs,
                         Value rhs, ArrayRef<int64_t> lhsBatching,
                         ArrayRef<int64_t> rhsBatching,
                         ArrayRef<int64_t> lhsContracting,
                         ArrayRef<int64_t> rhsContracting, Type elementType,
                         Precision precision) {
  RankedTensorType lhsType = getTensorType(lhs), rhsType = getTensorType(rhs);
  SmallVector<int64_t> shape = getDotShape(
      lhsType, rhsType, lhsBatching,
      getOtherDimensions(lhsType.getRank(), lhsBatching, lhsContracting),
      getOtherDimensions(rhsType.getRank(), rhsBatching, rhsContracting));
  build(builder, state, RankedTensorType::get(shape, elementType), lhs, rhs,
        lhsBatching, rhsBatching, lhsContracting, rhsContracting, precision);
}

SmallVector<int64_t> DotGeneralOp::getLhsFreeDimensions() {
  return getOtherDimensions(getLhs().getType().getRank(),
                            getLhsBatchingDimensions(),
                            getLhsContractingDimensions());
}

SmallVector<int64_t> DotGeneralOp::getRhsFreeDimensions() {
  return getOtherDimensions(getRhs().getType().getRank(),
                            getRhsBatchingDimensions(),
                            getRhsContractingDimensions());
}

LogicalResult DotGeneralOp::verify() {
  Constraints check(*this);
  RankedTensorType lhs = getLhs().getType(), rhs = getRhs().getType();
  if (!check.areDimensions("lhs batching and contracting dimensions",
                           lhs.getRank(), getLhsBatchingDimensions(),
                           getLhsContractingDimensions()) ||
      !check.areDimensions("rhs batching and contracting dimensions",
                           rhs.getRank(), getRhsBatchingDimensions(),
                           getRhsContractingDimensions()) ||
      !check.require(getSizes(lhs, getLhsBatchingDimensions()) ==
                         getSizes(rhs, getRhsBatchingDimensions()),
                     "batching dimensions must pair equal sizes") ||
      !check.require(getSizes(lhs, getLhsContractingDimensions()) ==
                         getSizes(rhs, getRhsContractingDimensions()),
                     "contracting dimensions must pair equal sizes"))
    return failure();
  Type expected = getType().clone(
      getDotShape(lhs, rhs, getLhsBatchingDimensions(), getLhsFreeDimensions(),
                  getRhsFreeDimensions()));
  return success(
      check.require(getType() == expected, "result must be ", expected));
}

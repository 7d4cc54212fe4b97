//===- IndexingOps.cpp - Constraints of the ops whose indices are data ----===//

#include "Accy/Dialect/Accy/AccyOps.h"
#include "Constraints.h"

using namespace mlir;
using namespace accy;

static bool checkStarts(const Constraints &check, ValueRange starts,
                        int64_t rank) {
  return check.hasLength("start_indices", starts.size(), rank) &&
         check.require(
             llvm::all_equal(starts.getTypes()) &&
                 (starts.empty() || getTensorType(starts[0]).getRank() == 0),
             "start_indices must all have the same type, of rank 0");
}

LogicalResult DynamicSliceOp::inferReturnTypes(MLIRContext *,
                                               std::optional<Location> loc,
                                               Adaptor op,
                                               SmallVectorImpl<Type> &types) {
  Constraints check(loc, getOperationName());
  RankedTensorType type = getTensorType(op.getOperand());
  if (!checkStarts(check, op.getStartIndices(), type.getRank()) ||
      !check.fitsIn("slice_sizes", op.getSliceSizes(), type.getShape()))
    return failure();
  types.push_back(type.clone(op.getSliceSizes()));
  return success();
}

LogicalResult
DynamicUpdateSliceOp::inferReturnTypes(MLIRContext *,
                                       std::optional<Location> loc, Adaptor op,
                                       SmallVectorImpl<Type> &types) {
  Constraints check(loc, getOperationName());
  RankedTensorType type = getTensorType(op.getOperand());
  ArrayRef<int64_t> window = getTensorType(op.getUpdate()).getShape();
  types.push_back(type);
  return success(
      checkStarts(check, op.getStartIndices(), type.getRank()) &&
      check.fitsIn("the update's shape", window, type.getShape()) &&
      check.matchInputs("update", op.getUpdate(), op.getOperand(), window));
}

namespace {
/// A list of dimensions, with its attribute's name for diagnostics.
struct NamedDims {
  StringRef name;
  ArrayRef<int64_t> dims;
};

/// What gather and scatter share: a window of an operand for each index vector.
struct Windows {
  RankedTensorType operand, indices;
  int64_t indexVectorDim;
  NamedDims window, dropped, operandBatching, indicesBatching, indexMap;

  /// The operand's dimensions that the window keeps.
  SmallVector<int64_t> getKeptDims() const {
    return getOtherDimensions(operand.getRank(), dropped.dims,
                              operandBatching.dims);
  }
  SmallVector<int64_t> getBatchShape() const {
    return getSizes(indices,
                    getOtherDimensions(indices.getRank(), indexVectorDim));
  }
  bool verify(const Constraints &check) const;
};
} // namespace

bool Windows::verify(const Constraints &check) const {
  int64_t rank = operand.getRank();
  if (!check.require(indexVectorDim >= 0 && indexVectorDim <= indices.getRank(),
                     "index_vector_dim must be between 0 and the rank of the "
                     "indices"))
    return false;
  int64_t components = indexVectorDim < indices.getRank()
                           ? indices.getDimSize(indexVectorDim)
                           : 1;
  auto areApartFromBatching = [&](NamedDims list) {
    return check.areDimensions(
        (list.name + " and " + operandBatching.name).str(), rank, list.dims,
        operandBatching.dims);
  };
  return check.hasLength(indexMap.name, indexMap.dims.size(), components) &&
         areApartFromBatching(dropped) && areApartFromBatching(indexMap) &&
         check.isSorted(dropped.name, dropped.dims) &&
         check.isSorted(operandBatching.name, operandBatching.dims) &&
         check.hasLength(window.name, window.dims.size(),
                         getKeptDims().size()) &&
         check.areDimensions(
             window.name,
             static_cast<int64_t>(getBatchShape().size() + window.dims.size()),
             window.dims) &&
         check.isSorted(window.name, window.dims) &&
         check.areDimensions(indicesBatching.name, indices.getRank(),
                             indicesBatching.dims) &&
         check.require(
             !llvm::is_contained(indicesBatching.dims, indexVectorDim),
             indicesBatching.name, " must not hold index_vector_dim") &&
         check.require(getSizes(operand, operandBatching.dims) ==
                           getSizes(indices, indicesBatching.dims),
                       operandBatching.name, " and ", indicesBatching.name,
                       " must pair dimensions of equal size");
}

LogicalResult GatherOp::inferReturnTypes(MLIRContext *,
                                         std::optional<Location> loc,
                                         Adaptor op,
                                         SmallVectorImpl<Type> &types) {
  Constraints check(loc, getOperationName());
  Windows windows{
      getTensorType(op.getOperand()),
      getTensorType(op.getStartIndices()),
      op.getIndexVectorDim(),
      {"offset_dims", op.getOffsetDims()},
      {"collapsed_slice_dims", op.getCollapsedSliceDims()},
      {"operand_batching_dims", op.getOperandBatchingDims()},
      {"start_indices_batching_dims", op.getStartIndicesBatchingDims()},
      {"start_index_map", op.getStartIndexMap()}};
  ArrayRef<int64_t> sizes = op.getSliceSizes();
  if (!windows.verify(check) ||
      !check.fitsIn("slice_sizes", sizes, windows.operand.getShape()))
    return failure();
  SmallVector<int64_t> kept = windows.getKeptDims();
  SmallVector<int64_t> shape = windows.getBatchShape();
  for (auto [resultDim, dim] : llvm::zip_equal(op.getOffsetDims(), kept))
    shape.insert(shape.begin() + resultDim, sizes[dim]);
  // An empty window has nothing to give a result that has elements.
  bool mayBeEmpty = llvm::is_contained(shape, 0);
  for (int64_t dim : getOtherDimensions(windows.operand.getRank(), kept))
    if (!check.require(sizes[dim] == 1 || (sizes[dim] == 0 && mayBeEmpty),
                       "slice_sizes must be 1 in collapsed and batching "
                       "dimensions"))
      return failure();
  types.push_back(windows.operand.clone(shape));
  return success();
}

/// The inputs and the updates pair up, on both sides of one more operand.
template <typename Adaptor>
static bool checkUpdates(const Constraints &check, Adaptor op) {
  return check.require(op.getOperands().size() % 2 == 1,
                       "must have one update for each input") &&
         check.shareShape("inputs", op.getInputs()) &&
         check.matchInputs("updates", op.getUpdates(), op.getInputs(),
                           getTensorType(op.getUpdates().front()).getShape());
}

LogicalResult ScatterOp::inferReturnTypes(MLIRContext *,
                                          std::optional<Location> loc,
                                          Adaptor op,
                                          SmallVectorImpl<Type> &types) {
  Constraints check(loc, getOperationName());
  if (!checkUpdates(check, op))
    return failure();
  Windows windows{
      getTensorType(op.getInputs().front()),
      getTensorType(op.getScatterIndices()),
      op.getIndexVectorDim(),
      {"update_window_dims", op.getUpdateWindowDims()},
      {"inserted_window_dims", op.getInsertedWindowDims()},
      {"input_batching_dims", op.getInputBatchingDims()},
      {"scatter_indices_batching_dims", op.getScatterIndicesBatchingDims()},
      {"scatter_dims_to_operand_dims", op.getScatterDimsToOperandDims()}};
  RankedTensorType update = getTensorType(op.getUpdates().front());
  ArrayRef<int64_t> windowDims = op.getUpdateWindowDims();
  llvm::append_range(types, op.getInputs().getTypes());
  return success(
      windows.verify(check) &&
      check.hasLength("the updates' shape", update.getRank(),
                      windows.getBatchShape().size() + windowDims.size()) &&
      check.require(
          getSizes(update, getOtherDimensions(update.getRank(), windowDims)) ==
              windows.getBatchShape(),
          "updates must have one window for each index vector") &&
      check.fitsIn("the update window", getSizes(update, windowDims),
                   getSizes(windows.operand, windows.getKeptDims())));
}

static bool checkLinks(const Constraints &check, Value links, int64_t elements,
                       int64_t updates) {
  RankedTensorType type = getTensorType(links);
  Type link = type.getElementType();
  return check.require(elements > 0 && updates > 0,
                       "must have an element and an update") &&
         check.require(type.getRank() == 1 &&
                           type.getDimSize(0) == elements + updates,
                       "links must be a vector, with one for each element and "
                       "each update") &&
         check.require(
             link.isSignlessInteger(64) ||
                 (link.isSignlessInteger(32) && llvm::isInt<32>(updates)),
             "links must be i64, or i32 if that numbers the updates");
}

LogicalResult LinkUpdatesOp::inferReturnTypes(MLIRContext *,
                                              std::optional<Location> loc,
                                              Adaptor op,
                                              SmallVectorImpl<Type> &types) {
  RankedTensorType links = getTensorType(op.getLinks());
  int64_t updates = getTensorType(op.getTargets()).getNumElements();
  types.push_back(links);
  return success(checkLinks(Constraints(loc, getOperationName()), op.getLinks(),
                            links.getNumElements() - updates, updates));
}

LogicalResult FoldUpdatesOp::inferReturnTypes(MLIRContext *,
                                              std::optional<Location> loc,
                                              Adaptor op,
                                              SmallVectorImpl<Type> &types) {
  Constraints check(loc, getOperationName());
  if (!checkUpdates(check, op))
    return failure();
  RankedTensorType update = getTensorType(op.getUpdates().front());
  llvm::append_range(types, op.getInputs().getTypes());
  return success(
      checkLinks(check, op.getLinks(),
                 getTensorType(op.getInputs().front()).getNumElements(),
                 update.getNumElements()));
}

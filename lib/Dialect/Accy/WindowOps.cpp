//===- WindowOps.cpp - Constraints of the ops on sliding windows ----------===//

#include "Accy/Dialect/Accy/TensorBuilder.h"
#include "Combiner.h"
#include "Constraints.h"

using namespace mlir;
using namespace accy;

namespace {
/// An attribute that gives one field of each axis, unless it is empty.
struct List {
  StringRef name;
  ArrayRef<int64_t> values;
  int64_t WindowAxis::*field;
  int64_t least = 1;
};

struct Description {
  SmallVector<int64_t> extents;
  SmallVector<List> lists;

  WindowAxes getAxes() const;
  bool verify(const Constraints &check) const;
};
} // namespace

WindowAxes Description::getAxes() const {
  WindowAxes axes;
  for (int64_t extent : extents)
    axes.push_back({extent});
  for (const List &list : lists)
    for (auto [axis, value] : llvm::zip(axes, list.values))
      axis.*list.field = value;
  return axes;
}

bool Description::verify(const Constraints &check) const {
  for (const List &list : lists) {
    if (!list.values.empty() &&
        !check.hasLength(list.name, list.values.size(), extents.size()))
      return false;
    for (int64_t value : list.values)
      if (!check.require(value <= kMaxElements && value >= -kMaxElements,
                         list.name, " is past the limit of 2^40") ||
          !check.require(value >= list.least, list.name, " must be positive"))
        return false;
  }
  int64_t padded = 1, taps = 1;
  auto grow = [&](int64_t &product, int64_t factor) {
    return check.require(
        !llvm::MulOverflow(product, std::max<int64_t>(factor, 1), product) &&
            product <= kMaxElements,
        "the window or its padded operand is past the limit of 2^40 elements");
  };
  return llvm::all_of(getAxes(), [&](WindowAxis axis) {
    WindowAxis spread = axis;
    return grow(spread.extent, axis.baseDilation) &&
           grow(spread.size, axis.dilation) &&
           grow(padded, axis.getPaddedExtent()) && grow(taps, axis.size);
  });
}

template <typename Op>
static Description describeWindow(Op op, ArrayRef<int64_t> extents) {
  return {to_vector(extents),
          {{"window_dimensions", op.getWindowDimensions(), &WindowAxis::size},
           {"window_strides", op.getWindowStrides(), &WindowAxis::stride}}};
}

template <typename Op>
static Description addPadding(Op op, Description description) {
  description.lists.append(
      {{"padding_low", op.getPaddingLow(), &WindowAxis::low, INT64_MIN},
       {"padding_high", op.getPaddingHigh(), &WindowAxis::high, INT64_MIN}});
  return description;
}

static SmallVector<int64_t> countPlaces(const WindowAxes &axes) {
  return llvm::map_to_vector(axes, std::mem_fn(&WindowAxis::countPlaces));
}

/// An op is done as a view of all its taps, which must be a tensor too.
static bool checkTaps(const Constraints &check, const WindowAxes &axes,
                      double others = 1, size_t otherRank = 0) {
  for (const WindowAxis &axis : axes) {
    others *= static_cast<double>(axis.size) *
              static_cast<double>(std::max(axis.countPlaces(), axis.extent));
    otherRank += axis.size > 1 ? 2 : 1;
  }
  return check.require(others <= static_cast<double>(kMaxElements) &&
                           otherRank <= kMaxRank,
                       "its taps are past the limit of 2^40 elements or of ",
                       kMaxRank, " dimensions");
}

static Description describe(WindowOp::Adaptor op) {
  Description description = describeWindow(
      op, getSizes(getTensorType(op.getOperand()), op.getDimensions()));
  description.lists.push_back(
      {"window_dilations", op.getWindowDilations(), &WindowAxis::dilation});
  return description;
}

WindowAxes WindowOp::getAxes() { return describe(*this).getAxes(); }

LogicalResult WindowOp::inferReturnTypes(MLIRContext *,
                                         std::optional<Location> loc,
                                         Adaptor op,
                                         SmallVectorImpl<Type> &types) {
  Constraints check(loc, getOperationName());
  RankedTensorType type = getTensorType(op.getOperand());
  if (!check.areDimensions("dimensions", type.getRank(), op.getDimensions()) ||
      !describe(op).verify(check))
    return failure();
  SmallVector<int64_t> shape(type.getShape());
  for (auto [dim, axis] :
       llvm::zip_equal(op.getDimensions(), describe(op).getAxes())) {
    shape[dim] = axis.countPlaces();
    shape.push_back(axis.size);
  }
  types.push_back(type.clone(shape));
  return success();
}

AffineMap WindowOp::getOperandMap() {
  SmallVector<AffineExpr> index;
  int64_t tap = getOperand().getType().getRank();
  for (int64_t dim : llvm::seq(tap))
    index.push_back(getAffineDimExpr(dim, getContext()));
  // With one place or one tap the step is arbitrary, and might overflow later.
  for (auto [dim, axis] : llvm::zip_equal(getDimensions(), getAxes()))
    index[dim] = index[dim] * (axis.countPlaces() > 1 ? axis.stride : 1) +
                 getAffineDimExpr(tap++, getContext()) *
                     (axis.size > 1 ? axis.dilation : 1);
  return AffineMap::get(getType().getRank(), 0, index, getContext());
}

static Description describe(ConvolutionOp op, ArrayRef<int64_t> taps) {
  return addPadding(
      op, {getSizes(op.getLhs().getType(), op.getLhsDimensions().drop_front(2)),
           {{"the kernel's size", taps, &WindowAxis::size, 0},
            {"window_strides", op.getWindowStrides(), &WindowAxis::stride},
            {"lhs_dilations", op.getLhsDilations(), &WindowAxis::baseDilation},
            {"rhs_dilations", op.getRhsDilations(), &WindowAxis::dilation}}});
}

WindowAxes ConvolutionOp::getAxes() {
  return describe(*this, getSizes(getRhs().getType(),
                                  getRhsDimensions().drop_front(2)))
      .getAxes();
}

LogicalResult ConvolutionOp::verify() {
  Constraints check(*this);
  int64_t rank = getType().getRank();
  if (!check.require(rank >= 2 && getLhs().getType().getRank() == rank &&
                         getRhs().getType().getRank() == rank,
                     "operands and result must have one rank of at least 2"))
    return failure();
  for (auto [name, dims] :
       {std::pair("lhs_dimensions", getLhsDimensions()),
        std::pair("rhs_dimensions", getRhsDimensions()),
        std::pair("result_dimensions", getResultDimensions())})
    if (!check.hasLength(name, dims.size(), rank) ||
        !check.areDimensions(name, rank, dims))
      return failure();

  SmallVector<int64_t> lhs = getSizes(getLhs().getType(), getLhsDimensions()),
                       rhs = getSizes(getRhs().getType(), getRhsDimensions());
  int64_t features = getFeatureGroupCount(), batches = getBatchGroupCount();
  if (!describe(*this, ArrayRef(rhs).drop_front(2)).verify(check) ||
      !check.require(std::min(features, batches) == 1,
                     "the group counts must be positive, and one of them 1") ||
      !check.require(lhs[1] % features == 0 && lhs[1] / features == rhs[1],
                     "lhs has ", lhs[1], " features, but the kernel takes ",
                     features, " groups of ", rhs[1]) ||
      !check.require(lhs[0] % batches == 0 &&
                         rhs[0] % (features * batches) == 0,
                     "the groups must divide the batch and the output "
                     "features") ||
      !checkTaps(check, getAxes(),
                 static_cast<double>(lhs[0]) * static_cast<double>(lhs[1]), 4))
    return failure();

  SmallVector<int64_t> sizes{lhs[0] / batches, rhs[0]}, shape(rank);
  sizes.append(countPlaces(getAxes()));
  for (auto [dim, size] : llvm::zip_equal(getResultDimensions(), sizes))
    shape[dim] = size;
  return success(check.require(getType().getShape() == ArrayRef(shape),
                               "result must be ", getType().clone(shape)));
}

static Description describe(ReduceWindowOp::Adaptor op) {
  Description description = addPadding(
      op, describeWindow(op, getTensorType(op.getInputs()[0]).getShape()));
  description.lists.append(
      {{"base_dilations", op.getBaseDilations(), &WindowAxis::baseDilation},
       {"window_dilations", op.getWindowDilations(), &WindowAxis::dilation}});
  return description;
}

WindowAxes ReduceWindowOp::getAxes() { return describe(*this).getAxes(); }

LogicalResult ReduceWindowOp::inferReturnTypes(MLIRContext *,
                                               std::optional<Location> loc,
                                               Adaptor op,
                                               SmallVectorImpl<Type> &types) {
  Constraints check(loc, getOperationName());
  if (!check.hasInitValues(op) || !describe(op).verify(check) ||
      !checkTaps(check, describe(op).getAxes()))
    return failure();
  for (Value input : op.getInputs())
    types.push_back(
        getTensorType(input).clone(countPlaces(describe(op).getAxes())));
  return success();
}

static Description describe(SelectAndScatterOp::Adaptor op) {
  return addPadding(
      op, describeWindow(op, getTensorType(op.getOperand()).getShape()));
}

WindowAxes SelectAndScatterOp::getAxes() { return describe(*this).getAxes(); }

LogicalResult
SelectAndScatterOp::inferReturnTypes(MLIRContext *, std::optional<Location> loc,
                                     Adaptor op, SmallVectorImpl<Type> &types) {
  Constraints check(loc, getOperationName());
  RankedTensorType source = getTensorType(op.getSource());
  if (!describe(op).verify(check) || !checkTaps(check, describe(op).getAxes()))
    return failure();
  RankedTensorType places = source.clone(countPlaces(describe(op).getAxes()));
  types.push_back(source.clone(getTensorType(op.getOperand()).getShape()));
  return success(
      check.require(source == places, "source must be ", places) &&
      check.matchInputs("init_value", op.getInitValue(), op.getSource(), {}));
}

LogicalResult SelectAndScatterOp::verifyRegions() {
  return failure(
      failed(verifyComparator(*this, getSelect(), getOperand().getType())) ||
      failed(verifyCombiner(*this, getType())));
}

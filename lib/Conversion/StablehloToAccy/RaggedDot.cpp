//===- RaggedDot.cpp - Imports chlo.ragged_dot ----------------------------===//

#include "SourceOp.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace accy;
using namespace accy::stablehlo;

static Integers join(ArrayRef<int64_t> first, ArrayRef<int64_t> second) {
  return Integers(llvm::to_vector(llvm::concat<const int64_t>(first, second)));
}

/// The same dimensions, after a new one is put in front.
static Integers shift(ArrayRef<int64_t> dims) {
  return llvm::map_to_vector(dims, [](int64_t dim) { return dim + 1; });
}

static Integers takeUntil(ArrayRef<int64_t> dims, int64_t end) {
  return Integers(dims.begin(), llvm::find(dims, end));
}

namespace {
struct Operand {
  Value value;
  Sizes shape;
  Integers batching, contracting;
  /// The ragged dimension of lhs, or that of the groups in rhs.
  Integers special;

  int64_t getRank() const { return getTensorType(value).getRank(); }
  Sizes getSizes(ArrayRef<int64_t> dims) const {
    return llvm::map_to_vector(dims, [&](int64_t dim) { return shape[dim]; });
  }
  Integers getTypicalSizes(ArrayRef<int64_t> dims) const {
    return getTypicals(getSizes(dims));
  }
  bool hasDimensions(const Integers &dims) const {
    return std::ssize(getOtherDimensions(getRank(), dims)) ==
           getRank() - std::ssize(dims);
  }

  /// With one dimension for each of these lists.
  Value flatten(const SizedBuilder &b, ArrayRef<Integers> lists) const {
    Integers order;
    Sizes products;
    for (const Integers &dims : lists) {
      order.append(dims);
      products.push_back(getProduct(getSizes(dims)));
    }
    return b.reshape(b.transpose(value, order), products);
  }
};

class RaggedDot {
public:
  explicit RaggedDot(SourceOp &source)
      : source(source), b(source.sized()),
        lhs{source.operands[0], source.getSizes(0)},
        rhs{source.operands[1], source.getSizes(1)}, sizes(source.operands[2]) {
  }

  Imported import();

private:
  LogicalResult readDimensions();
  LogicalResult verify();
  Imported createGrouped(Value left, Value right, ArrayRef<Size> shape);
  FailureOr<Value> spread(const Operand &operand, int64_t dim,
                          ArrayRef<int64_t> outer);
  Imported createMasked();
  Imported createDot(Value left, Value right, std::array<Integers, 4> dims);

  SourceOp &source;
  SizedBuilder b;
  Operand lhs, rhs;
  Value sizes;
  Sizes resultShape;
  Attribute precision;
  int64_t ragged = 0, groups = 0;
  bool isBatch = false, isSummed = false;
  Integers lhsFree, rhsFree;
  /// The dimensions of lhs for which the sizes may differ.
  Integers prefix;
};
} // namespace

LogicalResult RaggedDot::readDimensions() {
  constexpr StringLiteral kName = "ragged_dot_dimension_numbers";
  SmallVector<Attribute> lists;
  // A composite has the fields in a row.
  if (auto row = dyn_cast_if_present<ArrayAttr>(source.getAttribute(kName))) {
    llvm::append_range(lists, row);
  } else {
    auto fields = source.getFields<hlo::chlo::RaggedDotAttr>(kName);
    if (failed(fields))
      return failure();
    for (StringRef name : hlo::chlo::RaggedDotAttr::kFields)
      lists.push_back(fields->get(name));
  }
  std::array places = {&lhs.batching,    &rhs.batching, &lhs.contracting,
                       &rhs.contracting, &lhs.special,  &rhs.special};
  if (lists.size() != places.size() || !llvm::all_of(lists, [](Attribute list) {
        return hlo::readIntegers(list).has_value();
      }))
    return source.error() << "needs six lists in '" << kName << "'";
  for (auto [place, list] : llvm::zip_equal(places, lists))
    *place = hlo::readIntegers(list).value_or(Integers());
  return success();
}

LogicalResult RaggedDot::verify() {
  Integers paired = join(rhs.batching, rhs.contracting);
  if (lhs.special.size() != 1 || !lhs.hasDimensions(lhs.special) ||
      !lhs.hasDimensions(join(lhs.batching, lhs.contracting)) ||
      !rhs.hasDimensions(join(paired, rhs.special)))
    return source.error() << "needs one ragged dimension, and dimensions that "
                             "are distinct and in range";
  Integers own = join(lhs.batching, lhs.contracting);
  if (failed(source.sizes.tieAll(source.op->getLoc(), lhs.getSizes(own),
                                 rhs.getSizes(paired))))
    return failure();
  if (lhs.batching.size() != rhs.batching.size() ||
      lhs.getTypicalSizes(own) != rhs.getTypicalSizes(paired))
    return source.error() << "dimensions must pair equal sizes";
  ragged = lhs.special[0];
  isBatch = llvm::is_contained(lhs.batching, ragged);
  isSummed = llvm::is_contained(lhs.contracting, ragged);
  lhsFree = getOtherDimensions(lhs.getRank(), lhs.batching, lhs.contracting);
  rhsFree = getOtherDimensions(rhs.getRank(), paired, rhs.special);
  prefix = takeUntil(join(lhs.batching, isSummed ? lhs.contracting : lhsFree),
                     ragged);

  RankedTensorType type = getTensorType(sizes);
  groups = type.getRank() > 0 ? type.getShape().back() : 0;
  if (type.getRank() > 0 && !source.getSizes(2).back().isConstant())
    return source.error() << "is not supported with a dynamic number of groups";
  if (type.getElementTypeBitWidth() == 1 ||
      !type.getElementType().isInteger() ||
      (type.getRank() != 1 &&
       type.getShape() != ArrayRef(join(lhs.getTypicalSizes(prefix), groups))))
    return source.error() << "needs integer group sizes of rank 1, or with ["
                          << lhs.getTypicalSizes(prefix)
                          << "] before their last size";
  if (rhs.getSizes(rhs.special) != Sizes(!isBatch && !isSummed, groups))
    return source.error() << "needs a dimension of " << groups
                          << " groups in rhs just if the ragged one is free";
  resultShape.assign(isSummed, groups);
  resultShape.append(lhs.getSizes(join(lhs.batching, lhsFree)));
  resultShape.append(rhs.getSizes(rhsFree));
  Integers shape = getTypicals(resultShape);
  if (failed(verifyCompatibleShape(source.getResultType().getShape(), shape)))
    return source.error() << "result must be "
                          << source.getResultType().clone(shape);
  return success();
}

Imported RaggedDot::createGrouped(Value left, Value right,
                                  ArrayRef<Size> shape) {
  RankedTensorType type = source.getResultType();
  Imported results = source.createAs(
      type.clone(getTypicals(shape)), RaggedDotOp::getOperationName(),
      {left, right, sizes}, NamedAttribute("precision", precision));
  if (failed(results))
    return failure();
  return Values{b.reshape(results->front(), resultShape)};
}

/// A copy of the operand for each group, along a new first dimension, that is
/// zero where `dim` is outside the group. `outer` matches the sizes'
/// dimensions.
FailureOr<Value> RaggedDot::spread(const Operand &operand, int64_t dim,
                                   ArrayRef<int64_t> outer) {
  Location loc = source.op->getLoc();
  RankedTensorType type = getTensorType(operand.value);
  Sizes shape{groups};
  shape.append(operand.shape);
  if (failed(checkTensorType(loc, type.clone(getTypicals(shape)))))
    return failure();
  Value counts = b.convert(sizes, source.builder.getI64Type());
  counts = b.make<ClampOp>(b.integerLike(counts, 0), counts,
                           b.sizeLike(counts, operand.shape[dim]));
  int64_t last = getTensorType(counts).getRank() - 1;
  auto scan = ScanOp::create(source.builder, loc, ValueRange(counts), last);
  Block &block = addCombinerBlock(scan.getBody(), counts.getType(), loc);
  auto inside = OpBuilder::atBlockEnd(&block);
  Value sum =
      AddOp::create(inside, loc, block.getArgument(0), block.getArgument(1));
  YieldOp::create(inside, loc, sum);

  Integers dims = join(shift(outer.take_front(last)), int64_t{0});
  Value ends = b.broadcast(scan.getResult(0), shape, dims);
  Value starts = b.make<SubOp>(ends, b.broadcast(counts, shape, dims));
  Value place = b.iota(shape, source.builder.getI64Type(), dim + 1);
  Value hasBegun = b.make<CompareOp>(starts, place, ComparisonDirection::LE);
  Value goesOn = b.make<CompareOp>(place, ends, ComparisonDirection::LT);
  Value copies = b.broadcast(
      operand.value, shape,
      llvm::to_vector(llvm::seq_inclusive<int64_t>(1, type.getRank())));
  Value zeros =
      b.fill(shape, source.builder.getZeroAttr(type.getElementType()));
  return b.make<SelectOp>(b.make<AndOp>(hasBegun, goesOn), copies, zeros);
}

Imported RaggedDot::createDot(Value left, Value right,
                              std::array<Integers, 4> dims) {
  NamedAttrList attributes;
  attributes.set("precision", precision);
  for (auto [name, list] : llvm::zip_equal(hlo::DotAttr::kFields, dims))
    attributes.set(name, source.builder.getDenseI64ArrayAttr(list));
  return source.create(DotGeneralOp::getOperationName(), {left, right},
                       attributes);
}

Imported RaggedDot::createMasked() {
  const Integers first{0};
  FailureOr<Value> left = spread(lhs, ragged, prefix);
  if (failed(left))
    return failure();
  if (!isSummed)
    return createDot(*left, rhs.value,
                     {shift(lhs.batching), rhs.batching,
                      join(first, shift(lhs.contracting)),
                      join(rhs.special, rhs.contracting)});
  Integers paired = join(rhs.batching, rhs.contracting);
  FailureOr<Value> right = spread(rhs, paired[prefix.size()], paired);
  if (failed(right))
    return failure();
  return createDot(*left, *right,
                   {join(first, shift(lhs.batching)),
                    join(first, shift(rhs.batching)), shift(lhs.contracting),
                    shift(rhs.contracting)});
}

Imported RaggedDot::import() {
  FailureOr<Precision> asked = source.getPrecision();
  if (failed(asked) || failed(readDimensions()) || failed(verify()))
    return failure();
  precision = source.builder.getAttr<PrecisionAttr>(*asked);
  if (isBatch)
    return createDot(
        lhs.value, rhs.value,
        {lhs.batching, rhs.batching, lhs.contracting, rhs.contracting});
  if (!lhs.batching.empty() ||
      (isSummed ? lhs.contracting : lhsFree).size() != 1)
    return createMasked();
  Size rows = getProduct(lhs.getSizes(lhsFree)),
       columns = getProduct(rhs.getSizes(rhsFree));
  if (isSummed) {
    Value left = lhs.flatten(b, {lhs.contracting, lhsFree});
    return createGrouped(left, rhs.flatten(b, {rhs.contracting, rhsFree}),
                         {groups, rows, columns});
  }
  Value left = lhs.flatten(b, {lhsFree, lhs.contracting});
  return createGrouped(left,
                       rhs.flatten(b, {rhs.special, rhs.contracting, rhsFree}),
                       {rows, columns});
}

void accy::stablehlo::addRaggedDotConverters(Converters &converters) {
  converters["chlo.ragged_dot"] = [](SourceOp &source) -> Imported {
    if (failed(source.expectOperands(3)))
      return failure();
    return RaggedDot(source).import();
  };
}

//===- OddRows.cpp - Few rows meet weights whose own are odd --------------===//
//
// A copy takes aligned words, and padding the weights would read them twice.
// But the order within a sum is free, so each row may start at a K where it is
// aligned. Rows that agree on that form a class, and the classes a batch of
// dots whose weights are views. The few other rows are stored once for each
// class, and the epilogue adds the terms that are left at both ends.
//
// Where the odd rows run along N, a class is every second or fourth K, and its
// products are shifted by some columns, so a further launch adds them.
//
//===----------------------------------------------------------------------===//

#include "Dot.h"
#include "Tensors.h"

#include "DotTypes.h"

#include "Accy/Dialect/Accy/TensorBuilder.h"
#include "Accy/Support/AttributeNames.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/TypeUtilities.h"

#include <numeric>

using namespace mlir;
using namespace accy;

using Sizes = SmallVector<int64_t, 3>;

static constexpr int64_t kWordBytes = 4;
/// With fewer, most columns would be in no class.
static constexpr int64_t kLeastColumns = 32;
/// What a trip that waits for its loads adds to the time of reading weights.
static constexpr double kWaitingShare = 0.5;

static Value sliceLast(TensorBuilder b, Value tensor, int64_t begin,
                       int64_t end) {
  Sizes limits(getSizes(tensor)), starts(limits.size());
  std::tie(starts.back(), limits.back()) = std::pair(begin, end);
  return b.make<SliceOp>(tensor, starts, limits, Sizes(limits.size(), 1));
}

namespace {
/// Its tensors are [row, class, K], or [K, class, column] if `isAcross`.
struct Classes {
  /// Class `c` starts at (count - c) * excess.
  Value skew(TensorBuilder b, Value tensor, int64_t length) const {
    int64_t rows = getSizes(tensor)[0], pitch = getSizes(tensor)[2];
    tensor = sliceLast(b, b.reshape(tensor, {rows, count * pitch}),
                       count * excess, count * pitch);
    return sliceLast(b, b.reshape(tensor, {rows, count, pitch - excess}), 0,
                     length);
  }
  Value takeMiddle(TensorBuilder b, Value tensor) const {
    return skew(b, tensor, middle);
  }
  /// What follows the middle, and then what precedes it.
  Value takeEnds(TensorBuilder b, Value tensor) const {
    int64_t depth = getSizes(tensor)[2];
    Value ends = sliceLast(b, tensor, middle, depth);
    if (excess)
      ends = b.make<ConcatenateOp>(
          ValueRange{ends, sliceLast(b, tensor, 0, count * excess)}, 2);
    return skew(b, ends, depth - middle);
  }

  /// A row is `excess` elements longer than whole words.
  int64_t count = 1, excess = 0, middle = 0;
  bool isAcross = false;
};
} // namespace

/// As a matrix with K last.
static Value flatten(TensorBuilder b, Value operand, const Product::Side &side,
                     int64_t rows, int64_t depth) {
  auto order = llvm::to_vector(
      llvm::concat<const int64_t>(side.batch, side.free, side.contracted));
  if (auto transpose = operand.getDefiningOp<TransposeOp>()) {
    operand = transpose.getOperand();
    order = applyPermutation(transpose.getPermutation(), order);
  }
  return b.reshape(b.transpose(operand, order), {rows, depth});
}

/// The element that this one is a view or a conversion of.
static Element findStored(IndexSpace &space, Element element) {
  element = skipViews(space, element);
  while (auto convert = element.tensor.getDefiningOp<ConvertOp>())
    element = skipViews(space, {convert.getOperand(), element.position});
  return element;
}

/// Nothing unless the right operand is in memory, and can be copied in classes.
static std::optional<Classes> findClasses(const Product &product) {
  IndexSpace space;
  Index column = space.addPosition(product.columns),
        k = space.addPosition(product.depth);
  auto [source, position] =
      findStored(space, product.getRight(space, 0, k, column));
  if (Operation *op = source.getDefiningOp(); op && !isa<ConstantOp>(op))
    return std::nullopt;
  int64_t perWord =
      llvm::divideCeilSigned(kWordBytes, getElementBytes(source.getType()));
  Classes classes;
  int64_t length = product.depth;
  if (position == column * product.depth + k) {
    classes.excess = length % perWord;
  } else if (position != k * product.columns + column) {
    return std::nullopt;
  } else if (product.columns % perWord != 0) {
    classes.isAcross = true;
    length = product.columns;
    classes.excess = length % perWord;
  }
  classes.count = perWord / std::gcd(perWord, classes.excess);
  int64_t leftBytes = getElementBytes(product.left.getType());
  int64_t unit = std::max(perWord, kWordBytes / leftBytes);
  classes.middle = (length - classes.count * classes.excess) / unit * unit;
  if ((!classes.excess && product.depth * leftBytes % kWordBytes == 0) ||
      (product.columns < kLeastColumns &&
       (classes.isAcross || product.columns % classes.count != 0)))
    return std::nullopt;
  return classes;
}

static Value storeAtOnce(Value tensor) {
  OpBuilder builder(tensor.getContext());
  builder.setInsertionPointAfterValue(tensor);
  return store(builder, tensor);
}

static Value storeAligned(TensorBuilder b, Value tensor) {
  Type element = getElementTypeOrSelf(tensor);
  int64_t length = getSizes(tensor).back();
  // A view would not be stored, so there is always some padding.
  int64_t pitch =
      roundUp(length + 1, kCacheLineBytes / getElementBytes(element));
  Value zero = b.splat(RankedTensorType::get({}, element),
                       Builder(tensor.getContext()).getZeroAttr(element));
  Value padded = b.make<PadOp>(tensor, zero, Sizes(3),
                               Sizes{0, 0, pitch - length}, Sizes(3));
  return sliceLast(b, storeAtOnce(padded), 0, length);
}

namespace {
/// Each method gives some columns of the result, as [row, column].
class Rewriter {
public:
  Rewriter(const Product &product, const Classes &classes, Type sums)
      : product(product), classes(classes), sums(sums), builder(product.op),
        b(builder, product.op->getLoc()),
        left(flatten(b, product.left, product.leftSide, product.rows,
                     product.depth)),
        right(flatten(b, product.right, product.rightSide, product.columns,
                      product.depth)) {}
  void run();

private:
  Value takeColumns(int64_t begin, int64_t end) const {
    if (end - begin == product.columns)
      return right;
    return b.make<SliceOp>(right, Sizes{begin, 0}, Sizes{end, product.depth},
                           Sizes{1, 1});
  }
  Value multiplyFew(int64_t begin, int64_t end);
  Value multiplyAlong(int64_t columns);
  Value multiplyAcross(int64_t begin, int64_t end);

  Product product;
  Classes classes;
  Type sums;
  OpBuilder builder;
  TensorBuilder b;
  /// With K last.
  Value left, right;
};
} // namespace

/// The columns that no class has are a reduction, not a tile of padding. It
/// is stored, so that it shares the first launch.
Value Rewriter::multiplyFew(int64_t begin, int64_t end) {
  Sizes shape{product.rows, end - begin, product.depth};
  Value factor = b.broadcast(b.convert(left, sums), shape, {0, 2});
  Value terms = b.make<MulOp>(
      factor,
      b.broadcast(b.convert(takeColumns(begin, end), sums), shape, {1, 2}));
  return storeAtOnce(b.reduce<AddOp>(
      terms,
      b.splat(RankedTensorType::get({}, sums), builder.getZeroAttr(sums)),
      {2}));
}

Value Rewriter::multiplyAlong(int64_t columns) {
  int64_t depth = product.depth;
  Value rows = b.broadcast(left, {product.rows, classes.count, depth}, {0, 2});
  Value weights = b.reshape(takeColumns(0, columns),
                            {columns / classes.count, classes.count, depth});
  Value stored = storeAligned(b, classes.takeMiddle(b, rows));
  Value total = b.make<DotGeneralOp>(stored, classes.takeMiddle(b, weights),
                                     Sizes{1}, Sizes{1}, Sizes{2}, Sizes{2},
                                     sums, product.op.getPrecision());
  Sizes shape(getSizes(total));
  auto spread = [&](Value ends, int64_t k, int64_t dimension) {
    Value term = b.reshape(sliceLast(b, ends, k, k + 1),
                           {shape[dimension], classes.count});
    return b.broadcast(b.convert(term, sums), shape, {dimension, 0});
  };
  // In the epilogue, each element of a concatenate would be a branch.
  rows = storeAtOnce(classes.takeEnds(b, rows));
  weights = storeAtOnce(classes.takeEnds(b, weights));
  for (int64_t k : llvm::seq(depth - classes.middle)) {
    Value factor = spread(rows, k, 1);
    total = b.make<AddOp>(total, b.make<MulOp>(factor, spread(weights, k, 2)));
  }
  return b.reshape(b.transpose(total, {1, 2, 0}), {product.rows, columns});
}

Value Rewriter::multiplyAcross(int64_t begin, int64_t end) {
  int64_t count = classes.count, lines = product.depth / count;
  auto group = [&](Value operand, ArrayRef<int64_t> order) {
    return b.transpose(b.reshape(sliceLast(b, operand, 0, lines * count),
                                 {getSizes(operand)[0], lines, count}),
                       order);
  };
  Value stored = storeAligned(b, group(left, {0, 2, 1}));
  Value parts = b.make<DotGeneralOp>(
      stored, classes.takeMiddle(b, group(right, {1, 2, 0})), Sizes{1},
      Sizes{1}, Sizes{2}, Sizes{0}, sums, product.op.getPrecision());
  // The slices must not move to the operands, where they would be unaligned.
  parts = storeAtOnce(parts);
  Sizes shape{product.rows, end - begin};
  Value total;
  for (int64_t number : llvm::seq(count)) {
    int64_t first = begin - (count - number) * classes.excess;
    Value part =
        b.reshape(b.make<SliceOp>(parts, Sizes{number, 0, first},
                                  Sizes{number + 1, shape[0], first + shape[1]},
                                  Sizes(3, 1)),
                  shape);
    total = total ? b.make<AddOp>(total, part) : part;
  }
  auto spread = [&](Value operand, int64_t k, int64_t dimension) {
    Value term = b.reshape(sliceLast(b, operand, k, k + 1), {shape[dimension]});
    return b.broadcast(b.convert(term, sums), shape, {dimension});
  };
  for (int64_t k : llvm::seq(lines * count, product.depth)) {
    Value factor = spread(left, k, 0);
    total = b.make<AddOp>(
        total, b.make<MulOp>(factor, spread(takeColumns(begin, end), k, 1)));
  }
  return total;
}

void Rewriter::run() {
  int64_t begin = 0, end = product.columns / classes.count * classes.count;
  if (classes.isAcross) {
    begin = classes.count * classes.excess;
    end = classes.middle + classes.excess;
  }
  SmallVector<Value, 3> pieces;
  if (begin > 0)
    pieces.push_back(multiplyFew(0, begin));
  pieces.push_back(classes.isAcross ? multiplyAcross(begin, end)
                                    : multiplyAlong(end));
  if (end < product.columns)
    pieces.push_back(multiplyFew(end, product.columns));
  Value total =
      pieces.size() > 1 ? b.make<ConcatenateOp>(pieces, 1) : pieces[0];
  if (product.swapped)
    total = b.transpose(total, {1, 0});
  DotGeneralOp dot = product.op;
  dot.replaceAllUsesWith(b.convert(b.reshape(total, getSizes(dot)),
                                   getElementTypeOrSelf(dot.getType())));
  dot.erase();
}

/// The launch that joins the result's pieces, if it has several.
static double estimateJoining(const Product &product, const Classes &classes,
                              Type sums, const Gpu &gpu) {
  if (!classes.isAcross && product.columns % classes.count == 0)
    return 0;
  int64_t bytes = (classes.isAcross ? classes.count : 1) * product.rows *
                  product.columns * getElementBytes(sums);
  return kLaunchSeconds +
         2 * static_cast<double>(bytes) / gpu.memoryBytesPerSecond;
}

bool accy::alignOddRows(DotGeneralOp dot, const Planning &planning) {
  Product product(dot);
  product = Product(dot, /*swapped=*/product.rows > product.columns);
  DotTypes types = DotTypes::choose(product, planning.target);
  IndexSpace space;
  Value weights = findStored(space, {product.right, 0}).tensor;
  double saved = kWaitingShare * static_cast<double>(countBytes(weights)) /
                 planning.target.gpu.memoryBytesPerSecond;
  if (!types.usesTensorCores() || types.getBytes() >= kWordBytes ||
      product.batch != 1 || product.rows > kWidestFfn ||
      product.depth <= kWidestFfn || saved < kLaunchSeconds ||
      dot->hasAttr(kFormerWorkAttrName))
    return false;
  std::optional<Classes> classes = findClasses(product);
  if (!classes ||
      saved < kLaunchSeconds + estimateJoining(product, *classes, types.sums,
                                               planning.target.gpu))
    return false;
  planning.log.add(
      dot, "operand", true,
      Twine("its rows of ") + (classes->isAcross ? "N" : "K") +
          " are not whole words, so each is copied from "
          "where it is aligned, and the ends are added afterwards");
  // Integer sums wrap alike in any grouping, so they keep their own type.
  Type result = getElementTypeOrSelf(dot.getType());
  Rewriter(product, *classes, result.isInteger() ? result : types.sums).run();
  return true;
}

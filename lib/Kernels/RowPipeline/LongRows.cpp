//===- LongRows.cpp - One pass for the maximum and the sum of a softmax ---===//
//
// A row that no block can hold would be read once for its maximum, and again
// for its sum. Cut into chunks that are held, it is read once: for any shift s,
//
//   sum exp(x - s)  =  sum over chunks of  exp(m - s) sum exp(x - m)
//
// where m is the chunk's maximum. That rounds differently, so it is fast math.
//
//===----------------------------------------------------------------------===//

#include "RowPipeline.h"

#include "Accy/Dialect/Accy/Symbolic.h"
#include "Accy/Dialect/Accy/TensorBuilder.h"
#include "Accy/Support/AttributeNames.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace accy;
using llvm::divideCeilSigned;

static constexpr int64_t kLongestHeldRow = 32768, kLongestChunk = 8192;
/// A sector of 16-bit elements, so that no two chunks share one.
static constexpr int64_t kChunkStep = 16;

/// As few as can be, or up to twice as many if they then need no padding.
static int64_t countChunks(int64_t length) {
  int64_t least = divideCeilSigned(length, kLongestChunk);
  for (int64_t count : llvm::seq(least, 2 * least))
    if (length % (count * kChunkStep) == 0)
      return count;
  return least;
}

template <typename Combining>
static bool reducesRowsWith(ReduceOp reduce) {
  return reduce && !reduce->hasAttr(kFormerWorkAttrName) &&
         !hasWithin(reduce) &&
         isa_and_present<Combining>(getSingleCombinerOp(reduce.getBody())) &&
         Lines(reduce).areRows();
}

static bool isNarrowFloat(Value tensor) {
  Type type = getElementTypeOrSelf(tensor);
  return type.isF32() || type.isFloat(16);
}

/// The tensor under the broadcasts that has one element for each row.
static Value findRowValues(Value tensor, const LineLayout &rows) {
  IndexSpace space;
  Index row = space.addPosition(rows.count);
  auto [source, position] = skipViews(
      space, {tensor, row * rows.length + space.addPosition(rows.length)});
  return position == row && countElements(source) == rows.count ? source
                                                                : Value();
}

bool accy::cutLongRows(Operation *op, const Planning &planning) {
  auto sum = dyn_cast<ReduceOp>(op);
  if (!planning.target.fastMath || !reducesRowsWith<AddOp>(sum))
    return false;
  LineLayout rows = Lines(sum).getLayout();
  Value terms = sum.getInputs()[0], powers = terms;
  if (auto convert = terms.getDefiningOp<ConvertOp>())
    powers = convert.getOperand();
  auto exp = powers.getDefiningOp<ExpOp>();
  auto shifted = exp ? exp.getOperand().getDefiningOp<SubOp>() : SubOp();
  if (rows.length <= kLongestHeldRow || !shifted || !isNarrowFloat(terms) ||
      !isNarrowFloat(powers))
    return false;
  Value elements = shifted.getLhs();
  Value shift = findRowValues(shifted.getRhs(), rows);
  auto users = llvm::map_to_vector(elements.getUsers(), [](Operation *user) {
    return dyn_cast<ReduceOp>(user);
  });
  auto *found = llvm::find_if(users, [&](ReduceOp reduce) {
    return reducesRowsWith<MaxOp>(reduce) && reduce->isBeforeInBlock(sum) &&
           reduce.getDimensions() == sum.getDimensions();
  });
  if (!shift || found == users.end())
    return false;

  ReduceOp maximum = *found;
  OpBuilder builder(maximum);
  TensorBuilder b(builder, sum.getLoc());
  Type f32 = builder.getF32Type();
  int64_t count = countChunks(rows.length),
          length = roundUp(divideCeilSigned(rows.length, count), kChunkStep);
  Value chunks = b.reshape(b.convert(elements, f32), {rows.count, rows.length});
  if (int64_t padding = count * length - rows.length)
    chunks =
        b.make<PadOp>(chunks, b.real(-INFINITY), ArrayRef<int64_t>{0, 0},
                      ArrayRef<int64_t>{0, padding}, ArrayRef<int64_t>{0, 0});
  chunks = b.reshape(chunks, {rows.count, count, length});
  Value maxima = b.reduce<MaxOp>(chunks, b.real(-INFINITY), 2);
  // An infinity less itself would be NaN.
  Value isFinite = b.make<IsFiniteOp>(maxima);
  Value shifts = b.make<SelectOp>(isFinite, maxima, b.realLike(maxima, 0));
  Value weights = b.make<ExpOp>(
      b.make<SubOp>(chunks, b.broadcast(shifts, getSizes(chunks), {0, 1})));
  Value sums = b.reduce<AddOp>(weights, b.real(0), 2);

  auto reduceChunks = [&](ReduceOp reduce, Value ofChunks) {
    SmallVector<int64_t> sizes(getSizes(reduce.getResult(0)));
    reduce.setDimensions(std::ssize(sizes));
    sizes.push_back(count);
    reduce.getInputsMutable().assign(b.reshape(
        b.convert(ofChunks, getElementTypeOrSelf(reduce.getResult(0))), sizes));
  };
  reduceChunks(maximum, maxima);
  builder.setInsertionPoint(sum);
  shift = b.broadcast(b.reshape(b.convert(shift, f32), rows.count),
                      getSizes(maxima), 0);
  reduceChunks(
      sum, b.make<MulOp>(sums, b.make<ExpOp>(b.make<SubOp>(maxima, shift))));
  planning.log.add(sum, "softmax", true,
                   "its rows are too long to hold, so each chunk takes its own "
                   "maximum and sum");
  return true;
}

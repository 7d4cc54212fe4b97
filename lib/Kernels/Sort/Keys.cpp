//===- Keys.cpp - Sorts by unsigned keys, and selects by groups -----------===//
//
// Most comparators do the same to both sides, and then compare once. That part
// is done once for each element instead, and gives a key.
//
// The first k of a long line lie in the k groups whose own first elements come
// first. So a top-k finds each group's least key, sorts those, and then sorts
// only the elements of k groups.
//
//===----------------------------------------------------------------------===//

#include "Sort.h"

#include "Accy/Dialect/Accy/Symbolic.h"
#include "Accy/Support/AttributeNames.h"
#include "Tensors.h"

using namespace mlir;
using namespace accy;

using Tensors = SmallVector<Value>;

/// A top-k takes groups of at least this many, or else sorts its lines.
static constexpr int64_t kLeastGroup = 4;
/// Three more launches pay for a longer line, or else for more elements.
static constexpr int64_t kLongestSortedLine = 4096, kMostSorted = 1 << 21;
/// A warp that runs down longer columns would waste most of each sector.
static constexpr int64_t kLongestColumn = 32, kLeastTransposed = 1 << 16;

static CompareOp getVerdict(Region &comparator) {
  return comparator.front().back().getOperand(0).getDefiningOp<CompareOp>();
}

bool accy::comparesKeys(Region &comparator) {
  CompareOp verdict = getVerdict(comparator);
  return verdict &&
         verdict.getComparisonDirection() == ComparisonDirection::LT &&
         verdict.getLhs() == comparator.getArgument(0) &&
         verdict.getRhs() ==
             comparator.getArgument(comparator.getNumArguments() / 2) &&
         getElementTypeOrSelf(verdict.getLhs()).isUnsignedInteger();
}

/// Whether the comparator puts the greater one first. Nothing unless it
/// compares one function of its left side with the same of its right side.
static std::optional<bool> isDescending(Region &comparator) {
  enum Side : uint8_t { kLeft = 1, kRight = 2 };
  struct Form {
    /// The first value that is computed alike, from whichever side.
    void *model;
    unsigned sides;
  };
  DenseMap<Value, Form> forms;
  unsigned count = comparator.getNumArguments() / 2;
  for (BlockArgument argument : comparator.getArguments())
    forms[argument] = {comparator.getArgument(argument.getArgNumber() % count)
                           .getAsOpaquePointer(),
                       argument.getArgNumber() < count ? kLeft : kRight};
  std::map<std::vector<const void *>, Operation *> models;
  for (Operation &op : comparator.front().without_terminator()) {
    std::vector<const void *> parts{
        op.getName().getAsOpaquePointer(),
        op.getAttrDictionary().getAsOpaquePointer(),
        op.getResult(0).getType().getAsOpaquePointer()};
    unsigned sides = 0;
    for (Value operand : op.getOperands()) {
      parts.push_back(forms[operand].model);
      sides |= forms[operand].sides;
    }
    forms[op.getResult(0)] = {models.try_emplace(parts, &op).first->second,
                              sides};
  }
  using enum ComparisonDirection;
  CompareOp verdict = getVerdict(comparator);
  if (!verdict ||
      llvm::is_contained({EQ, NE}, verdict.getComparisonDirection()))
    return std::nullopt;
  Form lhs = forms[verdict.getLhs()], rhs = forms[verdict.getRhs()];
  if (lhs.model != rhs.model || lhs.sides * rhs.sides != kLeft * kRight)
    return std::nullopt;
  return llvm::is_contained({GT, GE}, verdict.getComparisonDirection()) ==
         (lhs.sides == kLeft);
}

static Value buildKey(const TensorBuilder &b, Region &comparator,
                      ValueRange inputs, bool descends) {
  auto verdict =
      b.combine(comparator, inputs, inputs)[0].getDefiningOp<CompareOp>();
  Value value = verdict.getLhs();
  Type type = getElementTypeOrSelf(value);
  if (type.isInteger(1))
    value = b.convert(
        value, IntegerType::get(type.getContext(), 8, IntegerType::Unsigned));
  if (isa<FloatType>(type) && !verdict.getTotalOrder()) {
    Value zero = b.realLike(value, 0);
    value = b.make<SelectOp>(
        b.make<CompareOp>(value, zero, ComparisonDirection::EQ), zero, value);
  }
  Value key = b.bits(value);
  unsigned top = getTensorType(key).getElementTypeBitWidth() - 1;
  Value flipped = b.integerLike(key, uint64_t{1} << top);
  if (isa<FloatType>(type))
    flipped = b.make<OrOp>(
        flipped, b.make<ShiftRightArithmeticOp>(key, b.integerLike(key, top)));
  if (!getElementTypeOrSelf(value).isUnsignedInteger())
    key = b.make<XorOp>(key, flipped);
  return descends ? b.make<NotOp>(key) : key;
}

/// Gives the results of all but the key. The first `used` of a line take part.
static Tensors sortByKey(OpBuilder &builder, Value key, ValueRange others,
                         int64_t dimension, const Size &used, int64_t limit) {
  Location location = key.getLoc();
  Tensors inputs{key};
  llvm::append_range(inputs, others);
  auto sort = SortOp::create(builder, location, inputs, dimension,
                             limit < getSizes(key)[dimension]
                                 ? builder.getI64IntegerAttr(limit)
                                 : IntegerAttr());
  setCoverages(sort, kWithinAttrName, Coverage(getSizes(key)[dimension], used));
  Block &block = addCombinerBlock(sort.getComparator(),
                                  ValueRange(inputs).getTypes(), location);
  auto inside = OpBuilder::atBlockEnd(&block);
  YieldOp::create(inside, location,
                  CompareOp::create(inside, location, block.getArgument(0),
                                    block.getArgument(inputs.size()),
                                    ComparisonDirection::LT)
                      .getResult());
  return sort.getResults().drop_front();
}

/// Makes a key and what is to be sorted, from elements of the inputs.
using Keyer = function_ref<std::pair<Value, Tensors>(ValueRange)>;

/// Gives the greatest key to each place from `used` on.
static Value putLast(const TensorBuilder &b, Value key, Value places,
                     const Size &used) {
  Value isUsed = b.make<CompareOp>(places, b.sizeLike(places, used),
                                   ComparisonDirection::LT);
  return b.make<SelectOp>(isUsed, key, b.integerLike(key, -1));
}

/// The first `limit`, among `used`, of each row of these matrices.
static Tensors selectFirst(OpBuilder &builder, ValueRange inputs, Keyer getKey,
                           const Size &used, int64_t limit,
                           int64_t mostSorted) {
  TensorBuilder b(builder, inputs[0].getLoc());
  int64_t rows = getSizes(inputs[0])[0], length = getSizes(inputs[0])[1];
  auto group = static_cast<int64_t>(llvm::bit_floor(static_cast<uint64_t>(
      std::sqrt(2 * static_cast<double>(used.getTypical()) /
                static_cast<double>(limit)))));
  auto [key, others] = getKey(inputs);
  if (group < kLeastGroup ||
      (length <= kLongestSortedLine && rows * length <= mostSorted))
    return sortByKey(builder, key, others, 1, used, limit);

  int64_t groups = llvm::divideCeilSigned(length, group);
  Type index = builder.getIntegerType(llvm::isInt<31>(length) ? 32 : 64);
  auto count = [&](ArrayRef<int64_t> shape, int64_t dimension) {
    return b.make<IotaOp>(RankedTensorType::get(shape, index), dimension);
  };
  if (used != length)
    key = putLast(b, key, count({rows, length}, 1), used);
  Value last = b.integerLike(createZero(b, key), -1);
  Value least = b.reduce<MinOp>(
      splitDimension(b, padAlong(b, key, 1, groups * group, last), 1, groups),
      last, 2);
  Value chosen = selectFirst(
      builder, {least, count({rows, groups}, 1)},
      [](ValueRange both) { return std::pair(both[0], Tensors{both[1]}); },
      used.ceilDiv(group).max(limit).min(groups), limit, INT64_MAX)[0];
  // In their own order, so that equal elements keep theirs.
  if (limit > 1)
    chosen = sortByKey(builder, b.bits(chosen), chosen, 1, limit, limit)[0];
  Value places = b.make<AddOp>(
      b.broadcast(b.make<MulOp>(chosen, b.integerLike(chosen, group)),
                  {rows, limit, group}, {0, 1}),
      count({rows, limit, group}, 2));
  places = joinDimensions(b, places, 1);

  Tensors gathered = llvm::map_to_vector(inputs, [&](Value input) {
    Value taken = b.make<GatherOp>(input, places, Dims{}, Dims{1}, Dims{0},
                                   Dims{0}, Dims{1}, 2, Dims{1, 1});
    setCoverages(taken.getDefiningOp(), kReadsAttrName,
                 {rows, Coverage(length, used)});
    return taken;
  });
  std::tie(key, others) = getKey(gathered);
  if (used != groups * group)
    key = putLast(b, key, places, used);
  others.insert(others.begin(), key);
  return selectFirst(
      builder, others,
      [](ValueRange all) {
        return std::pair(all[0], Tensors(all.drop_front()));
      },
      limit * group, limit, INT64_MAX);
}

/// Stores the lines as rows, and its results as they then are.
static void transposeColumns(SortOp sort) {
  OpBuilder builder(sort);
  TensorBuilder b(builder, sort.getLoc());
  int64_t dimension = sort.getDimension(),
          last = getTensorType(sort.getResult(0)).getRank() - 1;
  for (OpOperand &input : sort->getOpOperands()) {
    Value rows = moveDimension(b, input.get(), dimension, last);
    input.set(input.get().getDefiningOp<IotaOp>() ? rows
                                                  : store(builder, rows));
  }
  sort.setDimension(last);
  builder.setInsertionPointAfter(sort);
  for (auto [input, result] :
       llvm::zip_equal(sort.getInputs(), sort.getResults())) {
    Dims shape(getSizes(input));
    shape.back() = getSizes(result)[dimension];
    result.setType(getTensorType(input).clone(shape));
    if (result.use_empty())
      continue;
    Value stored = store(builder, result);
    result.replaceAllUsesExcept(moveDimension(b, stored, last, dimension),
                                stored.getDefiningOp());
  }
}

void accy::prepareSort(SortOp sort, DecisionLog &log) {
  SortShape shape(sort);
  int64_t length = shape.lines.length, limit = shape.kept.length;
  if (shape.lines.getInner() > 1 && length > kLongestColumn &&
      shape.lines.countElements() >= kLeastTransposed)
    transposeColumns(sort);
  std::optional<bool> descends = isDescending(sort.getComparator());
  log.add(sort, "keys", descends.has_value(),
          descends ? "each element is compared by one unsigned key"
                   : "its comparator is more than one comparison of a key");
  if (!descends || sort->use_empty())
    return;

  OpBuilder builder(sort);
  TensorBuilder b(builder, sort.getLoc());
  auto used = llvm::filter_to_vector(
      sort.getResults(), [](Value result) { return !result.use_empty(); });
  auto getKey = [&](ValueRange inputs) {
    return std::pair(buildKey(b, sort.getComparator(), inputs, *descends),
                     llvm::map_to_vector(used, [&](OpResult result) -> Value {
                       return inputs[result.getResultNumber()];
                     }));
  };
  int64_t dimension = sort.getDimension(),
          last = getTensorType(used[0]).getRank() - 1;
  Tensors sorted;
  if (length > kLongestColumn && limit < length) {
    Tensors rows = llvm::map_to_vector(sort.getInputs(), [&](Value input) {
      return b.reshape(moveDimension(b, input, dimension, last),
                       {shape.lines.count, length});
    });
    sorted =
        selectFirst(builder, rows, getKey, shape.length, limit, kMostSorted);
    Dims moved = llvm::map_to_vector(
        getMovingOrder(last + 1, dimension, last),
        [&](int64_t each) { return getSizes(used[0])[each]; });
    for (Value &tensor : sorted)
      tensor = moveDimension(b, b.reshape(tensor, moved), last, dimension);
  } else {
    auto [key, others] = getKey(sort.getInputs());
    sorted = sortByKey(builder, key, others, dimension, shape.length, limit);
  }
  for (auto [result, tensor] : llvm::zip_equal(used, sorted))
    result.replaceAllUsesWith(tensor);
  sort.erase();
}

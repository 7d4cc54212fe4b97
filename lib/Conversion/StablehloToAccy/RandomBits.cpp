//===- RandomBits.cpp - Imports rng_bit_generator -------------------------===//
//
// Both generators encrypt a counter (Salmon et al., "Parallel random numbers:
// as easy as 1, 2, 3"), so each is a formula of an iota. StableHLO leaves open
// which counter an element gets; here it is the one that XLA gives it.
//
// A counter serves up to four elements. Each encrypts it anew and picks its own
// word, so that the whole fuses as elementwise ops do.
//
//===----------------------------------------------------------------------===//

#include "SourceOp.h"

using namespace mlir;
using namespace accy;
using namespace accy::stablehlo;

namespace {
/// The halves of a 64-bit word, the low one first.
using Halves = std::array<Value, 2>;

/// Which counter each element has, and which of its words.
struct Shares {
  Value counter, word;
  Size counters;
};

/// All its values have rank 1, and those of the state one element.
class Generator {
public:
  Generator(SourceOp &source, ArrayRef<Size> shape)
      : b(source.sized()), tracker(source.sizes), state(source.operands[0]),
        u32(source.builder.getIntegerType(32, /*isSigned=*/false)),
        u64(source.builder.getIntegerType(64, /*isSigned=*/false)),
        shape(shape),
        isWide(source.getResultType(1).getElementTypeBitWidth() == 64) {}

  /// These give the next state, and a word of 32 or 64 bits for each element.
  std::pair<Value, Value> runThreeFry(size_t along) const;
  std::pair<Value, Value> runPhilox() const;

private:
  template <typename Op>
  Value apply(Value x, uint64_t constant) const {
    return b.make<Op>(x, b.integerLike(x, constant));
  }
  template <typename Op>
  Value applySize(Value x, const Size &size) const {
    return b.make<Op>(x, b.sizeLike(x, size));
  }
  Value getStateWord(int64_t i) const {
    return b.make<SliceOp>(state, Integers{i}, Integers{i + 1}, Integers{1});
  }
  Value repeat(Value word, Value like) const {
    return b.broadcast(word, tracker.get(like), int64_t{0});
  }
  Halves split(Value word) const {
    Value low = b.convert(word, u32);
    return {low, b.convert(apply<ShiftRightLogicalOp>(word, 32), u32)};
  }
  Value join(Value low, Value high) const {
    Value wide = b.convert(low, u64);
    return b.make<OrOp>(wide, apply<ShiftLeftOp>(b.convert(high, u64), 32));
  }

  Shares share(ArrayRef<Size> sizes, size_t along, int64_t words) const;
  Value pick(ValueRange words, const Shares &shares) const;

  SizedBuilder b;
  SizeTracker &tracker;
  Value state;
  Type u32, u64;
  ArrayRef<Size> shape;
  bool isWide;
};
} // namespace

/// Gives a counter to each run of `words` neighbours along one dimension.
Shares Generator::share(ArrayRef<Size> sizes, size_t along,
                        int64_t words) const {
  Size outer = getProduct(sizes.take_front(along)),
       inner = getProduct(sizes.drop_front(along + 1)),
       runs = sizes[along].ceilDiv(words), count = getProduct(sizes);
  auto iota = [&](int64_t dim) {
    return b.reshape(b.iota({outer, sizes[along], inner}, u64, dim), count);
  };
  Value place = iota(1), row = applySize<MulOp>(iota(0), runs);
  Value run = b.make<AddOp>(
      row, apply<ShiftRightLogicalOp>(place, llvm::Log2_64(words)));
  Value counter = applySize<MulOp>(run, inner);
  return {b.make<AddOp>(counter, iota(2)), apply<AndOp>(place, words - 1),
          outer * runs * inner};
}

Value Generator::pick(ValueRange words, const Shares &shares) const {
  Value picked = words[0];
  for (size_t i = 1; i < words.size(); ++i) {
    Value isOwn = b.make<CompareOp>(shares.word, b.integerLike(shares.word, i),
                                    ComparisonDirection::EQ);
    picked = b.make<SelectOp>(isOwn, words[i], picked);
  }
  return b.reshape(picked, shape);
}

/// Under Threefry, neighbours share a counter along the first even dimension,
/// or else along the longest. Nothing if a call's sizes would decide that.
static std::optional<size_t> findSharedDimension(ArrayRef<Size> shape) {
  for (auto [dim, size] : llvm::enumerate(shape)) {
    if (size.mod(2) == 0 || shape.size() == 1)
      return dim;
    if (!size.isConstant())
      return std::nullopt;
  }
  Integers sizes = getTypicals(shape);
  return llvm::max_element(sizes) - sizes.begin();
}

/// Threefry-2x32, of 20 rounds.
std::pair<Value, Value> Generator::runThreeFry(size_t along) const {
  constexpr int kRotations[] = {13, 15, 26, 6, 17, 29, 16, 24};
  Shares shares =
      share(shape.empty() ? Sizes{1} : Sizes(shape), along, isWide ? 1 : 2);

  Value key = getStateWord(0), first = getStateWord(1);
  auto [low, high] = split(repeat(key, shares.counter));
  std::array keys = {low, high,
                     apply<XorOp>(b.make<XorOp>(low, high), 0x1BD11BDA)};
  Halves x =
      split(b.make<AddOp>(repeat(first, shares.counter), shares.counter));
  auto addKey = [&](int step) {
    x[0] = b.make<AddOp>(x[0], keys[step % 3]);
    x[1] = b.make<AddOp>(x[1], apply<AddOp>(keys[(step + 1) % 3], step));
  };
  addKey(0);
  for (int round : llvm::seq(20)) {
    int turn = kRotations[round % 8];
    x[0] = b.make<AddOp>(x[0], x[1]);
    Value up = apply<ShiftLeftOp>(x[1], turn);
    x[1] = b.make<XorOp>(
        x[0], b.make<OrOp>(up, apply<ShiftRightLogicalOp>(x[1], 32 - turn)));
    if (round % 4 == 3)
      addKey(round / 4 + 1);
  }
  Values next{key, applySize<AddOp>(first, shares.counters)};
  return {b.make<ConcatenateOp>(next, 0),
          pick(isWide ? Values{join(x[0], x[1])} : Values{x[0], x[1]}, shares)};
}

/// Philox-4x32, of 10 rounds. Its counter has 128 bits, and in a state of two
/// words the key is also their upper half.
std::pair<Value, Value> Generator::runPhilox() const {
  constexpr uint64_t kFactors[] = {0xD2511F53, 0xCD9E8D57},
                     kKeySteps[] = {0x9E3779B9, 0xBB67AE85};
  bool isLong = getTensorType(state).getNumElements() == 3;
  Value key = getStateWord(0), lower = getStateWord(1),
        upper = isLong ? getStateWord(2) : key;
  auto carry = [&](Value sum) {
    Value wraps =
        b.make<CompareOp>(sum, repeat(lower, sum), ComparisonDirection::LT);
    Value one = b.convert(wraps, u64);
    return b.make<AddOp>(repeat(upper, sum), one);
  };
  Shares shares = share(getProduct(shape), 0, isWide ? 2 : 4);
  Value counter = b.make<AddOp>(repeat(lower, shares.counter), shares.counter);
  std::array<Halves, 2> x = {split(counter), split(carry(counter))};
  Halves keys = split(repeat(key, counter));
  for (int round : llvm::seq(10)) {
    std::array<Halves, 2> before = x;
    for (int i : {0, 1}) {
      auto [low, high] = split(
          apply<MulOp>(b.convert(before[1 - i][0], u64), kFactors[1 - i]));
      Value stepped = apply<AddOp>(keys[i], round * kKeySteps[i]);
      x[i] = {b.make<XorOp>(b.make<XorOp>(high, before[i][1]), stepped), low};
    }
  }
  Values parts = isWide ? Values{join(x[0][0], x[0][1]), join(x[1][0], x[1][1])}
                        : Values{x[0][0], x[0][1], x[1][0], x[1][1]};
  Values next{key, applySize<AddOp>(lower, shares.counters)};
  if (isLong)
    next.push_back(carry(next[1]));
  return {b.make<ConcatenateOp>(next, 0), pick(parts, shares)};
}

static Imported createRandomBits(SourceOp &source, ArrayRef<Size> shape) {
  auto algorithm = source.get<hlo::GeneratorAttr>("rng_algorithm");
  if (failed(algorithm))
    return failure();
  bool isThreeFry = algorithm->getValue() == hlo::Generator::THREE_FRY;
  RankedTensorType state = getTensorType(source.operands[0]);
  int64_t words = state.getRank() == 1 ? state.getDimSize(0) : 0;
  if (!state.getElementType().isUnsignedInteger(64) ||
      (words != 2 && (words != 3 || isThreeFry)))
    return source.error() << "needs a state of 2 ui64, or for PHILOX of 3";
  Type element = source.getResultType(1).getElementType();
  if (element.isInteger(1))
    return source.error() << "cannot give i1";
  std::optional<size_t> along = findSharedDimension(shape);
  if (isThreeFry && !along)
    return source.error()
           << "is not supported with THREE_FRY and a dynamic size "
              "that may be odd; give it a divisor of 2";
  Generator generator(source, shape);
  auto [next, bits] =
      isThreeFry ? generator.runThreeFry(*along) : generator.runPhilox();
  TensorBuilder b = source.tensors();
  bits = b.convert(bits, source.builder.getIntegerType(
                             element.getIntOrFloatBitWidth(), false));
  return Values{next, b.bitcast(bits, element)};
}

static Imported importRandomBits(SourceOp &source) {
  if (failed(source.expectOperands(1, 2)) ||
      failed(checkTensorType(source.op->getLoc(), source.getResultType(1))))
    return failure();
  return createRandomBits(source, toSizes(source.getResultType(1).getShape()));
}

static Imported importDynamicRandomBits(SourceOp &source) {
  if (failed(source.expectOperands(2, 2)))
    return failure();
  RankedTensorType type = source.getResultType(1);
  FailureOr<Sizes> shape =
      source.evaluate(source.operands[1], type.getRank(), "shape");
  if (failed(shape))
    return failure();
  Integers typical = getTypicals(*shape);
  if (llvm::any_of(typical, [](int64_t size) { return size < 0; }))
    return source.error() << "has a negative size";
  if (failed(checkTensorType(source.op->getLoc(), type.clone(typical))))
    return failure();
  return createRandomBits(source, *shape);
}

void accy::stablehlo::addRandomConverters(Converters &converters) {
  converters["@stablehlo.dynamic_rng_bit_generator"] = importDynamicRandomBits;
  converters["stablehlo.rng_bit_generator"] = importRandomBits;
}

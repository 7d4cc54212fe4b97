//===- TensorCore.cpp - The arithmetic of tensor cores --------------------===//

// Products are exact. A block of them and the accumulator are aligned to their
// largest exponent, each cut toward zero, added exactly, and the sum is cut
// again. The vector path does that for a row of 8 results in f32 and int32; a
// row near the limits of those types, or with NaN or infinity, takes the scalar
// path.

#include "TensorCore.h"

#include "Float.h"

#include <algorithm>
#include <cstring>

using namespace accy::sim;

using Ints = int32_t __attribute__((vector_size(32)));
using Words = uint32_t __attribute__((vector_size(32)));
using Floats = float __attribute__((vector_size(32)));

constexpr size_t kWordsPerRow = 4;
constexpr size_t kCoreWords = 32;
/// Exponents that no sum with an ordinary one brings into the ordinary range.
constexpr int32_t kZeroExponent = -1000;
constexpr int32_t kSpecialExponent = 3000;
/// Below this every term is zero.
constexpr int32_t kNoTerms = -500;
/// Within this, nothing that matters overflows or underflows f32.
constexpr int32_t kSafeExponent = 100;

SumRule accy::sim::getSumRule(unsigned capability, Type input) {
  bool isWide = capability >= 90;
  if (input.elementBits == 8 && capability < 120)
    return {isWide ? 2U : 1U, 13};
  return {isWide ? 2U : 1U, isWide ? 25 : 24};
}

void accy::sim::transposeCore(const uint32_t *from, uint32_t *to) {
  uint16_t rows[kCoreRows][kCoreRows];
  uint16_t columns[kCoreRows][kCoreRows];
  std::memcpy(rows, from, sizeof(rows));
  for (unsigned i = 0; i < kCoreRows; ++i)
    for (unsigned j = 0; j < kCoreRows; ++j)
      columns[j][i] = rows[i][j];
  std::memcpy(to, columns, sizeof(columns));
}

//===----------------------------------------------------------------------===//
// Unpacking
//===----------------------------------------------------------------------===//

// A panel holds 32 entries for each element of a word of each core. Those of A
// are in the core's order: row, then word. Those of B are word, then column,
// with the even columns first as in an accumulator. The order of K inside a
// core does not matter.

template <Type::Kind kKind, unsigned kBits>
ACCY_INLINE static void unpackFloats(const uint32_t *core, uint32_t sign,
                                     uint32_t *values, int32_t *exponents) {
  constexpr FloatFormat kFormat = getFormat({kKind, kBits});
  constexpr uint32_t kMagnitude = kFormat.getNan();
  constexpr int kFieldShift = kFormat.fractionBits + kFormat.padding;
  for (size_t element = 0; element < 32 / kBits; ++element)
    for (size_t i = 0; i < kCoreWords; ++i) {
      uint32_t bits = core[i] >> (element * kBits);
      uint32_t magnitude = bits & kMagnitude;
      bool isSpecial = magnitude > kFormat.getLargest();
      uint32_t value = magnitude << (32 - kBits);
      if constexpr (kKind == Type::E4m3)
        value =
            isSpecial ? 0x7fffffff : asBits(widenF16(magnitude << 7) * 0x1p8F);
      else if constexpr (kFormat.exponentBits == 5)
        value = asBits(widenF16(magnitude << (16 - kBits)));
      int32_t exponent =
          static_cast<int32_t>(std::max(magnitude >> kFieldShift, 1U)) -
          kFormat.getBias();
      exponent = magnitude == 0 ? kZeroExponent : exponent;
      size_t at = element * kCoreWords + i;
      values[at] = value | ((bits << (32 - kBits) ^ sign) & 0x80000000);
      exponents[at] = isSpecial ? kSpecialExponent : exponent;
    }
}

ACCY_INLINE static void unpack(Type type, bool negates, const uint32_t *source,
                               unsigned index, Panel &panel) {
  // A copy cannot alias the panel, which lets the loops vectorize.
  PerLane<uint32_t> core;
  std::copy_n(source, kCoreWords, core.begin());
  size_t elements = 32 / type.elementBits;
  size_t first = index * elements * kCoreWords;
  uint32_t *values = &panel.values[first];
  int32_t *exponents = &panel.exponents[first];
  uint32_t sign = negates ? ~0U : 0;
  switch (type.kind) {
  case Type::F16:
    unpackFloats<Type::F16, 16>(core.data(), sign, values, exponents);
    return;
  case Type::Bf16:
    unpackFloats<Type::Bf16, 16>(core.data(), sign, values, exponents);
    return;
  case Type::Tf32:
    unpackFloats<Type::Tf32, 32>(core.data(), sign, values, exponents);
    return;
  case Type::E4m3:
    unpackFloats<Type::E4m3, 8>(core.data(), sign, values, exponents);
    return;
  case Type::E5m2:
    unpackFloats<Type::E5m2, 8>(core.data(), sign, values, exponents);
    return;
  default:
    uint32_t mask = getLowMask(type.elementBits);
    uint32_t top = uint32_t{type.isSigned()} << (type.elementBits - 1);
    for (size_t element = 0; element < elements; ++element)
      for (size_t i = 0; i < kCoreWords; ++i)
        values[element * kCoreWords + i] =
            ((core[i] >> (element * type.elementBits) & mask) ^ top) - top;
  }
}

ACCY_WIDE_VECTORS static void unpackWide(Type type, bool negates,
                                         const uint32_t *core, unsigned index,
                                         Panel &panel) {
  unpack(type, negates, core, index, panel);
}

void Product::unpackA(const uint32_t *core, unsigned index,
                      Panel &panel) const {
  (hasWideVectors() ? unpackWide : unpack)(a, negatesA, core, index, panel);
}

void Product::unpackB(const uint32_t *core, unsigned index,
                      Panel &panel) const {
  PerLane<uint32_t> columns;
  for (size_t column = 0; column < kCoreRows; ++column)
    for (size_t word = 0; word < kWordsPerRow; ++word)
      columns[word * kCoreRows + column / 2 + column % 2 * 4] =
          core[column * kWordsPerRow + word];
  (hasWideVectors() ? unpackWide : unpack)(b, false, columns.data(), index,
                                           panel);
}

//===----------------------------------------------------------------------===//
// Sums
//===----------------------------------------------------------------------===//

namespace {

/// The terms of one block, for one row of the result.
struct Terms {
  const Panel &left;
  const Panel &right;
  size_t row;
  /// The groups of 32 entries that the block covers.
  size_t begin;
  size_t end;

  /// Calls `visit` with each term's entry in A, and its first entry in B.
  template <typename Visit>
  ACCY_INLINE void forEach(Visit visit) const {
    for (size_t group = begin; group < end; ++group)
#pragma GCC unroll 4
      for (size_t word = 0; word < kWordsPerRow; ++word)
        visit(group * kCoreWords + row * kWordsPerRow + word,
              group * kCoreWords + word * kCoreRows);
  }
};

} // namespace

static int getSmallestExponent(const Product &product) {
  return 1 - getFormat(product.accumulator).getBias();
}

/// The rule itself, for one result.
[[gnu::noinline]] static float sumBlock(const Product &product,
                                        const Terms &terms, size_t column,
                                        float accumulator) {
  auto multiply = [&](size_t a, size_t b) {
    return double{asFloat(terms.left.values[a])} *
           asFloat(terms.right.values[b + column]);
  };
  double special = accumulator;
  int largest =
      accumulator == 0 || !std::isfinite(accumulator)
          ? kNoTerms
          : std::max(std::ilogb(accumulator), getSmallestExponent(product));
  terms.forEach([&](size_t a, size_t b) {
    special += multiply(a, b);
    largest = std::max(largest, terms.left.exponents[a] +
                                    terms.right.exponents[b + column]);
  });
  if (!std::isfinite(special))
    return asFloat(toResult(static_cast<float>(special)));

  int fraction = product.rule.fractionBits;
  double scale = std::ldexp(1.0, fraction - largest);
  double sum = std::trunc(accumulator * scale);
  terms.forEach(
      [&](size_t a, size_t b) { sum += std::trunc(multiply(a, b) * scale); });
  sum = sum == 0 ? 0 : sum / scale;
  if (product.accumulator == kF16)
    return widenF16(encodeFloat(sum, getFormat(kF16)));
  if (std::abs(sum) >= 0x1p128)
    return static_cast<float>(std::copysign(INFINITY, sum));
  int kept = std::min(fraction, 23);
  return asFloat(encodeFloat(sum, {8, kept, true, 23 - kept}, Rounding::Zero));
}

// Vectors cross no function boundary by value, since their convention depends
// on the host's features.

template <typename To, typename From>
ACCY_INLINE static void assign(To &to, const From *from) {
  std::memcpy(&to, from, sizeof(to));
}

/// False if the scalar path must do it.
ACCY_INLINE static bool sumRow(const Product &product, const Terms &terms,
                               int32_t smallest, Words &row) {
  Ints largest = (Ints)(row >> 23 & 0xff) - 127;
  largest = largest < smallest ? smallest : largest;
  largest = (row << 1) == 0 ? kZeroExponent : largest;
  terms.forEach([&](size_t a, size_t b) {
    Ints exponent;
    assign(exponent, &terms.right.exponents[b]);
    exponent += terms.left.exponents[a];
    largest = exponent > largest ? exponent : largest;
  });
  largest = largest < kNoTerms ? 0 : largest;
  Ints isUnsafe = (largest > kSafeExponent) | (largest < -kSafeExponent);
  largest &= ~isUnsafe;

  int fraction = product.rule.fractionBits;
  auto scale = (Floats)((127 + fraction - largest) << 23);
  // The products alone fit 32 bits, and with the accumulator they rarely do
  // not.
  Words products{};
  terms.forEach([&](size_t a, size_t b) {
    Floats factor;
    assign(factor, &terms.right.values[b]);
    products += (Words) __builtin_convertvector(
        factor * asFloat(terms.left.values[a]) * scale, Ints);
  });
  // But 32 products of 25 fraction bits may not.
  if (product.a.elementBits == 8 && fraction > 24) {
    Floats magnitudes{};
    terms.forEach([&](size_t a, size_t b) {
      Floats factor;
      assign(factor, &terms.right.values[b]);
      magnitudes +=
          (Floats)((Words)(factor * asFloat(terms.left.values[a])) << 1 >> 1);
    });
    isUnsafe |= magnitudes * scale > 0x1.fp30F;
  }
  auto carried = (Words) __builtin_convertvector((Floats)row * scale, Ints);
  Words sum = products + carried;
  Words sign = sum & 0x80000000;
  Words magnitude = sign ? 0 - sum : sum;
  isUnsafe |=
      (Ints)(((products ^ sum) & (carried ^ sum)) | (magnitude + 128)) < 0;
  std::array<uint64_t, 4> flags;
  assign(flags, &isUnsafe);
  if (flags[0] | flags[1] | flags[2] | flags[3])
    return false;

  // Converting rounds to nearest; a step back turns that into a cut.
  Floats rounded = __builtin_convertvector((Ints)magnitude, Floats);
  Ints back = __builtin_convertvector(rounded, Ints);
  Words bits = (Words)rounded + (Words)(back > (Ints)magnitude);
  if (product.accumulator == kF16)
    bits |= (Words)(back != (Ints)magnitude) & 1;
  else if (fraction < 23)
    bits &= ~0U << (23 - fraction);
  auto unscale = (Floats)((127 - fraction + largest) << 23);
  row = (Words)((Floats)bits * unscale) | sign;
  if (product.accumulator == kF16) {
    std::array<uint32_t, kCoreRows> halves;
    assign(halves, &row);
    for (uint32_t &half : halves)
      half = asBits(widenF16(narrowToF16(asFloat(half))));
    assign(row, &halves);
  }
  return true;
}

ACCY_INLINE static void sumIntegers(const Product &product, const Terms &terms,
                                    Words &row) {
  Words products{};
  terms.forEach([&](size_t a, size_t b) {
    Words factor;
    assign(factor, &terms.right.values[b]);
    products += factor * terms.left.values[a];
  });
  Words sum = row + products;
  Ints overflows = (Ints)((row ^ sum) & (products ^ sum)) < 0;
  row = product.saturates ? (overflows ? (row >> 31) + 0x7fffffff : sum) : sum;
}

ACCY_INLINE static void multiplyPanels(const Product &product,
                                       const Panel &left, const Panel &right,
                                       uint32_t *even, uint32_t *odd) {
  using Half = uint32_t __attribute__((vector_size(16)));
  std::array<Words, kCoreRows> rows;
  for (size_t row = 0; row < kCoreRows; ++row) {
    Half low;
    Half high;
    assign(low, even + row * kWordsPerRow);
    assign(high, odd + row * kWordsPerRow);
    rows[row] = __builtin_shufflevector(low, high, 0, 1, 2, 3, 4, 5, 6, 7);
  }

  size_t coreGroups = 32 / product.a.elementBits;
  size_t groups = product.cores * coreGroups;
  if (product.accumulator == kS32) {
    for (size_t row = 0; row < kCoreRows; ++row)
      sumIntegers(product, {left, right, row, 0, groups}, rows[row]);
  } else {
    size_t step = std::min(product.rule.blockCores, product.cores) * coreGroups;
    int32_t smallest = getSmallestExponent(product);
    // Rows are independent, so the host overlaps their latencies.
    for (size_t begin = 0; begin < groups; begin += step)
      for (size_t row = 0; row < kCoreRows; ++row)
        if (!sumRow(product, {left, right, row, begin, begin + step}, smallest,
                    rows[row]))
          for (size_t column = 0; column < kCoreRows; ++column)
            rows[row][column] = asBits(
                sumBlock(product, {left, right, row, begin, begin + step},
                         column, asFloat(rows[row][column])));
  }

  for (size_t row = 0; row < kCoreRows; ++row) {
    Half low = __builtin_shufflevector(rows[row], rows[row], 0, 1, 2, 3);
    Half high = __builtin_shufflevector(rows[row], rows[row], 4, 5, 6, 7);
    std::memcpy(even + row * kWordsPerRow, &low, sizeof(low));
    std::memcpy(odd + row * kWordsPerRow, &high, sizeof(high));
  }
}

ACCY_WIDE_VECTORS static void multiplyWide(const Product &product,
                                           const Panel &left,
                                           const Panel &right, uint32_t *even,
                                           uint32_t *odd) {
  multiplyPanels(product, left, right, even, odd);
}

void Product::multiply(const Panel &left, const Panel &right, uint32_t *even,
                       uint32_t *odd) const {
  (hasWideVectors() ? multiplyWide : multiplyPanels)(*this, left, right, even,
                                                     odd);
}

//===- Size.h - Integers that a call decides ------------------------------===//
//
// A size is a polynomial in symbols, and in quotients, remainders, minima and
// maxima of other sizes. It is kept multiplied out and sorted, so that
//
//   (s + 1) * 64  is  64 s + 64,  and that over 64 is s + 1 again.
//
// Equal forms mean equal values. The converse does not always hold.
//
//===----------------------------------------------------------------------===//

#ifndef ACCY_DIALECT_ACCY_SIZE_H
#define ACCY_DIALECT_ACCY_SIZE_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/Hashing.h"
#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/ADT/SmallVector.h"
#include "llvm/Support/raw_ostream.h"

#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace accy {

/// A symbol is at most this, and at least its negative.
constexpr int64_t kMaxSymbol = int64_t{1} << 62;

struct Symbol {
  std::string name;
  int64_t bound = 0, least = 0, divisor = 1;
  /// What schedules are chosen for.
  int64_t typical = bound;

  /// Empty, unless these numbers contradict each other.
  std::string findFault() const;
  bool operator==(const Symbol &) const = default;
};

class Size {
public:
  struct Atom;
  struct Term {
    /// Sorted, and empty for the constant.
    std::vector<std::shared_ptr<const Atom>> atoms;
    int64_t factor;
  };

  Size(int64_t constant = 0);
  explicit Size(const Symbol &symbol);
  explicit Size(Term term);

  /// The highest degree comes first.
  llvm::ArrayRef<Term> getTerms() const { return terms; }
  bool isConstant() const { return terms.empty() || terms[0].atoms.empty(); }
  /// The term without atoms.
  int64_t getConstant() const;
  /// Null unless the size is one symbol and no more.
  const Symbol *asSymbol() const;
  /// Each of those that it depends on, once.
  llvm::SmallVector<Symbol> getSymbols() const;

  /// No value is outside these, but the size need not reach them.
  int64_t getLeast() const;
  int64_t getBound() const;
  int64_t getTypical() const;
  /// The greatest common divisor of its factors, which is 0 only for 0.
  int64_t getDivisor() const;
  /// False where that cannot be shown.
  bool isAtMost(const Size &other) const;

  friend Size operator+(const Size &lhs, const Size &rhs);
  friend Size operator*(const Size &lhs, const Size &rhs);
  friend Size operator-(const Size &lhs, const Size &rhs) {
    return lhs + rhs * -1;
  }
  /// A divisor that is not positive counts as 1.
  Size floorDiv(const Size &divisor) const;
  Size ceilDiv(const Size &divisor) const;
  Size mod(const Size &divisor) const;
  Size min(const Size &other) const;
  Size max(const Size &other) const;
  /// 1 where the size is not negative, and else 0.
  Size isNotNegative() const { return (*this + 1).max(0).min(1); }
  /// Nothing unless the quotient is a polynomial.
  std::optional<Size> divideExactly(const Size &divisor) const;
  /// Their product is the size: the atoms that all its terms have, then the
  /// rest, then a constant. None is 1.
  std::vector<Size> factorize() const;

  Size substitute(llvm::function_ref<Size(const Symbol &)> replace) const;

  void print(llvm::raw_ostream &os,
             llvm::function_ref<void(const Symbol &)> printSymbol) const;
  /// With the symbols' bare names, for messages.
  std::string str() const;

  bool operator==(const Size &other) const;
  bool operator<(const Size &other) const;
  friend llvm::hash_code hash_value(const Size &size); // NOLINT

private:
  std::vector<Term> terms;
};

struct Size::Atom {
  enum Kind : uint8_t {
    /// The symbol over its divisor.
    Variable,
    Quotient,
    Remainder,
    Min,
    Max
  } kind;
  Symbol symbol = {};
  Size lhs = {}, rhs = {};
  int64_t least = 0, bound = 0;
  /// Equal for equal atoms, and orders them.
  std::string key = {};
};

} // namespace accy

#endif // ACCY_DIALECT_ACCY_SIZE_H

//===- Size.cpp - Integers that a call decides ----------------------------===//

#include "Accy/Dialect/Accy/Size.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/MathExtras.h"

#include <numeric>

using namespace accy;

using Atom = Size::Atom;
using AtomRef = std::shared_ptr<const Atom>;
using Term = Size::Term;
using llvm::divideFloorSigned;

/// A number that reaches this stands for any greater one.
static int64_t saturate(__int128 number) {
  return static_cast<int64_t>(
      std::clamp<__int128>(number, -INT64_MAX, INT64_MAX));
}
static int64_t add(int64_t lhs, int64_t rhs) {
  return saturate(static_cast<__int128>(lhs) + rhs);
}
static int64_t multiply(int64_t lhs, int64_t rhs) {
  return saturate(static_cast<__int128>(lhs) * rhs);
}

std::string Symbol::findFault() const {
  if (name.empty())
    return "a symbol needs a name";
  if (least < -kMaxSymbol || bound > kMaxSymbol)
    return "a symbol is past the limit of 2^62";
  if (bound < least)
    return llvm::formatv("the bound {0} is less than {1}", bound, least);
  if (divisor < 1)
    return "the divisor must be positive";
  if (typical < least || typical > bound)
    return llvm::formatv(
        "the typical size {0} is not from {1} to the bound {2}", typical, least,
        bound);
  if (typical % divisor != 0)
    return llvm::formatv("the typical size {0} is no multiple of {1}", typical,
                         divisor);
  return "";
}

static bool isBefore(const AtomRef &lhs, const AtomRef &rhs) {
  return lhs->key < rhs->key;
}

/// Multiplying by an atom keeps this order, as long division needs.
static bool precedes(const Term &lhs, const Term &rhs) {
  if (lhs.atoms.size() != rhs.atoms.size())
    return lhs.atoms.size() > rhs.atoms.size();
  return std::ranges::lexicographical_compare(lhs.atoms, rhs.atoms, isBefore);
}

static std::string getKey(const Size &size) {
  std::string key;
  for (const Term &term : size.getTerms()) {
    key += "+" + std::to_string(term.factor);
    for (const AtomRef &atom : term.atoms)
      key += "*" + atom->key;
  }
  return key;
}

static Size makeSize(Atom atom) {
  if (atom.least == atom.bound)
    return atom.least;
  if (atom.kind != Atom::Variable)
    atom.key = llvm::formatv("~{0}({1},{2})", static_cast<int>(atom.kind),
                             getKey(atom.lhs), getKey(atom.rhs));
  return Size(Term{{std::make_shared<Atom>(std::move(atom))}, 1});
}

Size::Size(int64_t constant) : Size(Term{{}, constant}) {}

Size::Size(Term term) {
  if (term.factor != 0)
    terms.push_back(std::move(term));
}

Size::Size(const Symbol &symbol) {
  // It stays a symbol even if it has one value, since a call is checked by it.
  auto atom = std::make_shared<Atom>(Atom{Atom::Variable, symbol});
  atom->least = llvm::divideCeilSigned(symbol.least, symbol.divisor);
  atom->bound = divideFloorSigned(symbol.bound, symbol.divisor);
  atom->key =
      llvm::formatv("{0}:{1},{2},{3},{4}", llvm::toHex(symbol.name),
                    symbol.bound, symbol.least, symbol.divisor, symbol.typical);
  terms.push_back({{atom}, symbol.divisor});
}

int64_t Size::getConstant() const {
  return !terms.empty() && terms.back().atoms.empty() ? terms.back().factor : 0;
}

const Symbol *Size::asSymbol() const {
  if (terms.size() != 1 || terms[0].atoms.size() != 1)
    return nullptr;
  const Atom &atom = *terms[0].atoms[0];
  return atom.kind == Atom::Variable && terms[0].factor == atom.symbol.divisor
             ? &atom.symbol
             : nullptr;
}

llvm::SmallVector<Symbol> Size::getSymbols() const {
  llvm::SmallVector<Symbol> symbols;
  substitute([&](const Symbol &symbol) {
    if (!llvm::is_contained(symbols, symbol))
      symbols.push_back(symbol);
    return Size(symbol);
  });
  return symbols;
}

static std::pair<int64_t, int64_t> addRanges(const Size &size, bool isShifted) {
  int64_t least = 0, bound = 0;
  for (const Term &term : size.getTerms()) {
    std::pair<int64_t, int64_t> range{term.factor, term.factor};
    for (const AtomRef &atom : term.atoms) {
      int64_t low = isShifted ? 0 : atom->least,
              high = isShifted ? add(atom->bound, -atom->least) : atom->bound;
      range = std::minmax(
          {multiply(range.first, low), multiply(range.first, high),
           multiply(range.second, low), multiply(range.second, high)});
    }
    least = add(least, range.first);
    bound = add(bound, range.second);
  }
  return {least, bound};
}

/// With each atom counted from its least value, s t - t is (s - 1) t.
static Size shift(const Size &size) {
  Size shifted;
  for (const Term &term : size.getTerms()) {
    Size product = term.factor;
    for (const AtomRef &atom : term.atoms)
      product = product * (Size(Term{{atom}, 1}) + atom->least);
    shifted = shifted + product;
  }
  return shifted;
}

static std::pair<int64_t, int64_t> getRange(const Size &size) {
  auto [least, bound] = addRanges(size, /*isShifted=*/false);
  if (size.getTerms().size() < 2 || size.getTerms()[0].atoms.size() < 2 ||
      least == -INT64_MAX || bound == INT64_MAX)
    return {least, bound};
  auto [low, high] = addRanges(shift(size), /*isShifted=*/true);
  return {std::max(least, low), std::min(bound, high)};
}

int64_t Size::getLeast() const { return getRange(*this).first; }
int64_t Size::getBound() const { return getRange(*this).second; }

int64_t Size::getTypical() const {
  return substitute([](const Symbol &symbol) { return Size(symbol.typical); })
      .getConstant();
}

int64_t Size::getDivisor() const {
  int64_t divisor = 0;
  for (const Term &term : terms)
    divisor = std::gcd(divisor, term.factor);
  return divisor;
}

/// Sizes that are no greater than the term, and simpler.
static llvm::SmallVector<Size, 2> getLowerBounds(Term term, size_t number) {
  AtomRef atom = term.atoms[number];
  term.atoms.erase(term.atoms.begin() + static_cast<ptrdiff_t>(number));
  if (llvm::any_of(term.atoms, [](auto &other) { return other->least < 0; }))
    return {};
  bool rises = term.factor > 0;
  if (atom->kind == (rises ? Atom::Max : Atom::Min))
    return {Size(term) * atom->lhs, Size(term) * atom->rhs};
  if (atom->kind != Atom::Quotient || !atom->rhs.isConstant())
    return {};
  int64_t divisor = atom->rhs.getConstant();
  if (term.factor % divisor != 0)
    return rises || atom->lhs.getLeast() < 0
               ? llvm::SmallVector<Size, 2>()
               : llvm::SmallVector<Size, 2>{Size(term) * atom->lhs};
  term.factor /= divisor;
  return {Size(term) * (atom->lhs - (rises ? divisor - 1 : 0))};
}

/// It gives up once it has looked at so many terms.
static bool isNeverNegative(const Size &size, int depth, int64_t &budget) {
  if (size.getLeast() >= 0)
    return true;
  budget -= std::ssize(size.getTerms());
  for (const Term &term : size.getTerms())
    for (size_t number = 0;
         depth > 0 && budget > 0 && number < term.atoms.size(); ++number)
      for (const Size &lower : getLowerBounds(term, number))
        if (budget > 0 &&
            isNeverNegative(size - Size(term) + lower, depth - 1, budget))
          return true;
  return false;
}

bool Size::isAtMost(const Size &other) const {
  int64_t budget = 2000;
  return isNeverNegative(other - *this, 3, budget);
}

namespace accy {
Size operator+(const Size &lhs, const Size &rhs) {
  Size sum = lhs;
  for (const Term &term : rhs.terms) {
    auto place = llvm::lower_bound(sum.terms, term, precedes);
    if (place == sum.terms.end() || precedes(term, *place))
      sum.terms.insert(place, term);
    else if (place->factor == -term.factor)
      sum.terms.erase(place);
    else
      place->factor = add(place->factor, term.factor);
  }
  return sum;
}

Size operator*(const Size &lhs, const Size &rhs) {
  Size product;
  for (const Term &left : lhs.terms) {
    for (const Term &right : rhs.terms) {
      Term term{{}, multiply(left.factor, right.factor)};
      std::ranges::merge(left.atoms, right.atoms,
                         std::back_inserter(term.atoms), isBefore);
      product = product + Size(std::move(term));
    }
  }
  return product;
}

llvm::hash_code hash_value(const Size &size) { // NOLINT
  return llvm::hash_value(getKey(size));
}
} // namespace accy

static std::optional<Term> divideTerm(const Term &dividend,
                                      const Term &divisor) {
  if (dividend.factor % divisor.factor != 0 ||
      !std::ranges::includes(dividend.atoms, divisor.atoms, isBefore))
    return std::nullopt;
  Term quotient{{}, dividend.factor / divisor.factor};
  std::ranges::set_difference(dividend.atoms, divisor.atoms,
                              std::back_inserter(quotient.atoms), isBefore);
  return quotient;
}

std::optional<Size> Size::divideExactly(const Size &divisor) const {
  if (divisor.terms.empty())
    return std::nullopt;
  Size quotient;
  for (Size rest = *this; !rest.terms.empty();) {
    std::optional<Term> next = divideTerm(rest.terms[0], divisor.terms[0]);
    if (!next)
      return std::nullopt;
    quotient = quotient + Size(*next);
    rest = rest - Size(*next) * divisor;
  }
  return quotient;
}

std::vector<Size> Size::factorize() const {
  if (terms.empty())
    return {0};
  Term common{terms[0].atoms, getDivisor()};
  for (const Term &term : terms) {
    std::vector<AtomRef> both;
    std::ranges::set_intersection(common.atoms, term.atoms,
                                  std::back_inserter(both), isBefore);
    common.atoms = both;
  }
  std::vector<Size> factors;
  for (const AtomRef &atom : common.atoms)
    factors.emplace_back(Term{{atom}, 1});
  factors.push_back(divideExactly(Size(common)).value_or(1));
  factors.emplace_back(common.factor);
  llvm::erase(factors, Size(1));
  return factors;
}

Size Size::floorDiv(const Size &by) const {
  if (std::optional<Size> exact = divideExactly(by); exact && by.getLeast() > 0)
    return *exact;
  Size divisor = by.max(1);
  if (!divisor.isConstant()) {
    // A multiple of 0 is 0.
    if (std::optional<Size> exact = divideExactly(by);
        exact && by.getLeast() == 0)
      return *exact * by.min(1);
    return makeSize({Atom::Quotient,
                     {},
                     *this,
                     divisor,
                     getLeast() / (getLeast() < 0 ? 1 : divisor.getBound()),
                     std::max<int64_t>(getBound(), 0) / divisor.getLeast()});
  }
  int64_t number = divisor.getConstant(), common = number;
  // Frontends round up as -(-x / n), and each size should have one form.
  if (!isConstant() && terms[0].factor < 0)
    return (*this * -1 + number - 1).floorDiv(number) * -1;
  Size whole = divideFloorSigned(getConstant(), number), rest;
  for (const Term &term : terms) {
    if (term.atoms.empty())
      continue;
    if (term.factor % number == 0)
      whole = whole + Size(Term{term.atoms, term.factor / number});
    else
      rest = rest + Size(term);
    common = std::gcd(common, term.factor);
  }
  number /= common;
  rest = rest.divideExactly(common).value_or(0) +
         llvm::mod(getConstant(), number * common) / common;
  // JAX rounds up as -(-x / a), which must be the size (x + a - 1) / a.
  if (!rest.isConstant() && llvm::none_of(rest.terms, [](const Term &term) {
        return !term.atoms.empty() && term.factor > 0;
      }))
    return whole - (0 - rest).ceilDiv(number);
  // (x / a + c) / b is (x + a c) / (a b).
  if (const Term *sole = rest.terms.empty() ? nullptr : rest.terms.data();
      sole && Size(*sole) + rest.getConstant() == rest && sole->factor == 1 &&
      sole->atoms.size() == 1 && sole->atoms[0]->kind == Atom::Quotient &&
      sole->atoms[0]->rhs.isConstant()) {
    const Atom &inner = *sole->atoms[0];
    return whole + (inner.lhs + inner.rhs * rest.getConstant())
                       .floorDiv(inner.rhs * number);
  }
  return whole + makeSize({Atom::Quotient,
                           {},
                           rest,
                           number,
                           divideFloorSigned(rest.getLeast(), number),
                           divideFloorSigned(rest.getBound(), number)});
}

Size Size::ceilDiv(const Size &divisor) const {
  return (*this + divisor.max(1) - 1).floorDiv(divisor);
}

Size Size::mod(const Size &by) const {
  Size divisor = by.max(1), rest = *this - floorDiv(by) * divisor;
  if (rest.isConstant() || floorDiv(by).isConstant())
    return rest;
  // A common factor shows alignment, as that of a roll along whole vectors.
  if (int64_t common = std::gcd(getDivisor(), divisor.getDivisor());
      common > 1 && !divisor.isConstant())
    return floorDiv(common).mod(divisor.floorDiv(common)) * common;
  return makeSize(
      {Atom::Remainder, {}, *this, divisor, 0, divisor.getBound() - 1});
}

static Size choose(Atom::Kind kind, const Size &lhs, const Size &rhs) {
  bool takesLess = kind == Atom::Min;
  if (lhs.isAtMost(rhs))
    return takesLess ? lhs : rhs;
  if (rhs.isAtMost(lhs))
    return takesLess ? rhs : lhs;
  // A common factor shows alignment.
  int64_t common = std::gcd(lhs.getDivisor(), rhs.getDivisor());
  if (common > 1)
    return choose(kind, lhs.floorDiv(common), rhs.floorDiv(common)) * common;
  auto pick = [&](int64_t left, int64_t right) {
    return takesLess ? std::min(left, right) : std::max(left, right);
  };
  return makeSize({kind,
                   {},
                   std::min(lhs, rhs),
                   std::max(lhs, rhs),
                   pick(lhs.getLeast(), rhs.getLeast()),
                   pick(lhs.getBound(), rhs.getBound())});
}

Size Size::min(const Size &other) const {
  return choose(Atom::Min, *this, other);
}

Size Size::max(const Size &other) const {
  return choose(Atom::Max, *this, other);
}

Size Size::substitute(llvm::function_ref<Size(const Symbol &)> replace) const {
  auto rebuild = [&](const Atom &atom) {
    if (atom.kind == Atom::Variable)
      return replace(atom.symbol).floorDiv(atom.symbol.divisor);
    Size lhs = atom.lhs.substitute(replace), rhs = atom.rhs.substitute(replace);
    if (atom.kind == Atom::Quotient)
      return lhs.floorDiv(rhs);
    return atom.kind == Atom::Remainder ? lhs.mod(rhs)
                                        : choose(atom.kind, lhs, rhs);
  };
  Size sum;
  for (const Term &term : terms) {
    Size product = term.factor;
    for (const AtomRef &atom : term.atoms)
      product = product * rebuild(*atom);
    sum = sum + product;
  }
  return sum;
}

void Size::print(llvm::raw_ostream &os,
                 llvm::function_ref<void(const Symbol &)> printSymbol) const {
  if (terms.empty())
    os << 0;
  for (const Term &term : terms) {
    if (&term != terms.data())
      os << (term.factor < 0 ? " - " : " + ");
    else if (term.factor < 0)
      os << "0 - ";
    int64_t factor = std::abs(term.factor);
    llvm::ListSeparator times(" * ");
    for (const AtomRef &atom : term.atoms) {
      os << times;
      if (atom->kind != Atom::Variable) {
        constexpr const char *kNames[] = {"", "floordiv", "mod", "min", "max"};
        atom->lhs.print(os << kNames[atom->kind] << "(", printSymbol);
        atom->rhs.print(os << ", ", printSymbol);
        os << ")";
      } else if (factor % atom->symbol.divisor == 0) {
        factor /= atom->symbol.divisor;
        printSymbol(atom->symbol);
      } else {
        os << "floordiv(";
        printSymbol(atom->symbol);
        os << ", " << atom->symbol.divisor << ")";
      }
    }
    if (factor != 1 || term.atoms.empty())
      os << times << factor;
  }
}

std::string Size::str() const {
  std::string text;
  llvm::raw_string_ostream os(text);
  print(os, [&](const Symbol &symbol) { os << symbol.name; });
  return text;
}

bool Size::operator==(const Size &other) const {
  return llvm::equal(terms, other.terms, [](const Term &lhs, const Term &rhs) {
    return lhs.factor == rhs.factor && !precedes(lhs, rhs) &&
           !precedes(rhs, lhs);
  });
}

bool Size::operator<(const Size &other) const {
  return std::ranges::lexicographical_compare(
      terms, other.terms, [](const Term &lhs, const Term &rhs) {
        return precedes(lhs, rhs) ||
               (!precedes(rhs, lhs) && lhs.factor < rhs.factor);
      });
}

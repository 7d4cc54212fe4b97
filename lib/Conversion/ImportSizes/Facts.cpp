//===- Facts.cpp - Narrows and replaces symbols ---------------------------===//

#include "Accy/Conversion/Symbols.h"

#include <numeric>

using namespace mlir;
using namespace accy;
using llvm::divideCeilSigned;
using llvm::divideFloorSigned;

namespace {
/// A size as `factor * (symbol / its divisor) + rest`.
struct Line {
  int64_t factor;
  Size rest;
};
} // namespace

/// Nothing if the symbol is in a product or a quotient.
static std::optional<Line> findLine(const Size &size, const Symbol &symbol) {
  for (const Size::Term &term : size.getTerms()) {
    if (term.atoms.size() != 1 || term.atoms[0]->kind != Size::Atom::Variable ||
        term.atoms[0]->symbol != symbol)
      continue;
    Size rest = size - Size(term);
    if (!llvm::is_contained(rest.getSymbols(), symbol))
      return Line{term.factor, rest};
  }
  return std::nullopt;
}

/// The dividend and the divisor, if the size is 0 just where a division is
/// exact.
static std::optional<std::pair<Size, int64_t>> findDivision(const Size &size) {
  for (const Size::Term &term : size.getTerms()) {
    if (term.atoms.size() != 1)
      continue;
    const Size::Atom &atom = *term.atoms[0];
    bool isQuotient = atom.kind == Size::Atom::Quotient;
    if ((!isQuotient && atom.kind != Size::Atom::Remainder) ||
        !atom.rhs.isConstant())
      continue;
    Size own(Size::Term{term.atoms, 1});
    std::optional<Size> times =
        size.divideExactly(isQuotient ? atom.lhs - own * atom.rhs : own);
    if (times && times->isConstant())
      return std::pair(atom.lhs, atom.rhs.getConstant());
  }
  return std::nullopt;
}

/// If the size is 0 just where a minimum or a maximum picks one operand, this
/// gives what is not negative there.
static std::optional<Size> findExtremum(const Size &size) {
  for (const Size::Term &term : size.getTerms()) {
    if (term.atoms.size() != 1)
      continue;
    const Size::Atom &atom = *term.atoms[0];
    if (atom.kind != Size::Atom::Min && atom.kind != Size::Atom::Max)
      continue;
    Size gain = (atom.lhs - atom.rhs) * (atom.kind == Size::Atom::Max ? 1 : -1);
    if (size == Size(term) - atom.lhs * term.factor)
      return gain;
    if (size == Size(term) - atom.rhs * term.factor)
      return 0 - gain;
  }
  return std::nullopt;
}

/// For `k * floordiv(x, d) + c`, a size in x that is negative where that is.
static std::optional<Size> undoQuotient(const Size &size) {
  const Size::Term &term = size.getTerms().front();
  if (term.atoms.size() != 1 || !(size - Size(term)).isConstant())
    return std::nullopt;
  const Size::Atom &atom = *term.atoms[0];
  if (atom.kind != Size::Atom::Quotient || !atom.rhs.isConstant())
    return std::nullopt;
  Size room = divideFloorSigned(size.getConstant(), std::abs(term.factor));
  return term.factor > 0 ? atom.lhs + room * atom.rhs
                         : (room + 1) * atom.rhs - 1 - atom.lhs;
}

static LogicalResult refuse(Location loc, const Twine &message) {
  return emitError(loc, "no dynamic sizes within the bounds suit the program: ")
         << message.str();
}

Size Symbols::resolve(const Size &size) const {
  return size.substitute([&](const Symbol &symbol) {
    const Size &value = entries.at(symbol.name).value;
    const Symbol *own = value.asSymbol();
    return own && own->name == symbol.name ? value : resolve(value);
  });
}

bool Symbols::isBounded(const Size &size) const {
  return llvm::all_of(resolve(size).getSymbols(), [&](const Symbol &symbol) {
    return entries.at(symbol.name).isBounded;
  });
}

bool Symbols::holds(const Size &size) const {
  Size known = resolve(size);
  return Size(0).isAtMost(known) ||
         llvm::any_of(requirements, [&](const Requirement &each) {
           return (known - each.size).getLeast() >= 0;
         });
}

SmallVector<Symbol> Symbols::rankSymbols(const Size &size) const {
  SmallVector<Symbol> symbols = size.getSymbols();
  auto rank = [&](const Symbol &symbol) {
    const Entry &entry = entries.at(symbol.name);
    return std::pair(!entry.isNamed, entry.number);
  };
  llvm::sort(symbols, [&](const Symbol &lhs, const Symbol &rhs) {
    return rank(lhs) > rank(rhs);
  });
  return symbols;
}

Size Symbols::add(const Symbol &symbol, bool isBounded, bool isNamed) {
  size_t number = entries.size();
  entries[symbol.name] = {Size(symbol), number, isBounded, isNamed};
  return Size(symbol);
}

void Symbols::define(StringRef name, const Size &value) {
  hasReplaced |= !value.asSymbol() || value.asSymbol()->name != name;
  entries[name].value = value;
  hasChanged = true;
}

/// Makes its typical value one that it can have, and positive if possible.
static bool mendTypical(Symbol &symbol) {
  int64_t step = symbol.divisor, low = divideCeilSigned(symbol.least, step),
          high = divideFloorSigned(symbol.bound, step);
  if (low > high)
    return false;
  symbol.typical = step * std::clamp(divideFloorSigned(symbol.typical, step),
                                     std::clamp<int64_t>(1, low, high), high);
  return true;
}

bool Symbols::narrow(Symbol symbol) {
  if (!mendTypical(symbol))
    return false;
  define(symbol.name, Size(symbol));
  return true;
}

/// Replaces `old` so that the size is `divisor` times a new symbol.
bool Symbols::introduce(const std::string &name, const Size &size,
                        int64_t divisor, const Symbol &old, bool isNamed) {
  std::optional<Line> line = findLine(size, old);
  int64_t step = line ? std::abs(line->factor) : 0;
  if (!line || line->rest.getDivisor() % step != 0 || (step > 1 && divisor > 1))
    return false;
  auto limit = [](int64_t value) {
    return std::clamp(value, -kMaxElements, kMaxElements);
  };
  Symbol fresh{name, limit(divideFloorSigned(size.getBound(), divisor)),
               limit(divideCeilSigned(size.getLeast(), divisor)), step,
               divideFloorSigned(size.getTypical(), divisor)};
  if (!mendTypical(fresh))
    return false;
  Size value = add(fresh, isBounded(size), isNamed) * divisor - line->rest;
  define(old.name, value.floorDiv(step) * (line->factor / step * old.divisor));
  return true;
}

bool Symbols::eliminate(const Size &zero) {
  for (const Symbol &symbol : rankSymbols(zero)) {
    std::optional<Line> line = findLine(zero, symbol);
    std::optional<Size> value =
        line ? (line->rest * -symbol.divisor).divideExactly(line->factor)
             : std::nullopt;
    // What was known of it is learned again, of its value.
    if (value) {
      define(symbol.name, *value);
      return true;
    }
  }
  return false;
}

bool Symbols::name(StringRef name, const Size &size) {
  auto isLetter = [](char c) { return llvm::isAlnum(c) || c == '_'; };
  if (name.empty() || entries.contains(name) || !llvm::all_of(name, isLetter))
    return false;
  Size known = resolve(size);
  SmallVector<Symbol> symbols = rankSymbols(known);
  // With two that lack a name, another round will know which is meant.
  auto lacksName = [&](const Symbol &symbol) {
    return !entries.at(symbol.name).isNamed;
  };
  return llvm::count_if(symbols, lacksName) == 1 &&
         introduce(name.str(), known, 1, symbols.front(), /*isNamed=*/true);
}

LogicalResult Symbols::require(Location loc, const Size &given,
                               const Twine &message) {
  Size size = resolve(given);
  if (Size(0).isAtMost(size))
    return success();
  if (size.getBound() < 0)
    return refuse(loc, message);
  if (std::optional<Size> plain = undoQuotient(size))
    return require(loc, *plain, message);
  for (Symbol symbol : rankSymbols(size)) {
    std::optional<Line> line = findLine(size, symbol);
    if (!line)
      continue;
    Entry &entry = entries[symbol.name];
    bool isAll = line->rest.isConstant();
    // Symbols that narrowed each other might do so a step at a time.
    if (!isAll && (entry.isBounded || line->factor > 0 ||
                   line->rest.getBound() >= kMaxElements / 2))
      continue;
    int64_t room = std::clamp(
        divideFloorSigned(line->rest.getBound(), std::abs(line->factor)),
        -kMaxElements / symbol.divisor, kMaxElements / symbol.divisor);
    if (line->factor > 0) {
      symbol.least = -room * symbol.divisor;
    } else {
      symbol.bound = room * symbol.divisor;
      if (!std::exchange(entry.isBounded, true))
        symbol.typical = symbol.bound;
    }
    if (!narrow(symbol))
      return refuse(loc, message);
    return isAll ? success() : require(loc, size, message);
  }
  for (const Requirement &each : requirements)
    if (each.size == size || (each.size + size == 0 && eliminate(size)))
      return success();
  if (!makeTypical(size))
    return emitError(loc, "found no typical sizes that suit the program; give "
                          "them with :typical= in --bound: ")
           << message.str();
  requirements.push_back({size, message.str()});
  if (!llvm::is_contained(everRequired, size))
    everRequired.push_back(size);
  return success();
}

LogicalResult Symbols::requireMultiple(Location loc, Size size, int64_t divisor,
                                       const Twine &message) {
  size = resolve(size);
  int64_t common = std::gcd(size.getDivisor(), divisor);
  if (common == divisor)
    return success();
  size = size.floorDiv(common);
  divisor /= common;
  for (Symbol symbol : rankSymbols(size)) {
    if (std::optional<Line> line = findLine(size, symbol);
        line && line->rest.getDivisor() % divisor == 0 &&
        std::gcd(line->factor, divisor) == 1)
      return llvm::MulOverflow(symbol.divisor, divisor, symbol.divisor) ||
                     symbol.divisor > symbol.bound || !narrow(symbol)
                 ? refuse(loc, message)
                 : success();
    std::string name = symbol.name + "_part";
    while (entries.contains(name))
      name += "_";
    if (introduce(name, size, divisor, symbol, /*isNamed=*/false))
      return success();
  }
  return require(loc, 0 - size.mod(divisor), message);
}

LogicalResult Symbols::equate(Location loc, const Size &lhs, const Size &rhs,
                              const Twine &message) {
  Size difference = resolve(lhs - rhs);
  if (difference.getLeast() > 0 || difference.getBound() < 0)
    return refuse(loc, message);
  if (auto division = findDivision(difference))
    return requireMultiple(loc, division->first, division->second, message);
  if (eliminate(difference))
    return success();
  // TOSA's operands are broadcast to the greater of their sizes.
  if (std::optional<Size> margin = findExtremum(difference))
    return require(loc, *margin, message);
  return failure(failed(require(loc, difference, message)) ||
                 failed(require(loc, 0 - difference, message)));
}

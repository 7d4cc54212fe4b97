//===- Typicals.cpp - Finds typical sizes that meet the requirements ------===//

#include "Accy/Conversion/Symbols.h"

using namespace mlir;
using namespace accy;

using Moved = SmallVector<Symbol>;

/// A requirement with a remainder holds again within a few steps.
static constexpr int64_t kNearSteps = 64;

static int64_t evaluate(const Size &size, ArrayRef<Symbol> moved) {
  auto getValue = [&](const Symbol &symbol) {
    for (const Symbol &other : moved)
      if (other.name == symbol.name)
        return Size(other.typical);
    return Size(symbol.typical);
  };
  return size.substitute(getValue).getConstant();
}

/// The steps of its divisor that are left to it. It stays positive.
static int64_t countSteps(const Symbol &symbol, bool rises) {
  int64_t room = rises ? symbol.bound - symbol.typical
                       : symbol.typical - std::max<int64_t>(symbol.least, 1);
  return std::max<int64_t>(room, 0) / symbol.divisor;
}

/// Moves the symbols together, each at a pace that suits its room, and no
/// further than is needed.
std::optional<Moved> Symbols::moveTypicals(const Size &size,
                                           ArrayRef<Symbol> symbols,
                                           bool rises) const {
  int64_t steps = 0;
  for (const Symbol &symbol : symbols)
    steps = std::max(steps, countSteps(symbol, rises));
  auto move = [&](int64_t step) {
    Moved moved(symbols);
    for (Symbol &symbol : moved)
      symbol.typical += (rises ? symbol.divisor : -symbol.divisor) *
                        static_cast<int64_t>(static_cast<__int128>(step) *
                                             countSteps(symbol, rises) / steps);
    return moved;
  };
  auto suits = [&](const Moved &moved) {
    return evaluate(size, moved) >= 0 &&
           llvm::all_of(everRequired, [&](const Size &each) {
             Size other = resolve(each);
             return evaluate(other, moved) >= 0 || other.getTypical() < 0;
           });
  };
  int64_t tooFew = std::min(steps, kNearSteps), enough = steps;
  for (int64_t step = 1; step <= tooFew; ++step)
    if (Moved moved = move(step); suits(moved))
      return moved;
  if (tooFew == steps)
    return std::nullopt;
  while (enough - tooFew > 1) {
    int64_t middle = (tooFew + enough) / 2;
    (evaluate(size, move(middle)) >= 0 ? enough : tooFew) = middle;
  }
  Moved moved = move(enough);
  return suits(moved) ? std::optional(moved) : std::nullopt;
}

bool Symbols::makeTypical(const Size &given) {
  Size size = resolve(given);
  if (size.getTypical() >= 0)
    return true;
  Moved symbols = rankSymbols(size), helpful;
  std::optional<Moved> moved;
  for (const Symbol &symbol : symbols) {
    Symbol lowest = symbol;
    lowest.typical -= countSteps(symbol, false) * symbol.divisor;
    if (evaluate(size, lowest) > size.getTypical())
      helpful.push_back(symbol);
    // One symbol is enough, unless that leaves nothing of it.
    if (!moved)
      moved = moveTypicals(size, symbol, /*rises=*/false);
    if (moved && moved->front() == lowest && symbols.size() > 1)
      moved.reset();
  }
  if (!moved)
    moved = moveTypicals(size, helpful, /*rises=*/false);
  for (bool rises : {false, true})
    for (const Symbol &symbol : symbols)
      if (!moved)
        moved = moveTypicals(size, symbol, rises);
  for (const Symbol &symbol : moved.value_or(Moved()))
    define(symbol.name, Size(symbol));
  return moved.has_value();
}

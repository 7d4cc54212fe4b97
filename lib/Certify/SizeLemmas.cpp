//===- SizeLemmas.cpp - Goals that follow from sizes and clamps alone -----===//

#include "SizeLemmas.h"

#include "Cases.h"

using namespace accy;
using namespace accy::certify;

static constexpr int64_t kMostSteps = 60'000, kMostStepsOfSizes = 20'000;
/// What one step of peeling counts as, and one comparison of polynomials.
static constexpr int64_t kPeelingSteps = 40, kPolynomialSteps = 200;
/// Goals get longer as well as shorter, so this also ends the recursion.
static constexpr size_t kMostTried = 200;
static constexpr int kMostRaises = 16;
/// The depth of a term such as a thread's row or column.
static constexpr unsigned kMostShallow = 2;

/// Nothing unless sizes alone decide the atom.
const std::optional<Size> &SizeLemmas::getSize(AtomId id) {
  auto [entry, isNew] = sizesOfAtoms.try_emplace(id);
  std::optional<Size> &size = entry->second;
  if (!isNew)
    return size;
  if (auto found = model.sizeVariables.find(id);
      found != model.sizeVariables.end())
    return size = found->second;
  const Atom &atom = terms[id];
  if (!atom.isDivision() && atom.kind != Atom::Min && atom.kind != Atom::Max)
    return size;
  std::optional<Size> lhs = getSize(atom.operands[0]),
                      rhs = getSize(atom.operands[1]);
  if (lhs && rhs)
    size = atom.kind == Atom::Quotient    ? lhs->floorDiv(*rhs)
           : atom.kind == Atom::Remainder ? lhs->mod(*rhs)
           : atom.kind == Atom::Min       ? lhs->min(*rhs)
                                          : lhs->max(*rhs);
  return size;
}

std::optional<Size> SizeLemmas::getSize(const Term &term) {
  // A size saturates, where a term does not.
  Integer magnitude = abs(term.constant);
  for (const auto &[atom, factor] : term.addends)
    magnitude += abs(factor) * std::max(abs(terms[atom].range.low),
                                        abs(terms[atom].range.high));
  if (magnitude >= Integer(kMaxSymbol))
    return std::nullopt;
  Size sum = static_cast<int64_t>(term.constant);
  for (const auto &[atom, factor] : term.addends) {
    const std::optional<Size> &size = getSize(atom);
    if (!size)
      return std::nullopt;
    sum = sum + *size * static_cast<int64_t>(factor);
  }
  return sum;
}

static Size raise(const Size &size,
                  const std::map<std::string, Symbol> &raised) {
  return size.substitute([&](const Symbol &symbol) {
    auto found = raised.find(symbol.name);
    return Size(found == raised.end() ? symbol : found->second);
  });
}

/// Where (a - 1) c is positive, a is at least 2.
static void raiseSymbols(const Size &fact,
                         std::map<std::string, Symbol> &raised) {
  for (const Symbol &declared : fact.getSymbols()) {
    Symbol symbol = raised.try_emplace(declared.name, declared).first->second;
    symbol.least =
        llvm::divideCeilSigned(symbol.least, symbol.divisor) * symbol.divisor;
    auto atLeast = [&](const Symbol &each) {
      return each.name == symbol.name ? Size(symbol.least) : Size(each);
    };
    for (int round = 0;
         round < kMostRaises && symbol.least + symbol.divisor <= symbol.bound &&
         raise(fact, raised).substitute(atLeast).getBound() < 0;
         ++round)
      symbol.least += symbol.divisor;
    raised[symbol.name] = symbol;
  }
}

SizeLemmas::Context &SizeLemmas::getContext(ArrayRef<Term> guards) {
  Constraints facts;
  for (const Term &guard : guards) {
    Term fact = guard.constant;
    for (const auto &[atom, factor] : guard.addends) {
      Term addend = Term::of(atom) * factor;
      fact = fact + (getSize(atom) ? addend : terms.getRange(addend).high);
    }
    addConstraint(terms, facts, fact);
  }
  auto [entry, isNew] = contexts.try_emplace(facts);
  Context &context = entry->second;
  if (!isNew)
    return context;
  context.facts = facts;
  for (const Term &fact : facts)
    if (std::optional<Size> size = getSize(fact)) {
      context.sizes.push_back(*size);
      raiseSymbols(*size, context.raised);
    }
  for (Size &size : context.sizes)
    size = raise(size, context.raised);
  return context;
}

bool SizeLemmas::proveOfSizes(Attempt &attempt, const Term &goal,
                              const Size &size) {
  Context &context = attempt.context;
  auto [entry, isNew] = context.known.try_emplace(goal);
  if (!isNew)
    return entry->second;
  Size own = raise(size, context.raised);
  auto isUnder = [&](const Size &fact) {
    return attempt.budget.spend(kPolynomialSteps) && fact.isAtMost(own);
  };
  return entry->second =
             isUnder(0) || llvm::any_of(context.sizes, isUnder) ||
             attempt.budget.lend(kMostStepsOfSizes, [&](Budget &loan) {
               return follows(terms, loan, context.facts, goal);
             });
}

/// The deepest of those that sizes do not decide, if there is any.
Addend SizeLemmas::findOuter(const Term &term) {
  return *std::ranges::max_element(term.addends, {}, [&](const Addend &addend) {
    return std::pair(!getSize(addend.atom), terms[addend.atom].depth);
  });
}

/// For a goal that `rises` with the atom, or else falls: whether it holds with
/// enough of the atom's bounds in its place.
bool SizeLemmas::replace(AtomId id, bool rises,
                         llvm::function_ref<bool(const Term &)> holdsWith) {
  const Atom &atom = terms[id];
  ArrayRef<Term> operands = atom.operands;
  bool holds = false;
  if (atom.kind == (rises ? Atom::Min : Atom::Max) ||
      atom.kind == Atom::Select) {
    holds = llvm::all_of(operands.take_back(2), holdsWith);
  } else if (atom.kind == Atom::Min || atom.kind == Atom::Max) {
    // A size is the likelier bound, and the quicker one.
    bool swaps = !getSize(operands[0]);
    holds = holdsWith(operands[swaps]) || holdsWith(operands[!swaps]);
  } else if (atom.kind == Atom::Quotient) {
    Addend inner = findOuter(operands[0]);
    holds = replace(
        inner.atom, rises == (inner.factor > 0), [&](const Term &value) {
          return holdsWith(terms.divide(
              operands[0] + (value - Term::of(inner.atom)) * inner.factor,
              operands[1].constant));
        });
  }
  return holds || holdsWith(rises ? atom.range.low : atom.range.high);
}

/// A remainder as two digits, if a guard speaks of the higher one.
static std::optional<Term> findDigits(Terms &terms, const Atom &remainder,
                                      ArrayRef<Term> guards) {
  const Term &dividend = remainder.operands[0];
  const Integer &divisor = remainder.operands[1].constant;
  for (const Term &guard : guards)
    for (const Addend &addend : guard.addends) {
      if (terms[addend.atom].kind != Atom::Remainder)
        continue;
      Integer base = terms[addend.atom].operands[1].constant;
      if (base >= divisor || divisor % base != 0)
        continue;
      Integer unit = divisor / base;
      Term digit = terms.modulo(terms.divide(dividend, unit), base);
      if (digit == Term::of(addend.atom))
        return digit * unit + terms.modulo(dividend, unit);
    }
  return std::nullopt;
}

bool SizeLemmas::peel(Attempt &attempt, const Term &goal, const Addend &outer) {
  const auto &[id, factor] = outer;
  const Atom &atom = terms[id];
  Term rest = goal - Term::of(id) * factor;
  auto holdsBy = [&](const Term &guard) {
    Integer own = guard.getFactor(id);
    return own * factor > 0 && factor % own == 0 &&
           peel(attempt, goal - guard * (factor / own));
  };
  // A guard knows more of a remainder than its range does.
  if (atom.kind == Atom::Remainder) {
    std::optional<Term> digits = findDigits(terms, atom, attempt.guards);
    if ((digits && peel(attempt, rest + *digits * factor)) ||
        llvm::any_of(attempt.guards, [&](const Term &guard) {
          return guard.addends.size() == 1 && holdsBy(guard);
        }))
      return true;
  }
  if (replace(id, factor > 0, [&](const Term &value) {
        return peel(attempt, rest + value * factor);
      }))
    return true;
  if (llvm::any_of(attempt.guards, holdsBy))
    return true;
  if (atom.kind != Atom::Quotient)
    return false;
  // The goal is whole, so it is enough that it is more than -1.
  const Integer &divisor = atom.operands[1].constant;
  Term dividend = atom.operands[0] - (factor > 0 ? divisor - 1 : Integer(0));
  return peel(attempt, rest * divisor + dividend * factor + (divisor - 1));
}

bool SizeLemmas::peel(Attempt &attempt, const Term &goal) {
  if (Bounds range = terms.getRange(goal); range.low >= 0 || range.high < 0)
    return range.low >= 0;
  if (Integer stride = goal.getStride(); stride > 1)
    return peel(attempt, terms.divide(goal, stride));
  auto [entry, isNew] = attempt.tried.try_emplace(goal);
  if (!isNew || attempt.tried.size() > kMostTried ||
      !attempt.budget.spend(kPeelingSteps))
    return entry->second;
  if (followsQuickly(terms, attempt.guards, goal))
    return entry->second = true;
  if (std::optional<Size> size = getSize(goal))
    return entry->second = proveOfSizes(attempt, goal, *size);
  return entry->second = peel(attempt, goal, findOuter(goal));
}

bool SizeLemmas::prove(Budget &budget, ArrayRef<Term> guards,
                       const Term &goal) {
  if (model.sizeVariables.empty())
    return false;
  auto peels = [&](const Term &part) {
    return budget.lend(kMostSteps, [&](Budget &loan) {
      Attempt attempt{loan, guards, getContext(guards)};
      return peel(attempt, part);
    });
  };
  // A copy's goal is mostly a multiple of its guard, but for the thread's part.
  // Taking the loop's clamps apart first would cost each copy as much again.
  auto cancels = [&](const Term &guard) {
    const auto &[id, factor] = findOuter(goal);
    Integer own = guard.getFactor(id);
    if (own * factor <= 0 || factor % own != 0)
      return false;
    Term rest = goal - guard * (factor / own);
    return terms.getDepth(rest) <= kMostShallow && peels(rest);
  };
  if ((terms.getDepth(goal) > kMostShallow && llvm::any_of(guards, cancels)) ||
      peels(goal))
    return true;
  // An offset into s rows of n elements has a row below s and a column below n.
  auto getLeast = [&](const Addend &addend) {
    return terms.getRange(Term::of(addend.atom) * addend.factor).low;
  };
  if (goal.isConstant())
    return false;
  Integer pitch =
      abs(std::ranges::min_element(goal.addends, {}, getLeast)->factor);
  Term rows = -pitch;
  for (const auto &[atom, factor] : goal.addends)
    if (factor % pitch == 0)
      rows.add(Term::of(atom), factor);
  return pitch > 1 && peels(rows) &&
         (peels(goal - rows) || follows(terms, budget, guards, goal - rows));
}

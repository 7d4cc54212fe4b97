//===- Cases.cpp - Splits a domain until its terms are linear -------------===//

#include "Cases.h"

#include "llvm/ADT/STLExtras.h"

using namespace accy::certify;

namespace {

/// Old variables, as terms of new ones.
using Renaming = SmallVector<std::pair<AtomId, Term>, 2>;

/// A depth-first walk. Each method returns whether to go on.
class Splitter {
public:
  using Visitor = llvm::function_ref<bool(const Case &)>;

  Splitter(Terms &terms, Budget &budget, bool prunes, Visitor visit)
      : terms(terms), budget(budget), prunes(prunes), visit(visit) {}

  bool explore(const Case &current);
  /// During a visit, the original variables at the case's least point.
  Substitution getPoint();

private:
  bool isLinear(const Term &term) const { return terms.getDepth(term) == 0; }
  bool rename(const Case &current, const Renaming &shortcut,
              const Renaming &renaming);
  bool cut(const Case &current, AtomId variable, ArrayRef<Integer> starts);
  bool halve(const Case &current, ArrayRef<Term> operands);
  bool decide(const Case &current, const Term &inequality);
  bool isDiagonal(const Term &inequality) const;
  bool assume(const Case &current, AtomId atom, const Term &value,
              const Term &condition);
  bool remove(const Case &current, AtomId id);
  std::optional<bool> splitDigits(const Case &current, const Atom &division);
  std::optional<bool> join(const Case &current, ArrayRef<Term> roots,
                           ArrayRef<AtomId> atoms);

  Terms &terms;
  Budget &budget;
  bool prunes;
  Visitor visit;
  SmallVector<const Renaming *> trail;
};

} // namespace

/// Keeps the walk's recursion well inside a thread's stack.
static constexpr size_t kDeepestSplit = 200;

/// `shortcut` has the effect of `renaming` on the terms of this case.
bool Splitter::rename(const Case &current, const Renaming &shortcut,
                      const Renaming &renaming) {
  Substitution substitution(shortcut.begin(), shortcut.end());
  Case next;
  for (AtomId variable : current.variables)
    if (!substitution.contains(variable))
      next.variables.push_back(variable);
  for (const auto &[variable, image] : shortcut)
    for (const Addend &addend : image.addends)
      next.variables.push_back(addend.atom);
  for (const Term &constraint : current.constraints)
    addConstraint(terms, next.constraints,
                  terms.substitute(constraint, substitution));
  next.value = terms.substitute(current.value, substitution);

  trail.push_back(&renaming);
  bool goOn = trail.size() <= kDeepestSplit && explore(next);
  trail.pop_back();
  return goOn;
}

/// `starts` is sorted, and each inside the variable's range begins a part.
bool Splitter::cut(const Case &current, AtomId variable,
                   ArrayRef<Integer> starts) {
  const Bounds &range = terms[variable].range;
  Integer low = range.low;
  auto explorePart = [&](const Integer &end) {
    Renaming part{{variable, terms.addVariable({low, end - 1})}};
    low = end;
    return rename(current, part, part);
  };
  for (const Integer &start : starts)
    if (start > low && start <= range.high && !explorePart(start))
      return false;
  return explorePart(range.high + 1);
}

/// The addend that moves its term the farthest.
static const Addend &getWidest(const Terms &terms, ArrayRef<Term> operands) {
  const Addend *widest = nullptr;
  Integer most(0);
  for (const Term &operand : operands) {
    for (const Addend &addend : operand.addends) {
      Integer width =
          abs(addend.factor) * (terms[addend.atom].range.count() - 1);
      if (width > most) {
        most = width;
        widest = &addend;
      }
    }
  }
  return *widest;
}

bool Splitter::halve(const Case &current, ArrayRef<Term> operands) {
  AtomId variable = getWidest(terms, operands).atom;
  const Bounds &range = terms[variable].range;
  return cut(current, variable, range.low + range.count() / 2);
}

/// Cuts one variable where `inequality >= 0` starts and ends being in doubt.
bool Splitter::decide(const Case &current, const Term &inequality) {
  Term rising = getWidest(terms, inequality).factor > 0 ? inequality
                                                        : Term(-1) - inequality;
  const auto &[variable, factor] = getWidest(terms, rising);
  Bounds rest = terms.getRange(rising - Term::of(variable) * factor);
  const Bounds &range = terms[variable].range;
  Integer doubtful = ceilDiv(-rest.high, factor),
          certain = ceilDiv(-rest.low, factor);
  auto isInside = [&](const Integer &start) {
    return start > range.low && start <= range.high;
  };
  if (isInside(doubtful) || isInside(certain))
    return cut(current, variable, {doubtful, certain});
  return halve(current, inequality);
}

/// Whether it takes many cuts to decide, as `row <= column` does.
bool Splitter::isDiagonal(const Term &inequality) const {
  constexpr int64_t kFewCuts = 8;
  const auto &[variable, factor] = getWidest(terms, inequality);
  return terms.getRange(inequality - Term::of(variable) * factor).count() >
         abs(factor) * kFewCuts;
}

/// The part of a case where `condition >= 0`, so that `atom` is `value`.
bool Splitter::assume(const Case &current, AtomId atom, const Term &value,
                      const Term &condition) {
  Case part = current;
  part.constraints.push_back(condition);
  return rename(part, {{atom, value}}, {});
}

/// Takes a step toward removing an atom whose operands are linear.
bool Splitter::remove(const Case &current, AtomId id) {
  const Atom &atom = terms[id];
  ArrayRef<Term> operands = atom.operands;
  if (atom.isDivision()) {
    const Integer &divisor = operands[1].constant;
    Integer last = terms.getRange(operands[0]).high / divisor;
    return decide(current, operands[0] - (last + 1) / 2 * divisor);
  }
  auto choose = [&](const Term &test, const Term &onTrue, const Term &onFalse) {
    if (!prunes || !isDiagonal(test))
      return decide(current, test);
    return assume(current, id, onTrue, test) &&
           assume(current, id, onFalse, Term(-1) - test);
  };
  if (atom.kind == Atom::Min)
    return choose(operands[1] - operands[0], operands[0], operands[1]);
  if (atom.kind == Atom::Max)
    return choose(operands[1] - operands[0], operands[1], operands[0]);
  if (atom.kind == Atom::IsNonNegative)
    return choose(operands[0], 1, 0);
  return halve(current,
               atom.kind == Atom::Select ? operands.take_front() : operands);
}

/// Nothing, unless a variable goes round the divisor more than once.
std::optional<bool> Splitter::splitDigits(const Case &current,
                                          const Atom &division) {
  const Integer &divisor = division.operands[1].constant;
  for (const auto &[variable, factor] : division.operands[0].addends) {
    const Bounds &range = terms[variable].range;
    Integer period = divisor / gcd(abs(factor), divisor);
    Integer rounds = range.count() / period;
    if (range.count() <= period)
      continue;
    if (range.count() % period != 0)
      return cut(current, variable, range.low + rounds * period);
    Renaming digits{
        {variable, terms.addVariable({Integer(0), rounds - 1}) * period +
                       terms.addVariable({Integer(0), period - 1}) +
                       range.low}};
    return rename(current, digits, digits);
  }
  return std::nullopt;
}

/// Nothing, unless two variables are the digits of one number in every sum.
std::optional<bool> Splitter::join(const Case &current, ArrayRef<Term> roots,
                                   ArrayRef<AtomId> atoms) {
  SmallVector<const Term *> sums(llvm::make_pointer_range(roots));
  for (AtomId atom : atoms)
    llvm::append_range(sums, llvm::make_pointer_range(terms[atom].operands));
  for (const Term *sum : sums) {
    for (const Addend &low : sum->addends) {
      if (terms[low.atom].kind != Atom::Variable)
        continue;
      const Bounds &lowRange = terms[low.atom].range;
      Integer base = lowRange.count(), wanted = low.factor * base;
      for (const Addend &high : sum->addends) {
        if (high.factor != wanted || terms[high.atom].kind != Atom::Variable ||
            llvm::any_of(sums, [&](const Term *other) {
              return other->getFactor(high.atom) !=
                     other->getFactor(low.atom) * base;
            }))
          continue;
        Term both = terms.addVariable(
            terms.getRange(Term::of(low.atom) + Term::of(high.atom) * base));
        Term upper = terms.divide(both - lowRange.low, base);
        return rename(current, {{low.atom, both}, {high.atom, 0}},
                      {{low.atom, both - upper * base}, {high.atom, upper}});
      }
    }
  }
  return std::nullopt;
}

bool Splitter::explore(const Case &current) {
  // `addConstraint` keeps a constant only if it is negative.
  if (llvm::any_of(current.constraints, std::mem_fn(&Term::isConstant)))
    return true;
  Constraints roots = current.constraints;
  roots.push_back(current.value);
  SmallVector<AtomId> atoms = terms.getAtoms(roots);
  size_t size = 0;
  for (const Term &root : roots)
    size += 1 + root.addends.size();
  for (AtomId atom : atoms)
    for (const Term &operand : terms[atom].operands)
      size += 1 + operand.addends.size();
  // The case was built once and is read a few times, and so were its siblings.
  if (!budget.spend(4 * size))
    return false;

  for (const Term &constraint : current.constraints)
    if (constraint.addends.size() == 1 && isLinear(constraint))
      return decide(current, constraint);
  if (prunes && !current.constraints.empty() &&
      isRelaxationEmpty(terms, current.constraints, budget))
    return true;

  auto isDivision = [&](AtomId atom) { return terms[atom].isDivision(); };
  if (llvm::any_of(atoms, isDivision))
    if (std::optional<bool> goOn = join(current, roots, atoms))
      return *goOn;
  llvm::erase_if(atoms, [&](AtomId atom) { return terms[atom].depth != 1; });
  for (AtomId atom : llvm::make_filter_range(atoms, isDivision))
    if (std::optional<bool> goOn = splitDigits(current, terms[atom]))
      return *goOn;
  for (const Term &constraint : current.constraints)
    if (isLinear(constraint) &&
        (!prunes || atoms.empty() || !isDiagonal(constraint)))
      return decide(current, constraint);
  return atoms.empty() ? visit(current) : remove(current, atoms.front());
}

Substitution Splitter::getPoint() {
  Substitution point;
  for (const Renaming *renaming : llvm::reverse(trail))
    for (const auto &[variable, image] : *renaming)
      point[variable] = evaluate(terms, image, point);
  return point;
}

Integer accy::certify::evaluate(Terms &terms, const Term &term,
                                Substitution point) {
  for (AtomId atom : terms.getAtoms(term))
    if (terms[atom].kind == Atom::Variable)
      point.try_emplace(atom, terms[atom].range.low);
  return terms.substitute(term, point).constant;
}

bool accy::certify::forEachLinearCase(
    Terms &terms, Budget &budget, const Case &whole,
    llvm::function_ref<void(const Case &)> visit) {
  auto visitAll = [&](const Case &linear) {
    visit(linear);
    return true;
  };
  return Splitter(terms, budget, /*prunes=*/false, visitAll).explore(whole);
}

Search accy::certify::findPoint(Terms &terms, Budget &budget,
                                ArrayRef<Term> constraints) {
  Case whole;
  for (const Term &constraint : constraints)
    addConstraint(terms, whole.constraints, constraint);
  Search search{Search::OverBudget, Substitution()};
  std::optional<Splitter> splitter;
  auto stop = [&](const Case &) {
    search = {Search::Found, splitter->getPoint()};
    return false;
  };
  if (splitter.emplace(terms, budget, /*prunes=*/true, stop).explore(whole))
    search.outcome = Search::Empty;
  return search;
}

bool accy::certify::follows(Terms &terms, Budget &budget, ArrayRef<Term> facts,
                            const Term &goal) {
  constexpr int64_t kLemmaSteps = 100000;
  auto isQuick = [&](const Term &part) {
    return followsQuickly(terms, facts, part);
  };
  Constraints parts;
  addConstraint(terms, parts, goal);
  if (isQuick(goal) || llvm::all_of(parts, isQuick))
    return true;
  Constraints failure{Term(-1) - goal};
  llvm::append_range(failure, facts);
  return budget.lend(kLemmaSteps, [&](Budget &loan) {
    return findPoint(terms, loan, failure).outcome == Search::Empty;
  });
}

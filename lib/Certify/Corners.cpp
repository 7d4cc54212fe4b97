//===- Corners.cpp - A call's stores are a corner of those at the bounds --===//

#include "Corners.h"

#include "Cases.h"

using namespace accy::certify;

namespace {
class Widener {
public:
  Widener(KernelModel &model, Budget &budget)
      : model(model), terms(model.terms), budget(budget) {
    for (AtomId variable : llvm::make_first_range(model.sizeVariables))
      bounds[variable] = terms[variable].range.high;
  }
  Term atBounds(const Term &term) { return terms.substitute(term, bounds); }
  std::optional<Store> widen(const Store &store);

private:
  bool implies(ArrayRef<Term> facts, ArrayRef<Term> goals);

  KernelModel &model;
  Terms &terms;
  Budget &budget;
  Substitution bounds;
};
} // namespace

bool Widener::implies(ArrayRef<Term> facts, ArrayRef<Term> goals) {
  return llvm::all_of(goals, [&](const Term &goal) {
    return llvm::is_contained(facts, goal) ||
           follows(terms, budget, facts, goal);
  });
}

std::optional<Store> Widener::widen(const Store &store) {
  Scope &scope = model.scopes.emplace_back(Scope{store.scope->counters, {}});
  for (const Term &guard : store.scope->guards)
    if (!llvm::is_contained(model.sizeFacts, guard))
      addConstraint(terms, scope.guards, atBounds(guard));

  Store wide{&scope, 0, store.span};
  Constraints inCorner = model.sizeFacts, asAtBounds = scope.guards;
  inCorner.append(scope.guards);
  Integer stride(1);
  for (const auto &[value, size] : store.coordinates) {
    Term own = atBounds(value);
    Integer bound = atBounds(size).constant;
    Term last = own + (stride == 1 ? store.span - 1 : 0);
    // Or else two corners could have one offset at the bounds.
    if (!implies(model.sizeFacts, Term(bound) - size) ||
        !implies(scope.guards, {own, Term(bound - 1) - last}))
      return std::nullopt;
    addConstraint(terms, inCorner, size - own - 1);
    asAtBounds.append({value - own, own - value});
    wide.offset.add(own, stride);
    stride *= bound;
  }
  if (!terms.hasOnlyCounters(scope.guards) ||
      !terms.hasOnlyCounters(wide.offset) ||
      !implies(store.scope->guards, asAtBounds) ||
      !implies(inCorner, store.scope->guards))
    return std::nullopt;
  return wide;
}

std::optional<Argument> accy::certify::widenToBounds(KernelModel &model,
                                                     const Argument &argument,
                                                     Budget &budget) {
  if (argument.stores.empty())
    return std::nullopt;
  auto getSizes = [](const Store &store) {
    return llvm::map_to_vector(store.coordinates,
                               std::mem_fn(&Coordinate::size));
  };
  Widener widener(model, budget);
  auto sizes = getSizes(argument.stores.front());
  Argument wide;
  wide.size = Integer(1);
  for (const Term &size : sizes)
    *wide.size *= widener.atBounds(size).constant;
  for (const Store &store : argument.stores) {
    std::optional<Store> widened = !sizes.empty() && getSizes(store) == sizes
                                       ? widener.widen(store)
                                       : std::nullopt;
    if (!widened)
      return std::nullopt;
    wide.stores.push_back(std::move(*widened));
  }
  return wide;
}

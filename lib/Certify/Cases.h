//===- Cases.h - Splits a domain until its terms are linear ---------------===//
//
// Every step replaces variables by new ones, one to one, so that the cases
// together hold each point of the domain exactly once:
//
//   cut    a range falls into parts, where a guard or a clamp changes;
//   digits `v` becomes `8 * high + low`, which removes `v / 8` and `v % 8`;
//   join   `u + 128 * v` becomes one variable, if they are only used that way.
//
// A ragged edge costs a few cuts whatever the grid's size. An XOR is cut until
// its operands are constants, which enumerates the threads and nothing else.
// A search leaves a diagonal, which would take many cuts, to the simplex
// method.
//
//===----------------------------------------------------------------------===//

#ifndef ACCY_CERTIFY_CASES_H
#define ACCY_CERTIFY_CASES_H

#include "Inequalities.h"

namespace accy::certify {

/// The values of `variables` that meet `constraints`, and a term over them.
struct Case {
  SmallVector<AtomId> variables;
  Constraints constraints;
  Term value;
};

/// Visits cases with no constraints and a value that is linear in their
/// variables. False if the budget ran out first.
bool forEachLinearCase(Terms &terms, Budget &budget, const Case &whole,
                       llvm::function_ref<void(const Case &)> visit);

struct Search {
  enum Outcome : uint8_t { Empty, Found, OverBudget };

  Outcome outcome;
  /// If found, a constant for each variable of the constraints.
  Substitution point;
};

/// Looks for integers that meet the constraints. The first guides the search.
Search findPoint(Terms &terms, Budget &budget, ArrayRef<Term> constraints);

/// Whether a short search proves `goal >= 0` wherever the facts hold.
bool follows(Terms &terms, Budget &budget, ArrayRef<Term> facts,
             const Term &goal);

/// Variables that `point` leaves open take their least values.
Integer evaluate(Terms &terms, const Term &term, Substitution point);

} // namespace accy::certify

#endif // ACCY_CERTIFY_CASES_H

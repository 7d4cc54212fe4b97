//===- SizeLemmas.h - Goals that follow from sizes and clamps alone -------===//
//
// An index that a symbolic kernel computes is mostly clamped to a size, several
// times over. A search would split each clamp into cases, and all that stands
// under it. Here the clamps are peeled off one by one instead:
//
//   s - 1 - min(x, s - 1) >= 0    if  s - 1 - x >= 0  or  0 >= 0,
//
// until only sizes are left. Those are polynomials, which need no search
// either.
//
//===----------------------------------------------------------------------===//

#ifndef ACCY_CERTIFY_SIZELEMMAS_H
#define ACCY_CERTIFY_SIZELEMMAS_H

#include "KernelModel.h"

namespace accy::certify {

class SizeLemmas {
public:
  explicit SizeLemmas(KernelModel &model) : model(model), terms(model.terms) {}

  /// Whether `goal >= 0` is shown wherever the guards hold. In a kernel without
  /// sizes, nothing is.
  bool prove(Budget &budget, ArrayRef<Term> guards, const Term &goal);

private:
  /// What some guards say of the sizes alone, and what follows from that.
  struct Context {
    Constraints facts;
    std::vector<Size> sizes;
    /// The symbols that those keep above their least values.
    std::map<std::string, Symbol> raised;
    std::map<Term, bool> known;
  };
  struct Attempt {
    Budget &budget;
    ArrayRef<Term> guards;
    Context &context;
    std::map<Term, bool> tried = {};
  };

  const std::optional<Size> &getSize(AtomId atom);
  std::optional<Size> getSize(const Term &term);
  Context &getContext(ArrayRef<Term> guards);
  bool proveOfSizes(Attempt &attempt, const Term &goal, const Size &size);
  Addend findOuter(const Term &term);
  bool replace(AtomId id, bool rises,
               llvm::function_ref<bool(const Term &)> holdsWith);
  bool peel(Attempt &attempt, const Term &goal);
  bool peel(Attempt &attempt, const Term &goal, const Addend &outer);

  KernelModel &model;
  Terms &terms;
  std::map<AtomId, std::optional<Size>> sizesOfAtoms;
  std::map<Constraints, Context> contexts;
};

} // namespace accy::certify

#endif // ACCY_CERTIFY_SIZELEMMAS_H

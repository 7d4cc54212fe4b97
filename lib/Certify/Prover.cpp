//===- Prover.cpp - The three verdicts on a kernel ------------------------===//

#include "Prover.h"

#include "Boxes.h"
#include "Cases.h"
#include "Corners.h"
#include "SizeLemmas.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace accy;
using namespace accy::certify;
using llvm::formatv;

namespace {
class Prover {
public:
  Prover(gpu::GPUFuncOp kernel, int64_t steps)
      : kernel(kernel), steps(steps), budget(steps), terms(model.terms) {}

  Certificate run(ArrayRef<Size> requirements);

private:
  std::string describeThread(const Substitution &point);
  std::string describeBudget() const;
  StringRef findDoubt(ArrayRef<Term> constraints) const;
  bool isEmptyByRanges(ArrayRef<Term> constraints);
  bool followsAlone(ArrayRef<Term> guards, const Term &goal);
  Verdict proveClaim(const Claim &claim, const Term &goal);
  using Goals = std::vector<std::pair<const Claim *, Term>>;
  void dropCommonGoals(Goals &goals);
  Verdict proveClaims();
  bool dependsOnData(const Store &store) const;
  bool collectBoxes(ArrayRef<Store> stores, std::vector<Box> &boxes);
  std::string describeWriter(ArrayRef<Store> stores, int64_t offset);
  std::pair<Verdict, Verdict> proveWrites(unsigned number);

  gpu::GPUFuncOp kernel;
  int64_t steps;
  Budget budget;
  KernelModel model;
  Terms &terms;
  SizeLemmas lemmas{model};
};
} // namespace

static void keepWorse(Verdict &verdict, Verdict other) {
  if (other.kind > verdict.kind)
    verdict = std::move(other);
}

std::string Prover::describeThread(const Substitution &point) {
  auto describe = [&](const std::array<Term, 3> &axes) -> std::string {
    auto at = [&](int axis) { return evaluate(terms, axes[axis], point); };
    if (axes[1].isConstant() && axes[2].isConstant())
      return formatv("{0}", at(0));
    return formatv("({0}, {1}, {2})", at(0), at(1), at(2));
  };
  return "block " + describe(model.block) + ", thread " +
         describe(model.thread);
}

std::string Prover::describeBudget() const {
  return formatv("it takes more than the budget of {0} steps", steps);
}

//===----------------------------------------------------------------------===//
// In bounds
//===----------------------------------------------------------------------===//

/// What keeps a point of the model from being surely one of some real run.
StringRef Prover::findDoubt(ArrayRef<Term> constraints) const {
  SmallVector<AtomId> atoms = terms.getAtoms(constraints);
  auto count = [&](Origin origin) {
    return llvm::count_if(
        atoms, [&](AtomId atom) { return terms[atom].origin == origin; });
  };
  if (count(Origin::Opaque) > 0 || count(Origin::Load) > 1)
    return "a value that no clamp or guard is known to confine";
  return count(Origin::Address) > 0 ? "where its buffer lies" : "";
}

/// Each clamp within a clamp doubles the cases, and a loop's bounds may have a
/// dozen. Mostly the range of the outer ones is all that a claim needs.
bool Prover::isEmptyByRanges(ArrayRef<Term> constraints) {
  constexpr int64_t kMostSteps = 20000;
  auto isChoice = [&](AtomId atom) {
    return llvm::is_contained({Atom::Min, Atom::Max, Atom::Select},
                              terms[atom].kind);
  };
  auto choices = llvm::filter_to_vector(terms.getAtoms(constraints), isChoice);
  if (choices.empty())
    return false;
  Substitution ranges;
  for (AtomId atom : choices)
    ranges[atom] = terms.addVariable(terms[atom].range, Origin::Opaque);
  auto relaxed = llvm::map_to_vector(constraints, [&](const Term &constraint) {
    return terms.substitute(constraint, ranges);
  });
  return budget.lend(kMostSteps, [&](Budget &loan) {
    return findPoint(terms, loan, relaxed).outcome == Search::Empty;
  });
}

/// An offset in shared memory needs only the guards on its own variables. The
/// others, on the trips of a dynamic loop, would multiply its cases.
bool Prover::followsAlone(ArrayRef<Term> guards, const Term &goal) {
  auto getVariables = [&](const Term &term) {
    return llvm::filter_to_vector(terms.getAtoms(term), [&](AtomId atom) {
      return terms[atom].kind == Atom::Variable;
    });
  };
  auto own = getVariables(goal);
  auto isOwn = [&](AtomId atom) { return llvm::is_contained(own, atom); };
  auto isSize = [&](AtomId atom) { return model.sizeVariables.contains(atom); };
  if (model.sizeVariables.empty() || own.size() > 3 ||
      llvm::any_of(own, isSize))
    return false;
  auto related = llvm::filter_to_vector(guards, [&](const Term &guard) {
    return llvm::all_of(getVariables(guard), isOwn);
  });
  return follows(terms, budget, related, goal);
}

/// `goal >= 0` is one side of the claim.
Verdict Prover::proveClaim(const Claim &claim, const Term &goal) {
  if (followsQuickly(terms, claim.scope->guards, goal) ||
      followsAlone(claim.scope->guards, goal))
    return {};
  Constraints failure{Term(-1) - goal};
  failure.append(claim.scope->guards);
  if (lemmas.prove(budget, claim.scope->guards, goal) ||
      isEmptyByRanges(failure))
    return {};
  Search search = findPoint(terms, budget, failure);
  if (search.outcome == Search::Empty)
    return {};
  if (search.outcome == Search::OverBudget)
    return {Verdict::Unknown, describeBudget(), claim.location};

  StringRef doubt = findDoubt(failure);
  if (claim.kind == Claim::Unreachable && !doubt.empty())
    return {Verdict::Unknown, claim.unit + " may run", claim.location};
  if (claim.kind == Claim::Unreachable)
    return {Verdict::Refuted,
            claim.unit + ", by " + describeThread(search.point),
            claim.location};
  bool isAccess = claim.kind == Claim::Access;
  if (!doubt.empty())
    return {Verdict::Unknown,
            formatv("{0} depends on {1}",
                    isAccess ? "the offset" : "an index that may overflow",
                    doubt),
            claim.location};
  auto at = [&](const Term &term) {
    return evaluate(terms, term, search.point);
  };
  std::string thread = describeThread(search.point);
  if (!isAccess)
    return {Verdict::Refuted,
            formatv("index overflow: {0}, value {1} does not fit in {2}",
                    thread, at(claim.value), claim.unit),
            claim.location};
  return {Verdict::Refuted,
          formatv("out of bounds: {0}, offset {1} takes {2} of {3} {4}", thread,
                  at(claim.value), at(claim.span), at(claim.end), claim.unit),
          claim.location};
}

/// Every copy of an operand has a guard of its own, and claims that the block's
/// batch is below its size. That is proved once, by the guards that all have.
void Prover::dropCommonGoals(Goals &goals) {
  constexpr size_t kLeastClaims = 8;
  std::map<Term, SmallVector<const Scope *>> scopes;
  for (const auto &[claim, goal] : goals)
    scopes[goal].push_back(claim->scope);
  std::erase_if(scopes, [&](const auto &entry) {
    const auto &[goal, all] = entry;
    if (all.size() < kLeastClaims)
      return true;
    Constraints common = all.front()->guards;
    for (const Scope *scope : all)
      llvm::erase_if(common, [&](const Term &guard) {
        return !llvm::is_contained(scope->guards, guard);
      });
    return !lemmas.prove(budget, common, goal);
  });
  llvm::erase_if(
      goals, [&](const auto &each) { return scopes.contains(each.second); });
}

Verdict Prover::proveClaims() {
  // Of the goals that differ by a constant, the least implies the others.
  Goals goals;
  std::map<std::pair<const Scope *, SmallVector<Addend, 2>>, size_t> numbers;
  for (const Claim &claim : model.claims) {
    for (const Term &goal :
         {claim.value - claim.begin, claim.end - claim.span - claim.value}) {
      auto [entry, isNew] =
          numbers.try_emplace({claim.scope, goal.addends}, goals.size());
      if (isNew)
        goals.emplace_back(&claim, goal);
      else if (goal.constant < goals[entry->second].second.constant)
        goals[entry->second] = {&claim, goal};
    }
  }

  if (!model.sizeVariables.empty())
    dropCommonGoals(goals);

  Verdict verdict;
  if (model.obstacle)
    verdict = {Verdict::Unknown, model.obstacle->reason,
               model.obstacle->location};
  for (const auto &[claim, goal] : goals)
    if (verdict.kind != Verdict::Refuted)
      keepWorse(verdict, proveClaim(*claim, goal));
  return verdict;
}

//===----------------------------------------------------------------------===//
// Disjoint and complete
//===----------------------------------------------------------------------===//

bool Prover::dependsOnData(const Store &store) const {
  Constraints roots = store.scope->guards;
  roots.push_back(store.offset);
  return !terms.hasOnlyCounters(roots);
}

/// The stores are in bounds, so the numbers of a box are small.
bool Prover::collectBoxes(ArrayRef<Store> stores, std::vector<Box> &boxes) {
  // Stores that differ by a constant fall into the same cases.
  using Family =
      std::tuple<SmallVector<AtomId>, Constraints, SmallVector<Addend, 2>>;
  std::map<Family, SmallVector<const Store *>> families;
  for (const Store &store : stores)
    families[{store.scope->counters, store.scope->guards, store.offset.addends}]
        .push_back(&store);

  for (const auto &[family, members] : families) {
    const Store &leader = *members.front();
    auto addBoxes = [&](const Case &linear) {
      Box::Axes axes;
      for (AtomId variable : linear.variables) {
        Integer stride = abs(linear.value.getFactor(variable));
        Integer count =
            stride == 0 ? Integer(2) : terms[variable].range.count();
        axes.push_back(
            {static_cast<int64_t>(stride), static_cast<int64_t>(count)});
      }
      Integer shift = terms.getRange(linear.value).low - leader.offset.constant;
      budget.spend(members.size() * (1 + axes.size()));
      for (const Store *store : members)
        boxes.push_back({static_cast<int64_t>(shift + store->offset.constant),
                         store->span, axes});
    };
    if (!forEachLinearCase(
            terms, budget,
            {leader.scope->counters, leader.scope->guards, leader.offset},
            addBoxes))
      return false;
  }
  return true;
}

std::string Prover::describeWriter(ArrayRef<Store> stores, int64_t offset) {
  for (const Store &store : stores) {
    Constraints reaches{Term(offset) - store.offset,
                        store.offset + (store.span - 1 - offset)};
    reaches.append(store.scope->guards);
    Search search = findPoint(terms, budget, reaches);
    if (search.outcome == Search::Found)
      return ", once by " + describeThread(search.point);
  }
  return "";
}

std::pair<Verdict, Verdict> Prover::proveWrites(unsigned number) {
  auto giveUp = [&](StringRef reason) {
    Verdict unknown{Verdict::Unknown,
                    formatv("argument {0} {1}", number, reason)};
    return std::pair(unknown, unknown);
  };
  const Argument &own = model.arguments[number];
  if (!own.otherWrites.empty())
    return giveUp(own.otherWrites);
  std::optional<Argument> wide;
  if (!model.sizeVariables.empty() &&
      !(wide = widenToBounds(model, own, budget)))
    return giveUp("is shared out among the threads in a way that depends on "
                  "data or on the sizes");
  const Argument &argument = wide ? *wide : own;
  if (llvm::any_of(argument.stores,
                   [&](const Store &store) { return dependsOnData(store); }))
    return giveUp("has a store that depends on data");
  if (!argument.size || *argument.size > kLargestBuffer)
    return giveUp("has no static size of at most 2^60");

  std::vector<Box> boxes;
  Tiling tiling;
  if (collectBoxes(argument.stores, boxes))
    tiling = checkTiling(std::move(boxes), static_cast<int64_t>(*argument.size),
                         budget);
  auto judge = [&](const Finding &finding, StringRef fault) -> Verdict {
    if (finding.isAbsent)
      return {};
    if (finding.offset)
      return {Verdict::Refuted, formatv("offset {0} of argument {1} is {2}",
                                        *finding.offset, number, fault)};
    if (tiling.gap.offset || tiling.overlap.offset)
      return giveUp("is too large to search past its first fault").first;
    return {Verdict::Unknown, describeBudget()};
  };
  Verdict disjoint = judge(tiling.overlap, "written twice");
  if (tiling.overlap.offset)
    disjoint.reason += describeWriter(argument.stores, *tiling.overlap.offset);
  return {disjoint, judge(tiling.gap, "never written")};
}

Certificate Prover::run(ArrayRef<Size> requirements) {
  buildModel(kernel, requirements, model, budget);
  Certificate certificate;
  certificate.inBounds = proveClaims();
  if (certificate.inBounds.kind != Verdict::Proved)
    certificate.disjoint = certificate.complete = {
        Verdict::Unknown, "the kernel is not proved in bounds"};

  for (auto [number, argument] : llvm::enumerate(model.arguments)) {
    bool isBuffer = isa<MemRefType>(kernel.getArgumentTypes()[number]);
    // A buffer that is not used at all may be a result whose stores are lost.
    bool isResult = !argument.stores.empty() || !argument.otherWrites.empty() ||
                    (!argument.isRead && !argument.isReadOnly);
    if (!isBuffer || !isResult || certificate.inBounds.kind != Verdict::Proved)
      continue;
    auto [disjoint, complete] = proveWrites(number);
    keepWorse(certificate.disjoint, disjoint);
    keepWorse(certificate.complete, complete);
  }
  certificate.accesses = static_cast<int64_t>(model.accessCount);
  certificate.steps = steps - std::max<int64_t>(budget.getLeft(), 0);
  return certificate;
}

Certificate accy::certify::prove(gpu::GPUFuncOp kernel,
                                 ArrayRef<Size> requirements, int64_t budget) {
  return Prover(kernel, budget).run(requirements);
}

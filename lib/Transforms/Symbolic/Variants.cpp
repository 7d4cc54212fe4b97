//===- Variants.cpp - Other kernels for other sizes -----------------------===//
//
// A variant is a copy of a work whose symbols are declared more narrowly: with
// a lower bound, another typical size, or a divisor. It is then scheduled and
// emitted as any work is, and runs only for calls that meet those declarations.
//
//===----------------------------------------------------------------------===//

#include "Accy/Analysis/Demand.h"
#include "Accy/Analysis/Fingerprint.h"
#include "Accy/Kernels/Kind.h"
#include "Accy/Kernels/Trials.h"
#include "Accy/Support/AttributeNames.h"
#include "Fitting.h"

using namespace mlir;
using namespace accy;

/// Rows of so many 16-bit elements are whole vectors.
static constexpr int64_t kAlignment = 8;
/// Shorter rows gain little from vectors.
static constexpr int64_t kLeastAlignedLength = 64;
/// The sizes past a ladder's last step are scheduled as if so many times that.
static constexpr int64_t kLastStepFactor = 8;

namespace {
/// Declarations that replace those of their names.
struct Narrowing {
  Symbol &operator[](const Symbol &symbol) {
    return symbols.try_emplace(symbol.name, symbol).first->second;
  }
  Size operator()(const Symbol &symbol) const {
    auto found = symbols.find(symbol.name);
    return Size(found == symbols.end() ? symbol : found->second);
  }

  std::map<std::string, Symbol> symbols;
};

struct Variant {
  Narrowing narrowing;
  Schedule schedule;
  /// 1 where it runs, and else 0.
  Size when = 1;
};
using Variants = SmallVector<Variant, 0>;

/// The variants for keys up to `most`.
struct Step {
  int64_t most;
  Variant plain;
  std::optional<Variant> aligned;
};

class Planner {
public:
  Planner(WorkOp work, const PlannedWork &plan)
      : work(work), plan(plan),
        steering(plan.shape->getSteering(plan.schedule)) {}
  FailureOr<Variants> run();

private:
  Narrowing narrow(int64_t most, bool isLast) const;
  SmallVector<Symbol> findUnaligned() const;
  FailureOr<Schedule> choose(const Narrowing &narrowing) const;

  WorkOp work;
  const PlannedWork &plan;
  Steering steering;
};
} // namespace

static int64_t roundDown(int64_t number, const Symbol &symbol) {
  return number - llvm::mod(number, symbol.divisor);
}

/// The least positive value, if the symbol has one.
static int64_t getFirst(const Symbol &symbol) {
  return std::min(-roundDown(-std::max<int64_t>(symbol.least, 1), symbol),
                  roundDown(symbol.bound, symbol));
}

/// Whether it is a product of symbols, or a multiple of one plus a constant.
/// Then it grows with each, and is 0 if one is or else positive.
static bool isSimple(const Size &key) {
  ArrayRef<Size::Term> terms = key.getTerms();
  bool hasConstant = key.getConstant() != 0;
  return terms.size() == 1U + hasConstant && terms[0].factor > 0 &&
         (!hasConstant || terms[0].atoms.size() == 1) &&
         llvm::all_of(terms[0].atoms, [](auto &atom) {
           return atom->kind == Size::Atom::Variable && atom->least >= 0;
         });
}

/// For keys from 1 to `most`.
Narrowing Planner::narrow(int64_t most, bool isLast) const {
  const Size &key = steering.key;
  Narrowing narrowing;
  SmallVector<Symbol> symbols = key.getSymbols();
  if (!isSimple(key))
    return narrowing;
  auto getKey = [&] { return key.substitute(narrowing).getTypical(); };
  auto scale = [&](bool grows) {
    SmallVector<Symbol *> free;
    for (const Symbol &symbol : symbols)
      if (Symbol &own = narrowing[symbol];
          grows ? own.typical < roundDown(own.bound, own)
                : own.typical > getFirst(own))
        free.push_back(&own);
    if (free.empty())
      return false;
    Symbol &own = **std::ranges::max_element(free, {}, &Symbol::typical);
    own.typical =
        roundDown(std::clamp(grows ? 2 * own.typical : own.typical / 2,
                             getFirst(own), own.bound),
                  own);
    return true;
  };
  while (getKey() < most && scale(/*grows=*/true)) {
  }
  while (getKey() > most && symbols.size() > 1 && scale(/*grows=*/false)) {
  }

  for (const Symbol &symbol : symbols) {
    auto evaluate = [&](int64_t value) {
      return key
          .substitute([&](const Symbol &other) {
            return Size(other == symbol ? value : getFirst(other));
          })
          .getConstant();
    };
    auto multiples = llvm::seq_inclusive(getFirst(symbol) / symbol.divisor,
                                         symbol.bound / symbol.divisor);
    int64_t count =
        llvm::partition_point(multiples,
                              [&](int64_t each) {
                                return evaluate(each * symbol.divisor) <= most;
                              }) -
        multiples.begin();
    int64_t last =
        getFirst(symbol) + std::max<int64_t>(count - 1, 0) * symbol.divisor;
    Symbol &own = narrowing[symbol];
    own.typical = std::min(own.typical, last);
    if (isLast)
      continue;
    own.bound = last;
    if (evaluate(0) <= 0)
      own.least = getFirst(symbol);
  }
  return narrowing;
}

/// The symbols that are the length of some buffer's rows.
SmallVector<Symbol> Planner::findUnaligned() const {
  SmallVector<Symbol> symbols;
  for (Value argument : WorkOp(work).getBody().getArguments()) {
    Coverage storage = getStorage(argument);
    if (storage.isWhole() || storage.getAlignment() > 1)
      continue;
    const Coverage::Run &run = storage.getRuns().back();
    const Symbol *symbol = run.size.asSymbol();
    // A vector of one value for each row says nothing of the rows.
    if (symbol && run.extent % kAlignment == 0 &&
        storage.getExtent() > run.extent &&
        llvm::none_of(WorkOp(work).getBody().getArguments(),
                      [&](Value other) {
                        return getStorage(other).getAlignment() > 1 &&
                               getStorage(other).count().divideExactly(
                                   storage.count());
                      }) &&
        !llvm::is_contained(symbols, *symbol))
      symbols.push_back(*symbol);
  }
  return symbols;
}

FailureOr<Schedule> Planner::choose(const Narrowing &narrowing) const {
  OpBuilder builder(work);
  OwningOpRef<WorkOp> copy = cast<WorkOp>(builder.clone(*WorkOp(work)));
  substituteSymbols(*copy, narrowing);
  AnalyzedWork shape = analyzeWork(*copy);
  if (failed(shape))
    return failure();
  Candidates candidates = getCandidates(*copy, **shape, plan.target);
  llvm::erase_if(candidates, [&](const Candidate &candidate) {
    const Schedule &schedule = candidate.schedule;
    return (*shape)->needsSplitting(schedule) ||
           schedule.pair != plan.schedule.pair ||
           !findBrokenRule(**shape, schedule, plan.target).empty();
  });
  if (failed(tryCandidates(*copy, *shape, plan.target, candidates)))
    return failure();
  return candidates.empty() ? plan.schedule : candidates[0].schedule;
}

FailureOr<Variants> Planner::run() {
  const Size &key = steering.key;
  int64_t typical = key.getTypical();
  SmallVector<int64_t> ends;
  if (isSimple(key) && !key.isConstant()) {
    for (int64_t end : steering.ladder)
      if (2 * end <= typical || end >= 2 * typical)
        ends.push_back(end);
    ends.insert(llvm::lower_bound(ends, typical), typical);
    llvm::erase_if(ends, [&](int64_t end) {
      return end >= key.getBound() ||
             end < std::max<int64_t>(key.getLeast(), 1);
    });
  }
  SmallVector<Symbol> unaligned;
  if (steering.wantsAlignment)
    unaligned = findUnaligned();

  SmallVector<Step, 0> steps;
  for (size_t number = 0; number <= ends.size(); ++number) {
    bool isLast = number == ends.size();
    int64_t most = isLast ? key.getBound() : ends[number];
    Step step{most, {{}, plan.schedule}};
    bool isTypical = ends.empty() || most == typical;
    if (!isTypical || !isLast)
      step.plain.narrowing =
          narrow(isLast ? std::min(most, ends.back() * kLastStepFactor) : most,
                 isLast);
    if (!isTypical) {
      FailureOr<Schedule> schedule = choose(step.plain.narrowing);
      if (failed(schedule))
        return failure();
      step.plain.schedule = *schedule;
    }
    Variant aligned = step.plain;
    bool canAlign = !unaligned.empty();
    for (const Symbol &symbol : unaligned) {
      Symbol &own = aligned.narrowing[symbol];
      own.divisor = kAlignment;
      own.typical = std::max(roundDown(own.typical, own), getFirst(own));
      canAlign &= own.bound >= kLeastAlignedLength && own.findFault().empty();
    }
    if (canAlign) {
      FailureOr<Schedule> schedule = choose(aligned.narrowing);
      if (failed(schedule))
        return failure();
      aligned.schedule = *schedule;
      step.aligned = aligned;
    }
    auto getSchedules = [](const Step &each) {
      return std::pair(each.plain.schedule,
                       each.aligned.value_or(each.plain).schedule);
    };
    if (!steps.empty() && !steering.gainsFromBound &&
        getSchedules(steps.back()) == getSchedules(step))
      steps.pop_back();
    steps.push_back(step);
  }

  Size rest = 0;
  for (const Symbol &symbol : unaligned)
    rest = rest + Size(symbol).mod(kAlignment);
  Variants variants;
  int64_t least = 1;
  for (Step &step : steps) {
    // The last also takes a key of 0.
    bool isLast = &step == &steps.back();
    Size margin = isLast ? (key - least).max(key * -1)
                         : (key - least).min(Size(step.most) - key);
    if (steps.size() == 1)
      margin = 0;
    if (step.aligned) {
      step.aligned->when = margin.min(rest * -1).isNotNegative();
      variants.push_back(*step.aligned);
      margin = margin.min(rest - 1);
    }
    step.plain.when = margin.isNotNegative();
    variants.push_back(step.plain);
    least = step.most + 1;
  }
  return variants;
}

LogicalResult symbolic::addVariants(func::FuncOp function, Target target) {
  SmallVector<WorkOp> works;
  function.walk([&](WorkOp work) {
    if (takesSizes(work) && !work->hasAttr(kWhenAttrName))
      works.push_back(work);
  });
  llvm::StringMap<Variants> planned;
  for (WorkOp work : works) {
    auto [entry, isNew] = planned.try_emplace(hashCanonicalForm(work));
    if (isNew) {
      FailureOr<PlannedWork> plan = PlannedWork::get(work, target);
      FailureOr<Variants> variants =
          failed(plan) ? FailureOr<Variants>() : Planner(work, *plan).run();
      if (failed(variants))
        return failure();
      entry->second = std::move(*variants);
    }
    OpBuilder builder(work);
    for (const Variant &variant : entry->second) {
      auto copy = cast<WorkOp>(builder.clone(*work));
      substituteSymbols(copy, variant.narrowing);
      copy.setScheduleAttr(variant.schedule.getAttribute(work.getContext()));
      if (variant.when != 1)
        copy->setAttr(kWhenAttrName,
                      getSizeAttr(work.getContext(), variant.when));
    }
    work.erase();
  }
  return success();
}

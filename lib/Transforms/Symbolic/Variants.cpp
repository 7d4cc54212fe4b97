//===- Variants.cpp - Other kernels for other sizes -----------------------===//
//
// A variant is a copy of a work whose symbols are declared more narrowly: with
// a lower bound, another typical size, or a divisor. It is then scheduled and
// emitted as any work is, and runs only for calls that meet those declarations.
//
//===----------------------------------------------------------------------===//

#include "Accy/Analysis/Demand.h"
#include "Accy/Analysis/Fingerprint.h"
#include "Accy/Analysis/Launches.h"
#include "Accy/Kernels/Kind.h"
#include "Accy/Kernels/Trials.h"
#include "Accy/Support/AttributeNames.h"
#include "Accy/Transforms/Bufferize.h"
#include "Fitting.h"

#include <numeric>

using namespace mlir;
using namespace accy;

/// Rows of so many 16-bit elements are whole vectors.
static constexpr int64_t kAlignment = 8;
/// Shorter rows gain little from vectors.
static constexpr int64_t kLeastAlignedLength = 64;
/// The sizes past a ladder's last step are scheduled as if so many times that.
static constexpr int64_t kLastStepFactor = 8;

/// A further variant must be estimated to save more than this.
static constexpr double kLeastSavedSeconds = 5e-7;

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
  Planner(WorkOp work, const PlannedWork &plan);
  FailureOr<Variants> run();

private:
  Narrowing narrow(int64_t most, bool isLast) const;
  SmallVector<Symbol> findUnaligned() const;
  FailureOr<Schedule> choose(const Narrowing &narrowing,
                             const std::optional<Schedule> &neighbour) const;
  SmallVector<int64_t> listEnds() const;
  FailureOr<Step> planStep(ArrayRef<int64_t> ends, size_t number,
                           const Step *neighbour) const;
  Variants addConditions(MutableArrayRef<Step> steps) const;

  WorkOp work;
  const PlannedWork &plan;
  Steering steering;
  /// Each step has a variant in which these are multiples of `alignment`.
  SmallVector<Symbol> unaligned;
  int64_t alignment = kAlignment;
};
} // namespace

/// The works whose schedules are chosen together: those that have rings and
/// share a launch.
static SmallVector<WorkOp> getPeers(WorkOp work) {
  if (Schedule::find(work).value_or(Schedule()).stages)
    return getLaunchMembers(work);
  return {work};
}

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

/// A key such as a split's number of parts steers through its one symbol.
static Steering simplify(Steering steering) {
  SmallVector<Symbol> symbols = steering.key.getSymbols();
  if (symbols.size() != 1 || isSimple(steering.key) || symbols[0].least < 0)
    return steering;
  auto values = llvm::seq_inclusive(symbols[0].least, symbols[0].bound);
  for (int64_t &end : steering.ladder)
    end = symbols[0].least - 1 +
          (llvm::partition_point(
               values,
               [&](int64_t value) {
                 auto fix = [&](const Symbol &) { return Size(value); };
                 return steering.key.substitute(fix).getConstant() <= end;
               }) -
           values.begin());
  llvm::sort(steering.ladder);
  steering.ladder.erase(llvm::unique(steering.ladder), steering.ladder.end());
  steering.key = Size(symbols[0]);
  return steering;
}

Planner::Planner(WorkOp work, const PlannedWork &plan)
    : work(work), plan(plan),
      steering(simplify(plan.shape->getSteering(plan.schedule))) {
  if (steering.wantsAlignment)
    unaligned = findUnaligned();
  const Symbol *key = steering.key.asSymbol();
  if (key && key->divisor < steering.multiple &&
      steering.multiple % key->divisor == 0) {
    unaligned = {*key};
    alignment = steering.multiple;
  }
}

/// For keys from 1 to `most`.
Narrowing Planner::narrow(int64_t most, bool isLast) const {
  const Size &key = steering.key;
  Narrowing narrowing;
  SmallVector<Symbol> symbols = key.getSymbols();
  if (!isSimple(key))
    return narrowing;
  // With no word on the batch, any order of magnitude is as likely. Tiles for
  // too small a batch cost less than tiles for too large a one.
  for (const Symbol &symbol : steering.batch.getSymbols())
    if (symbol.typical == symbol.bound && !llvm::is_contained(symbols, symbol))
      narrowing[symbol].typical = std::max(
          getFirst(symbol),
          roundDown(
              std::lround(std::sqrt(static_cast<double>(getFirst(symbol)) *
                                    static_cast<double>(symbol.bound))),
              symbol));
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

/// It keeps the schedule of the neighbouring step, if that is nearly as good.
FailureOr<Schedule>
Planner::choose(const Narrowing &narrowing,
                const std::optional<Schedule> &neighbour) const {
  SmallVector<WorkOp> peers = getPeers(work);
  OpBuilder builder(getLaunchMembers(work).front());
  SmallVector<OwningOpRef<WorkOp>> copies;
  for (WorkOp peer : peers) {
    copies.emplace_back(cast<WorkOp>(builder.clone(*peer)));
    substituteSymbols(*copies.back(), narrowing);
  }
  copies.back()->getOperation()->removeAttr(kJoinsNextAttrName);
  WorkOp copy = *copies[llvm::find(peers, work) - peers.begin()];
  AnalyzedWork shape = analyzeWork(copy);
  if (failed(shape))
    return failure();
  Candidates candidates = getCandidates(copy, **shape, plan.target);
  llvm::erase_if(candidates, [&](const Candidate &candidate) {
    const Schedule &schedule = candidate.schedule;
    return (*shape)->needsSplitting(schedule) ||
           schedule.pair != plan.schedule.pair ||
           !findBrokenRule(**shape, schedule, plan.target).empty();
  });
  auto keepsNeighbour = [&] {
    return neighbour && llvm::any_of(candidates, [&](Candidate each) {
             // Blocks that are persistent for many tiles are as good for few.
             if (!each.schedule.persistent)
               each.schedule.persistent = neighbour->persistent;
             return each.schedule == *neighbour &&
                    each.seconds <= candidates[0].seconds + kLeastSavedSeconds;
           });
  };
  if (!keepsNeighbour() &&
      failed(tryCandidates(copy, *shape, plan.target, candidates)))
    return failure();
  if (keepsNeighbour())
    return *neighbour;
  return candidates.empty() ? plan.schedule : candidates[0].schedule;
}

/// The greatest key of each step but the last. The typical one is among them.
SmallVector<int64_t> Planner::listEnds() const {
  const Size &key = steering.key;
  if (!isSimple(key) || key.isConstant())
    return {};
  int64_t typical = key.getTypical();
  SmallVector<int64_t> ends;
  for (int64_t end : steering.ladder)
    if (3 * end <= 2 * typical || 2 * end >= 3 * typical)
      ends.push_back(end);
  ends.insert(llvm::lower_bound(ends, typical), typical);
  llvm::erase_if(ends, [&](int64_t end) {
    return end >= key.getBound() || end < std::max<int64_t>(key.getLeast(), 1);
  });
  return ends;
}

/// The step of the typical key has no neighbour, and the work's own schedule.
FailureOr<Step> Planner::planStep(ArrayRef<int64_t> ends, size_t number,
                                  const Step *neighbour) const {
  bool isLast = number == ends.size();
  int64_t most = isLast ? steering.key.getBound() : ends[number];
  Step step{most, {{}, plan.schedule}};
  if (neighbour || !isLast)
    step.plain.narrowing = narrow(
        isLast ? std::min(most, ends.back() * kLastStepFactor) : most, isLast);
  auto schedule = [&](Variant &variant, const Variant *beside) {
    FailureOr<Schedule> chosen =
        choose(variant.narrowing, beside && plan.shape->fillsRegisters()
                                      ? std::optional(beside->schedule)
                                      : std::nullopt);
    variant.schedule = chosen.value_or(plan.schedule);
    return LogicalResult(chosen);
  };
  if (neighbour && failed(schedule(step.plain, &neighbour->plain)))
    return failure();

  Variant aligned = step.plain;
  bool canAlign = !unaligned.empty();
  for (const Symbol &symbol : unaligned) {
    Symbol &own = aligned.narrowing[symbol];
    own.divisor = std::lcm(own.divisor, alignment);
    own.typical = std::max(roundDown(own.typical, own), getFirst(own));
    canAlign &= own.bound >= kLeastAlignedLength && own.findFault().empty();
  }
  if (canAlign &&
      failed(schedule(step.aligned.emplace(aligned),
                      neighbour && neighbour->aligned ? &*neighbour->aligned
                                                      : nullptr)))
    return failure();
  return step;
}

FailureOr<Variants> Planner::run() {
  SmallVector<int64_t> ends = listEnds();
  size_t typical =
      llvm::lower_bound(ends, steering.key.getTypical()) - ends.begin();
  SmallVector<Step, 0> all(ends.size() + 1);
  for (size_t number : llvm::concat<size_t>(
           llvm::to_vector(llvm::seq(typical, all.size())),
           llvm::to_vector(llvm::reverse(llvm::seq(typical))))) {
    FailureOr<Step> step = planStep(
        ends, number,
        number == typical ? nullptr
                          : &all[number > typical ? number - 1 : number + 1]);
    if (failed(step))
      return failure();
    all[number] = *step;
  }

  auto getSchedules = [](const Step &each) {
    return std::pair(each.plain.schedule,
                     each.aligned.value_or(each.plain).schedule);
  };
  SmallVector<Step, 0> steps;
  for (const Step &step : all) {
    if (!steps.empty() && !steering.gainsFromBound &&
        getSchedules(steps.back()) == getSchedules(step))
      steps.pop_back();
    steps.push_back(step);
  }
  return addConditions(steps);
}

Variants Planner::addConditions(MutableArrayRef<Step> steps) const {
  const Size &key = steering.key;
  Size rest = 0;
  for (const Symbol &symbol : unaligned)
    rest = rest + Size(symbol).mod(alignment);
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

static SmallVector<WorkOp> replaceWork(WorkOp work, const Variants &variants) {
  OpBuilder builder(work);
  SmallVector<WorkOp> copies;
  for (const Variant &variant : variants) {
    WorkOp copy = copies.emplace_back(cast<WorkOp>(builder.clone(*work)));
    substituteSymbols(copy, variant.narrowing);
    copy.setScheduleAttr(variant.schedule.getAttribute(work.getContext()));
    if (variant.when != 1)
      copy->setAttr(kWhenAttrName,
                    getSizeAttr(work.getContext(), variant.when));
  }
  work.erase();
  return copies;
}

LogicalResult symbolic::addVariants(func::FuncOp function, Target target) {
  SmallVector<SmallVector<WorkOp>> launches;
  llvm::StringMap<Variants> planned;
  DenseMap<Operation *, const Variants *> variantsOf;
  auto planWork = [&](WorkOp work) -> WalkResult {
    if (launches.empty() || !llvm::is_contained(launches.back(), work))
      launches.push_back(getLaunchMembers(work));
    if (!takesSizes(work) || work->hasAttr(kWhenAttrName))
      return WalkResult::skip();
    std::string key = hashCanonicalForm(work);
    for (WorkOp peer : getPeers(work))
      key += peer == work ? " " : hashCanonicalForm(peer);
    auto [entry, isNew] = planned.try_emplace(key);
    variantsOf[work] = &entry->second;
    if (!isNew)
      return WalkResult::skip();
    FailureOr<PlannedWork> plan = PlannedWork::get(work, target);
    FailureOr<Variants> variants =
        failed(plan) ? FailureOr<Variants>() : Planner(work, *plan).run();
    if (failed(variants))
      return WalkResult::interrupt();
    entry->second = std::move(*variants);
    return WalkResult::skip();
  };
  if (function.walk<WalkOrder::PreOrder>(planWork).wasInterrupted())
    return failure();

  for (ArrayRef<WorkOp> members : launches) {
    SmallVector<WorkOp> all;
    for (WorkOp work : members) {
      if (const Variants *variants = variantsOf.lookup(work))
        all.append(replaceWork(work, *variants));
      else
        all.push_back(work);
    }
    if (members.size() > 1)
      joinSuited(all);
  }
  return success();
}

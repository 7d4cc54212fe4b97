//===- VariantPlanner.cpp - Which variants a work gets --------------------===//
//
// The calls are divided by each side of the work's steering, then by the ladder
// of its key, and last by the alignment of its rows. Neighbouring steps with
// the same schedules become one.
//
//===----------------------------------------------------------------------===//

#include "VariantPlanner.h"

#include "Accy/Analysis/Demand.h"
#include "Accy/Analysis/Launches.h"
#include "Accy/Kernels/Trials.h"

using namespace mlir;
using namespace accy;
using namespace accy::symbolic;

/// The sizes past a ladder's last step are scheduled as if so many times that.
static constexpr int64_t kLastStepFactor = 8;

/// A further variant must be estimated to save more than this.
static constexpr double kLeastSavedSeconds = 5e-7;

namespace {
/// That some symbols are multiples of a number.
struct Alignment {
  SmallVector<Symbol, 0> symbols;
  int64_t multiple = 1;
};

/// The variants for keys up to `most`.
struct Step {
  int64_t most;
  Variant plain;
  /// One for each alignment, unless the step has no such sizes.
  SmallVector<std::optional<Variant>, 0> aligned = {};

  SmallVector<Schedule, 0> getSchedules() const {
    SmallVector<Schedule, 0> schedules{plain.schedule};
    for (const std::optional<Variant> &variant : aligned)
      schedules.push_back(variant.value_or(plain).schedule);
    return schedules;
  }
};

/// Divides the calls of one variant by one steering.
class Planner {
public:
  Planner(WorkOp work, Target target, const Variant &base,
          const NarrowedWork &copy, const Steering &steering, bool isSide);
  FailureOr<Variants> run();

private:
  /// Otherwise the last step takes a key of 0, and so has no least size.
  bool givesZeroToFirst() const {
    return (steering.gainsFromBound || isSide) &&
           steering.key.getSymbols().size() == 1;
  }
  int64_t getGreatestKey() const {
    std::optional<Interval> range = isSide ? std::nullopt : getKeyRange(work);
    return std::min(steering.key.getBound(), range ? range->high : kMaxSymbol);
  }
  Narrowing narrow(int64_t most, bool isLast) const;
  FailureOr<Schedule> choose(const Narrowing &narrowing,
                             const Variant *neighbour) const;
  SmallVector<int64_t> listEnds() const;
  FailureOr<Step> planStep(ArrayRef<int64_t> ends, size_t number,
                           const Step *neighbour) const;
  Variants addConditions(MutableArrayRef<Step> steps) const;

  WorkOp work;
  Target target;
  const Variant &base;
  Steering steering;
  bool isSide, keepsNeighbours;
  /// A call takes the first that it meets.
  SmallVector<Alignment, 0> alignments;
};
} // namespace

/// Whether the last dimension is dynamic, and may not be whole vectors.
static bool hasOddRows(Value argument) {
  Coverage storage = getStorage(argument);
  int64_t alignment = storage.getAlignment();
  return !storage.isWhole() &&
         (alignment == 1 ||
          (alignment < getSizes(argument).back() &&
           alignment * getElementBytes(argument.getType()) < kVectorBytes));
}

/// The symbol that the length of the buffer's rows is a multiple of, if any.
static std::optional<Symbol> findRowLength(BlockArgument argument) {
  if (!hasOddRows(argument))
    return std::nullopt;
  Coverage storage = getStorage(argument);
  const Coverage::Run &run =
      storage.getRuns().drop_back(storage.getAlignment() > 1).back();
  const Symbol *symbol = run.size.asSymbol();
  // A vector of one value for each row says nothing of the rows.
  if (!symbol || run.extent % kLongestVector != 0 ||
      storage.getExtent() == run.extent * storage.getAlignment() ||
      llvm::any_of(argument.getOwner()->getArguments(), [&](Value other) {
        Coverage rows = getStorage(other);
        return !hasOddRows(other) &&
               rows.count().divideExactly(storage.count()).value_or(1) != 1;
      }))
    return std::nullopt;
  return *symbol;
}

/// That the rows are whole vectors, of each width. A ring needs that only of
/// those that it reads.
static SmallVector<Alignment, 0> listAlignments(WorkOp work, bool hasRing,
                                                int64_t widest) {
  Alignment all, read;
  int64_t bytes = kVectorBytes;
  for (BlockArgument argument : work.getBody().getArguments()) {
    std::optional<Symbol> symbol = findRowLength(argument);
    if (!symbol)
      continue;
    bytes = std::min(bytes, getElementBytes(argument.getType()));
    if (llvm::is_contained(all.symbols, *symbol))
      continue;
    all.symbols.push_back(*symbol);
    if (argument.getArgNumber() < work.getInputs().size())
      read.symbols.push_back(*symbol);
  }
  if (all.symbols.empty())
    return {};
  all.multiple = read.multiple = std::min(kVectorBytes / bytes, widest);
  SmallVector<Alignment, 0> alignments{all};
  if (hasRing && !read.symbols.empty() && read.symbols != all.symbols)
    alignments.push_back(read);
  for (int64_t multiple = all.multiple / 2; multiple > 1; multiple /= 2)
    alignments.push_back({alignments.back().symbols, multiple});
  return alignments;
}

Planner::Planner(WorkOp work, Target target, const Variant &base,
                 const NarrowedWork &copy, const Steering &steering,
                 bool isSide)
    : work(work), target(target), base(base), steering(steering),
      isSide(isSide), keepsNeighbours(!isSide && copy.shape->fillsRegisters()) {
  const Symbol *key = steering.key.asSymbol();
  if (!isSide && key && key->divisor < steering.multiple &&
      steering.multiple % key->divisor == 0)
    alignments = {{{*key}, steering.multiple}};
  else if (steering.wantsAlignment)
    alignments = listAlignments(copy.work, base.schedule.stages > 0,
                                steering.widestVector);
}

/// For keys from 1 to `most`.
Narrowing Planner::narrow(int64_t most, bool isLast) const {
  const Size &key = steering.key;
  Narrowing narrowing = base.narrowing;
  SmallVector<Symbol> symbols = key.getSymbols();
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
  narrowing.approach(key, most);

  Narrowing limited = narrowing;
  if (!givesZeroToFirst())
    limited.restrict((key - 1).isNotNegative());
  limited.restrict((most - key).isNotNegative());
  if ((steering.gainsFromBound || getKeyRange(work)) && !isSide &&
      symbols.size() > 1)
    limited.keyRange = {1, most};
  if (!isLast)
    return limited;
  for (const Symbol &symbol : symbols)
    narrowing[symbol].typical = limited[symbol].typical;
  return narrowing;
}

/// It keeps the schedule of the neighbouring step, if that is nearly as good.
FailureOr<Schedule> Planner::choose(const Narrowing &narrowing,
                                    const Variant *neighbour) const {
  FailureOr<NarrowedWork> copy = NarrowedWork::get(work, narrowing);
  if (failed(copy))
    return failure();
  Candidates candidates = getCandidates(copy->work, *copy->shape, target);
  llvm::erase_if(candidates, [&](const Candidate &candidate) {
    const Schedule &schedule = candidate.schedule;
    return copy->shape->needsSplitting(schedule) ||
           schedule.pair != base.schedule.pair ||
           !findBrokenRule(*copy->shape, schedule, target).empty();
  });
  auto keepsNeighbour = [&] {
    return keepsNeighbours && neighbour &&
           llvm::any_of(candidates, [&](Candidate each) {
             // Blocks that are persistent for many tiles are as good for few.
             if (!each.schedule.persistent)
               each.schedule.persistent = neighbour->schedule.persistent;
             return each.schedule == neighbour->schedule &&
                    each.seconds <= candidates[0].seconds + kLeastSavedSeconds;
           });
  };
  if (!keepsNeighbour() &&
      failed(tryCandidates(copy->work, copy->shape, target, candidates)))
    return failure();
  if (keepsNeighbour())
    return neighbour->schedule;
  return candidates.empty() ? base.schedule : candidates[0].schedule;
}

/// The greatest key of each step but the last.
SmallVector<int64_t> Planner::listEnds() const {
  const Size &key = steering.key;
  if (key.isConstant())
    return {};
  int64_t typical = key.getTypical();
  SmallVector<int64_t> ends;
  for (int64_t end : steering.ladder)
    if (isSide || 3 * end <= 2 * typical || 2 * end >= 3 * typical)
      ends.push_back(end);
  if (!isSide)
    ends.insert(llvm::lower_bound(ends, typical), typical);
  auto runsFor = [&](int64_t most) {
    return base.when.substitute(narrow(most, /*isLast=*/true)).getTypical();
  };
  Narrowing positive;
  positive.restrict((key - 1).isNotNegative());
  int64_t first = std::max<int64_t>(key.substitute(positive).getLeast(), 1);
  llvm::erase_if(ends, [&](int64_t end) {
    return end >= getGreatestKey() || end < first;
  });
  // Another form of the work may take the middle of the ladder, or of one step.
  SmallVector<int64_t> needed;
  for (int64_t end : ends) {
    int64_t low = std::exchange(first, end + 1);
    if (end <= steering.edge ||
        (end > typical / 2 ? runsFor(2 * end) : runsFor(end) || runsFor(low)))
      needed.push_back(end);
  }
  return needed;
}

/// The step of the typical key has no neighbour, and the base's own schedule.
FailureOr<Step> Planner::planStep(ArrayRef<int64_t> ends, size_t number,
                                  const Step *neighbour) const {
  bool isLast = number == ends.size();
  int64_t most = isLast ? getGreatestKey() : ends[number];
  Step step{most, base};
  if (neighbour || !isLast)
    step.plain.narrowing = narrow(
        isLast ? std::min(most, ends.back() * kLastStepFactor) : most, isLast);
  auto schedule = [&](Variant &variant, const Variant *beside) {
    FailureOr<Schedule> chosen = choose(variant.narrowing, beside);
    variant.schedule = chosen.value_or(base.schedule);
    return LogicalResult(chosen);
  };
  if (neighbour && failed(schedule(step.plain, &neighbour->plain)))
    return failure();

  for (auto [place, alignment] : llvm::enumerate(alignments)) {
    std::optional<Variant> &aligned = step.aligned.emplace_back(step.plain);
    auto align = [&](const Symbol &symbol) {
      return aligned->narrowing.align(symbol, alignment.multiple);
    };
    if (!llvm::all_of(alignment.symbols, align))
      aligned.reset();
    else if (failed(schedule(*aligned, neighbour && neighbour->aligned[place]
                                           ? &*neighbour->aligned[place]
                                           : nullptr)))
      return failure();
  }
  return step;
}

FailureOr<Variants> Planner::run() {
  SmallVector<int64_t> ends = listEnds();
  if (isSide && ends.empty())
    return Variants{base};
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

  SmallVector<Step, 0> steps;
  for (const Step &step : all) {
    if (!steps.empty() && !steering.gainsFromBound &&
        (steps.back().most > steering.edge || step.most <= steering.edge) &&
        steps.back().getSchedules() == step.getSchedules())
      steps.pop_back();
    steps.push_back(step);
  }
  return addConditions(steps);
}

Variants Planner::addConditions(MutableArrayRef<Step> steps) const {
  const Size &key = steering.key;
  Variants variants;
  for (auto [number, step] : llvm::enumerate(steps)) {
    bool isLast = number + 1 == steps.size(),
         takesZero = givesZeroToFirst() ? number == 0 : isLast;
    Size above = key - (number > 0 ? steps[number - 1].most + 1 : 1),
         margin = above;
    if (takesZero)
      margin = number > 0 ? margin.max(key * -1) : 0;
    if (!isLast)
      margin = margin.min(Size(step.most) - key);
    auto add = [&](Variant variant, const Size &own) {
      variant.when = base.when * own.isNotNegative();
      if (variant.when == 0)
        return;
      if (variant.narrowing.keyRange && number > 0)
        variant.narrowing.keyRange->low = steps[number - 1].most + 1;
      // What lies below the least size needs no guard.
      if (number == 0 || takesZero || key.getSymbols().size() > 1 ||
          variant.narrowing.restrict(above.isNotNegative()))
        variants.push_back(variant);
    };
    for (auto [alignment, variant] : llvm::zip(alignments, step.aligned)) {
      if (!variant || isSide)
        continue;
      Size rest = 0;
      for (const Symbol &symbol : alignment.symbols)
        rest = rest + Size(symbol).mod(alignment.multiple);
      add(*variant, margin.min(rest * -1));
      margin = margin.min(rest - 1);
    }
    add(step.plain, margin);
  }
  return variants;
}

/// Divides by the sides from this one on, and then by the key.
static LogicalResult divide(WorkOp work, Target target, const Variant &base,
                            size_t side, Variants &all) {
  std::optional<Planner> planner;
  bool isSide;
  {
    FailureOr<NarrowedWork> copy = NarrowedWork::get(work, base.narrowing);
    if (failed(copy))
      return failure();
    Steering steering = copy->shape->getSteering(base.schedule);
    isSide = side < steering.sides.size();
    if (isSide) {
      auto [size, most, gainsFromBound] = steering.sides[side];
      // The key's own steps narrow its symbols.
      bool isNew = llvm::any_of(size.getSymbols(), [&](const Symbol &symbol) {
        return !llvm::is_contained(steering.key.getSymbols(), symbol);
      });
      steering.key = isNew ? size : 0;
      steering.ladder = {most};
      steering.gainsFromBound = gainsFromBound;
      steering.batch = 1;
    }
    planner.emplace(work, target, base, *copy, steering, isSide);
  }
  FailureOr<Variants> variants = planner->run();
  if (failed(variants))
    return failure();
  for (const Variant &variant : *variants) {
    if (!isSide)
      all.push_back(variant);
    else if (failed(divide(work, target, variant, side + 1, all)))
      return failure();
  }
  return success();
}

FailureOr<Variants> symbolic::planVariants(WorkOp work, Target target) {
  Size when = getCondition(work);
  Variant base{Narrowing::assume(when), {}, when};
  {
    FailureOr<NarrowedWork> copy = NarrowedWork::get(work, base.narrowing);
    FailureOr<PlannedWork> plan = failed(copy)
                                      ? FailureOr<PlannedWork>()
                                      : PlannedWork::get(copy->work, target);
    if (failed(plan))
      return failure();
    base.schedule = plan->schedule;
  }
  Variants variants;
  if (failed(divide(work, target, base, 0, variants)))
    return failure();
  return variants;
}

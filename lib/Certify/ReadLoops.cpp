//===- ReadLoops.cpp - scf.for, and induction on what it carries ----------===//
//
// The body is read once with unknowns for the carried integers, to guess at
// them. It is then read with the guesses in place, until every guess that is
// left holds before the first trip and is kept by each one.
//
//===----------------------------------------------------------------------===//

#include "Accy/Support/AttributeNames.h"
#include "ModelBuilder.h"

#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace accy::certify;

struct ModelBuilder::Trips {
  const Scope *body;
  LoopVariables variables;
  /// Which of the loop's results are numbers, one for each recurrence.
  SmallVector<unsigned> carried;
};

namespace {
/// Takes back what a reading of a loop's body has added to the model.
class Checkpoint {
public:
  explicit Checkpoint(KernelModel &model)
      : model(model), claims(model.claims.size()),
        accessCount(model.accessCount), arguments(model.arguments),
        obstacle(model.obstacle) {}

  void restore() const {
    model.claims.erase(model.claims.begin() + static_cast<ptrdiff_t>(claims),
                       model.claims.end());
    model.accessCount = accessCount;
    // Buffers point to the arguments, which must stay where they are.
    llvm::copy(arguments, model.arguments.begin());
    model.obstacle = obstacle;
  }

private:
  KernelModel &model;
  size_t claims, accessCount;
  std::vector<Argument> arguments;
  std::optional<Obstacle> obstacle;
};
} // namespace

/// The least value that a guess allows after `count` trips. `state` is all that
/// the loop carries at that moment.
Term ModelBuilder::getLeast(const Guess &guess, const Trips &trips,
                            ValueRange state, const Term &count) {
  Substitution at{{trips.variables.done.addends.front().atom, count}};
  Term least = terms.substitute(guess.value, at);
  if (guess.factor != 0)
    least.add(lookup(state[trips.carried[guess.leader]]), guess.factor);
  return least;
}

/// Gives each of `state` any value that its first guess allows.
void ModelBuilder::assumeGuesses(ArrayRef<Recurrence> recurrences,
                                 const Trips &trips, ValueRange state,
                                 const Term &count) {
  for (bool isFollower : {false, true}) {
    for (auto [number, recurrence] :
         llvm::zip_equal(trips.carried, recurrences)) {
      if (recurrence.guesses.empty())
        continue;
      const Guess &guess = recurrence.guesses[0];
      if ((guess.factor != 0) == isFollower)
        define(state[number],
               getLeast(guess, trips, state, count) +
                   terms.addVariable({Integer(0), guess.count - 1},
                                     Origin::Opaque) *
                       guess.stride);
    }
  }
}

/// Whether `state[number]` is a value that the guess allows.
bool ModelBuilder::isKept(const Guess &guess, const Trips &trips,
                          ValueRange state, unsigned number,
                          const Term &count) {
  Term excess = lookup(state[number]) - getLeast(guess, trips, state, count);
  return follows(excess) &&
         follows(Term((guess.count - 1) * guess.stride) - excess) &&
         follows(Term() - terms.modulo(excess, guess.stride));
}

SmallVector<Recurrence, 0> ModelBuilder::findRecurrences(scf::ForOp loop,
                                                         const Trips &trips) {
  ArrayRef<unsigned> carried = trips.carried;
  SmallVector<Recurrence, 0> recurrences(carried.size());
  if (carried.empty() || budget.getLeft() < 0)
    return recurrences;
  Substitution outer = surroundings.initials, inner = outer;
  defineUnknown(loop.getRegionIterArgs());
  for (auto [number, recurrence] : llvm::zip_equal(carried, recurrences)) {
    recurrence.initial = lookup(loop.getInitArgs()[number]);
    recurrence.current = lookup(loop.getRegionIterArg(number)).addends[0].atom;
    Substitution scratch = outer;
    inner[recurrence.current] = terms.substitute(recurrence.initial, scratch);
  }
  {
    llvm::SaveAndRestore guessing(isGuessing, true);
    llvm::SaveAndRestore initials(surroundings.initials, inner);
    Checkpoint start(model);
    readRegion(loop.getRegion(), *trips.body);
    start.restore();
  }
  for (auto [number, recurrence] : llvm::zip_equal(carried, recurrences))
    recurrence.next = lookup(loop.getYieldedValues()[number]);
  makeGuesses(terms, budget, surroundings, trips.variables, recurrences);
  return recurrences;
}

/// Leaves each recurrence with a proved guess first, or with none.
void ModelBuilder::readBody(scf::ForOp loop, const Trips &trips,
                            MutableArrayRef<Recurrence> recurrences) {
  ArrayRef<unsigned> carried = trips.carried;
  const Term &trip = trips.variables.trip;
  for (auto [number, recurrence] : llvm::zip_equal(carried, recurrences))
    llvm::erase_if(recurrence.guesses, [&](const Guess &guess) {
      return !isKept(guess, trips, loop.getInitArgs(), number, 0);
    });

  llvm::SaveAndRestore enter(scope, trips.body);
  for (Checkpoint start(model);; start.restore()) {
    defineUnknown(loop.getRegionIterArgs());
    assumeGuesses(recurrences, trips, loop.getRegionIterArgs(), trip);
    readRegion(loop.getRegion(), *trips.body);

    SmallVector<Recurrence *> broken;
    for (auto [number, recurrence] : llvm::zip_equal(carried, recurrences))
      if (!recurrence.guesses.empty() &&
          !isKept(recurrence.guesses[0], trips, loop.getYieldedValues(), number,
                  trip + 1))
        broken.push_back(&recurrence);
    if (broken.empty())
      return;
    // A right guess may fail because it rests on a wrong one.
    SmallVector<Recurrence *> guilty;
    for (Recurrence *recurrence : broken) {
      SmallVector<AtomId> atoms = terms.getAtoms(recurrence->next);
      if (llvm::none_of(broken, [&](const Recurrence *other) {
            return other != recurrence &&
                   llvm::is_contained(atoms, other->current);
          }))
        guilty.push_back(recurrence);
    }
    for (Recurrence *recurrence : guilty.empty() ? broken : guilty)
      recurrence->guesses.erase(recurrence->guesses.begin());
  }
}

/// Blocks that start at their own number, and step by the size of the grid,
/// take each position once between them, whatever that size. So in the body the
/// position is a counter, and the blocks are not counted.
bool ModelBuilder::readGridStride(scf::ForOp loop, const Term &begin,
                                  const Term &end, const Term &step) {
  // Nothing is then known of what the loop carries, so that must be clamped.
  auto isClamped = [](Value carried) {
    return llvm::all_of(carried.getUsers(),
                        llvm::IsaPred<arith::MinSIOp, arith::MaxSIOp>);
  };
  std::optional<Size> blocks = readSize(kernel->getAttr(kBlocksAttrName));
  bool isSize = end.isConstant() || (blocks && end == getSize(*blocks));
  Integer most = terms.getRange(end).high;
  if (!isInGrid || !llvm::is_contained(scope->guards, *isInGrid) ||
      begin != model.block[0] || step != grid[0] || !isSize || most <= 0 ||
      !llvm::all_of(loop.getRegionIterArgs(), isClamped) ||
      !llvm::all_of(loop.getResults(), isClamped))
    return false;
  Scope &body = addScope();
  llvm::erase(body.guards, *isInGrid);
  for (const Term &guard : isNeeded)
    llvm::erase(body.guards, guard);
  Term position = addCounter(body, most);
  addConstraint(terms, body.guards, end - position - 1);
  llvm::SaveAndRestore<const Scope *> enter(scope, &body);
  values[loop.getInductionVar()] = position;
  claimFits(loop, position + step, getWidth(loop.getInductionVar()));
  defineUnknown(loop.getRegionIterArgs());
  defineUnknown(loop.getResults());
  readRegion(loop.getRegion(), body);
  return true;
}

void ModelBuilder::readFor(scf::ForOp loop) {
  auto get = [&](Value value) {
    return loop.getUnsignedCmp() ? getUnsigned(value) : getSigned(value);
  };
  Term begin = get(loop.getLowerBound()), end = get(loop.getUpperBound()),
       step = get(loop.getStep());
  Integer leastStep = terms.getRange(step).low;
  if (leastStep <= 0)
    return giveUp(loop, "the loop's step may not be positive");
  if (readGridStride(loop, begin, end, step))
    return;

  AtomId firstInner = terms.getNextId();
  llvm::SaveAndRestore varying(
      surroundings.firstVarying,
      std::optional(surroundings.firstVarying.value_or(firstInner)));
  Scope &body = addScope();
  Integer most = std::max(ceilDiv(terms.getRange(end - begin).high, leastStep),
                          Integer(1));
  Trips trips{&body,
              {firstInner, addCounter(body, most),
               terms.addVariable({Integer(0), most})},
              {}};
  Term position = begin + terms.multiply(trips.variables.trip, step);
  addConstraint(terms, body.guards, end - position - 1);
  {
    llvm::SaveAndRestore<const Scope *> enter(scope, &body);
    values[loop.getInductionVar()] = position;
    claimFits(loop, position + step, getWidth(loop.getInductionVar()));
  }

  for (OpResult result : loop.getResults())
    if (isNumber(result))
      trips.carried.push_back(result.getResultNumber());
  SmallVector<Recurrence, 0> recurrences = findRecurrences(loop, trips);
  if (!isGuessing)
    readBody(loop, trips, recurrences);

  Term count =
      step.isConstant()
          ? terms.max(terms.divide(end - begin + step - 1, leastStep), 0)
          : terms.addVariable({Integer(0), most}, Origin::Opaque);
  assumeGuesses(recurrences, trips, loop.getResults(), count);
}

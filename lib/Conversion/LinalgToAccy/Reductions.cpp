//===- Reductions.cpp - Finds the combiners in a structured op's body -----===//
//
// Each output is yielded as an *update* of its accumulator by a *term*, which
// depends on no accumulator. All terms are computed at once, and then reduced.
//
//===----------------------------------------------------------------------===//

#include "Nest.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "llvm/ADT/EquivalenceClasses.h"

using namespace mlir;
using namespace accy;
using namespace accy::raising;

namespace {
/// Outputs that depend on each other.
using Group = SmallVector<unsigned, 2>;

class Reducer {
public:
  Reducer(Raiser &r, const Nest &nest);

  bool match();
  Results run();

private:
  bool isFree(Value value) const { return !sources.contains(value); }
  Value getYielded(unsigned output) const {
    return nest.body->back().getOperand(output);
  }
  Operation *getUpdate(unsigned output) const {
    return getYielded(output).getDefiningOp();
  }
  Value findTerm(unsigned output) const;
  bool isChoice(Value value, const Group &group, DenseSet<Value> &known) const;
  bool matchGroup(const Group &group);
  bool skipsNan(unsigned output) const;

  Values combine(const Group &group, ValueRange left, ValueRange right);
  FailureOr<RaisedValues> reduce(const Group &group, ValueRange inits,
                                 Combiner combiner);
  FailureOr<Value> fold(unsigned output);
  LogicalResult choose(const Group &group, RaisedValues &results);

  Raiser &r;
  const Nest &nest;
  ValueRange accumulators;
  /// The outputs whose accumulators a value depends on, if there are any.
  DenseMap<Value, llvm::SmallBitVector> sources;
  DenseSet<Operation *> dependents;
  SmallVector<Group> groups;
  /// For each output.
  std::vector<RaisedValues> indices;
  SmallVector<std::optional<Dims>> covers;
  Values terms;
};
} // namespace

static bool isExtremum(Operation *op) {
  return isa<arith::MaximumFOp, arith::MinimumFOp, arith::MaxNumFOp,
             arith::MinNumFOp, arith::MaxSIOp, arith::MinSIOp, arith::MaxUIOp,
             arith::MinUIOp>(op);
}

static bool isSum(Operation *op) {
  return isa<arith::AddFOp, arith::AddIOp>(op);
}

bool raising::isAssociative(Operation *op) {
  return isExtremum(op) || isSum(op) ||
         isa<arith::MulFOp, arith::MulIOp, arith::AndIOp, arith::OrIOp,
             arith::XOrIOp>(op);
}

Dims raising::getReducedLoops(const Space &space, ArrayRef<Raised> terms,
                              const Dims &kept) {
  Dims own = uniteLoops(terms);
  return llvm::filter_to_vector(space.getAllLoops(), [&](int64_t loop) {
    return !llvm::is_contained(kept, loop) &&
           (space.extents[loop] != 1 || llvm::is_contained(own, loop));
  });
}

Reducer::Reducer(Raiser &r, const Nest &nest)
    : r(r), nest(nest), accumulators(nest.getAccumulators()),
      terms(nest.outputs.size()) {
  for (auto [output, accumulator] : llvm::enumerate(accumulators))
    sources[accumulator] =
        llvm::SmallBitVector(accumulators.size()).set(output);
  for (Operation &op : nest.body->without_terminator()) {
    llvm::SmallBitVector own(accumulators.size());
    op.walk([&](Operation *inner) {
      for (Value operand : inner->getOperands())
        own |= sources.lookup(operand);
    });
    if (own.none())
      continue;
    dependents.insert(&op);
    for (Value result : op.getResults())
      sources[result] = own;
  }
  for (auto [output, map] : llvm::zip_equal(nest.outputs, nest.outputMaps)) {
    indices.push_back(r.applyMap(map, r.getLoopIndices()));
    covers.push_back(r.findCover(output, indices.back()));
  }
}

/// The operand beside the accumulator, in an update that is one op.
Value Reducer::findTerm(unsigned output) const {
  Operation *update = getUpdate(output);
  if (!update || (!isAssociative(update) && !isa<arith::SelectOp>(update)))
    return nullptr;
  ValueRange pair = update->getOperands().take_back(2);
  for (unsigned side : {0, 1})
    if (pair[side] == accumulators[output] && isFree(pair[1 - side]))
      return pair[1 - side];
  return nullptr;
}

/// Whether the value only compares and picks terms and accumulators, as in an
/// argmax.
bool Reducer::isChoice(Value value, const Group &group,
                       DenseSet<Value> &known) const {
  constexpr size_t kMostOps = 256;
  auto isOperand = [&](unsigned output) {
    return value == terms[output] || value == accumulators[output];
  };
  if (llvm::any_of(group, isOperand) || !known.insert(value).second)
    return true;
  Operation *op = value.getDefiningOp();
  if (!op || known.size() > kMostOps)
    return false;
  bool isLogic =
      value.getType().isInteger(1) &&
      isa<arith::AndIOp, arith::OrIOp, arith::XOrIOp, arith::ConstantOp>(op);
  return (isLogic || isExtremum(op) ||
          isa<arith::CmpFOp, arith::CmpIOp, arith::SelectOp, arith::ExtFOp>(
              op)) &&
         llvm::all_of(op->getOperands(), [&](Value operand) {
           return isChoice(operand, group, known);
         });
}

bool Reducer::matchGroup(const Group &group) {
  unsigned first = group.front();
  if (group.size() == 1 && isFree(getYielded(first)))
    return covers[first] && getReducedLoops(r, {}, *covers[first]).empty();
  DenseSet<Value> distinct, known;
  for (unsigned output : group)
    if (!(terms[output] = findTerm(output)) ||
        !distinct.insert(terms[output]).second)
      return false;
  if (group.size() == 1 && isAssociative(getUpdate(first)))
    return true;
  // A choice has no neutral element, so it starts from the outputs' own.
  return llvm::all_of(group, [&](unsigned output) {
    if (!covers[output] || covers[output] != covers[first] ||
        !isChoice(getYielded(output), group, known))
      return false;
    FailureOr<Raised> init = r.read(nest.outputs[output], indices[output]);
    return succeeded(init) && init->isUniform();
  });
}

bool Reducer::match() {
  if (!llvm::all_of(dependents, isMemoryEffectFree))
    return false;
  // Softmax takes a maximum beside an argmax that nothing uses.
  SetVector<unsigned> live;
  for (OpResult result : nest.op->getResults())
    if (!result.use_empty())
      live.insert(result.getResultNumber());
  llvm::EquivalenceClasses<unsigned> tied;
  for (size_t next = 0; next < live.size(); ++next) {
    unsigned output = live[next];
    tied.insert(output);
    llvm::SmallBitVector needed = sources.lookup(getYielded(output));
    for (unsigned other : needed.set_bits()) {
      live.insert(other);
      tied.unionSets(output, other);
    }
  }
  llvm::MapVector<unsigned, Group> found;
  for (unsigned output : llvm::seq<unsigned>(nest.outputs.size()))
    if (live.contains(output))
      found[tied.getLeaderValue(output)].push_back(output);
  groups = to_vector(llvm::make_second_range(found));
  return llvm::all_of(groups,
                      [&](const Group &group) { return matchGroup(group); });
}

/// Copies the updates, with `left` for the accumulators and `right` for the
/// terms.
Values Reducer::combine(const Group &group, ValueRange left, ValueRange right) {
  DenseMap<Value, Value> copies;
  for (auto [output, accumulator, term] : llvm::zip_equal(group, left, right)) {
    copies[accumulators[output]] = accumulator;
    copies[terms[output]] = term;
  }
  std::function<Value(Value)> copy = [&](Value source) {
    if (Value known = copies.lookup(source))
      return known;
    Operation *op = source.getDefiningOp();
    Value result =
        isa<arith::ConstantOp>(op)
            ? r.spread(r.get(source), {})
            : buildElementwise(r.tensors(), op,
                               llvm::map_to_vector(op->getOperands(), copy));
    return copies[source] = result;
  };
  return llvm::map_to_vector(
      group, [&](unsigned output) { return copy(getYielded(output)); });
}

FailureOr<RaisedValues> Reducer::reduce(const Group &group, ValueRange inits,
                                        Combiner combiner) {
  RaisedValues own = llvm::map_to_vector<2>(
      group, [&](unsigned output) { return r.get(terms[output]); });
  Dims reduced = getReducedLoops(r, own, *covers[group.front()]);
  Dims loops = uniteLoops(llvm::to_vector(
      llvm::concat<Raised>(own, RaisedValues{{.loops = reduced}})));
  // The order matters only to a choice, whose ties go by it.
  if (own.size() == 1 && own[0].loops.size() == loops.size() &&
      isAssociative(getUpdate(group.front())))
    loops = own[0].loops;
  if (failed(r.checkSize(loops)))
    return failure();
  Dims dims, kept;
  for (auto [dim, loop] : llvm::enumerate(loops))
    if (llvm::is_contained(reduced, loop))
      dims.push_back(dim);
    else
      kept.push_back(loop);
  Values inputs = llvm::map_to_vector(
      own, [&](const Raised &term) { return r.spread(term, loops); });
  auto op = ReduceOp::create(r.builder, r.loc, inputs, inits, dims);
  r.fillCombiner(op.getBody(), ValueRange(inputs).getTypes(), combiner);
  return llvm::map_to_vector<2>(
      op.getResults(), [&](Value result) { return Raised{result, kept}; });
}

static Value buildNeutral(Raiser &r, Operation *update) {
  TypedAttr neutral = getNeutral(update);
  if (auto integer = dyn_cast<IntegerAttr>(neutral))
    return r.spread(r.getInteger(integer.getValue()), {});
  return r.tensors().splat(RankedTensorType::get({}, neutral.getType()),
                           neutral);
}

/// For an output that one associative op updates.
FailureOr<Value> Reducer::fold(unsigned output) {
  auto combiner = [&](ValueRange left, ValueRange right) {
    return Values{
        buildElementwise(r.tensors(), getUpdate(output), {left[0], right[0]})};
  };
  Value tensor = nest.outputs[output], term = terms[output];
  if (!covers[output])
    return r.write(tensor, indices[output], r.get(term), combiner);
  FailureOr<Raised> init = r.read(tensor, indices[output]);
  if (failed(init))
    return failure();
  const Dims &kept = *covers[output];
  Value neutral = buildNeutral(r, getUpdate(output));
  std::optional<Raised> result;
  if (isSum(getUpdate(output)))
    result = raiseProduct(r, nest, term, kept);
  Value start = !result && init->isUniform() ? init->tensor : neutral;
  if (!result)
    result = raisePool(r, nest, term, kept, start, combiner);
  if (!result) {
    FailureOr<RaisedValues> reduced = reduce({output}, start, combiner);
    if (failed(reduced))
      return failure();
    result = reduced->front();
  }
  if (start == neutral &&
      getSplatElement(init->tensor) != getSplatElement(neutral))
    result = r.map({*result, *init},
                   [&](ValueRange x) { return combiner(x[0], x[1]).front(); });
  return r.write(tensor, indices[output], *result);
}

/// Whether a term that is NaN never takes the place of the accumulator.
bool Reducer::skipsNan(unsigned output) const {
  auto select = dyn_cast<arith::SelectOp>(getUpdate(output));
  auto compare =
      select ? select.getCondition().getDefiningOp<arith::CmpFOp>() : nullptr;
  if (!compare || !llvm::is_contained(compare->getOperands(), terms[output]))
    return false;
  APFloat nan = APFloat::getNaN(APFloat::IEEEsingle());
  return arith::applyCmpPredicate(compare.getPredicate(), nan, nan) !=
         (select.getTrueValue() == terms[output]);
}

LogicalResult Reducer::choose(const Group &group, RaisedValues &results) {
  Values inits = llvm::map_to_vector(group, [&](unsigned output) {
    return r.read(nest.outputs[output], indices[output])->tensor;
  });
  TensorBuilder b = r.tensors();
  auto isNan = [&](Value x) {
    return b.make<CompareOp>(x, x, ComparisonDirection::NE);
  };
  const unsigned *key =
      llvm::find_if(group, [&](unsigned output) { return skipsNan(output); });
  auto combiner = [&](ValueRange left, ValueRange right) {
    Values chosen = combine(group, left, right);
    // In a tree, such a term may come on the left too.
    if (key != group.end())
      for (auto [result, other] : llvm::zip_equal(chosen, right))
        result =
            b.make<SelectOp>(isNan(left[key - group.begin()]), other, result);
    return chosen;
  };
  FailureOr<RaisedValues> reduced = reduce(group, inits, combiner);
  if (failed(reduced))
    return failure();
  for (auto [output, init, element] : llvm::zip_equal(group, inits, *reduced)) {
    // Nothing takes the place of a NaN that was there at first.
    if (key != group.end())
      element = r.select({isNan(inits[key - group.begin()])}, {init}, element);
    FailureOr<Value> written =
        r.write(nest.outputs[output], indices[output], element);
    if (failed(written))
      return failure();
    results[output] = {*written};
  }
  return success();
}

Results Reducer::run() {
  if (failed(nest.bindInputs(r, r.getLoopIndices())))
    return failure();
  for (Operation &op : nest.body->without_terminator())
    if (!dependents.contains(&op) && failed(r.raiseOp(&op)))
      return failure();
  RaisedValues results = llvm::map_to_vector<2>(
      nest.outputs, [](Value output) { return Raised{output}; });
  for (const Group &group : groups) {
    unsigned first = group.front();
    if (terms[first] &&
        (group.size() > 1 || !isAssociative(getUpdate(first)))) {
      if (failed(choose(group, results)))
        return failure();
      continue;
    }
    FailureOr<Value> written =
        terms[first] ? fold(first)
                     : r.write(nest.outputs[first], indices[first],
                               r.get(getYielded(first)));
    if (failed(written))
      return failure();
    results[first] = {*written};
  }
  return results;
}

std::optional<Results> raising::raiseReduction(Raiser &r, const Nest &nest) {
  Reducer reducer(r, nest);
  if (!reducer.match())
    return std::nullopt;
  return reducer.run();
}

//===- ControlOps.cpp - Raises the loops and branches of scf --------------===//
//
// At the top of a function they become accy.loop and accy.case. In the body of
// a linalg op each element has its own way through them, so all branches are
// computed, and a loop runs until its last element is done.
//
//===----------------------------------------------------------------------===//

#include "Accy/Conversion/Importing.h"
#include "Raiser.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace accy;
using namespace accy::raising;
using Direction = ComparisonDirection;

namespace {
/// The regions of one op of Accy, as they are built.
class Regions {
public:
  Regions(Raiser &r, Operation *source) : r(r), source(source) {}

  /// Its arguments are like these tensors.
  LogicalResult add(ValueRange arguments,
                    function_ref<FailureOr<Values>(ValueRange)> body);
  /// These take the regions in the order in which the ops have them.
  FailureOr<Values> createLoop(Values carried, IntegerAttr count);
  FailureOr<Values> createCase(Value index);

private:
  Values isolate();
  Values takeResults(Operation *op);
  LogicalResult checkYields(size_t number, ValueRange models) const;
  bool hasFlag() const {
    return llvm::any_of(flags, [](Value flag) { return flag; });
  }

  Raiser &r;
  Operation *source;
  SmallVector<std::unique_ptr<Region>> regions;
  SmallVector<Values> yielded;
  Values flags;
};
} // namespace

LogicalResult Regions::add(ValueRange arguments,
                           function_ref<FailureOr<Values>(ValueRange)> body) {
  OpBuilder::InsertionGuard guard(r.builder);
  llvm::SaveAndRestore outer(r.flag, Value());
  Block *block = r.builder.createBlock(
      regions.emplace_back(std::make_unique<Region>()).get(), {},
      arguments.getTypes(), SmallVector<Location>(arguments.size(), r.loc));
  for (auto [own, model] : llvm::zip_equal(block->getArguments(), arguments))
    r.sizes.set(own, r.getSizes(model));
  FailureOr<Values> results = body(block->getArguments());
  if (failed(results))
    return failure();
  yielded.push_back(*results);
  flags.push_back(r.flag);
  return success();
}

LogicalResult Regions::checkYields(size_t number, ValueRange models) const {
  for (auto [value, model] : llvm::zip_equal(yielded[number], models))
    if (failed(r.sizes.tieAll(r.loc, r.getSizes(value), r.getSizes(model))))
      return failure();
  if (llvm::equal(ValueRange(yielded[number]).getTypes(), models.getTypes()))
    return success();
  return source->emitOpError("has a result with a dynamic shape that does not "
                             "follow from the arguments' shapes");
}

Values Regions::isolate() {
  for (auto [region, values] : llvm::zip_equal(regions, yielded)) {
    auto builder = OpBuilder(r.loc.getContext());
    builder.setInsertionPointToEnd(&region->front());
    YieldOp::create(builder, r.loc, values);
  }
  return isolateRegions(regions, r.sizes);
}

Values Regions::takeResults(Operation *op) {
  for (auto [into, region] :
       llvm::zip_equal(op->getRegions().take_back(regions.size()), regions))
    into.takeBody(*region);
  Values results = op->getResults();
  if (hasFlag())
    r.noteFlag(results.pop_back_val());
  return results;
}

FailureOr<Values> Regions::createLoop(Values carried, IntegerAttr count) {
  if (failed(checkYields(regions.size() - 1, carried)))
    return failure();
  if (hasFlag()) {
    carried.push_back(r.getClearFlag());
    Value sofar;
    for (std::unique_ptr<Region> &region : regions)
      sofar = region->addArgument(carried.back().getType(), r.loc);
    OpBuilder::InsertionGuard guard(r.builder);
    r.builder.setInsertionPointToEnd(&regions.back()->front());
    yielded.back().push_back(r.tensors().make<MinOp>(sofar, flags.back()));
  }
  if (carried.empty())
    return Values();
  Values inputs = isolate();
  return takeResults(LoopOp::create(r.builder, r.loc,
                                    ValueRange(carried).getTypes(), inputs,
                                    carried, count));
}

FailureOr<Values> Regions::createCase(Value index) {
  for (auto [values, flag] : llvm::zip_equal(yielded, flags))
    if (hasFlag())
      values.push_back(flag ? flag : r.getClearFlag());
  SmallVector<Type> types(ValueRange(yielded.front()).getTypes());
  for (size_t number : llvm::seq(regions.size()))
    if (failed(checkYields(number, yielded.front())))
      return failure();
  if (types.empty())
    return Values();
  Values inputs = isolate();
  return takeResults(
      CaseOp::create(r.builder, r.loc, types, index, inputs, regions.size()));
}

/// What a loop carries, or a branch gives, lies along all loops of the space.
static FailureOr<Values> pack(Raiser &r, const Results &state) {
  if (failed(state))
    return failure();
  return llvm::map_to_vector(*state, [&](const Raised &each) {
    return r.spread(each, r.getAllLoops());
  });
}

static RaisedValues unpack(Raiser &r, ValueRange tensors) {
  return llvm::map_to_vector<2>(
      tensors, [&](Value tensor) { return Raised{tensor, r.getAllLoops()}; });
}

static Results unpackAll(Raiser &r, const FailureOr<Values> &tensors) {
  if (failed(tensors))
    return failure();
  return unpack(r, *tensors);
}

static Raised compare(Raiser &r, Direction direction, const Raised &lhs,
                      const Raised &rhs, bool isUnsigned = false) {
  return r.map({lhs, rhs}, [&](ValueRange x) {
    TensorBuilder b = r.tensors();
    return b.make<CompareOp>(isUnsigned ? b.bits(x[0]) : x[0],
                             isUnsigned ? b.bits(x[1]) : x[1], direction);
  });
}

template <typename Op>
static Raised apply(Raiser &r, ArrayRef<Raised> operands) {
  return r.map(operands, [&](ValueRange x) {
    return r.tensors().make<Op>(x[0].getType(), x);
  });
}

Results raising::repeat(Raiser &r, Operation *op, const Size &trips,
                        ArrayRef<Raised> state, LoopBody body) {
  if (trips == 0 || trips == 1)
    return trips == 1 ? body(r.getIndex(0), state) : RaisedValues(state);
  Values carried = *pack(r, RaisedValues(state));
  carried.push_back(r.spread(r.getIndex(0), {}));
  auto step = [&](ValueRange current) {
    Raised trip{.tensor = current.back(),
                .range = ConstantIntRanges::fromSigned(
                    APInt(64, 0), APInt(64, trips.getBound() - 1))};
    FailureOr<Values> next =
        pack(r, body(trip, unpack(r, current.drop_back())));
    if (succeeded(next))
      next->push_back(apply<AddOp>(r, {trip, r.getIndex(1)}).tensor);
    return next;
  };
  auto test = [&](ValueRange current) -> FailureOr<Values> {
    return Values{
        compare(r, Direction::LT, {current.back()}, r.getIndex(trips)).tensor};
  };
  IntegerAttr count = trips.isConstant()
                          ? r.builder.getI64IntegerAttr(trips.getConstant())
                          : nullptr;
  Regions regions(r, op);
  if ((!count && failed(regions.add(carried, test))) ||
      failed(regions.add(carried, step)))
    return failure();
  Results results = unpackAll(r, regions.createLoop(carried, count));
  if (succeeded(results))
    results->pop_back();
  return results;
}

using Condition = function_ref<FailureOr<Raised>(ArrayRef<Raised>)>;

/// `condition` must assert nothing.
static Results repeatWhile(Raiser &r, Operation *op, const RaisedValues &state,
                           Condition condition,
                           function_ref<Results(ArrayRef<Raised>)> body) {
  auto test = [&](ValueRange current) -> FailureOr<Values> {
    FailureOr<Raised> goesOn = condition(unpack(r, current));
    if (failed(goesOn))
      return failure();
    return Values{r.any(r.narrowMask(*goesOn))};
  };
  auto step = [&](ValueRange tensors) -> FailureOr<Values> {
    RaisedValues current = unpack(r, tensors);
    if (r.extents.empty())
      return pack(r, body(current));
    FailureOr<Raised> goesOn = condition(current);
    if (failed(goesOn))
      return failure();
    llvm::SaveAndRestore<std::optional<Raised>> active(r.mask,
                                                       r.narrowMask(*goesOn));
    Results next = body(current);
    if (succeeded(next))
      for (auto [value, before] : llvm::zip_equal(*next, current))
        value = r.select(*r.mask, value, before);
    return pack(r, next);
  };
  Values carried = *pack(r, state);
  Regions regions(r, op);
  if (failed(regions.add(carried, test)) || failed(regions.add(carried, step)))
    return failure();
  return unpackAll(r, regions.createLoop(carried, nullptr));
}

static RaisedValues prepend(const Raised &first, ArrayRef<Raised> rest) {
  RaisedValues all{first};
  llvm::append_range(all, rest);
  return all;
}

static Results dropFirst(Results results) {
  if (succeeded(results))
    results->erase(results->begin());
  return results;
}

/// Nothing unless the bounds are constants.
static std::optional<int64_t> countTrips(const Raised &begin, const Raised &end,
                                         const Raised &step) {
  int64_t span = 0;
  if (!begin.getConstant() || !end.getConstant() || step.getConstant() <= 0 ||
      llvm::SubOverflow(*end.getConstant(), *begin.getConstant(), span))
    return std::nullopt;
  return std::max<int64_t>(llvm::divideCeilSigned(span, *step.getConstant()),
                           0);
}

/// The induction variable of a loop whose bounds are constants.
static Raised getCounter(Raiser &r, const Raised &trip, int64_t trips,
                         const Raised &begin, const Raised &step) {
  if (trips == 1)
    return begin;
  int64_t first = *begin.getConstant(), stride = *step.getConstant();
  Raised counter = r.materialize(r.combineIndices(
      AffineExprKind::Add,
      r.combineIndices(AffineExprKind::Mul, trip, r.getIndex(stride)),
      r.getIndex(first)));
  const APInt &least = begin.range->smin();
  counter.tensor = r.tensors().convert(
      counter.tensor, r.builder.getIntegerType(least.getBitWidth()));
  counter.range =
      ConstantIntRanges::fromSigned(least, least + (trips - 1) * stride);
  return counter;
}

static Results raiseOne(Raiser &r, scf::ForOp op) {
  if (std::optional<Results> swept = raiseSweep(r, op))
    return *swept;
  RaisedValues bounds = r.getAll(op->getOperands().take_front(3)),
               state = r.getAll(op.getInitArgs());
  const Raised &begin = bounds[0], &end = bounds[1], &step = bounds[2];
  if (op.getInductionVar().getType().isInteger(1))
    return op.emitOpError("is not supported with a counter of i1");
  std::optional<int64_t> trips = countTrips(begin, end, step);
  if (trips && (!op.getUnsignedCmp() ||
                std::min(begin.getConstant(), end.getConstant()) >= 0))
    return repeat(r, op, *trips, state,
                  [&](const Raised &trip, ArrayRef<Raised> sofar) {
                    Raised counter = getCounter(r, trip, *trips, begin, step);
                    return r.raiseBlock(*op.getBody(), prepend(counter, sofar));
                  });
  if (step.getConstant() == 0)
    return op.emitOpError("has a step of 0");
  auto goesOn = [&](ArrayRef<Raised> current) -> FailureOr<Raised> {
    return compare(r, Direction::LT, current[0], end, op.getUnsignedCmp());
  };
  auto advance = [&](ArrayRef<Raised> current) -> Results {
    Results next = r.raiseBlock(*op.getBody(), current);
    if (failed(next))
      return failure();
    return prepend(apply<AddOp>(r, {current[0], step}), *next);
  };
  return dropFirst(repeatWhile(r, op, prepend(begin, state), goesOn, advance));
}

static Results raiseOne(Raiser &r, scf::WhileOp op) {
  // This gives the condition, and then what it forwards.
  auto before = [&](ArrayRef<Raised> state) {
    return r.raiseBlock(*op.getBeforeBody(), state);
  };
  auto after = [&](ArrayRef<Raised> state) {
    return r.raiseBlock(*op.getAfterBody(), state);
  };
  if (llvm::equal(op.getConditionOp().getArgs(), op.getBeforeArguments()) &&
      llvm::all_of(llvm::make_pointer_range(*op.getBeforeBody()),
                   isMemoryEffectFree)) {
    auto goesOn = [&](ArrayRef<Raised> state) -> FailureOr<Raised> {
      Results tested = before(state);
      return failed(tested) ? FailureOr<Raised>() : tested->front();
    };
    return repeatWhile(r, op, r.getAll(op.getInits()), goesOn, after);
  }
  // Accy's condition gives nothing else, so it is computed a trip ahead.
  Results first = before(r.getAll(op.getInits()));
  if (failed(first))
    return failure();
  auto goesOn = [](ArrayRef<Raised> state) -> FailureOr<Raised> {
    return state.front();
  };
  auto advance = [&](ArrayRef<Raised> state) -> Results {
    Results next = after(state.drop_front());
    return failed(next) ? next : before(*next);
  };
  return dropFirst(repeatWhile(r, op, *first, goesOn, advance));
}

/// Its trips run in order, each on what the last has left.
static Results raiseOne(Raiser &r, scf::ForallOp op) {
  RaisedValues begins, steps;
  Dims counts;
  for (auto [begin, end, step] :
       llvm::zip_equal(op.getMixedLowerBound(), op.getMixedUpperBound(),
                       op.getMixedStep())) {
    begins.push_back(r.getMixed(begin));
    steps.push_back(r.getMixed(step));
    std::optional<int64_t> trips =
        countTrips(begins.back(), r.getMixed(end), steps.back());
    if (!trips)
      return op.emitOpError("has dynamic bounds, which is not supported");
    counts.push_back(*trips);
  }
  if (failed(r.checkShape(op, toSizes(counts))) ||
      failed(checkOutermost(r, op)))
    return failure();
  auto body = [&](const Raised &trip, ArrayRef<Raised> sofar) -> Results {
    RaisedValues arguments = r.delinearize(trip, toSizes(counts)), next(sofar);
    for (auto [index, count, begin, step] :
         llvm::zip_equal(arguments, counts, begins, steps))
      index = getCounter(r, index, count, begin, step);
    llvm::append_range(arguments, sofar);
    if (failed(r.raiseBlock(*op.getBody(), arguments)))
      return failure();
    for (Operation &update : op.getTerminator().getYieldingOps()) {
      auto insert = dyn_cast<tensor::ParallelInsertSliceOp>(update);
      if (!insert)
        return refuse(&update);
      Value &whole = next[cast<BlockArgument>(insert.getDest()).getArgNumber() -
                          counts.size()]
                         .tensor;
      FailureOr<Value> updated =
          insertSlice(r, insert, r.get(insert.getSource()).tensor, whole);
      if (failed(updated))
        return failure();
      whole = *updated;
    }
    return next;
  };
  return repeat(r, op, llvm::product_of(counts), r.getAll(op.getOutputs()),
                body);
}

static Results raiseBranch(Raiser &r, Region &branch) {
  return branch.empty() ? RaisedValues() : r.raiseBlock(branch.front(), {});
}

/// Whether computing all branches costs less than a wait for the device.
static bool isScalarCode(Operation *op) {
  auto visit = [](Operation *inner) {
    bool isScalar = llvm::all_of(inner->getResultTypes(), [](Type type) {
      return type.isIntOrIndexOrFloat();
    });
    return isScalar && !isa<LoopLikeOpInterface, func::CallOp>(inner)
               ? WalkResult::advance()
               : WalkResult::interrupt();
  };
  return !op->walk(visit).wasInterrupted();
}

/// At most one of the conditions holds. The last branch has none, and runs if
/// no other does.
static Results choose(Raiser &r, Operation *op, ArrayRef<Raised> conditions,
                      ArrayRef<Region *> branches) {
  auto getNumber = [&](size_t branch) {
    return r.getInteger(APInt(32, branch));
  };
  Raised index = getNumber(conditions.size());
  for (auto [branch, condition] : llvm::enumerate(conditions))
    index = r.select(condition, getNumber(branch), index);
  if (std::optional<int64_t> taken = index.getConstant())
    return raiseBranch(r, *branches[*taken]);
  if (r.extents.empty() && !isScalarCode(op)) {
    Regions regions(r, op);
    for (Region *branch : branches)
      if (failed(regions.add({}, [&](ValueRange) {
            return pack(r, raiseBranch(r, *branch));
          })))
        return failure();
    return unpackAll(r, regions.createCase(index.tensor));
  }
  RaisedValues results;
  for (size_t branch : llvm::reverse(llvm::seq(branches.size()))) {
    bool isLast = branch == conditions.size();
    Raised runs = isLast ? compare(r, Direction::EQ, index, getNumber(branch))
                         : conditions[branch];
    llvm::SaveAndRestore<std::optional<Raised>> active(r.mask,
                                                       r.narrowMask(runs));
    Results own = raiseBranch(r, *branches[branch]);
    if (failed(own))
      return failure();
    for (auto [value, otherwise] : llvm::zip(*own, results))
      value = r.select(runs, value, otherwise);
    results = *own;
  }
  return results;
}

static Results raiseOne(Raiser &r, scf::IfOp op) {
  return choose(r, op, r.get(op.getCondition()),
                {&op.getThenRegion(), &op.getElseRegion()});
}

static Results raiseOne(Raiser &r, scf::IndexSwitchOp op) {
  Raised index = r.get(op.getArg());
  RaisedValues conditions;
  for (int64_t number : op.getCases())
    conditions.push_back(
        index.getConstant()
            ? r.getInteger(APInt(1, index.getConstant() == number))
            : compare(r, Direction::EQ, index, r.getIndex(number)));
  auto branches = to_vector(llvm::make_pointer_range(op.getCaseRegions()));
  branches.push_back(&op.getDefaultRegion());
  return choose(r, op, conditions, branches);
}

static Results raiseOne(Raiser &r, scf::ExecuteRegionOp op) {
  return raiseBranch(r, op.getRegion());
}

Results raising::raiseControlFlow(Raiser &r, Operation *op) {
  if (failed(r.checkSize(r.getAllLoops())))
    return failure();
  for (TypeRange types :
       {TypeRange(op->getOperands()), TypeRange(op->getResults())})
    if (llvm::any_of(types, llvm::IsaPred<TensorType>) && !r.extents.empty())
      return op->emitOpError("is not supported on tensors in the body of a "
                             "linalg op");
  return TypeSwitch<Operation *, Results>(op)
      .Case<scf::ExecuteRegionOp, scf::ForallOp, scf::ForOp, scf::IfOp,
            scf::IndexSwitchOp, scf::WhileOp>(
          [&](auto typed) { return raiseOne(r, typed); })
      .Default(refuse);
}

//===- ThreadBuilder.cpp - Indices, conditions and loops ------------------===//

#include "Accy/Builders/ThreadBuilder.h"
#include "Accy/Dialect/Accy/Symbolic.h"

#include "Accy/Builders/TileLoops.h"

#include "Accy/Dialect/Tile/TileOps.h"
#include "Accy/Support/AttributeNames.h"
#include "Accy/Support/Grid.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"

#include <numeric>

using namespace mlir;
using namespace accy;

/// Stands for "any index": past every tensor, with room to be multiplied.
static constexpr int64_t kUnknownBound = int64_t{1} << 41;

ThreadBuilder::ThreadBuilder(gpu::GPUFuncOp kernel)
    : ImplicitLocOpBuilder(kernel.getLoc(), kernel.getContext()),
      kernel(kernel) {
  setInsertionPointToStart(&kernel.front());
}

template <typename Op>
Value ThreadBuilder::getAtEntry() {
  Value &value = entryValues[Op::getOperationName()];
  if (!value) {
    auto entry = OpBuilder::atBlockBegin(&kernel.front());
    value = Op::create(entry, kernel.getLoc(), gpu::Dimension::x);
  }
  return value;
}

Index ThreadBuilder::getThread() {
  return analyze(getAtEntry<gpu::ThreadIdOp>());
}

Index ThreadBuilder::getBlock() {
  return analyze(getAtEntry<gpu::BlockIdOp>());
}

Index ThreadBuilder::getBlockCount() {
  return analyze(getAtEntry<gpu::GridDimOp>());
}

Value ThreadBuilder::getConstant(TypedAttr attribute) {
  Value &value = constants[attribute];
  if (!value) {
    auto entry = OpBuilder::atBlockBegin(&kernel.front());
    value = arith::ConstantOp::create(entry, kernel.getLoc(), attribute);
  }
  return value;
}

//===----------------------------------------------------------------------===//
// From values to indices
//===----------------------------------------------------------------------===//

Index ThreadBuilder::assume(Value value, Interval range) {
  if (auto known = analyzed.find(value); known != analyzed.end())
    return known->second;
  Index index = space.addVariable(range);
  if (!index.isConstant()) {
    unsigned atom = index.getTerms()[0].atom;
    variables[atom] = value;
    if (std::optional<Size> limit = inferLimit(value);
        limit && !limit->isConstant())
      limits[atom] = *limit;
  }
  return analyzed[value] = index;
}

Interval ThreadBuilder::inferRange(Value value) {
  auto rangeOf = [&](Value other) { return space.getRange(analyze(other)); };
  auto below = [](DenseI32ArrayAttr sizes, gpu::Dimension axis) {
    int64_t size = sizes ? sizes[static_cast<size_t>(axis)] : INT32_MAX;
    return Interval{0, size - 1};
  };
  if (auto thread = value.getDefiningOp<gpu::ThreadIdOp>())
    return below(kernel.getKnownBlockSizeAttr(), thread.getDimension());
  if (auto block = value.getDefiningOp<gpu::BlockIdOp>())
    return below(getLargestGrid(kernel), block.getDimension());
  if (auto count = value.getDefiningOp<gpu::GridDimOp>())
    return {1, below(getLargestGrid(kernel), count.getDimension()).high + 1};
  if (auto quotient = value.getDefiningOp<arith::DivUIOp>())
    if (Interval dividend = rangeOf(quotient.getLhs()); dividend.low >= 0)
      return {0, dividend.high};
  if (auto rest = value.getDefiningOp<arith::RemUIOp>())
    if (Interval divisor = rangeOf(rest.getRhs()); divisor.low >= 0)
      return {0, std::max<int64_t>(divisor.high - 1, 0)};
  if (auto size = value.getDefiningOp<SizeOp>();
      size && size.getType().isIndex()) {
    const Size &own = size.getValue().getValue();
    return {std::clamp<int64_t>(own.getLeast(), 0, kUnknownBound),
            std::clamp<int64_t>(own.getBound(), 0, kUnknownBound)};
  }
  if (scf::ForOp loop = tile::getLoopOfCounter(value)) {
    int64_t low = rangeOf(loop.getLowerBound()).low;
    return {low, std::max(low, rangeOf(loop.getUpperBound()).high - 1)};
  }
  if (auto choice = value.getDefiningOp<arith::SelectOp>();
      choice && value.getType().isIndex()) {
    Interval lhs = rangeOf(choice.getTrueValue()),
             rhs = rangeOf(choice.getFalseValue());
    return {std::min(lhs.low, rhs.low), std::max(lhs.high, rhs.high)};
  }
  if (auto product = value.getDefiningOp<arith::MulIOp>();
      product && value.getType().isIndex()) {
    Interval lhs = rangeOf(product.getLhs()), rhs = rangeOf(product.getRhs());
    if (rhs.low >= 0 && std::max(lhs.high, -lhs.low) <
                            kUnknownBound / std::max<int64_t>(rhs.high, 1))
      return {lhs.low * (lhs.low < 0 ? rhs.high : rhs.low),
              lhs.high * (lhs.high < 0 ? rhs.low : rhs.high)};
  }
  // Data-dependent indices are clamped as integers, and then cast.
  if (auto cast = value.getDefiningOp<arith::IndexCastOp>())
    return rangeOf(cast.getIn());
  return {-kUnknownBound, kUnknownBound};
}

std::optional<Index> ThreadBuilder::interpret(Operation *op,
                                              ArrayRef<Index> operands) {
  if (operands.size() != 2)
    return std::nullopt;
  const Index &lhs = operands[0], &rhs = operands[1];
  if (isa<arith::AddIOp>(op))
    return lhs + rhs;
  if (isa<arith::SubIOp>(op))
    return lhs - rhs;
  if (isa<arith::MulIOp>(op) && lhs.isConstant())
    return rhs * lhs.getConstant();
  if (!rhs.isConstant())
    return std::nullopt;
  if (isa<arith::MulIOp>(op))
    return lhs * rhs.getConstant();
  if (rhs.getConstant() <= 0 || space.getRange(lhs).low < 0)
    return std::nullopt;
  if (isa<arith::DivUIOp>(op))
    return space.floorDiv(lhs, rhs.getConstant());
  if (isa<arith::RemUIOp>(op))
    return space.mod(lhs, rhs.getConstant());
  return std::nullopt;
}

Index ThreadBuilder::analyze(Value value) {
  if (auto known = analyzed.find(value); known != analyzed.end())
    return known->second;
  if (APInt constant; matchPattern(value, m_ConstantInt(&constant)))
    return constant.getSExtValue();
  Operation *op = value.getDefiningOp();
  if (isa_and_present<arith::MinSIOp, arith::MaxSIOp>(op)) {
    Interval lhs = space.getRange(analyze(op->getOperand(0)));
    Interval rhs = space.getRange(analyze(op->getOperand(1)));
    if (isa<arith::MinSIOp>(op))
      return assume(value,
                    {std::min(lhs.low, rhs.low), std::min(lhs.high, rhs.high)});
    return assume(value,
                  {std::max(lhs.low, rhs.low), std::max(lhs.high, rhs.high)});
  }
  if (op && op->getNumOperands() == 2 &&
      op->getOperand(0).getType().isIndex() &&
      op->getOperand(1).getType().isIndex()) {
    Indices operands{analyze(op->getOperand(0)), analyze(op->getOperand(1))};
    if (std::optional<Index> index = interpret(op, operands))
      return analyzed[value] = *index;
  }
  return assume(value, inferRange(value));
}

//===----------------------------------------------------------------------===//
// From indices to values
//===----------------------------------------------------------------------===//

static Block *getEnclosingBlock(Block *block) {
  Operation *parent = block->getParentOp();
  return parent ? parent->getBlock() : nullptr;
}

bool ThreadBuilder::isVisible(Value value) const {
  Block *home = value ? value.getParentBlock() : nullptr;
  for (Block *block = getInsertionBlock(); home && block;
       block = getEnclosingBlock(block))
    if (block == home)
      return true;
  return false;
}

Value ThreadBuilder::share(StringRef name, Value lhs, Value rhs,
                           function_ref<Value()> build) {
  Value &value = shared[{name, lhs, rhs}];
  if (isVisible(value))
    return value;
  InsertionGuard guard(*this);
  while (getInsertionBlock() != lhs.getParentBlock() &&
         getInsertionBlock() != rhs.getParentBlock() &&
         !isa<tile::RoleOp>(getInsertionBlock()->getParentOp()))
    setInsertionPoint(getInsertionBlock()->getParentOp());
  return value = build();
}

void ThreadBuilder::noteRange(const Index &index) {
  auto [low, high] = space.getRange(index);
  if (!llvm::isInt<32>(low) || !llvm::isInt<32>(high))
    kernel->setAttr(kIndexBitsAttrName, getI64IntegerAttr(64));
}

Value ThreadBuilder::materializeAtom(unsigned id) {
  const IndexSpace::Atom &atom = space.getAtom(id);
  if (atom.kind == IndexSpace::Atom::Variable)
    return variables.at(id);
  Value dividend = materialize(atom.dividend);
  Value divisor = materialize(atom.divisor);
  return atom.kind == IndexSpace::Atom::Quotient
             ? share<arith::DivUIOp>(dividend, divisor)
             : share<arith::RemUIOp>(dividend, divisor);
}

static int getDepth(Value value) {
  int depth = 0;
  for (Block *block = value.getParentBlock(); block;
       block = getEnclosingBlock(block))
    ++depth;
  return depth;
}

Value ThreadBuilder::materialize(const Index &index) {
  noteRange(index);
  if (index.isConstant())
    return getConstant(getIndexAttr(index.getConstant()));

  SmallVector<std::pair<Index, Value>> terms;
  for (Index::Term term : index.getTerms()) {
    noteRange(Index(term));
    Value value = materializeAtom(term.atom);
    if (term.factor != 1)
      value = share<arith::MulIOp>(value, materialize(term.factor));
    terms.emplace_back(Index(term), value);
  }
  // Summing from the outside in lets the invariant part leave the loops.
  llvm::sort(terms, [](auto &lhs, auto &rhs) {
    int left = getDepth(lhs.second), right = getDepth(rhs.second);
    return left != right ? left < right : lhs.first < rhs.first;
  });
  Index partial = terms.front().first;
  Value sum = terms.front().second;
  auto add = [&](const Index &addend, Value value) {
    partial = partial + addend;
    noteRange(partial);
    sum = share<arith::AddIOp>(sum, value);
  };
  for (auto &[term, value] : llvm::drop_begin(terms))
    add(term, value);

  // The constant comes last, on a base that is not negative, so that it can be
  // the immediate offset of an access.
  int64_t lift = std::max<int64_t>(0, -space.getRange(partial).low);
  for (int64_t addend : {lift, index.getConstant() - lift})
    if (addend != 0)
      add(addend, materialize(addend));
  return sum;
}

//===----------------------------------------------------------------------===//
// Conditions
//===----------------------------------------------------------------------===//

Value ThreadBuilder::isLess(const Index &lhs, const Index &rhs) {
  Index difference = lhs - rhs;
  auto [low, high] = space.getRange(difference);
  if (high < 0 || low >= 0)
    return getBool(high < 0);
  // Dividing by the stride gives the elements of a vector one condition.
  difference = space.floorDiv(difference, difference.getStride());
  int64_t bound = -difference.getConstant();
  Value left = materialize(difference + bound), right = materialize(bound);
  return share("less", left, right, [&] {
    return arith::CmpIOp::create(*this, arith::CmpIPredicate::slt, left, right);
  });
}

static std::optional<bool> getKnownTruth(Value condition) {
  if (APInt constant; matchPattern(condition, m_ConstantInt(&constant)))
    return !constant.isZero();
  return std::nullopt;
}

Value ThreadBuilder::both(Value lhs, Value rhs) {
  if (std::optional<bool> truth = getKnownTruth(lhs))
    return *truth ? rhs : lhs;
  if (std::optional<bool> truth = getKnownTruth(rhs))
    return *truth ? lhs : rhs;
  return lhs == rhs ? lhs : share<arith::AndIOp>(lhs, rhs);
}

Value ThreadBuilder::select(Value condition, Value onTrue, Value onFalse) {
  if (std::optional<bool> truth = getKnownTruth(condition))
    return *truth ? onTrue : onFalse;
  return arith::SelectOp::create(*this, condition, onTrue, onFalse);
}

Index ThreadBuilder::min(const Index &lhs, const Index &rhs) {
  auto [low, high] = space.getRange(lhs - rhs);
  if (high <= 0 || low >= 0)
    return high <= 0 ? lhs : rhs;
  return analyze(share<arith::MinSIOp>(materialize(lhs), materialize(rhs)));
}

Index ThreadBuilder::max(const Index &lhs, const Index &rhs) {
  auto [low, high] = space.getRange(lhs - rhs);
  if (high <= 0 || low >= 0)
    return high <= 0 ? rhs : lhs;
  return analyze(share<arith::MaxSIOp>(materialize(lhs), materialize(rhs)));
}

Index ThreadBuilder::divide(const Index &dividend, const Index &divisor) {
  if (divisor.isConstant())
    return space.floorDiv(dividend, divisor.getConstant());
  Value lhs = materialize(dividend);
  return analyze(share<arith::DivUIOp>(lhs, materialize(divisor)));
}

Index ThreadBuilder::confine(const Index &index, int64_t extent) {
  int64_t width = std::gcd(index.getStride(), extent);
  Index vector = space.floorDiv(index, width);
  return min(max(vector, 0), extent / width - 1) * width +
         space.mod(index, width);
}

//===----------------------------------------------------------------------===//
// Control flow
//===----------------------------------------------------------------------===//

void ThreadBuilder::ifThen(Value condition, function_ref<void()> body) {
  if (std::optional<bool> truth = getKnownTruth(condition)) {
    if (*truth)
      body();
    return;
  }
  auto branch = scf::IfOp::create(*this, condition, /*withElseRegion=*/false);
  InsertionGuard guard(*this);
  setInsertionPoint(branch.thenYield());
  body();
}

Values ThreadBuilder::ifThenElse(Value condition, function_ref<Values()> onTrue,
                                 function_ref<Values()> onFalse) {
  if (std::optional<bool> truth = getKnownTruth(condition))
    return *truth ? onTrue() : onFalse();
  // The result types are known only once a branch is built, and a branch must
  // be attached while it is built, for what leaves it.
  auto draft = scf::IfOp::create(*this, TypeRange{}, condition,
                                 /*addThenBlock=*/true, /*addElseBlock=*/true);
  Values yielded;
  for (auto [block, body] : {std::pair(draft.thenBlock(), onTrue),
                             std::pair(draft.elseBlock(), onFalse)}) {
    InsertionGuard guard(*this);
    setInsertionPointToEnd(block);
    yielded = body();
    scf::YieldOp::create(*this, yielded);
  }
  auto branch = scf::IfOp::create(*this, TypeRange(ValueRange(yielded)),
                                  condition, false, false);
  branch.getThenRegion().takeBody(draft.getThenRegion());
  branch.getElseRegion().takeBody(draft.getElseRegion());
  draft.erase();
  return branch.getResults();
}

Operation *ThreadBuilder::createLoop(const Index &begin, const Index &end,
                                     ValueRange initial, LoopBody body,
                                     const Index &step) {
  noteRange(end + step);
  Value low = materialize(begin), high = materialize(end);
  auto loop =
      scf::ForOp::create(*this, low, high, materialize(step), initial,
                         [](OpBuilder &, Location, Value, ValueRange) {});
  InsertionGuard guard(*this);
  setInsertionPointToEnd(loop.getBody());
  Values yielded =
      body(analyze(loop.getInductionVar()), loop.getRegionIterArgs());
  scf::YieldOp::create(*this, yielded);
  return loop;
}

Values ThreadBuilder::forEach(const Index &begin, const Index &end,
                              ValueRange initial, LoopBody body) {
  if (end - begin == Index(1))
    return body(begin, initial);
  if (space.getRange(end - begin).high <= 0)
    return initial;
  return createLoop(begin, end, initial, body)->getResults();
}

Values
ThreadBuilder::doWhile(ValueRange initial,
                       function_ref<std::pair<Value, Values>(Values)> body) {
  auto loop = scf::WhileOp::create(*this, initial.getTypes(), initial,
                                   /*beforeBuilder=*/nullptr,
                                   /*afterBuilder=*/nullptr);
  InsertionGuard guard(*this);
  setInsertionPointToEnd(loop.getBeforeBody());
  auto [goesOn, state] = body(Values(loop.getBeforeArguments()));
  scf::ConditionOp::create(*this, goesOn, state);
  setInsertionPointToEnd(loop.getAfterBody());
  scf::YieldOp::create(*this, loop.getAfterArguments());
  return loop.getResults();
}

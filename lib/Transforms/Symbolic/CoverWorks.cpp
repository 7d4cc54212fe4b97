//===- CoverWorks.cpp - What each buffer of a program holds ---------------===//
//
// The signature fixes the arguments and the results, and constants are whole.
// Any other buffer holds what its readers need, and its writers fill just that.
//
// Cutting a dynamic dimension leaves a tensor as it is at the bounds. So what
// is returned may be more than a result's buffer holds, and is then *cramped*.
//
//===----------------------------------------------------------------------===//

#include "Accy/Analysis/Indexing.h"
#include "Accy/Analysis/Needs.h"
#include "Accy/Support/AttributeNames.h"
#include "Accy/Transforms/Bufferize.h"
#include "Accy/Transforms/Symbolic.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "llvm/ADT/EquivalenceClasses.h"

using namespace mlir;
using namespace accy;

/// A loop that reads further in each trip would never settle.
static constexpr int kMostRounds = 8;

namespace {
class Coverer {
public:
  Coverer(func::FuncOp function, const Signature &signature);
  void settle();
  /// Says whether any result was cramped.
  bool copyCrampedResults();
  void annotate();

private:
  void shareBuffers(Operation *op);
  void fix(Value tensor, const Coverage &coverage) {
    if (countElements(tensor) != coverage.getExtent())
      return;
    auto entry = fixed.try_emplace(getBuffer(tensor), coverage).first;
    if (entry->second != coverage && isReturned(tensor))
      cramped.insert(entry->first);
  }
  bool isReturned(Value tensor) {
    return llvm::is_contained(tensor.getUsers(), terminator);
  }
  Value getBuffer(Value tensor) {
    return buffers.getOrInsertLeaderValue(tensor);
  }
  const Coverage *find(Value tensor);
  Coverage coverUnread(WorkOp work, Value operand);
  bool visit(WorkOp work, bool givesUp);

  Operation *terminator;
  SmallVector<WorkOp> works;
  /// The tensors that will be one buffer.
  llvm::EquivalenceClasses<Value> buffers;
  DenseMap<Value, Coverage> fixed;
  DenseSet<Value> cramped;
  Needs needs;
};
} // namespace

void Coverer::shareBuffers(Operation *op) {
  auto tie = [&](ValueRange some, ValueRange others) {
    size_t count = std::min(some.size(), others.size());
    for (auto [one, other] :
         llvm::zip(some.take_back(count), others.take_back(count)))
      buffers.unionSets(one, other);
  };
  if (auto work = dyn_cast<WorkOp>(op))
    return tie(work.getResults(), work.getOutputs());
  if (!isa<LoopOp, CaseOp>(op))
    return;
  auto loop = dyn_cast<LoopOp>(op);
  for (Region &region : op->getRegions()) {
    if (region.empty())
      continue;
    tie(region.getArguments(), op->getOperands());
    if (!loop || &region == &loop.getBody())
      tie(region.front().back().getOperands(), op->getResults());
  }
  if (loop)
    tie(loop.getResults(), loop.getCarried());
}

Coverer::Coverer(func::FuncOp function, const Signature &signature)
    : terminator(&function.front().back()) {
  SmallVector<Value> constants;
  function.walk<WalkOrder::PreOrder>([&](Operation *op) {
    shareBuffers(op);
    if (isa<memref::GetGlobalOp>(op) ||
        (isa<ConstantOp>(op) && !getSplatValue(op->getResult(0))))
      constants.push_back(op->getResult(0));
    if (!isa<WorkOp>(op))
      return WalkResult::advance();
    works.push_back(cast<WorkOp>(op));
    return WalkResult::skip();
  });
  SmallVector<Value> results = terminator->getOperands();
  if (auto numbers =
          function->getAttrOfType<DenseI64ArrayAttr>(kResultsAttrName))
    for (size_t number : numbers.asArrayRef())
      if (number < function.getNumArguments())
        results.push_back(function.getArgument(number));
  for (auto [result, tensor] : llvm::zip(results, signature.results))
    fix(result, Coverage::join(tensor.dimensions));
  for (auto [argument, tensor] :
       llvm::zip(function.getArguments(), signature.arguments))
    fix(argument, Coverage::join(tensor.dimensions));
  for (Value constant : constants)
    fix(constant, countElements(constant));
}

const Coverage *Coverer::find(Value tensor) {
  auto found = fixed.find(getBuffer(tensor));
  return found != fixed.end() ? &found->second : needs.find(getBuffer(tensor));
}

/// As another result of the same op, so that it adds no work.
Coverage Coverer::coverUnread(WorkOp work, Value operand) {
  auto pairs = llvm::zip_equal(work.getOutputs(), work.getYieldedValues());
  for (auto [output, tensor] : pairs)
    for (auto [other, sibling] : pairs)
      if (output == operand && find(other) && tensor.getDefiningOp() &&
          tensor.getDefiningOp() == sibling.getDefiningOp() &&
          countElements(tensor) == countElements(sibling))
        return *find(other);
  return countElements(operand);
}

static bool holds(const Coverage &room, const Coverage &needed) {
  return room.unite(needed).count().isAtMost(room.count());
}

/// Says whether it needs more of an input than was known.
bool Coverer::visit(WorkOp work, bool givesUp) {
  Needs own;
  for (auto [output, tensor] :
       llvm::zip_equal(work.getOutputs(), work.getYieldedValues()))
    if (const Coverage *coverage = find(output))
      own.add(tensor, *coverage);
  own.follow(work);
  bool grows = false;
  for (auto [input, argument] :
       llvm::zip_equal(work.getInputs(), work.getInputArguments())) {
    const Coverage *needed = own.find(argument);
    Value buffer = getBuffer(input);
    if (auto held = fixed.find(buffer);
        needed && held != fixed.end() && !holds(held->second, *needed))
      cramped.insert(buffer);
    if (!needed || fixed.contains(buffer) || !needs.add(buffer, *needed))
      continue;
    grows = true;
    if (givesUp)
      needs.add(buffer, countElements(buffer));
  }
  return grows;
}

void Coverer::settle() {
  for (int round = 0;; ++round) {
    bool grows = false;
    for (WorkOp work : llvm::reverse(works))
      grows |= visit(work, round >= kMostRounds);
    if (!grows)
      return;
  }
}

bool Coverer::copyCrampedResults() {
  bool copies = false;
  for (OpOperand &result : terminator->getOpOperands())
    if (cramped.contains(getBuffer(result.get()))) {
      giveCopy(result);
      copies = true;
    }
  return copies;
}

void Coverer::annotate() {
  // No work reads scratch, what steers the host, or the keys of a last merge.
  bool hasUnread = false;
  for (WorkOp work : works)
    for (Value operand : work.getOperands())
      if (!find(operand))
        hasUnread |= needs.add(getBuffer(operand), coverUnread(work, operand));
  if (hasUnread)
    settle();
  for (WorkOp work : works)
    setCoverages(work, kCoveragesAttrName,
                 llvm::map_to_vector(work.getOperands(), [&](Value operand) {
                   return *find(operand);
                 }));
}

void accy::coverWorks(ModuleOp module) {
  if (std::optional<Signature> signature = Signature::find(module))
    for (auto function : module.getOps<func::FuncOp>())
      while (function.getBody().hasOneBlock()) {
        Coverer coverer(function, *signature);
        coverer.settle();
        if (!coverer.copyCrampedResults()) {
          coverer.annotate();
          break;
        }
      }
}

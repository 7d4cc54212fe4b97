//===- Homes.cpp - Puts results into the buffers of arguments -------------===//

#include "Homes.h"
#include "HostFlow.h"

#include "Accy/Support/AttributeNames.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace accy;

static constexpr StringLiteral kReadLater =
    "the argument is still read after the result is first written";
static constexpr StringLiteral kReadElsewhere =
    "the result's kernel reads the argument at other elements than it writes";

static Attribute getMark(Value argument, StringRef name) {
  auto function = cast<func::FuncOp>(argument.getParentBlock()->getParentOp());
  return function.getArgAttr(cast<BlockArgument>(argument).getArgNumber(),
                             name);
}

static WorkOp getWork(OpOperand *destination) {
  return cast<WorkOp>(destination->getOwner());
}

static DenseMap<Value, Operation *> findLastReaders(Block &block) {
  DenseMap<Value, Operation *> readers;
  for (WorkOp work : block.getOps<WorkOp>())
    for (Value operand : work.getOperands())
      if (isa<BlockArgument>(operand))
        readers[operand] = work;
  return readers;
}

Homes::Homes(func::FuncOp function)
    : function(function), terminator(function.front().getTerminator()),
      homes(terminator->getNumOperands()) {}

void Homes::setHome(size_t result, Value argument) {
  homes[result] = argument;
  taken.insert(argument);
}

bool Homes::isFree(Value tensor) const {
  return isa<BlockArgument>(tensor) && !taken.contains(tensor) &&
         (getMark(tensor, kWritableAttrName) ||
          getMark(tensor, kDonatedAttrName));
}

/// The destinations of the works that write a result, from the last.
SmallVector<OpOperand *> Homes::getChain(size_t result) {
  SmallVector<OpOperand *> chain;
  Value tensor = terminator->getOperand(result);
  while (auto work = tensor.getDefiningOp<WorkOp>()) {
    OpOperand *destination =
        chain.emplace_back(work.getTiedOpOperand(cast<OpResult>(tensor)));
    tensor = destination->get();
    // What is itself returned is updated only as a copy.
    if (!isUpdated(*destination) ||
        (tensor.getDefiningOp() &&
         llvm::is_contained(tensor.getUsers(), terminator)))
      break;
  }
  return chain;
}

/// Null if no work writes the result.
OpOperand *Homes::findFirstDestination(size_t result) {
  SmallVector<OpOperand *> chain = getChain(result);
  return chain.empty() ? nullptr : chain.back();
}

/// Whether the work's own reads allow that.
FailureOr<bool> Homes::mayWrite(OpOperand &destination, Value argument) {
  WorkOp work = getWork(&destination);
  if (!llvm::is_contained(work.getInputs(), argument))
    return true;
  if (HostFlow::isStandIn(work))
    return false;
  auto found = analyses.find(work);
  if (found == analyses.end()) {
    AnalyzedWork shape = analyzeWork(work);
    if (failed(shape))
      return failure();
    found = analyses.try_emplace(work, work, **shape).first;
  }
  return found->second.mayOverwrite(
      work.getTiedOpResult(&destination).getResultNumber(), argument);
}

LogicalResult Homes::readRequests() {
  for (BlockArgument argument : function.getArguments()) {
    Attribute request = getMark(argument, kHoldsResultAttrName);
    if (!request)
      continue;
    auto refuse = [&] {
      return emitError(function.getLoc(), "argument ")
             << argument.getArgNumber() << " cannot hold result ";
    };
    auto number = dyn_cast<IntegerAttr>(request);
    if (!number || isa<BoolAttr>(request))
      return refuse() << request << ", which is not a number";
    if (number.getValue().uge(homes.size()))
      return refuse() << llvm::toString(number.getValue(), 10, /*Signed=*/true)
                      << ": the program has " << homes.size() << " results";
    size_t result = number.getValue().getZExtValue();
    if (Type type = terminator->getOperand(result).getType();
        type != argument.getType())
      return refuse() << result << ": that is a " << type
                      << ", and the argument is a " << argument.getType();
    if (homes[result])
      return refuse() << result << ": argument "
                      << cast<BlockArgument>(homes[result]).getArgNumber()
                      << " holds it";
    setHome(result, argument);
  }
  return success();
}

/// Gives a work of its own to each result that has a home but no such work, and
/// to each that is the old value of another's home.
void Homes::copyForeignResults() {
  DenseSet<Value> kept, housed;
  for (auto [result, home] :
       llvm::zip_equal(terminator->getOpOperands(), homes)) {
    if (home && result.get().getDefiningOp<tensor::EmptyOp>())
      result.set(home);
    if (result.get() == home)
      kept.insert(home);
    else if (home && (!result.get().getDefiningOp<WorkOp>() ||
                      !housed.insert(result.get()).second))
      giveCopy(result);
  }
  for (auto [result, home] :
       llvm::zip_equal(terminator->getOpOperands(), homes)) {
    Value tensor = result.get();
    if (!home && (housed.contains(tensor) ||
                  (taken.contains(tensor) && !kept.contains(tensor))))
      giveCopy(result);
  }
  for (Value tensor : terminator->getOperands())
    if (isa<BlockArgument>(tensor))
      taken.insert(tensor);
}

/// The inputs of its work that an output is computed from.
static SmallVector<Value> findSources(OpOperand *destination) {
  WorkOp work = getWork(destination);
  SetVector<Value> tensors;
  tensors.insert(work.getYieldedValues()[work.getTiedOpResult(destination)
                                             .getResultNumber()]);
  SmallVector<Value> sources;
  for (size_t next = 0; next < tensors.size(); ++next) {
    if (auto input = dyn_cast<BlockArgument>(tensors[next]))
      sources.push_back(work->getOperand(input.getArgNumber()));
    else
      tensors.insert_range(tensors[next].getDefiningOp()->getOperands());
  }
  return sources;
}

/// A result takes a free argument that it is computed from. Those with the
/// least choice go first, so that each of AdamW's results takes its own.
LogicalResult Homes::chooseUpdated() {
  std::multimap<size_t, std::pair<size_t, SmallVector<Value>>> choices;
  DenseSet<Value> seen;
  for (auto [result, tensor] : llvm::enumerate(terminator->getOperands())) {
    OpOperand *first = findFirstDestination(result);
    if (homes[result] || !first || !seen.insert(tensor).second)
      continue;
    if (isUpdated(*first)) {
      if (isFree(first->get()))
        setHome(result, first->get());
      continue;
    }
    auto fits = [&](Value source) {
      return isFree(source) && source.getType() == tensor.getType();
    };
    if (llvm::none_of(getWork(first).getInputs(), fits))
      continue;
    SmallVector<Value> sources =
        llvm::filter_to_vector(findSources(first), fits);
    choices.emplace(sources.size(), std::pair(result, sources));
  }
  for (auto &[result, sources] : llvm::make_second_range(choices)) {
    for (Value source : sources) {
      FailureOr<bool> isSafe = mayWrite(*findFirstDestination(result), source);
      if (failed(isSafe))
        return failure();
      if (*isSafe && isFree(source) && !homes[result])
        setHome(result, source);
    }
  }
  return success();
}

/// The donated arguments that are dead first go to the last results.
void Homes::chooseDonated() {
  DenseMap<Operation *, SmallVector<size_t, 1>> resultsOf;
  DenseSet<Value> seen;
  for (auto [result, tensor] : llvm::enumerate(terminator->getOperands()))
    if (OpOperand *first = findFirstDestination(result);
        first && seen.insert(tensor).second && !homes[result])
      resultsOf[first->getOwner()].push_back(result);

  DenseMap<Value, Operation *> lastReaders = findLastReaders(function.front());
  auto donors =
      llvm::filter_to_vector(function.getArguments(), [&](Value argument) {
        return isFree(argument) && getMark(argument, kDonatedAttrName);
      });
  llvm::sort(donors, [&](BlockArgument lhs, BlockArgument rhs) {
    Operation *left = lastReaders.lookup(lhs), *right = lastReaders.lookup(rhs);
    if (left == right)
      return lhs.getArgNumber() < rhs.getArgNumber();
    return right && (!left || left->isBeforeInBlock(right));
  });
  DenseMap<Type, SmallVector<size_t>> homeless;
  for (Operation &op : llvm::reverse(function.front()))
    for (size_t result : resultsOf.lookup(&op))
      homeless[terminator->getOperand(result).getType()].push_back(result);
  DenseMap<Type, SmallVector<Value>> free;
  for (Value donor : donors)
    if (free[donor.getType()].size() < homeless[donor.getType()].size())
      free[donor.getType()].push_back(donor);
  for (auto &[type, arguments] : free)
    for (auto [result, donor] :
         llvm::zip(homeless[type], llvm::reverse(arguments)))
      setHome(result, donor);
}

LogicalResult Homes::choose() {
  if (failed(readRequests()))
    return failure();
  copyForeignResults();
  if (failed(chooseUpdated()))
    return failure();
  chooseDonated();

  Writers writers;
  for (auto [result, home] : llvm::enumerate(homes)) {
    OpOperand *first = home ? findFirstDestination(result) : nullptr;
    FailureOr<bool> isSafe = first ? mayWrite(*first, home) : false;
    if (failed(isSafe))
      return failure();
    if (*isSafe)
      writers[home] = first->getOwner();
  }
  orderReadersFirst(function.front(), writers);
  return success();
}

/// Why the result cannot be computed in its home, or nothing once it is.
FailureOr<StringRef> Homes::moveIn(size_t result) {
  Value home = homes[result];
  OpOperand *first = findFirstDestination(result);
  if (!first || first->get() == home)
    return StringRef();
  // In each call, one of these is the first to write.
  SmallVector<OpOperand *> writers{first};
  for (OpOperand *link : getChain(result))
    if (isAlternative(*link))
      writers.push_back(link);
  for (Operation *reader : home.getUsers())
    if (isa<WorkOp>(reader) && first->getOwner()->isBeforeInBlock(reader) &&
        !llvm::is_contained(llvm::map_range(writers, getWork), reader))
      return StringRef(kReadLater);
  for (OpOperand *writer : writers) {
    FailureOr<bool> isSafe = mayWrite(*writer, home);
    if (failed(isSafe))
      return failure();
    if (!*isSafe)
      return StringRef(kReadElsewhere);
  }
  first->set(home);
  return StringRef();
}

LogicalResult Homes::assign(ReportSection *report) {
  Builder builder(function);
  for (auto [result, home] : llvm::enumerate(homes)) {
    if (!home)
      continue;
    FailureOr<StringRef> refusal = moveIn(result);
    if (failed(refusal))
      return failure();
    OpOperand &returned = terminator->getOpOperand(result);
    bool isInPlace = refusal->empty();
    bool isCopied = !isInPlace && getMark(home, kHoldsResultAttrName);
    std::string reason =
        isInPlace ? "the result is computed where the argument lies"
        : isCopied
            ? ("the result is copied there at the end, since " + *refusal).str()
            : ("the result has a buffer of its own, since " + *refusal).str();
    remarkDecision(returned.get().getLoc(), "memory", "in-place", isInPlace,
                   reason);
    if (report)
      report->add(
          {{"result", builder.getI64IntegerAttr(static_cast<int64_t>(result))},
           {"argument", builder.getI64IntegerAttr(
                            cast<BlockArgument>(home).getArgNumber())},
           {"in_place", builder.getBoolAttr(isInPlace)},
           {"reason", builder.getStringAttr(reason)}});
    if (isCopied) {
      giveCopy(returned);
      findFirstDestination(result)->set(home);
    }
  }
  for (BlockArgument argument : function.getArguments())
    if (report && isFree(argument) && getMark(argument, kDonatedAttrName))
      report->add(
          {{"argument", builder.getI64IntegerAttr(argument.getArgNumber())},
           {"in_place", builder.getBoolAttr(false)},
           {"reason", builder.getStringAttr(
                          "no result of its type is left to take it")}});
  return success();
}

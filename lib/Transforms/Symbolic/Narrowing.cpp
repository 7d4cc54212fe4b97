//===- Narrowing.cpp - Symbols that are declared more narrowly ------------===//

#include "Narrowing.h"

#include "Accy/Analysis/Demand.h"
#include "Accy/Analysis/Fingerprint.h"
#include "Accy/Analysis/Launches.h"
#include "Accy/Dialect/Accy/Symbolic.h"
#include "Accy/Support/AttributeNames.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"

#include <numeric>

using namespace mlir;
using namespace accy;
using namespace accy::symbolic;

int64_t symbolic::roundDown(int64_t number, const Symbol &symbol) {
  return number - llvm::mod(number, symbol.divisor);
}

int64_t symbolic::getFirst(const Symbol &symbol) {
  return std::min(-roundDown(-std::max<int64_t>(symbol.least, 1), symbol),
                  roundDown(symbol.bound, symbol));
}

/// Without the values at either end for which the ranges show `when` to be 0.
static Symbol trim(const Symbol &symbol, const Size &when) {
  int64_t first = -roundDown(-symbol.least, symbol) / symbol.divisor,
          last = roundDown(symbol.bound, symbol) / symbol.divisor;
  auto between = [&](int64_t low, int64_t high) {
    Symbol own = symbol;
    own.least = low * own.divisor;
    own.bound = high * own.divisor;
    own.typical = std::clamp(own.typical, own.least, own.bound);
    return own;
  };
  auto isExcluded = [&](int64_t low, int64_t high) {
    Narrowing narrowing;
    narrowing[symbol] = between(low, high);
    return when.substitute(narrowing) == 0;
  };
  auto multiples = llvm::seq(first, last);
  auto find = [&](auto isBefore) {
    return first +
           (llvm::partition_point(multiples, isBefore) - multiples.begin());
  };
  int64_t low = find([&](int64_t each) { return isExcluded(first, each); }),
          high =
              find([&](int64_t each) { return !isExcluded(each + 1, last); });
  return low <= high && high - low < last - first ? between(low, high) : symbol;
}

bool Narrowing::restrict(const Size &when) {
  Size own = when.substitute(*this);
  for (const Symbol &symbol : own.getSymbols())
    if (symbol.least >= 0)
      (*this)[symbol] = trim(symbol, own);
  return own != 0;
}

Narrowing Narrowing::assume(const Size &when, Narrowing narrowing) {
  narrowing.restrict(when);
  SmallVector<Symbol> symbols = when.getSymbols();
  // A limit on a product narrows neither factor, but a typical call obeys it.
  for (bool grows : {false, true}) {
    Narrowing scaled = narrowing;
    do {
      if (when.substitute(scaled).getTypical() != 0)
        return scaled;
    } while (scaled.scale(symbols, grows));
  }
  return narrowing;
}

void Narrowing::approach(const Size &key, int64_t most) {
  SmallVector<Symbol> among = key.getSymbols();
  auto getKey = [&] { return key.substitute(*this).getTypical(); };
  while (getKey() < most && scale(among, /*grows=*/true)) {
  }
  while (getKey() > most && among.size() > 1 && scale(among, /*grows=*/false)) {
  }
}

Narrowing Narrowing::undo() const {
  Narrowing undone;
  undone.symbols = originals;
  return undone;
}

bool Narrowing::align(const Symbol &symbol, int64_t multiple) {
  Symbol &own = (*this)[symbol];
  own.divisor = std::lcm(own.divisor, multiple);
  own.typical = std::max(roundDown(own.typical, own), getFirst(own));
  return own.bound >= 2 * kLongestVector && own.findFault().empty();
}

bool Narrowing::scale(ArrayRef<Symbol> among, bool grows) {
  SmallVector<Symbol *> free;
  for (const Symbol &symbol : among)
    if (Symbol &own = (*this)[symbol];
        grows ? own.typical < roundDown(own.bound, own)
              : own.typical > getFirst(own))
      free.push_back(&own);
  if (free.empty())
    return false;
  Symbol &own = **std::ranges::max_element(free, {}, &Symbol::typical);
  own.typical = roundDown(std::clamp(grows ? 2 * own.typical : own.typical / 2,
                                     getFirst(own), own.bound),
                          own);
  return true;
}

void Narrowing::applyTo(WorkOp work) const {
  substituteSymbols(work, *this);
  if (keyRange)
    work->setAttr(kKeyRangeAttrName, Builder(work).getDenseI64ArrayAttr(
                                         {keyRange->low, keyRange->high}));
}

SmallVector<WorkOp> symbolic::getPeers(WorkOp work) {
  constexpr unsigned kMostReaders = 8;
  if (!Schedule::find(work).value_or(Schedule()).stages)
    return {work};
  if (work->getNumResults() == 0)
    return getLaunchMembers(work);
  SmallVector<WorkOp> peers{work};
  for (auto [input, argument] :
       llvm::zip_equal(work.getInputs(), work.getInputArguments())) {
    if (getStorage(argument).isWhole() || input.hasNUsesOrMore(kMostReaders))
      continue;
    for (Operation *user : input.getUsers())
      if (auto peer = dyn_cast<WorkOp>(user);
          peer && peer.getKind() == work.getKind() &&
          peer->getBlock() == work->getBlock() &&
          !peer->hasAttr(kWhenAttrName) && !llvm::is_contained(peers, peer))
        peers.push_back(peer);
  }
  llvm::sort(peers,
             [](WorkOp lhs, WorkOp rhs) { return lhs->isBeforeInBlock(rhs); });
  return peers;
}

std::string symbolic::hashWithPeers(WorkOp work) {
  std::string hash = hashCanonicalForm(work);
  for (WorkOp peer : getPeers(work))
    hash += peer == work ? " " : hashCanonicalForm(peer);
  return hash;
}

FailureOr<NarrowedWork> NarrowedWork::get(WorkOp work,
                                          const Narrowing &narrowing) {
  NarrowedWork narrowed;
  SmallVector<WorkOp> peers = getPeers(work);
  OpBuilder builder(getLaunchMembers(work).front());
  IRMapping mapping;
  for (WorkOp peer : peers) {
    // With tensors of their own, the copies find no readers but each other.
    for (Value operand : peer.getOperands())
      if (isa<TensorType>(operand.getType()) && !mapping.contains(operand)) {
        auto empty = tensor::EmptyOp::create(builder, operand.getLoc(),
                                             operand.getType(), ValueRange());
        narrowed.copies.emplace_front(empty);
        mapping.map(operand, empty.getResult());
      }
    auto copy = cast<WorkOp>(builder.clone(*peer, mapping));
    narrowed.copies.emplace_front(copy);
    narrowing.applyTo(copy);
    if (peer == peers.back())
      copy->removeAttr(kJoinsNextAttrName);
    if (peer == work)
      narrowed.work = copy;
  }
  AnalyzedWork shape = analyzeWork(narrowed.work);
  if (failed(shape))
    return failure();
  narrowed.shape = *shape;
  return narrowed;
}

//===- Within.cpp - The keys and queries of a match that take part --------===//

#include "Accy/Dialect/Accy/Symbolic.h"
#include "Attention.h"
#include "Match.h"

using namespace mlir;
using namespace accy;

std::optional<Coverages> accy::findWithin(const FoundAttention &found) {
  const Frame &frame = found.frame;
  IndexSpace space = frame.space;
  std::array coordinates{frame.key, frame.query};
  std::array<std::optional<Coverage>, 2> agreed;
  DenseSet<Operation *> seen;
  // Each dimension that is cut short has to be the keys or the queries.
  auto add = [&](Operation *hero, const Element &square,
                 ArrayRef<int64_t> dimensions) {
    seen.insert(hero);
    Indices place = space.delinearize(square.position, getSizes(square.tensor));
    for (auto [dimension, within] :
         llvm::zip_equal(dimensions, getWithin(hero))) {
      auto *found = llvm::find_if(coordinates, [&](const Coordinate &each) {
        return each.extent > 1 && each.variable == place[dimension];
      });
      if (found == coordinates.end()) {
        if (!within.isWhole())
          return false;
        continue;
      }
      std::optional<Coverage> &own = agreed[found - coordinates.begin()];
      if (!within.isPrefix() || own.value_or(within) != within)
        return false;
      own = within;
    }
    return true;
  };

  SmallVector<SquareDot> dots;
  for (const FoundOutput &output : found.outputs)
    dots.push_back(output.dot);
  if (const std::optional<FoundGradient> &gradient = found.gradient)
    for (const auto &dot :
         {gradient->ofQueries, gradient->ofKeys, gradient->ofValues})
      if (dot)
        dots.push_back(*dot);
  for (auto [op, square, other, result, depth] : dots)
    if (!add(op, square,
             op.getLhs() == square.tensor ? op.getLhsContractingDimensions()
                                          : op.getRhsContractingDimensions()))
      return std::nullopt;
  for (const auto &[tensor, position] : frame.squares)
    for (Operation *user : tensor.getUsers())
      if (auto reduce = dyn_cast<ReduceOp>(user);
          reduce &&
          (user == found.maximum || found.dying.contains(user->getResult(0))) &&
          !add(reduce, {tensor, position}, reduce.getDimensions()))
        return std::nullopt;

  // The others sum over a depth, which the ops take whole.
  SmallVector<Operation *> others{frame.product.op, found.maximum};
  for (Value tensor : llvm::concat<const Value>(
           llvm::to_vector_of<Value>(found.dying),
           llvm::to_vector_of<Value>(llvm::make_first_range(frame.squares))))
    others.push_back(tensor.getDefiningOp());
  if (llvm::any_of(others, [&](Operation *op) {
        return op && hasWithin(op) && !seen.contains(op);
      }))
    return std::nullopt;
  return Coverages{agreed[0].value_or(frame.key.extent),
                   agreed[1].value_or(frame.query.extent)};
}

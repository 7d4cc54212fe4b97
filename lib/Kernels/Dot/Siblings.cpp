//===- Siblings.cpp - The dots that may share a launch --------------------===//

#include "Dot.h"

#include "Accy/Analysis/Launches.h"
#include "Accy/Support/AttributeNames.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace accy;

/// Tiles that are chosen for one launch would be slow in several. So the works
/// must list the same ones, and have no other work between them, which their
/// large results could not move past.
static bool canShareLargeTiles(ArrayRef<WorkOp> works,
                               ArrayRef<Product> products) {
  auto isFollowed = [&](WorkOp work) {
    Operation *next = work->getNextNode();
    while (next && !isa<WorkOp>(next))
      next = next->getNextNode();
    return llvm::is_contained(works, next);
  };
  auto isWide = [](const Product &product) {
    IndexSpace space;
    Value weights = skipViews(space, {product.right, 0}).tensor;
    return isa<BlockArgument>(weights) &&
           getElementTypeOrSelf(weights) == getElementTypeOrSelf(product.left);
  };
  return llvm::count_if(works, isFollowed) + 1 == std::ssize(works) &&
         llvm::all_of(products, isWide);
}

Siblings accy::findSiblings(WorkOp work, const DotShape &shape) {
  const Product &product = shape.product;
  Siblings alone{product.columns, shape.halves}, together;
  constexpr size_t kMostSiblings = 3;
  auto getInput = [&](WorkOp owner, Value operand) -> Value {
    // Each sibling has its own copy of a norm.
    for (auto reduce : owner.getBody().getOps<ReduceOp>())
      operand = findSource(Lines(reduce));
    while (isa_and_present<ViewOpInterface, ConvertOp>(operand.getDefiningOp()))
      operand = operand.getDefiningOp()->getOperand(0);
    auto input = dyn_cast<BlockArgument>(operand);
    return input ? owner->getOperand(input.getArgNumber()) : Value();
  };
  Value shared = getInput(work, product.left);
  if (!shared || product.batch > 1)
    return alone;
  // On buffers, it is known who may share the launch.
  SmallVector<Operation *> readers;
  if (work->getNumResults() == 0)
    llvm::append_range(readers, getLaunchMembers(work));
  else if (!shared.hasNUsesOrMore(2 * kMostSiblings))
    llvm::append_range(readers, shared.getUsers());
  SmallVector<WorkOp> siblings;
  for (Operation *user : readers) {
    auto sibling = dyn_cast<WorkOp>(user);
    if (!sibling || sibling.getKind() != work.getKind() ||
        !llvm::hasSingleElement(sibling.getBody().getOps<DotGeneralOp>()))
      continue;
    // It may be another form of this work, for other calls.
    if (sibling != work && sibling->getNumResults() > 0 &&
        sibling->hasAttr(kWhenAttrName))
      continue;
    Product other(*sibling.getBody().getOps<DotGeneralOp>().begin());
    if (getInput(sibling, other.left) == shared &&
        other.covered.rows == product.covered.rows &&
        other.covered.depth == product.covered.depth &&
        other.covered.columns.isWhole()) {
      siblings.push_back(sibling);
      together.members.push_back(other);
      together.columns += other.columns;
      if (std::optional<Halves> halves = Halves::match(other))
        together.halves = halves;
    }
  }
  if (shape.halves)
    together.halves = shape.halves;
  bool areIndependent = llvm::none_of(siblings, [&](WorkOp sibling) {
    return llvm::any_of(sibling->getUsers(), [&](Operation *user) {
      return llvm::is_contained(siblings, user);
    });
  });
  return areIndependent && siblings.size() > 1 &&
                 siblings.size() <= kMostSiblings &&
                 (product.covered.rows.countTypical() <= kFewRows ||
                  canShareLargeTiles(siblings, together.members)) &&
                 llvm::is_contained(siblings, work)
             ? together
             : alone;
}

//===- Groups.cpp - A sum of scaled products over groups of K -------------===//

#include "Accy/Dialect/Accy/Symbolic.h"
#include "Dot.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace accy;

static constexpr size_t kMostScalingOps = 16;
/// A group is one trip, of whole instructions that are unrolled.
static constexpr int64_t kGroupUnit = 32, kMostGroupDepth = 256;

Index GroupSum::getBatch(const Product &product, const Index &batch,
                         const Index &group) const {
  return isOuter ? group * (product.batch / count) + batch
                 : batch * count + group;
}

Element GroupSum::getTerm(IndexSpace &space, const Element &partial) const {
  Element term = partial;
  for (Operation *op : scaling)
    term = {op->getResult(0), *getResultPosition(space, op, term.position)};
  return term;
}

std::optional<GroupSum> GroupSum::match(const Product &product) {
  if (product.batch < 2 || product.depth % kGroupUnit != 0 ||
      product.depth > kMostGroupDepth || hasWithin(product.op))
    return std::nullopt;

  GroupSum groups;
  IndexSpace space;
  Value tensor = product.op->getResult(0);
  while (tensor.hasOneUse() && groups.scaling.size() < kMostScalingOps &&
         isTransparent(*tensor.user_begin()) &&
         getResultPosition(space, *tensor.user_begin(),
                           space.addPosition(countElements(tensor)))) {
    groups.scaling.push_back(*tensor.user_begin());
    tensor = groups.scaling.back()->getResult(0);
  }
  groups.sum = tensor.hasOneUse() ? dyn_cast<ReduceOp>(*tensor.user_begin())
                                  : ReduceOp();
  Type type = getElementTypeOrSelf(tensor);
  if (!groups.sum || !(type.isF32() || type.isSignlessInteger(32)) ||
      !isa_and_present<AddOp>(getSingleCombinerOp(groups.sum.getBody())) ||
      !getSplatValue(groups.sum.getInitValues()[0]))
    return std::nullopt;
  Lines lines(groups.sum);
  groups.count = lines.length;
  if (groups.count < 2 || hasWithin(groups.sum) ||
      product.batch % groups.count != 0)
    return std::nullopt;
  // The terms of a sum must differ in their group alone.
  for (bool isOuter : {true, false}) {
    groups.isOuter = isOuter;
    Index group = space.addPosition(groups.count);
    Index batch = groups.getBatch(
        product, space.addPosition(product.batch / groups.count), group);
    Index row = space.addPosition(product.rows);
    Element term = groups.getTerm(
        space, product.getResult(space, batch, row,
                                 space.addPosition(product.columns)));
    if (!space.dependsOn(lines.getLine(space, term.position), group))
      return groups;
  }
  return std::nullopt;
}

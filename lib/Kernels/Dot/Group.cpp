//===- Group.cpp - Dots take their twins, their sums and their epilogues --===//

#include "Dot.h"

#include "BlockModel.h"
#include "DotTypes.h"
#include "Norms.h"

#include "Accy/Dialect/Accy/Symbolic.h"
#include "Accy/Support/AttributeNames.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace accy;

/// How far after two dots their results may meet.
static constexpr size_t kMostOpsToMeeting = 32;
/// With fewer sums and a longer K, the groups are better dealt to many blocks.
static constexpr int64_t kLeastGroupedSums = 32768, kMostDepthOfFewSums = 8192;

/// Each of the dots that share a norm computes it. A narrower one may be part
/// of an FFN, which takes its norm itself.
static constexpr size_t kMostCopiesOfNorm = 3;
static constexpr int64_t kNarrowestNorm = 257;

namespace {
class DotGrouper final : public Grouper {
public:
  using Grouper::Grouper;

  void separate() override;
  LogicalResult claim() override;
  void groupClaimed() override;

private:
  void claimGroups(DotGeneralOp dot);
  void claimHalves(DotGeneralOp dot);
  void claimRange(DotGeneralOp dot);
  DotGeneralOp findTwin(DotGeneralOp dot);
  bool takesNorm(Operation *op);
  bool canClaim(DotGeneralOp dot, ArrayRef<Operation *> ops);
  void claimWith(DotGeneralOp dot, ArrayRef<Operation *> ops, Value result);

  SmallVector<DotGeneralOp> plain;
  /// A dot with the ops that it has claimed, and where its epilogue starts.
  DenseMap<Operation *, std::pair<OpSet, Value>> claims;
  DenseSet<Operation *> normed;
};
} // namespace

bool accy::areTwins(DotGeneralOp first, DotGeneralOp second) {
  return first != second && first.getLhs() == second.getLhs() &&
         first.getRhs().getType() == second.getRhs().getType() &&
         first.getType() == second.getType() &&
         first.getProperties() == second.getProperties() &&
         getWithin(first) == getWithin(second);
}

bool DotGrouper::canClaim(DotGeneralOp dot, ArrayRef<Operation *> ops) {
  auto isClaimed = [&](Operation *op) {
    return fusion.claimedOps.contains(op);
  };
  return DotTypes::choose(Product(dot), fusion.target).usesTensorCores() &&
         !dot->hasAttr(kFormerWorkAttrName) && !isClaimed(dot) &&
         llvm::none_of(ops, isClaimed);
}

void DotGrouper::claimWith(DotGeneralOp dot, ArrayRef<Operation *> ops,
                           Value result) {
  OpSet inner;
  inner.insert(dot);
  inner.insert_range(ops);
  fusion.claimedOps.insert_range(inner);
  claims[dot] = {std::move(inner), result};
}

void DotGrouper::claimGroups(DotGeneralOp dot) {
  Product product(dot);
  std::optional<GroupSum> groups = GroupSum::match(product);
  if (!groups || !canClaim(dot, groups->scaling))
    return;
  bool pays = countElements(groups->sum.getResult(0)) >= kLeastGroupedSums ||
              groups->count * product.depth <= kMostDepthOfFewSums;
  fusion.log.add(dot, "groups", pays,
                 pays ? "each group of K is scaled and added inside the loop"
                      : "so few sums would leave most of the GPU idle");
  if (pays)
    claimWith(dot, groups->scaling, groups->sum.getResult(0));
}

void DotGrouper::claimHalves(DotGeneralOp dot) {
  Product product(dot);
  std::optional<Halves> found = Halves::match(product);
  if (!found || !canClaim(dot, found->ops))
    return;
  Target target = fusion.target;
  double apart =
      getLeastSeconds(getDotCandidates(product, target)) + kLaunchSeconds +
      2 * static_cast<double>(countBytes(found->ops.back()->getResult(0))) /
          target.gpu.memoryBytesPerSecond;
  bool pays = getLeastSeconds(getDotCandidates(product, target, found)) < apart;
  fusion.log.add(
      dot, "epilogue", pays,
      pays ? "a block holds both halves of the columns that it combines"
           : "no fast tile holds both halves of the columns that it combines");
  if (pays)
    claimWith(dot, found->ops, found->ops.back()->getResult(0));
}

void DotGrouper::claimRange(DotGeneralOp dot) {
  if (fusion.claimedOps.contains(dot) || dot->hasAttr(kFormerWorkAttrName) ||
      !hasDepthRange(Product(dot)))
    return;
  // The selects and their masks, which would hide the range if they were
  // stored.
  SetVector<Operation *> ops;
  for (Value operand : dot->getOperands())
    ops.insert(operand.getDefiningOp());
  for (size_t next = 0; next < ops.size(); ++next)
    for (Value operand : ops[next]->getOperands())
      if (Operation *op = operand.getDefiningOp();
          op && getElementTypeOrSelf(operand).isInteger(1))
        ops.insert(op);
  auto staysInside = [&](Operation *user) {
    return user == dot || ops.contains(user);
  };
  if (llvm::any_of(ops, [&](Operation *op) {
        return !llvm::all_of(op->getUsers(), staysInside) ||
               !Fusion::isFusible(op) || isHero(op) ||
               fusion.claimedOps.contains(op);
      }))
    return;
  fusion.log.add(dot, "range", true,
                 "both operands are zero outside a range of K, and only that "
                 "is visited");
  claimWith(dot, ops.getArrayRef(), dot);
}

/// Weights that need work keep the left operand's copy asynchronous.
bool DotGrouper::takesNorm(Operation *op) {
  auto dot = dyn_cast<DotGeneralOp>(op);
  if (!dot || dot->hasAttr(kFormerWorkAttrName))
    return false;
  Product product(dot);
  DotTypes types = DotTypes::choose(product, fusion.target);
  Operation *weights =
      skipViews(fusion.space, {product.right, 0}).tensor.getDefiningOp();
  return types.usesTensorCores() && types.getBytes() == 2 &&
         getElementBytes(product.right.getType()) == 2 &&
         product.depth >= kNarrowestNorm &&
         (!weights || isa<ConstantOp>(weights)) && !findNorm(product).empty();
}

void DotGrouper::separate() {
  for (auto dot : llvm::to_vector(fusion.function.getOps<DotGeneralOp>())) {
    Value shared = dot.getLhs();
    if (normed.contains(dot) || shared.hasNUsesOrMore(kMostCopiesOfNorm + 1) ||
        !llvm::all_of(shared.getUses(), [&](OpOperand &use) {
          return use.getOperandNumber() == 0 && takesNorm(use.getOwner());
        }))
      continue;
    SmallVector<Operation *> takers{dot};
    if (DotGeneralOp twin = findTwin(dot))
      takers.push_back(twin);
    normed.insert_range(takers);
    if (shared.hasNUses(takers.size()))
      continue;
    OpBuilder builder(dot);
    IRMapping copies;
    for (Operation *op : findNorm(Product(dot)))
      builder.clone(*op, copies);
    for (Operation *taker : takers)
      taker->setOperand(0, copies.lookup(shared));
  }
}

void accy::readRows(Fusion &fusion, Group &group, ArrayRef<Product> products) {
  const Product &first = products.front();
  group.hidesReductions = true;
  group.rows = LineLayout::getRows(first.batch * first.rows, first.depth);
  group.elements =
      fusion.addDomain(group, Domain::Other, group.rows.countElements());
  Indices place = fusion.space.delinearize(
      group.elements->position, {first.batch, first.rows, first.depth});
  for (const Product &product : products)
    fusion.addAccess(
        product.left,
        {group.elements,
         product.getLeft(fusion.space, place[0], place[1], place[2]).position,
         static_cast<double>(group.elements->size)});
}

LogicalResult DotGrouper::claim() {
  for (DotGeneralOp dot : fusion.function.getOps<DotGeneralOp>()) {
    DotTypes types = DotTypes::choose(Product(dot), fusion.target);
    if (!types.usesTensorCores())
      fusion.log.add(dot, "tensor-cores", false, types.whyNotTensorCores);
    if (fusion.claimedOps.contains(dot))
      continue;
    plain.push_back(dot);
    claimGroups(dot);
    claimHalves(dot);
    claimRange(dot);
  }
  return success();
}

/// The first tensors that are computed from this element one to one.
static llvm::MapVector<Value, Index> traceNear(IndexSpace &space,
                                               const Element &source) {
  llvm::MapVector<Value, Index> traced;
  traced[source.tensor] = source.position;
  for (size_t next = 0; next < std::min(traced.size(), kMostOpsToMeeting);
       ++next)
    for (Operation *user : traced.begin()[next].first.getUsers())
      if (std::optional<Index> position = traceThrough(space, user, traced))
        traced.try_emplace(user->getResult(0), *position);
  return traced;
}

/// A later dot whose result meets this one's, element for element.
DotGeneralOp DotGrouper::findTwin(DotGeneralOp dot) {
  auto isFree = [&](DotGeneralOp each) {
    return !each->hasAttr(kFormerWorkAttrName) &&
           DotTypes::choose(Product(each), fusion.target).usesTensorCores();
  };
  IndexSpace space;
  Index position = space.addPosition(countElements(dot));
  std::optional<llvm::MapVector<Value, Index>> own;
  size_t tried = 0;
  for (Operation *user : dot.getLhs().getUsers()) {
    auto twin = dyn_cast<DotGeneralOp>(user);
    if (++tried > kMostOpsToMeeting)
      break;
    if (!twin || !areTwins(dot, twin) || !dot->isBeforeInBlock(twin) ||
        fusion.claimedOps.contains(twin) || !isFree(dot) || !isFree(twin))
      continue;
    if (!own)
      own = traceNear(space, {dot, position});
    for (auto &[tensor, place] : traceNear(space, {twin, position}))
      if (own->contains(tensor) && (*own)[tensor] == place)
        return twin;
  }
  return nullptr;
}

void DotGrouper::groupClaimed() {
  for (DotGeneralOp dot : plain) {
    bool hasClaim = claims.contains(dot);
    if (!fusion.claimedOps.insert(dot).second && !hasClaim)
      continue;
    Product product(dot);
    auto [inner, result] =
        claims.lookup_or(dot, std::pair(OpSet(), Value(dot)));
    DotGeneralOp twin = hasClaim ? DotGeneralOp() : findTwin(dot);
    Group &group =
        fusion.groupWithEpilogue(WorkKind::DotGeneral, result, inner, twin);
    if (normed.contains(dot))
      readRows(fusion, group, product);
    else
      fusion.readOperand(group, product.left, product.columns);
    fusion.readOperand(group, product.right, product.rows);
    storeRereadOperands(fusion, group, product);
    if (group.ops.contains(twin)) {
      storeRereadOperands(fusion, group, Product(twin));
      fusion.readOperand(group, twin.getRhs(), product.rows);
      fusion.log.add(twin, "siblings", true,
                     "it shares an operand and an epilogue with another dot");
    }
  }
}

std::unique_ptr<Grouper> accy::createDotGrouper(Fusion &fusion) {
  return createGrouper<DotGrouper>(fusion);
}

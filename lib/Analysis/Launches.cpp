//===- Launches.cpp - The works that are one launch -----------------------===//

#include "Accy/Analysis/Launches.h"

#include "Accy/Dialect/Accy/Symbolic.h"
#include "Accy/Support/AttributeNames.h"

using namespace mlir;
using namespace accy;

/// Null if an op with an effect comes first.
static WorkOp findNeighbour(Operation *op, bool isNext) {
  do
    op = isNext ? op->getNextNode() : op->getPrevNode();
  while (op && !isa<WorkOp>(op) && isMemoryEffectFree(op));
  return dyn_cast_if_present<WorkOp>(op);
}

SmallVector<WorkOp> accy::getLaunchMembers(WorkOp work) {
  for (WorkOp before; (before = findNeighbour(work, /*isNext=*/false)) &&
                      before->hasAttr(kJoinsNextAttrName);)
    work = before;
  SmallVector<WorkOp> members{work};
  while (work->hasAttr(kJoinsNextAttrName) &&
         (work = findNeighbour(work, /*isNext=*/true)))
    members.push_back(work);
  return members;
}

Size accy::getCondition(Operation *op) {
  Size when = readSize(op->getAttr(kWhenAttrName)).value_or(1);
  if (when.getLeast() >= 0 && when.getBound() <= 1)
    return when;
  return when.max(when * -1).min(1);
}

void accy::requireCondition(WorkOp work, const Size &when) {
  if (when != 1)
    work->setAttr(kWhenAttrName,
                  getSizeAttr(work.getContext(), when * getCondition(work)));
}

std::optional<Interval> accy::getKeyRange(WorkOp work) {
  if (auto ends = work->getAttrOfType<DenseI64ArrayAttr>(kKeyRangeAttrName))
    return Interval{ends[0], ends[1]};
  return std::nullopt;
}

//===- Sort.cpp - Groups, checks and splits a sort ------------------------===//

#include "Sort.h"

#include "Accy/Analysis/Demand.h"
#include "Accy/Analysis/Launches.h"
#include "Accy/Support/AttributeNames.h"

#include "Splitter.h"
#include "Tensors.h"
#include "WorkChecker.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace accy;

SortShape::SortShape(Operation *op) : op(op) {
  auto stage = dyn_cast<SortChunksOp>(op);
  dimension = stage ? stage.getDimension() : cast<SortOp>(op).getDimension();
  lines = {getSizes(op->getOperand(0)), dimension};
  kept = {getSizes(op->getResult(0)), dimension};
  chunkSize = stage ? stage.getChunkSize() : lines.length;
  length = getWithin(op)[0].count();
  longest = std::clamp<int64_t>(length.getBound(), 1, lines.length);
  chunks = stage ? length.ceilDiv(chunkSize) : 1;
  covered = kept.split(getDemand(op->getResults())).first;
  merges = stage && stage.getMerges();
}

namespace {
class SortGrouper final : public Grouper {
public:
  using Grouper::Grouper;

  std::optional<StringRef> attach(Operation *hero, ArrayRef<Access> reads,
                                  bool /*isStored*/) override {
    if (!isa<SortOp, SortChunksOp>(hero))
      return std::nullopt;
    return fusion.attachInPlace(hero, reads, WorkKind::Sort);
  }
};
} // namespace

static AnalyzedWork analyze(WorkChecker &check) {
  auto *found = llvm::find_if(check.heroes, llvm::IsaPred<SortChunksOp>);
  Operation *sort =
      found != check.heroes.end() ? *found : check.findLast<SortOp>();
  if (!sort || failed(check.checkReadInPlace(sort)))
    return failure();
  return share(SortShape(sort));
}

/// A call whose lines are short ends with the first merge that spans them.
void SortShape::split(Splitter &splitter) const {
  splitter.builder.setInsertionPoint(op);
  int64_t first = splitter.schedule.lanes * splitter.schedule.unroll;
  bool keepsAll = kept.length == lines.length;
  auto exceeds = [&](int64_t size) {
    return length.isConstant() || size <= first
               ? 1
               : (length - size - 1).isNotNegative();
  };
  SmallVector<Value> sorted = op->getOperands(), given = op->getResults();
  WorkOp ending;
  auto end = [&](SmallVector<Value> results, const Size &when) {
    for (auto [old, tensor] : llvm::zip_equal(given, results)) {
      tensor = sliceAlong({splitter.builder, op->getLoc()}, tensor, dimension,
                          0, kept.length);
      splitter.replace(std::exchange(old, tensor), tensor);
    }
    ending = splitter.launchInstead(
        ending, keepsAll ? WorkKind::Sort : WorkKind::Elementwise, when);
  };
  for (int64_t size = first;; size *= 2) {
    auto stage = SortChunksOp::create(splitter.builder, sorted, dimension, size,
                                      /*merges=*/size > first);
    setCoverages(stage, kWithinAttrName, getWithin(op));
    IRMapping mapping;
    getComparator().cloneInto(&stage.getComparator(), mapping);
    Size goesOn = size >= lines.length ? 0 : exceeds(size),
         endsHere = exceeds(size / 2) - goesOn;
    if (keepsAll && endsHere != 0)
      end(stage.getResults(), endsHere);
    if (!keepsAll || goesOn != 0) {
      WorkOp work =
          size == first
              ? splitter.launchBulk(WorkKind::Sort, stage.getResults())
              : splitter.launch(WorkKind::Sort, stage.getResults());
      requireCondition(work, keepsAll ? goesOn : exceeds(size / 2));
      sorted = work.getResults();
    }
    if (!keepsAll && endsHere != 0)
      end(sorted, endsHere);
    if (goesOn == 0)
      break;
  }
  splitter.outputs = ending.getResults();
}

void SortShape::emit(Kernel &kernel) const {
  (merges ? emitMerge : emitNetwork)(kernel, *this);
}

static bool prepareOp(Operation *op, const Planning &planning) {
  auto sort = dyn_cast<SortOp>(op);
  if (sort)
    prepareSort(sort, planning.log);
  return sort != nullptr;
}

namespace accy {
extern const Kind kSortKind = {WorkKind::Sort, analyze,
                               createGrouper<SortGrouper>, nullptr, prepareOp};
} // namespace accy

//===- Split.cpp - A long line over many blocks ---------------------------===//

#include "Accy/Dialect/Accy/Symbolic.h"
#include "Accy/Support/AttributeNames.h"
#include "MemoryModel.h"
#include "Reduction.h"

#include "Splitter.h"

using namespace mlir;
using namespace accy;

/// A fill with the init value, then a reduce into that.
static void splitWithAtomics(Splitter &splitter) {
  auto reduce = splitter.outputs[0].getDefiningOp<ReduceOp>();
  splitter.builder.setInsertionPoint(reduce);
  Value init = reduce.getInitValues()[0];
  Value filled =
      splitter
          .launch(WorkKind::Elementwise,
                  {BroadcastInDimOp::create(splitter.builder,
                                            splitter.outputs[0].getType(), init,
                                            ArrayRef<int64_t>{})})
          .getResult(0);
  reduce.getInitValuesMutable().assign(
      splitter.splat(init.getType(), getIdentity(reduce.getBody())));
  splitter.builder.setInsertionPointAfter(reduce);
  Operation *update = splitter.builder.create(
      reduce.getLoc(),
      getSingleCombinerOp(reduce.getBody())->getName().getIdentifier(),
      {filled, splitter.outputs[0]}, filled.getType());
  WorkOp last =
      splitter.launch(WorkKind::Reduction, {update->getResult(0)}, update);
  last.setScheduleAttr(splitter.work.getScheduleAttr());
  splitter.outputs = last.getResults();
}

/// The total of each part, then a reduce of those.
static void splitInStages(Splitter &splitter) {
  auto reduces = llvm::to_vector(splitter.work.getBody().getOps<ReduceOp>());
  SmallVector<Value> partials;
  for (ReduceOp reduce : reduces)
    llvm::append_range(
        partials, splitter.createChunks(Lines(reduce), false).getResults());
  ValueRange stored =
      splitter.launchBulk(WorkKind::Reduction, partials).getResults();
  for (ReduceOp reduce : reduces) {
    Lines lines(reduce);
    setCoverages(reduce, kWithinAttrName,
                 lines.coverChunks(getSplitSize(lines.within.countTypical(),
                                                splitter.schedule.splits)));
    reduce.getInputsMutable().assign(
        stored.take_front(reduce->getNumResults()));
    reduce.setDimensions(
        static_cast<int64_t>(getSizes(reduce.getResult(0)).size()));
    stored = stored.drop_front(reduce->getNumResults());
  }
  splitter.outputs =
      splitter.launch(WorkKind::Reduction, splitter.outputs).getResults();
}

void ReductionShape::split(Splitter &splitter) const {
  (splitter.schedule.atomic ? splitWithAtomics : splitInStages)(splitter);
}

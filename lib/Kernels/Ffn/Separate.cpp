//===- Separate.cpp - An FFN of few rows is faster as its dots ------------===//

#include "Ffn.h"

#include "BlockModel.h"
#include "Dot/Dot.h"
#include "Splitter.h"

#include "Accy/Support/AttributeNames.h"

using namespace mlir;
using namespace accy;

bool accy::leavesGpuIdle(const Ffn &ffn, Target target) {
  const Product &last = ffn.contraction;
  int64_t hidden = last.covered.batch.countTypical() *
                   last.covered.rows.countTypical() * last.depth;
  double apart =
      2.0 * static_cast<double>(hidden * getElementBytes(last.left.getType())) /
      target.gpu.memoryBytesPerSecond;
  for (const Product &product :
       llvm::concat<const Product>(ffn.expansions, ArrayRef(last)))
    apart += getLeastSeconds(getDotCandidates(product, target));
  // The estimates leave out the activation's and the norm's own traffic.
  return getLeastSeconds(getFfnCandidates(ffn, target)) > 2 * apart;
}

int64_t accy::countMostRowsApart(Ffn ffn, Target target) {
  constexpr int64_t kStep = 16;
  auto isIdle = [&](int64_t steps) {
    for (Product &product : llvm::concat<Product>(
             ffn.expansions, MutableArrayRef(ffn.contraction)))
      product.covered.rows = Coverage(product.rows, steps * kStep);
    return leavesGpuIdle(ffn, target);
  };
  // The search starts low, since the tail of a later wave may be idle too.
  int64_t end = llvm::divideCeilSigned(ffn.contraction.rows, kStep), next = 1;
  while (next < end && isIdle(next))
    next *= 2;
  auto between = llvm::seq(next / 2 + 1, std::min(next, end));
  return kStep * (next / 2 +
                  (llvm::partition_point(between, isIdle) - between.begin()));
}

SplitSizes FfnShape::getSplitSizes() const {
  return {ffn.contraction.covered.rows.count()};
}

void FfnShape::split(Splitter &splitter) const {
  auto store = [&](WorkKind kind, Value tensor) {
    IndexSpace space;
    tensor = skipViews(space, {tensor, 0}).tensor;
    splitter.replace(tensor, splitter.launch(kind, {tensor}).getResult(0));
  };
  const Product &first = ffn.expansions[0];
  ffn.contraction.op->removeAttr(kFusesPastAttrName);
  if (!levels.empty())
    store(WorkKind::RowPipeline, first.left);
  if (ffn.expansions.size() > 1 && !areTwins(first.op, ffn.expansions[1].op))
    store(WorkKind::DotGeneral, first.op->getResult(0));
  store(WorkKind::DotGeneral, ffn.contraction.left);
  splitter.outputs =
      splitter.launch(WorkKind::DotGeneral, splitter.outputs).getResults();
}

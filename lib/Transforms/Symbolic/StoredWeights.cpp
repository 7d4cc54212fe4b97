//===- StoredWeights.cpp - Weights that only broad calls store ------------===//
//
// Fusion sees the bounds, and stores weights that so many tiles would widen or
// align again. That costs a call of one row as much as any other, which makes
// it several times slower. So a narrow call gets a dot with those ops fused in.
//
//===----------------------------------------------------------------------===//

#include "NarrowForms.h"

#include "Accy/Analysis/Demand.h"
#include "Accy/Analysis/Launches.h"
#include "Accy/Analysis/Product.h"
#include "Accy/Dialect/Accy/Symbolic.h"
#include "Accy/Kernels/Trials.h"
#include "Accy/Support/AttributeNames.h"
#include "Accy/Transforms/RegisterUsage.h"
#include "Accy/Transforms/Symbolic.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace accy;
using namespace accy::symbolic;

namespace {
struct StoredWeights {
  static std::optional<StoredWeights> find(WorkOp work);
  /// Before the work, and with its destinations. Null if no kind takes it.
  WorkOp fuse() const;

  WorkOp work;
  SmallVector<WorkOp, 2> producers = {};
  /// The dot's dynamic side, and the greatest for which storing does not pay.
  Size breadth = 1;
  int64_t most = 0;
};
} // namespace

std::optional<StoredWeights> StoredWeights::find(WorkOp work) {
  if (!mayHaveForms(work))
    return std::nullopt;
  StoredWeights found{work};
  for (auto dot : work.getBody().getOps<DotGeneralOp>()) {
    auto flops = dot->getAttrOfType<IntegerAttr>(kStoresPastAttrName);
    Product product(dot);
    auto [batch, rows, columns, depth] = product.covered;
    if (!flops || !batch.isWhole() || !depth.isWhole() ||
        rows.isWhole() == columns.isWhole())
      continue;
    found.breadth = (rows.isWhole() ? columns : rows).count();
    found.most = flops.getInt() / 2 / product.batch / product.depth /
                 (rows.isWhole() ? product.rows : product.columns);
    Value weights = rows.isWhole() ? product.left : product.right;
    while (auto view = weights.getDefiningOp<ViewOpInterface>())
      weights = view->getOperand(0);
    auto argument = dyn_cast<BlockArgument>(weights);
    auto producer =
        argument
            ? work.getOperand(argument.getArgNumber()).getDefiningOp<WorkOp>()
            : nullptr;
    if (producer && producer->getNumResults() == 1 && producer->hasOneUse() &&
        producer->getBlock() == work->getBlock() &&
        llvm::is_contained({WorkKind::Elementwise, WorkKind::Transpose},
                           producer.getKind()) &&
        !takesSizes(producer) && mayHaveForms(producer) &&
        !llvm::is_contained(found.producers, producer))
      found.producers.push_back(producer);
  }
  if (found.producers.empty() ||
      found.most < std::max<int64_t>(found.breadth.getLeast(), 1))
    return std::nullopt;
  return found;
}

WorkOp StoredWeights::fuse() const {
  WorkOp dot = work;
  SetVector<Value> inputs(llvm::from_range, dot.getInputs());
  for (WorkOp producer : producers) {
    inputs.remove(producer.getResult(0));
    inputs.insert_range(producer.getInputs());
  }
  OpBuilder builder(dot);
  auto fused = WorkOp::create(builder, dot.getLoc(), dot.getKind(),
                              inputs.getArrayRef(), dot.getOutputs());
  Block &body = fused.getBody().front();
  IRMapping inside;
  inside.map(inputs.getArrayRef(), fused.getInputArguments());
  builder.setInsertionPointToEnd(&body);
  auto copy = [&](WorkOp from) {
    for (auto [input, argument] :
         llvm::zip_equal(from.getInputs(), from.getInputArguments()))
      inside.map(argument, inside.lookup(input));
    for (Operation &op : from.getBody().front().without_terminator())
      builder.clone(op, inside)->removeAttr(kStoresPastAttrName);
  };
  for (WorkOp producer : producers) {
    copy(producer);
    inside.map(producer.getResult(0),
               inside.lookup(producer.getYieldedValues()[0]));
  }
  copy(dot);
  builder.clone(dot.getBody().front().back(), inside);

  auto coverages = llvm::map_to_vector(fused.getOperands(), [&](Value operand) {
    auto own = llvm::find(dot.getOperands(), operand);
    return own == dot.getOperands().end()
               ? Coverage(countElements(operand))
               : getStorage(dot.getBody().getArgument(own.getIndex()));
  });
  std::ranges::transform(dot.getOutputArguments(),
                         coverages.end() - dot->getNumResults(), getStorage);
  setCoverages(fused, kCoveragesAttrName, coverages);
  QuietTrial quiet(fused.getContext());
  if (succeeded(analyzeWork(fused)))
    return fused;
  fused.erase();
  return nullptr;
}

void accy::fuseWeightsOfNarrowCalls(ModuleOp module, DecisionLog &log) {
  SmallVector<StoredWeights, 0> all;
  module.walk([&](WorkOp work) {
    if (auto found = StoredWeights::find(work);
        found && found->breadth.getTypical() <= found->most)
      all.push_back(*found);
  });
  for (StoredWeights &found : all) {
    WorkOp fused = found.fuse();
    if (!fused)
      continue;
    log.add(fused, "operand", false,
            "a call of the typical sizes has too few tiles to gain from stored "
            "weights");
    found.work->replaceAllUsesWith(fused);
    found.work.erase();
    llvm::for_each(found.producers, eraseWithDestinations);
  }
}

std::optional<NarrowForm> symbolic::fuseStoredWeights(WorkOp work) {
  std::optional<StoredWeights> found = StoredWeights::find(work);
  if (!found || found->breadth.getTypical() <= found->most ||
      Schedule::find(work).value_or(Schedule()).splits)
    return std::nullopt;
  NarrowForm form{found->fuse(), found->breadth, found->most};
  if (!form.work)
    return std::nullopt;
  work.getOutputsMutable().assign(form.work.getResults());
  requireCondition(work, 1 - form.getCondition());
  for (WorkOp producer : found->producers)
    requireCondition(producer, 1 - form.getCondition());
  return form;
}

//===- KernelDescription.cpp - What each work's kernel will be ------------===//

#include "Kernel.h"

#include "Accy/Analysis/Product.h"

using namespace mlir;
using namespace accy;

using ReductionPlan = KernelDescription::ReductionPlan;

void accy::cover(KernelDescription &description, const Size &threads) {
  setBlocks(description, threads.ceilDiv(description.schedule.threads));
}

void accy::setBlocks(KernelDescription &description, const Size &blocks) {
  description.blocksOfCall = blocks;
  description.blocks = blocks.getBound();
  // The runtime refuses a call that needs more.
  if (!blocks.isConstant() || description.schedule.persistent)
    description.blocks = std::min(description.blocks, kMaxGridX);
}

void accy::planReduction(KernelDescription &description, bool isStage) {
  const Schedule &schedule = description.schedule;
  description.reductionPlan = schedule.atomic ? ReductionPlan::Atomic
                              : schedule.splits || isStage
                                  ? ReductionPlan::TwoStages
                                  : ReductionPlan::OneBlock;
}

KernelDescription PlannedWork::describe() const {
  WorkOp work = this->work;
  KernelDescription description{.kind = work.getKind(), .schedule = schedule};
  for (BlockArgument tensor : work.getBody().getArguments()) {
    bool isInput = tensor.getArgNumber() < work.getInputs().size();
    (isInput ? description.inputs : description.outputs)
        .push_back(cast<RankedTensorType>(tensor.getType()));
    description.bytes += static_cast<double>(countTypicalBytes(tensor));
  }
  auto count = [](Value tensor) {
    return static_cast<double>(getDemand(tensor).count().getTypical());
  };
  for (Operation &op : work.getBody().front()) {
    if (auto dot = dyn_cast<DotGeneralOp>(op))
      description.flops +=
          2 * count(dot) *
          static_cast<double>(Product(dot).covered.depth.countTypical());
    else if (isHero(&op) && updatesOperands(&op))
      description.flops += count(op.getOperands().back());
    else if (isHero(&op) || isa<ElementwiseOpInterface>(op))
      description.flops += count(op.getOperand(0));
  }
  description.threads =
      schedule.threads + (schedule.warpgroups ? kWarpgroupSize : 0);
  shape->describe(description);
  return description;
}

StringRef accy::stringify(ReductionPlan plan) {
  static constexpr StringLiteral kNames[] = {"none", "one_block", "two_stages",
                                             "atomic"};
  return kNames[llvm::to_underlying(plan)];
}

KernelDescriptions::KernelDescriptions(Operation *module) {
  std::optional<Target> target = Target::find(module);
  if (!target)
    return;
  module->walk([&](WorkOp work) {
    FailureOr<PlannedWork> plan = PlannedWork::get(work, *target);
    if (succeeded(plan))
      descriptions[work] = plan->describe();
  });
}

const KernelDescription *KernelDescriptions::lookup(WorkOp work) const {
  auto found = descriptions.find(work);
  return found == descriptions.end() ? nullptr : &found->second;
}

//===- Simplify.cpp - Removes needless ops, exactly -----------------------===//

#include "Accy/Conversion/Frontend.h"
#include "Accy/Dialect/Accy/AttentionView.h"
#include "Accy/Dialect/Accy/Symbolic.h"
#include "Rules.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/Dominance.h"
#include "mlir/Transforms/CSE.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace accy {
#define GEN_PASS_DEF_ACCYSIMPLIFY
#include "Accy/Conversion/Frontend.h.inc"
} // namespace accy

using namespace mlir;
using namespace accy;
using namespace accy::simplify;

namespace {
struct ApplyRules : RewritePattern {
  explicit ApplyRules(MLIRContext *context)
      : RewritePattern(MatchAnyOpTypeTag(), /*benefit=*/1, context) {}

  LogicalResult matchAndRewrite(Operation *op,
                                PatternRewriter &rewriter) const override {
    if (!isa_and_present<AccyDialect>(op->getDialect()) ||
        isa<ConstantOp, SizeOp, YieldOp, WorkOp, StorageOp, PointerOp,
            OptimizationBarrierOp, LoopOp, CaseOp>(op) ||
        op->getParentOfType<WorkOp>())
      return failure();
    for (auto *rule : {removeEmptyTensors, simplifyElementwise, simplifyShape,
                       simplifyCombining}) {
      Replacement values = rule(rewriter, op);
      if (!values.empty()) {
        rewriter.replaceOp(op, values);
        return success();
      }
    }
    return failure();
  }
};

struct AccySimplifyPass : accy::impl::AccySimplifyBase<AccySimplifyPass> {
  void runOnOperation() override {
    if (hasUnboundSizes(getOperation())) {
      emitError(getOperation()->getLoc(),
                "the program has symbols; run accy-bound-sizes first");
      return signalPassFailure();
    }
    getOperation()->walk<WalkOrder::PreOrder>([](func::FuncOp function) {
      OpBuilder builder(function.getBody());
      if (!function.isExternal())
        for (Value argument : function.getArguments())
          if (isEmpty(argument))
            argument.replaceAllUsesWith(createEmpty(builder, argument));
      return WalkResult::skip();
    });

    // Its results differ in shape, and the rules for plain ops know each.
    getOperation()->walk([](Operation *op) {
      if (AttentionView::isAttention(op) && !op->getParentOfType<WorkOp>() &&
          llvm::any_of(op->getOperands(), isEmpty))
        expandAttention(op);
    });

    RewritePatternSet rules(&getContext());
    rules.add<ApplyRules>(&getContext());
    FrozenRewritePatternSet patterns(std::move(rules));
    GreedyRewriteConfig config;
    config.setUseTopDownTraversal().setRegionSimplificationLevel(
        GreedySimplifyRegionLevel::Disabled);
    do {
      if (failed(applyPatternsGreedily(getOperation(), patterns, config))) {
        getOperation()->emitError("simplification did not converge");
        return signalPassFailure();
      }
    } while (simplifyControlFlow(getOperation()));
    IRRewriter rewriter(&getContext());
    DominanceInfo dominance;
    eliminateCommonSubExpressions(rewriter, dominance, getOperation());
  }
};
} // namespace

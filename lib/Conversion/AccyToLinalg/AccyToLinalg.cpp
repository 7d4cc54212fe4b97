//===- AccyToLinalg.cpp - Accy in upstream's dialects ---------------------===//

#include "Accy/Conversion/AccyToLinalg.h"

#include "Accy/Dialect/Accy/Symbolic.h"
#include "Accy/Support/AttributeNames.h"
#include "LoopBuilder.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Func/Transforms/FuncConversions.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/Transforms/Patterns.h"
#include "mlir/Transforms/DialectConversion.h"

namespace accy {
#define GEN_PASS_DEF_CONVERTACCYTOLINALG
#include "Accy/Conversion/AccyToLinalg.h.inc"
} // namespace accy

using namespace mlir;
using namespace accy;
using namespace accy::reference;

namespace {
struct LowerOp : ConversionPattern {
  LowerOp(const TypeConverter &types, MLIRContext *context)
      : ConversionPattern(types, MatchAnyOpTypeTag(), /*benefit=*/1, context) {}

  LogicalResult
  matchAndRewrite(Operation *op, ArrayRef<Value> operands,
                  ConversionPatternRewriter &rewriter) const override {
    LoopBuilder b(rewriter, op->getLoc());
    for (auto *lower :
         {lowerPointwise, lowerCombining, lowerWindows, lowerSort})
      if (Values results = lower(b, op, operands); !results.empty()) {
        rewriter.replaceOp(op, results);
        return success();
      }
    return failure();
  }
};

struct ConvertAccyToLinalgPass
    : accy::impl::ConvertAccyToLinalgBase<ConvertAccyToLinalgPass> {
  void runOnOperation() override {
    // Its ops would be taken at their types' sizes, which no call need have.
    if (isSymbolic(getOperation()) || hasUnboundSizes(getOperation())) {
      emitError(getOperation().getLoc(),
                "a program with dynamic sizes cannot be converted to linalg");
      return signalPassFailure();
    }
    dissolveWorks(getOperation());
    widenSums(getOperation());
    lowerControlFlow(getOperation());
    for (StringRef name : {kArgumentNamesAttrName, kResultNamesAttrName})
      getOperation()->removeAttr(name);

    TypeConverter types;
    types.addConversion([](Type type) -> Type {
      return isSupportedTensor(type) ? getSignlessType(type) : type;
    });
    ConversionTarget target(getContext());
    target.addIllegalDialect<AccyDialect>();
    target.addDynamicallyLegalOp<func::FuncOp>([&](func::FuncOp function) {
      return types.isSignatureLegal(function.getFunctionType());
    });
    target.markUnknownOpDynamicallyLegal(
        [&](Operation *op) { return types.isLegal(op); });

    RewritePatternSet patterns(&getContext());
    patterns.add<LowerOp>(types, &getContext());
    populateAnyFunctionOpInterfaceTypeConversionPattern(patterns, types);
    scf::populateSCFStructuralTypeConversionsAndLegality(types, patterns,
                                                         target);
    populateCallOpTypeConversionPattern(patterns, types);
    populateReturnOpTypeConversionPattern(patterns, types);
    if (failed(applyPartialConversion(getOperation(), target,
                                      std::move(patterns))))
      signalPassFailure();
  }
};
} // namespace

//===- LinalgToAccy.cpp - The pass convert-linalg-to-accy -----------------===//

#include "Accy/Conversion/Frontend.h"
#include "Accy/Conversion/Importing.h"
#include "Raiser.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Verifier.h"

namespace accy {
#define GEN_PASS_DEF_CONVERTLINALGTOACCY
#include "Accy/Conversion/Frontend.h.inc"
} // namespace accy

using namespace mlir;
using namespace accy;

/// Accy's own programs have empty tensors too, for the outputs of works.
static bool needsRaising(ModuleOp module) {
  auto visit = [](Operation *op) {
    return raising::isUpstream(op) && !isa<tensor::EmptyOp>(op)
               ? WalkResult::interrupt()
               : WalkResult::advance();
  };
  return llvm::any_of(module.getOps<func::FuncOp>(), [&](func::FuncOp each) {
    return each.walk(visit).wasInterrupted();
  });
}

LogicalResult accy::raiseLinalg(ModuleOp module, StringRef entry,
                                StringRef bounds) {
  if (!needsRaising(module))
    return success();
  module.getContext()->loadDialect<AccyDialect>();
  if (failed(raising::lowerTosa(module)))
    return failure();
  FailureOr<func::FuncOp> source = findEntry(module, entry);
  if (failed(source))
    return failure();
  noteNames(module, *source);
  OwningOpRef<func::FuncOp> function =
      Symbols::settle(*source, bounds, [&](Symbols &symbols) {
        return raising::Raiser(module, symbols).raise(*source);
      });
  if (!function)
    return failure();
  function->removeResAttrsAttr();
  func::FuncOp raised = function.release();
  module.insert(*source, raised);
  source->erase();
  return verify(raised);
}

LogicalResult accy::importAnyProgram(ModuleOp module, StringRef entry,
                                     StringRef bounds,
                                     std::vector<Expectation> *expectations) {
  if (!needsRaising(module))
    return importProgram(module, entry, expectations, bounds);
  if (failed(raiseLinalg(module, entry, bounds)))
    return failure();
  return importProgram(module, entry, expectations);
}

namespace {
struct ConvertLinalgToAccyPass
    : accy::impl::ConvertLinalgToAccyBase<ConvertLinalgToAccyPass> {
  using Base::Base;

  void runOnOperation() override {
    if (failed(importAnyProgram(getOperation(), entry, bound)))
      signalPassFailure();
  }
};
} // namespace

//===- Certify.cpp - The accy-certify pass --------------------------------===//

#include "Prover.h"
#include "Structure.h"

#include "Accy/Certify/Passes.h"
#include "Accy/Dialect/Accy/Symbolic.h"
#include "Accy/Support/Grid.h"
#include "Accy/Support/Report.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

namespace accy {
#define GEN_PASS_DEF_CERTIFYPASS
#include "Accy/Certify/Passes.h.inc"
} // namespace accy

using namespace mlir;
using namespace accy;
using namespace accy::certify;

static void describe(gpu::GPUFuncOp kernel, const Certificate &certificate,
                     ReportSection &report) {
  Builder builder(kernel);
  NamedAttrList fields, reasons;
  for (auto [name, verdict] : {std::pair("in_bounds", &certificate.inBounds),
                               std::pair("disjoint", &certificate.disjoint),
                               std::pair("complete", &certificate.complete)}) {
    fields.set(name, builder.getBoolAttr(verdict->kind == Verdict::Proved));
    StringRef word = verdict->kind == Verdict::Refuted ? "refuted" : "unknown";
    if (verdict->kind != Verdict::Proved)
      reasons.set(name, builder.getStringAttr(word + ": " + verdict->reason));
  }
  fields.set("kernel", kernel.getNameAttr());
  fields.set("reasons", reasons.getDictionary(builder.getContext()));
  fields.set("accesses", builder.getI64IntegerAttr(certificate.accesses));
  fields.set("steps", builder.getI64IntegerAttr(certificate.steps));
  report.add(fields);
}

/// Whether a launch contradicts the sizes that a proof would rest on.
static bool contradicts(gpu::LaunchFuncOp launch, gpu::GPUFuncOp kernel) {
  // Lowering gives Accy's own launches the kernel's sizes, whatever they had.
  if (launch->hasAttr(kKindAttrName))
    return false;
  auto differs = [](gpu::KernelDim3 given, DenseI32ArrayAttr known) {
    return known &&
           llvm::any_of(llvm::zip(std::array{given.x, given.y, given.z},
                                  known.asArrayRef()),
                        [](auto sizes) {
                          auto [value, size] = sizes;
                          return value && getConstantIntValue(value).value_or(
                                              size) != size;
                        });
  };
  gpu::KernelDim3 grid = launch.getGridSizeOperandValues();
  DenseI32ArrayAttr largest = getLargestGrid(kernel);
  // Fewer blocks than the most are as good as the most.
  if (largest && !kernel.getKnownGridSize() &&
      getConstantIntValue(grid.x).value_or(0) < largest[0])
    grid.x = nullptr;
  return differs(grid, largest) || differs(launch.getBlockSizeOperandValues(),
                                           kernel.getKnownBlockSizeAttr());
}

namespace {
struct CertifyPass : accy::impl::CertifyPassBase<CertifyPass> {
  using CertifyPassBase::CertifyPassBase;

  void certify(gpu::GPUFuncOp kernel, ReportSection &report) {
    OwningOpRef<gpu::GPUFuncOp> copy = copyWithStructure(kernel);
    auto requirements = llvm::map_to_vector(
        Signature::find(kernel).value_or(Signature()).requirements,
        std::mem_fn(&Requirement::size));
    Certificate certificate =
        proveForAllSizes(copy ? *copy : kernel, requirements, budget);
    describe(kernel, certificate, report);
    const Verdict &verdict = certificate.inBounds;
    if (verdict.kind == Verdict::Proved)
      return;
    emitError(verdict.location.value_or(kernel.getLoc()))
        << "kernel @" << kernel.getName()
        << (verdict.kind == Verdict::Refuted ? " is refuted: "
                                             : " is not proved in bounds: ")
        << verdict.reason;
    signalPassFailure();
  }

  void runOnOperation() override {
    if (budget < 0) {
      emitError(getOperation().getLoc(), "the budget must not be negative");
      return signalPassFailure();
    }
    ReportSection report(getOperation(), "certificates");
    SymbolTableCollection symbols;
    getOperation().walk<WalkOrder::PreOrder>([&](Operation *op) {
      if (auto launch = dyn_cast<gpu::LaunchFuncOp>(op)) {
        auto kernel = symbols.lookupNearestSymbolFrom<gpu::GPUFuncOp>(
            launch, launch.getKernel());
        if (kernel && contradicts(launch, kernel)) {
          emitError(launch.getLoc())
              << "the launch's sizes are not the known sizes of kernel @"
              << kernel.getName() << ", so no certificate covers it";
          signalPassFailure();
        }
      }
      auto function = dyn_cast<gpu::GPUFuncOp>(op);
      // A kernel that calls a device function is not proved.
      if (function && (function.isKernel() || function.getKnownBlockSize()))
        certify(function, report);
      return function ? WalkResult::skip() : WalkResult::advance();
    });
  }
};
} // namespace

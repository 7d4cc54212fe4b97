//===- Passes.td - Passes from tensor ops to threads ----------------------===//

#ifndef ACCY_TRANSFORMS_PASSES_TD
#define ACCY_TRANSFORMS_PASSES_TD

include "mlir/Pass/PassBase.td"

// For a pass that builds the kernels of some candidates.
defvar TrialDialects = [
  "::accy::AccyDialect", "::accy::tile::TileDialect",
  "::mlir::arith::ArithDialect", "::mlir::gpu::GPUDialect",
  "::mlir::LLVM::LLVMDialect", "::mlir::math::MathDialect",
  "::mlir::memref::MemRefDialect", "::mlir::NVVM::NVVMDialect",
  "::mlir::scf::SCFDialect", "::mlir::tensor::TensorDialect",
  "::mlir::vector::VectorDialect",
];

// These two take their options from the table in lib/Support/Options.cpp.

def PreparePass : Pass<"accy-prepare", "::mlir::ModuleOp"> {
  let summary = "Rewrite the ops that are better done, or only, as other ops";
  let description = [{
    Expects the normal forms that `accy-simplify` gives, and marks the module
    `accy.prepared`.
  }];
  let constructor = "::accy::createPreparePass()";
  let dependentDialects = ["::mlir::tensor::TensorDialect"];
}

def SchedulePass : Pass<"accy-schedule", "::mlir::ModuleOp"> {
  let summary = "Group ops into works, each with a kind and a schedule";
  let description = [{
    First prepares a module that is not marked as prepared. A work that is
    already there is kept, and gets a schedule if it has none.
  }];
  let constructor = "::accy::createSchedulePass()";
  let dependentDialects = TrialDialects;
}

def ExpandWorksPass : Pass<"accy-expand-works", "::mlir::ModuleOp"> {
  let summary = "Split each work of several launches into one work a launch";
  let dependentDialects = TrialDialects;
}

def KernelizePass : Pass<"accy-kernelize", "::mlir::ModuleOp"> {
  let summary = "Turn each bufferized work into the launch of a gpu.func";
  let dependentDialects = [
    "::accy::tile::TileDialect", "::mlir::arith::ArithDialect",
    "::mlir::gpu::GPUDialect", "::mlir::math::MathDialect",
    "::mlir::memref::MemRefDialect", "::mlir::NVVM::NVVMDialect",
    "::mlir::scf::SCFDialect", "::mlir::vector::VectorDialect",
  ];
}

def PairN64Pass : Pass<"accy-pair-n64", "::mlir::ModuleOp"> {
  let summary = "Do two 32-wide slices of an FFN's loop in each trip";
  let dependentDialects = ["::mlir::arith::ArithDialect"];
  let options = [
    Option<"earlyWeights", "early-weights", "bool", "false",
           "Load the second slice's weights before the first slice's mma">,
    Option<"require", "require", "bool", "false",
           "Make a refusal an error">,
  ];
}

def StageLoadsPass : Pass<"accy-stage-loads", "::mlir::ModuleOp"> {
  let summary = "Pass the mma operands that a loop loads through a shared ring";
  let dependentDialects = ["::mlir::arith::ArithDialect"];
}

def SplitRolesPass : Pass<"accy-split-roles", "::mlir::ModuleOp"> {
  let summary = "Give a kernel's copies to a warpgroup of their own, and to TMA";
  let dependentDialects = ["::mlir::arith::ArithDialect"];
}

def PipelineRingsPass : Pass<"accy-pipeline-rings", "::mlir::ModuleOp"> {
  let summary = "Fill each ring's stages ahead of the chunk that is read";
  let dependentDialects = ["::mlir::arith::ArithDialect"];
}

def PackSharedPass : Pass<"accy-pack-shared", "::mlir::ModuleOp"> {
  let summary = "Place shared matrices and rings, reusing dead ones' memory";
}

def InsertBarriersPass : Pass<"accy-insert-barriers", "::mlir::ModuleOp"> {
  let summary = "Put a barrier between conflicting accesses of shared memory";
}

def ChooseProductsPass : Pass<"accy-choose-products", "::mlir::ModuleOp"> {
  let summary = "Write on each mma which instruction does it";
}

def LowerTilesPass : Pass<"accy-lower-tiles", "::mlir::ModuleOp"> {
  let summary = "Lower tile ops to what each thread does, in gpu and nvvm ops";
  let dependentDialects = [
    "::accy::AccyDialect", "::mlir::arith::ArithDialect",
    "::mlir::LLVM::LLVMDialect", "::mlir::math::MathDialect",
    "::mlir::memref::MemRefDialect", "::mlir::NVVM::NVVMDialect",
    "::mlir::scf::SCFDialect", "::mlir::vector::VectorDialect",
  ];
}

def JoinKernelsPass : Pass<"accy-join-kernels", "::mlir::ModuleOp"> {
  let summary = "Make one launch of those that are marked accy.joins_next";
  let dependentDialects = [
    "::accy::AccyDialect",
    "::mlir::arith::ArithDialect", "::mlir::NVVM::NVVMDialect",
    "::mlir::scf::SCFDialect",
  ];
}

def OverlapLaunchesPass : Pass<"accy-overlap-launches", "::mlir::ModuleOp"> {
  let summary = "Let a launch start before the one before it has ended";
  let dependentDialects = ["::mlir::NVVM::NVVMDialect"];
}

#endif // ACCY_TRANSFORMS_PASSES_TD

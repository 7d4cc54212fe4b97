//===- Symbolic.td - The passes for programs with symbolic sizes ----------===//

#ifndef ACCY_TRANSFORMS_SYMBOLIC_TD
#define ACCY_TRANSFORMS_SYMBOLIC_TD

include "mlir/Pass/PassBase.td"

def BoundSizesPass : Pass<"accy-bound-sizes", "mlir::ModuleOp"> {
  let summary = "Gives a symbolic program the shapes that its bounds need";
  let description = [{
    Follows `accy.shape` from the arguments through every op. Afterwards the
    program is static but for `accy.size`, and for the `accy.within` of heroes,
    which keeps them from combining what lies past a size. The module's
    `accy.signature` says what callers see. A static program stays as it is.
  }];
  let dependentDialects = ["::accy::AccyDialect"];
}

def FitSizesPass : Pass<"accy-fit-sizes", "mlir::ModuleOp"> {
  let summary = "Makes the buffers and works of a program follow a call's sizes";
  let description = [{
    After `accy-bufferize`. Finds the coverage of each buffer, lays the arena
    out by those, and gives a work variants where other sizes want another
    kernel. A static program stays as it is.
  }];
  let dependentDialects = [
    "::accy::AccyDialect", "::accy::tile::TileDialect",
    "mlir::arith::ArithDialect", "mlir::gpu::GPUDialect",
    "mlir::LLVM::LLVMDialect", "mlir::math::MathDialect",
    "mlir::memref::MemRefDialect", "mlir::NVVM::NVVMDialect",
    "mlir::scf::SCFDialect", "mlir::vector::VectorDialect"
  ];
}

#endif // ACCY_TRANSFORMS_SYMBOLIC_TD

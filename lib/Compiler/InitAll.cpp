//===- InitAll.cpp - Registers Accy's dialects and passes -----------------===//

#include "Accy/InitAll.h"

#include "Accy/Certify/Passes.h"
#include "Accy/Compiler/Pipeline.h"
#include "Accy/Conversion/Backend.h"
#include "Accy/Conversion/Frontend.h"
#include "Accy/Dialect/Accy/AccyOps.h"
#include "Accy/Dialect/Stablehlo/Stablehlo.h"
#include "Accy/Dialect/Tile/TileOps.h"
#include "Accy/Target/Passes.h"
#include "Accy/Transforms/Bufferize.h"
#include "Accy/Transforms/Passes.h"
#include "Accy/Transforms/Symbolic.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

void accy::registerDialects(DialectRegistry &registry) {
  registry.insert<AccyDialect, tile::TileDialect, func::FuncDialect>();
  // Those of every stage, since a compile can resume from any.
  registry.insert<arith::ArithDialect, cf::ControlFlowDialect, gpu::GPUDialect,
                  LLVM::LLVMDialect, math::MathDialect, memref::MemRefDialect,
                  NVVM::NVVMDialect, scf::SCFDialect, tensor::TensorDialect,
                  vector::VectorDialect>();
  registerBufferizationModels(registry);
  hlo::registerDialects(registry);
  registerLinalgDialects(registry);
}

void accy::registerPasses() {
  registerFrontendPasses();
  registerBufferizationPasses();
  registerKernelPasses();
  registerSymbolicPasses();
  registerCertificationPasses();
  registerBackendPasses();
  registerTargetPasses();
  registerPipeline();
}

//===- Patterns.h - The parts of the lowering to NVVM ---------------------===//

#ifndef ACCY_LIB_CONVERSION_GPUTONVVM_PATTERNS_H
#define ACCY_LIB_CONVERSION_GPUTONVVM_PATTERNS_H

#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace accy {

/// The one array that holds all of a block's shared memory.
constexpr llvm::StringLiteral kSharedMemoryName = "__accy_shared";

/// A pointer to global or shared memory, or null if `type` is not a dense
/// rank-1 buffer in one of them.
mlir::Type getPointerType(mlir::MemRefType type);

/// The launch is all that is left of a kernel once it is PTX. Fails if the two
/// disagree. `constants` are shared between launches.
mlir::LogicalResult
copyLaunchShape(mlir::gpu::GPUFuncOp kernel, mlir::gpu::LaunchFuncOp launch,
                llvm::DenseMap<mlir::Attribute, mlir::Value> &constants);

/// Rewrites every atomic of `kernel` to LLVM ops on an accy.pointer.
mlir::LogicalResult lowerAtomics(mlir::gpu::GPUFuncOp kernel);

/// The distinct sizes of a call that `kernel` takes, once its divisions by them
/// have become products.
mlir::ArrayAttr collectSizes(mlir::gpu::GPUFuncOp kernel, int64_t indexBits);

mlir::Value
appendParameter(mlir::LLVM::LLVMFuncOp kernel, mlir::Type type,
                llvm::ArrayRef<mlir::NamedAttribute> attributes = {});

/// Appends an i64 parameter to `kernel` for each of its `sizes`.
void lowerSizes(mlir::LLVM::LLVMFuncOp kernel, mlir::ArrayAttr sizes);

/// Describes each distinct tensor map of `kernel`'s TMA ops, as
/// kTensorMapsAttrName does.
mlir::FailureOr<mlir::ArrayAttr> collectTensorMaps(mlir::gpu::GPUFuncOp kernel);

/// Appends a parameter to `kernel` for each of its `maps`, and rewrites the TMA
/// ops to PTX that uses them.
void lowerTensorCopies(mlir::LLVM::LLVMFuncOp kernel, mlir::ArrayAttr maps);

/// Loads, stores, views and accy.pointer, where a memref is one pointer.
void populateMemoryPatterns(const mlir::LLVMTypeConverter &converter,
                            mlir::RewritePatternSet &patterns);

/// Thread and block numbers, barriers, shuffles and gpu.return.
void populateThreadPatterns(const mlir::LLVMTypeConverter &converter,
                            mlir::RewritePatternSet &patterns);

} // namespace accy

#endif // ACCY_LIB_CONVERSION_GPUTONVVM_PATTERNS_H

//===- Importing.h - What the imports of StableHLO and linalg share -------===//

#ifndef ACCY_CONVERSION_IMPORTING_H
#define ACCY_CONVERSION_IMPORTING_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"

namespace accy {

class SizeTracker;

/// The function of that name, or else @main or the only public one.
mlir::FailureOr<mlir::func::FuncOp> findEntry(mlir::ModuleOp module,
                                              llvm::StringRef requested);

/// Puts the names of the entry's arguments and results on the module, since
/// later steps rebuild the signature.
void noteNames(mlir::ModuleOp module, mlir::func::FuncOp entry);

/// Makes what any of the regions uses from outside the leading arguments of all
/// of them, and returns those values. Splats and sizes are copied instead, so
/// that they stay known. Regions within these are already isolated.
llvm::SmallVector<mlir::Value>
isolateRegions(llvm::ArrayRef<std::unique_ptr<mlir::Region>> regions,
               SizeTracker &sizes);

/// Erases the ops of Accy whose results nothing needs.
void eraseUnused(mlir::Block &block);

/// The elements of a resource, or null after an error.
mlir::DenseElementsAttr
readResource(mlir::DenseResourceElementsAttr resource,
             llvm::function_ref<mlir::InFlightDiagnostic()> emitError);

} // namespace accy

#endif // ACCY_CONVERSION_IMPORTING_H

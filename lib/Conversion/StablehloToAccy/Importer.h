//===- Importer.h - Copies a function into Accy, inlining as it goes ------===//

#ifndef ACCY_LIB_CONVERSION_STABLEHLOTOACCY_IMPORTER_H
#define ACCY_LIB_CONVERSION_STABLEHLOTOACCY_IMPORTER_H

#include "SourceOp.h"

#include "Accy/Conversion/Frontend.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/SymbolTable.h"
#include "llvm/ADT/SetVector.h"

namespace accy::stablehlo {

/// Their sizes may be `?`.
mlir::LogicalResult checkTypes(mlir::Location loc, mlir::TypeRange types);

class Importer {
public:
  /// `expectations` is as for `importProgram`.
  Importer(mlir::ModuleOp module, Symbols &symbols,
           std::vector<Expectation> *expectations);

  /// A new function, in no module, that computes what `entry` does. Null after
  /// an error.
  mlir::OwningOpRef<mlir::func::FuncOp> import(mlir::func::FuncOp entry);

private:
  /// What a region comes to with its calls inlined.
  struct Extent {
    int64_t ops = 0, depth = 0;
  };

  /// The function that `op` stands for or sorts by, or else null.
  mlir::FailureOr<mlir::func::FuncOp> getCallee(mlir::Operation *op);
  mlir::FailureOr<Extent> measure(mlir::Region &region, int64_t depth);

  Imported importBody(mlir::Region &region, mlir::ValueRange arguments,
                      mlir::IRMapping &values);
  mlir::LogicalResult checkResults(mlir::Location loc, mlir::ValueRange results,
                                   mlir::TypeRange declared,
                                   llvm::function_ref<void()> complain);
  Imported importCall(mlir::Operation *op, mlir::func::FuncOp callee,
                      mlir::ValueRange operands);
  Imported importOp(mlir::Operation *op, Values operands,
                    mlir::IRMapping &values);
  Imported importNative(mlir::Operation *op, mlir::IRMapping &values);
  OwnedRegion importRegion(mlir::Operation *owner, unsigned number,
                           RegionRole role, mlir::IRMapping &values,
                           llvm::ArrayRef<Sizes> arguments = {});

  Imported importTuple(mlir::Operation *op, mlir::ValueRange operands);
  static mlir::LogicalResult eraseTuples(mlir::Block &block);

  static bool isCheck(llvm::StringRef convertedName);
  Imported importCheck(SourceOp &source, llvm::StringRef name);
  void returnChecked(mlir::func::FuncOp function);

  mlir::SymbolTable functions;
  SizeTracker sizes;
  mlir::OpBuilder builder;
  Converters converters;
  AttributeBridge bridge;
  /// Holds nothing for a region while it is being measured.
  llvm::DenseMap<mlir::Region *, std::optional<Extent>> extents;
  /// The innermost call that is being inlined, or null.
  mlir::LocationAttr callSite;
  /// Of the innermost region that is being built, but for the function's.
  std::optional<RegionRole> place;

  /// Whether the source has its symbols in attributes, as an import gives them.
  bool isAnnotated = false;
  /// The `accy.requires` of the functions that have been inlined.
  llvm::SetVector<mlir::Attribute> requirements;

  std::vector<Expectation> *expectations;
  /// Two for each expectation.
  Values checked;
  bool hasDroppedCheck = false;
};

} // namespace accy::stablehlo

#endif // ACCY_LIB_CONVERSION_STABLEHLOTOACCY_IMPORTER_H

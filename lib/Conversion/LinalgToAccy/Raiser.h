//===- Raiser.h - Copies a function of upstream's ops into Accy -----------===//

#ifndef ACCY_LIB_CONVERSION_LINALGTOACCY_RAISER_H
#define ACCY_LIB_CONVERSION_LINALGTOACCY_RAISER_H

#include "Space.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/SymbolTable.h"
#include "llvm/ADT/SetVector.h"

namespace accy::raising {

using Results = mlir::FailureOr<RaisedValues>;

/// Follows the source op by op, with its calls inlined. Shapes come from the
/// operands, so a `?` in a type does no harm. Each method that fails has
/// emitted an error, or has changed a symbol.
class Raiser : public Space {
public:
  Raiser(mlir::ModuleOp module, Symbols &symbols)
      : Space(module.getContext(), symbols), functions(module) {}

  /// A new function, in no module, or null after an error.
  mlir::OwningOpRef<mlir::func::FuncOp> raise(mlir::func::FuncOp entry);

  /// Gives the operands of the block's terminator.
  Results raiseBlock(mlir::Block &block, llvm::ArrayRef<Raised> arguments);
  /// Binds the op's results.
  mlir::LogicalResult raiseOp(mlir::Operation *op);

  void bind(mlir::ValueRange sources, llvm::ArrayRef<Raised> raised);
  Raised get(mlir::Value source) const { return values.lookup(source); }
  RaisedValues getAll(mlir::ValueRange sources) const;
  Raised getMixed(mlir::OpFoldResult index);
  /// Fails unless the shape is one that Accy supports.
  mlir::LogicalResult checkShape(mlir::Operation *op,
                                 llvm::ArrayRef<Size> shape);
  /// Sizes that must not depend on data.
  mlir::FailureOr<Sizes> evaluate(mlir::Operation *op,
                                  llvm::ArrayRef<mlir::OpFoldResult> given);

  /// Adds the flag of a region to `flag`. Either may be null.
  void noteFlag(mlir::Value other);
  /// A flag that says that no assertion has failed.
  mlir::Value getClearFlag();

  /// Where both the mask and the condition hold.
  Raised narrowMask(const Raised &condition);

  /// Where the ops that are being raised take effect, if not everywhere.
  std::optional<Raised> mask;
  /// That of the assertions so far in this region, or null.
  mlir::Value flag;

private:
  Results dispatch(mlir::Operation *op);
  Results raiseCall(mlir::func::CallOp call);
  Results raiseAssertion(mlir::Operation *op);
  Results copyForeign(mlir::Operation *op);

  mlir::SymbolTable functions;
  llvm::DenseMap<mlir::Value, Raised> values;
  llvm::SetVector<mlir::Attribute> messages;
  llvm::SmallPtrSet<mlir::Operation *, 8> callees;
  int64_t ops = 0, depth = 0;
};

/// Whether the op is of a dialect that is raised here.
bool isUpstream(mlir::Operation *op);
mlir::LogicalResult refuse(mlir::Operation *op);

/// Whether it is an op of arith or math that `buildElementwise` takes.
bool isElementwise(mlir::Operation *op);
/// Whether it is a binary op that may be grouped and ordered in any way, but
/// for rounding.
bool isAssociative(mlir::Operation *op);
/// Applies the op to tensors of one shape.
mlir::Value buildElementwise(const TensorBuilder &b, mlir::Operation *op,
                             mlir::ValueRange operands);

Results raiseArithmetic(Raiser &raiser, mlir::Operation *op);
Results raiseAffine(Raiser &raiser, mlir::Operation *op);
Results raiseTensorOp(Raiser &raiser, mlir::Operation *op);
Results raiseLinalgOp(Raiser &raiser, mlir::Operation *op);
Results raiseControlFlow(Raiser &raiser, mlir::Operation *op);

/// Nothing unless the op is a loop whose trips can all run at once.
std::optional<Results> raiseSweep(Raiser &raiser, mlir::Operation *op);

/// What `tensor.insert_slice` does, for an op that has its operands.
mlir::FailureOr<mlir::Value> insertSlice(Raiser &raiser, mlir::Operation *op,
                                         mlir::Value source, mlir::Value whole);

/// Refuses an op whose own loops would lie within those of a linalg op.
mlir::LogicalResult checkOutermost(const Raiser &raiser, mlir::Operation *op);

using LoopBody =
    llvm::function_ref<Results(const Raised &trip, llvm::ArrayRef<Raised>)>;
/// Passes `state` through `body`, once for each of the trips from 0.
Results repeat(Raiser &raiser, mlir::Operation *op, const Size &trips,
               llvm::ArrayRef<Raised> state, LoopBody body);

/// Lowers TOSA to the other dialects, by upstream's passes.
mlir::LogicalResult lowerTosa(mlir::ModuleOp module);
void registerTosa(mlir::DialectRegistry &registry);

} // namespace accy::raising

#endif // ACCY_LIB_CONVERSION_LINALGTOACCY_RAISER_H

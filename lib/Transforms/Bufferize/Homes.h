//===- Homes.h - Puts results into the buffers of arguments ---------------===//

#ifndef ACCY_LIB_TRANSFORMS_BUFFERIZE_HOMES_H
#define ACCY_LIB_TRANSFORMS_BUFFERIZE_HOMES_H

#include "Accy/Kernels/InPlace.h"
#include "Accy/Support/Report.h"
#include "Steps.h"

#include <map>

namespace accy {

/// The *home* of a result is the argument whose buffer is to hold it. A result
/// is written by a chain of works: the first fills a buffer, or updates an
/// argument, and the others update that. If the first comes after all other
/// readers of the home, it can write there.
class Homes {
public:
  explicit Homes(mlir::func::FuncOp function);

  /// Takes the homes that the arguments ask for, chooses others among the
  /// writable and the donated ones, and orders the works to suit them.
  mlir::LogicalResult choose();
  /// The argument that a result may overwrite, or null.
  llvm::ArrayRef<mlir::Value> get() const { return homes; }
  /// After `insertCopies`, makes the homes the destinations of their results.
  mlir::LogicalResult assign(ReportSection *report);

private:
  mlir::LogicalResult readRequests();
  void copyForeignResults();
  llvm::SmallVector<mlir::OpOperand *> getChain(size_t result);
  mlir::OpOperand *findFirstDestination(size_t result);
  mlir::FailureOr<bool> mayWrite(mlir::OpOperand &destination,
                                 mlir::Value argument);
  bool isFree(mlir::Value tensor) const;
  void setHome(size_t result, mlir::Value argument);
  mlir::LogicalResult chooseUpdated();
  void chooseDonated();
  mlir::FailureOr<llvm::StringRef> moveIn(size_t result);

  mlir::func::FuncOp function;
  mlir::Operation *terminator;
  llvm::SmallVector<mlir::Value> homes;
  /// The arguments that are homes, or results as they are.
  llvm::DenseSet<mlir::Value> taken;
  std::map<mlir::Operation *, InPlaceAnalysis> analyses;
};

} // namespace accy

#endif // ACCY_LIB_TRANSFORMS_BUFFERIZE_HOMES_H

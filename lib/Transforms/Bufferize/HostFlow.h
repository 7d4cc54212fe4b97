//===- HostFlow.h - Loops and branches become scf on buffers --------------===//

#ifndef ACCY_LIB_TRANSFORMS_BUFFERIZE_HOSTFLOW_H
#define ACCY_LIB_TRANSFORMS_BUFFERIZE_HOSTFLOW_H

#include "Accy/Dialect/Accy/Size.h"
#include "Accy/Transforms/Regions.h"

#include <deque>

namespace accy {

/// Each region is bufferized by itself, and leaves its results where the op's
/// are to be. Meanwhile a work *stands in* for the op: it updates what a loop
/// carries, and has one more output for the arena of the regions. So those
/// tensors get their buffers, copies and slots as any other does.
class HostFlow {
public:
  mlir::LogicalResult insertStandIns(
      mlir::func::FuncOp function,
      llvm::function_ref<mlir::LogicalResult(mlir::func::FuncOp)> bufferize);

  /// Once the function has its arena.
  void replaceStandIns(mlir::func::FuncOp function);

  static bool isStandIn(WorkOp work);

private:
  struct Flow {
    llvm::SmallVector<mlir::OwningOpRef<mlir::func::FuncOp>, 2> regions;
    /// For each tensor that they take, an operand of the stand-in.
    llvm::SmallVector<unsigned> operands;
    bool isCase = false;
    std::optional<Size> count;
  };

  WorkOp createStandIn(mlir::Operation *op, Flow &flow,
                       llvm::ArrayRef<std::optional<unsigned>> homes,
                       mlir::TypeRange fresh);
  static void replace(WorkOp work, Flow &flow);

  std::deque<Flow> flows;
};

} // namespace accy

#endif // ACCY_LIB_TRANSFORMS_BUFFERIZE_HOSTFLOW_H

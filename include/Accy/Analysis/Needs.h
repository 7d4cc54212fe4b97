//===- Needs.h - What is needed of some tensors so far --------------------===//

#ifndef ACCY_ANALYSIS_NEEDS_H
#define ACCY_ANALYSIS_NEEDS_H

#include "Accy/Dialect/Accy/Symbolic.h"

namespace accy {

class Needs {
public:
  /// Null if nothing of it is needed.
  const Coverage *find(mlir::Value tensor) const {
    auto found = coverages.find(tensor);
    return found == coverages.end() ? nullptr : &found->second;
  }
  /// Says whether that is more than before.
  bool add(mlir::Value tensor, const Coverage &more);
  /// Goes backward through a work's body, until it comes to `end`.
  void follow(WorkOp work, mlir::Operation *end = nullptr);

private:
  llvm::DenseMap<mlir::Value, Coverage> coverages;
};

} // namespace accy

#endif // ACCY_ANALYSIS_NEEDS_H

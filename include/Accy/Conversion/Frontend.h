//===- Frontend.h - Passes on whole tensor programs -----------------------===//

#ifndef ACCY_CONVERSION_FRONTEND_H
#define ACCY_CONVERSION_FRONTEND_H

#include "Accy/Support/Expectation.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace accy {

inline constexpr int64_t kMaxOps = 1'000'000;
inline constexpr int64_t kMaxNesting = 256;

/// Does what convert-stablehlo-to-accy does. With `expectations`, a test's
/// checks are listed there and not dropped. The program then has two more
/// results for each, after its own: the actual value and the expected one.
/// `bounds` is the text of --bound.
mlir::LogicalResult
importProgram(mlir::ModuleOp module, llvm::StringRef entry,
              std::vector<Expectation> *expectations = nullptr,
              llvm::StringRef bounds = "");

/// The part of convert-linalg-to-accy that comes before `importProgram`. It
/// leaves a program with no op of upstream's as it is.
mlir::LogicalResult raiseLinalg(mlir::ModuleOp module, llvm::StringRef entry,
                                llvm::StringRef bounds = "");

/// Does what convert-linalg-to-accy does, which is both of those.
mlir::LogicalResult
importAnyProgram(mlir::ModuleOp module, llvm::StringRef entry,
                 llvm::StringRef bounds,
                 std::vector<Expectation> *expectations = nullptr);

/// Registers linalg, TOSA and the dialects that they come with.
void registerLinalgDialects(mlir::DialectRegistry &registry);

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "Accy/Conversion/Frontend.h.inc"

} // namespace accy

#endif // ACCY_CONVERSION_FRONTEND_H

//===- EmitCSizes.h - A plan's expressions as C ---------------------------===//

#ifndef ACCY_LIB_COMPILER_EMITCSIZES_H
#define ACCY_LIB_COMPILER_EMITCSIZES_H

#include "Accy/Runtime/Plan.h"

#include "llvm/ADT/StringSet.h"

namespace accy {

/// The function that the statements of CSizes call.
extern const char *const kCArithmetic;

/// Gathers the statements that open a function: a constant for each distinct
/// expression that it needs, and the checks of their values. They see
/// `multiprocessors` where a launch needs it.
class CSizes {
public:
  /// `symbols` are C's expressions for those of the plan.
  CSizes(const runtime::Plan &plan, std::vector<std::string> symbols)
      : plan(plan), symbols(std::move(symbols)) {}

  /// Each of these gives a literal, a symbol or the name of a constant.
  std::string get(const runtime::Expression &expression);
  std::string get(const std::optional<runtime::Expression> &atLaunch,
                  int64_t plain);
  std::vector<std::string> get(std::span<const runtime::Expression> atLaunch,
                               std::span<const int64_t> plain);
  std::string getBytes(const runtime::TensorType &type);

  /// The function returns CUDA_ERROR_INVALID_VALUE if the condition holds.
  void refuse(const std::string &condition);
  void refuseUnmetRequirements();

  const std::string &getStatements() const { return statements; }

private:
  std::string compute(char operation, llvm::StringRef left,
                      llvm::StringRef right);

  const runtime::Plan &plan;
  std::vector<std::string> symbols;
  llvm::StringMap<std::string> constants;
  llvm::StringSet<> refusals;
  std::string statements;
};

} // namespace accy

#endif // ACCY_LIB_COMPILER_EMITCSIZES_H

//===- Sizes.h - The sizes of one call of a symbolic plan -----------------===//

#ifndef ACCY_RUNTIME_SIZES_H
#define ACCY_RUNTIME_SIZES_H

#include "Accy/Runtime/Plan.h"

#include <memory>

namespace accy::runtime {

struct SignatureTable;

/// What a call says of one argument.
struct ArgumentSize {
  std::span<const int64_t> shape;
  /// Only of a scalar argument.
  int64_t value = 0;
};

/// What a caller must allocate for one call. They serve every build of the
/// entry, and need neither their solver nor their plan afterwards.
class Sizes {
public:
  /// In the order of `Plan::symbols`.
  std::span<const int64_t> getSymbols() const;
  std::span<const int64_t> getArgumentShape(size_t index) const;
  std::span<const int64_t> getResultShape(size_t index) const;
  /// The same as static types.
  TensorType getArgumentType(size_t index) const;
  TensorType getResultType(size_t index) const;
  int64_t getArgumentBytes(size_t index) const;
  int64_t getResultBytes(size_t index) const;
  int64_t getArenaBytes() const;

private:
  friend class LaunchTable;
  friend class SizeSolver;
  Sizes() = default;

  std::shared_ptr<const SignatureTable> table;
  std::vector<int64_t> values, dimensions;
};

/// Finds a call's sizes from those of its arguments. Make it once for a plan,
/// which must be verified and may be static. Threads may share it.
class SizeSolver {
public:
  explicit SizeSolver(const Plan &plan);

  /// What becomes of a symbol that no given argument determines.
  enum class Open : uint8_t { Refused, Typical };

  /// `arguments` has one or nothing for each, or is empty. An error names the
  /// argument that is wrong.
  Result<Sizes> solve(std::span<const std::optional<ArgumentSize>> arguments,
                      Open open = Open::Refused) const;

private:
  friend class LaunchTable;
  std::shared_ptr<const SignatureTable> table;
};

} // namespace accy::runtime

#endif // ACCY_RUNTIME_SIZES_H

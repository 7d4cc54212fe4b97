//===- SignatureTable.h - What a caller sees of a plan, as rows -----------===//

#ifndef ACCY_LIB_RUNTIME_SIGNATURETABLE_H
#define ACCY_LIB_RUNTIME_SIGNATURETABLE_H

#include "ExpressionTable.h"

namespace accy::runtime {

struct SignatureTable {
  using Row = ExpressionTable::Row;

  struct Tensor {
    DType dtype;
    /// Its part of `dimensions`, which tensors of one shape share.
    uint32_t first, rank;
    Row bytes;
  };
  /// A dimension of an argument, or the value of a scalar argument.
  struct Source {
    size_t argument;
    std::optional<size_t> dimension;
    Expression size;
    /// Those that `size` uses.
    std::vector<size_t> symbols;
  };

  explicit SignatureTable(const Plan &whole);

  /// The number of a requirement that fails, if there is one.
  std::optional<size_t> findUnmet(std::span<const int64_t> values) const;
  /// That the buffers can exist.
  Status checkBuffers(std::span<const int64_t> values) const;

  /// Only the symbols, the requirements, and the arguments with their names.
  Plan plan;
  ExpressionTable expressions;
  std::vector<Row> dimensions;
  std::vector<Tensor> arguments, results;
  Row arenaBytes;
  std::vector<Row> requirements;
  /// The lone symbols come first.
  std::vector<Source> sources;
  /// Equal for plans whose buffers have the same sizes.
  size_t fingerprint;

private:
  /// An argument or a result, whose sizes stand for those of all like it.
  std::vector<std::pair<std::string, Tensor>> distinct;
  /// Results and the arguments that they alias, where the sizes may differ.
  std::vector<std::pair<size_t, size_t>> aliases;
};

/// The symbols that an expression uses, in order and once each.
std::vector<size_t> findSymbols(const Expression &expression);

} // namespace accy::runtime

#endif // ACCY_LIB_RUNTIME_SIGNATURETABLE_H

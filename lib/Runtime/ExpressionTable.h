//===- ExpressionTable.h - Many expressions, as one flat program ----------===//

#ifndef ACCY_LIB_RUNTIME_EXPRESSIONTABLE_H
#define ACCY_LIB_RUNTIME_EXPRESSIONTABLE_H

#include "Accy/Runtime/Plan.h"

#include <limits>
#include <map>

namespace accy::runtime {

/// What comes of an overflow or of a division by zero. It is no error until
/// something needs it, since a skipped launch may be nonsense.
constexpr int64_t kNoValue = std::numeric_limits<int64_t>::min();

/// Equal expressions share a row, and constant ones cost no operation. So the
/// layers of a model, which differ only in their buffers, are evaluated once.
class ExpressionTable {
public:
  /// An index of the values. The first are those of the symbols.
  using Row = uint32_t;

  explicit ExpressionTable(size_t symbols);

  /// The expression must be well formed.
  Row add(const Expression &expression);
  Row add(int64_t constant);
  Row add(Expression::Kind kind, Row left, Row right);
  /// The rows of `atLaunch`, or of `plain` if there are none.
  std::vector<Row> add(std::span<const Expression> atLaunch,
                       std::span<const int64_t> plain);

  std::vector<int64_t> evaluate(std::span<const int64_t> symbols,
                                int64_t multiprocessors) const;

  /// Appends words that are equal only for equal tables.
  void describe(std::vector<int64_t> &words) const;

private:
  struct Operation {
    Expression::Kind kind;
    Row result, left, right;
  };

  Row multiprocessorsRow;
  /// The constants, and kNoValue for the other rows.
  std::vector<int64_t> initial;
  std::vector<Operation> operations;
  std::map<int64_t, Row> constants;
  std::map<std::tuple<Expression::Kind, Row, Row>, Row> results;
};

} // namespace accy::runtime

#endif // ACCY_LIB_RUNTIME_EXPRESSIONTABLE_H

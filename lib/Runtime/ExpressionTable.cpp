//===- ExpressionTable.cpp - Evaluates expressions ------------------------===//

#include "ExpressionTable.h"

#include <algorithm>

using namespace accy::runtime;
using Kind = Expression::Kind;

static int64_t divide(Kind kind, int64_t left, int64_t right) {
  if (right == 0)
    return kNoValue;
  int64_t quotient = left / right, rest = left % right;
  if (rest != 0 && (rest < 0) != (right < 0)) {
    --quotient;
    rest += right;
  }
  if (kind == Kind::Modulo)
    return rest;
  return quotient + (kind == Kind::CeilDivide && rest != 0);
}

static inline int64_t compute(Kind kind, int64_t left, int64_t right) {
  if (left == kNoValue || right == kNoValue)
    return kind == Kind::Multiply && (left == 0 || right == 0) ? 0 : kNoValue;
  int64_t value = 0;
  switch (kind) {
  case Kind::Add:
    return __builtin_add_overflow(left, right, &value) ? kNoValue : value;
  case Kind::Multiply:
    return __builtin_mul_overflow(left, right, &value) ? kNoValue : value;
  case Kind::Min:
    return std::min(left, right);
  case Kind::Max:
    return std::max(left, right);
  default:
    return divide(kind, left, right);
  }
}

static int64_t compute(const Expression &expression, int64_t multiprocessors,
                       std::span<const int64_t> symbols) {
  const auto &[kind, constant, operands] = expression;
  if (kind == Kind::Constant)
    return constant;
  if (kind == Kind::Multiprocessors)
    return multiprocessors;
  if (kind == Kind::Symbol)
    return static_cast<size_t>(constant) < symbols.size() ? symbols[constant]
                                                          : kNoValue;
  if (operands.size() != 2)
    return kNoValue;
  return compute(kind, compute(operands[0], multiprocessors, symbols),
                 compute(operands[1], multiprocessors, symbols));
}

std::optional<int64_t>
Expression::evaluate(int64_t multiprocessors,
                     std::span<const int64_t> symbols) const {
  int64_t value = compute(*this, multiprocessors, symbols);
  return value == kNoValue ? std::nullopt : std::optional(value);
}

ExpressionTable::ExpressionTable(size_t symbols)
    : multiprocessorsRow(symbols), initial(symbols + 1, kNoValue) {}

ExpressionTable::Row ExpressionTable::add(const Expression &expression) {
  const auto &[kind, constant, operands] = expression;
  if (kind == Kind::Constant)
    return add(constant);
  if (kind == Kind::Multiprocessors)
    return multiprocessorsRow;
  if (kind == Kind::Symbol)
    return constant;
  Row left = add(operands[0]);
  return add(kind, left, add(operands[1]));
}

ExpressionTable::Row ExpressionTable::add(int64_t constant) {
  auto [entry, isNew] = constants.try_emplace(constant, initial.size());
  if (isNew)
    initial.push_back(constant);
  return entry->second;
}

ExpressionTable::Row ExpressionTable::add(Kind kind, Row left, Row right) {
  if (initial[left] != kNoValue && initial[right] != kNoValue)
    return add(compute(kind, initial[left], initial[right]));
  auto [entry, isNew] =
      results.try_emplace({kind, left, right}, initial.size());
  if (isNew) {
    operations.push_back({kind, entry->second, left, right});
    initial.push_back(kNoValue);
  }
  return entry->second;
}

std::vector<ExpressionTable::Row>
ExpressionTable::add(std::span<const Expression> atLaunch,
                     std::span<const int64_t> plain) {
  std::vector<Row> rows(atLaunch.empty() ? plain.size() : atLaunch.size());
  for (size_t i = 0; i < rows.size(); ++i)
    rows[i] = atLaunch.empty() ? add(plain[i]) : add(atLaunch[i]);
  return rows;
}

std::vector<int64_t> ExpressionTable::evaluate(std::span<const int64_t> symbols,
                                               int64_t multiprocessors) const {
  std::vector<int64_t> values = initial;
  std::ranges::copy(symbols, values.begin());
  values[multiprocessorsRow] = multiprocessors;
  for (const auto &[kind, result, left, right] : operations)
    values[result] = compute(kind, values[left], values[right]);
  return values;
}

void ExpressionTable::describe(std::vector<int64_t> &words) const {
  words.insert(words.end(), initial.begin(), initial.end());
  for (const auto &[kind, result, left, right] : operations)
    words.insert(words.end(),
                 {static_cast<int64_t>(kind), result, left, right});
}

//===- Sizes.cpp - Solves a call's symbols from its arguments -------------===//

#include "Accy/Runtime/Sizes.h"

#include "SignatureTable.h"

#include <algorithm>

using namespace accy::runtime;
using Source = SignatureTable::Source;

namespace {

/// The symbols of one call, as far as they are known.
class Solution {
public:
  Solution(const SignatureTable &table,
           std::span<const std::optional<ArgumentSize>> arguments)
      : table(table), plan(table.plan), arguments(arguments),
        symbols(plan.symbols.size(), kNoValue), origins(symbols.size()),
        unsolved(symbols.size()) {}

  Result<std::vector<int64_t>> evaluate(SizeSolver::Open open);

private:
  Status checkRanks() const;
  std::optional<int64_t> getGiven(const Source &source) const;
  std::string describe(const Source &source) const;
  std::string explain(std::span<const size_t> used) const;
  Status assign(size_t symbol, int64_t value, const Source &source);
  Status solveFrom(const Source &source);
  Status checkAllGiven(size_t symbol) const;
  Status solve(SizeSolver::Open open);
  Status checkAgreement(std::span<const int64_t> values) const;

  const SignatureTable &table;
  const Plan &plan;
  std::span<const std::optional<ArgumentSize>> arguments;
  std::vector<int64_t> symbols;
  /// What gave each symbol, or null if nothing did.
  std::vector<const Source *> origins;
  size_t unsolved;
};

} // namespace

Status Solution::checkRanks() const {
  if (!arguments.empty() && arguments.size() != plan.arguments.size())
    return makeError("the program takes ", plan.arguments.size(),
                     " arguments, not ", arguments.size());
  for (size_t i = 0; i < arguments.size(); ++i)
    if (const std::optional<ArgumentSize> &given = arguments[i];
        given && given->shape.size() != table.arguments[i].rank)
      return makeError(plan.describeArgument(i), " is a ",
                       plan.arguments[i].str(), ", so its rank is ",
                       table.arguments[i].rank, ", not ", given->shape.size());
  return {};
}

std::optional<int64_t> Solution::getGiven(const Source &source) const {
  if (arguments.empty())
    return std::nullopt;
  const std::optional<ArgumentSize> &given = arguments[source.argument];
  if (!given)
    return std::nullopt;
  return source.dimension ? given->shape[*source.dimension] : given->value;
}

/// Such as "dimension 1 of argument 0 ('x') is 7".
std::string Solution::describe(const Source &source) const {
  std::string text = plan.describeArgument(source.argument);
  if (source.dimension)
    text = "dimension " + std::to_string(*source.dimension) + " of " + text;
  return text + " is " + std::to_string(getGiven(source).value_or(0));
}

/// Where these symbols came from, as the end of a message.
std::string Solution::explain(std::span<const size_t> used) const {
  std::string text;
  for (size_t symbol : used) {
    text += text.empty() ? ", where " : " and ";
    text += origins[symbol] ? describe(*origins[symbol])
                            : plan.symbols[symbol].name + " is taken to be " +
                                  std::to_string(symbols[symbol]);
  }
  return text;
}

Status Solution::assign(size_t symbol, int64_t value, const Source &source) {
  const auto &[name, least, bound, divisor, typical] = plan.symbols[symbol];
  auto refuse = [&](std::string_view rule, int64_t limit) {
    std::string text = describe(source);
    if (value != getGiven(source))
      text += ", so " + name + " is " + std::to_string(value);
    return makeError(text, ", ", rule, limit);
  };
  if (value > bound)
    return refuse("past its bound of ", bound);
  if (value < least)
    return refuse("under its lower bound of ", least);
  if (divisor != 1 && value % divisor != 0)
    return refuse("not a multiple of ", divisor);
  symbols[symbol] = value;
  origins[symbol] = &source;
  --unsolved;
  return {};
}

/// Does nothing unless the source is given, and fixes exactly one more symbol.
Status Solution::solveFrom(const Source &source) {
  auto isOpen = [&](size_t symbol) { return symbols[symbol] == kNoValue; };
  std::optional<int64_t> given = getGiven(source);
  if (!given || std::ranges::count_if(source.symbols, isOpen) != 1)
    return {};
  size_t symbol = *std::ranges::find_if(source.symbols, isOpen);
  if (source.size.kind == Expression::Kind::Symbol)
    return assign(symbol, *given, source);

  // Two values give the line, whose steps are those of the divisor.
  int64_t divisor = plan.symbols[symbol].divisor, step = 0, distance = 0;
  symbols[symbol] = 0;
  std::optional<int64_t> start = source.size.evaluate(0, symbols);
  symbols[symbol] = divisor;
  std::optional<int64_t> next = source.size.evaluate(0, symbols);
  symbols[symbol] = kNoValue;
  if (!start || !next || __builtin_sub_overflow(*next, *start, &step) ||
      step == 0)
    return {};
  int64_t value = 0;
  if (__builtin_sub_overflow(*given, *start, &distance) ||
      distance == kNoValue ||
      __builtin_mul_overflow(distance / step, divisor, &value))
    return makeError(describe(source), ", past its bound");
  if (distance % step == 0)
    return assign(symbol, value, source);
  std::vector<size_t> others = source.symbols;
  std::erase(others, symbol);
  return makeError(describe(source), ", not ",
                   *start % step ? std::to_string(*start) + " plus " : "",
                   "a multiple of ", step, explain(others));
}

/// Given sizes may say nothing of a symbol, as `b * s` does where b is 0. Any
/// value then serves.
Status Solution::checkAllGiven(size_t symbol) const {
  for (const Source &source : table.sources)
    if (!getGiven(source) && std::ranges::count(source.symbols, symbol))
      return makeError("the ", source.dimension ? "shape" : "value", " of ",
                       plan.describeArgument(source.argument), " is not given");
  return {};
}

Status Solution::solve(SizeSolver::Open open) {
  while (unsolved > 0) {
    size_t before = unsolved;
    for (const Source &source : table.sources) {
      ACCY_TRY(solveFrom(source));
      if (unsolved == 0)
        return {};
    }
    if (unsolved < before)
      continue;
    size_t symbol = std::ranges::find(symbols, kNoValue) - symbols.begin();
    if (open == SizeSolver::Open::Refused)
      ACCY_TRY(checkAllGiven(symbol));
    symbols[symbol] = plan.symbols[symbol].typical;
    --unsolved;
  }
  return {};
}

Status Solution::checkAgreement(std::span<const int64_t> values) const {
  auto refuse = [&](const Source &source, int64_t wanted) {
    if (wanted == kNoValue)
      return makeError(describe(source), ", but has no value",
                       explain(source.symbols));
    return makeError(describe(source), ", but must be ", wanted,
                     explain(source.symbols));
  };
  for (size_t i = 0; i < arguments.size(); ++i) {
    const std::optional<ArgumentSize> &given = arguments[i];
    if (!given)
      continue;
    const TensorType &type = plan.arguments[i];
    if (type.value && given->value != symbols[type.value->constant])
      return refuse({i, std::nullopt, {}, findSymbols(*type.value)},
                    symbols[type.value->constant]);
    for (size_t d = 0; d < given->shape.size(); ++d)
      if (int64_t size = values[table.dimensions[table.arguments[i].first + d]];
          given->shape[d] != size)
        return refuse(
            {i,
             d,
             {},
             findSymbols(type.sizes.empty() ? Expression() : type.sizes[d])},
            size);
  }
  return {};
}

Result<std::vector<int64_t>> Solution::evaluate(SizeSolver::Open open) {
  ACCY_TRY(checkRanks());
  ACCY_TRY(solve(open));
  std::vector<int64_t> values = table.expressions.evaluate(symbols, kNoValue);
  ACCY_TRY(checkAgreement(values));
  if (std::optional<size_t> unmet = table.findUnmet(values)) {
    const auto &[atLeastZero, message] = plan.requirements[*unmet];
    return makeError("a requirement fails: ", message,
                     explain(findSymbols(atLeastZero)));
  }
  if (Status status = table.checkBuffers(values); !status) {
    std::vector<size_t> all;
    for (size_t symbol = 0; symbol < symbols.size(); ++symbol)
      all.push_back(symbol);
    return makeError(status.error().message, explain(all));
  }
  return values;
}

SizeSolver::SizeSolver(const Plan &plan)
    : table(std::make_shared<SignatureTable>(plan)) {}

Result<Sizes>
SizeSolver::solve(std::span<const std::optional<ArgumentSize>> arguments,
                  Open open) const {
  Result<std::vector<int64_t>> values =
      Solution(*table, arguments).evaluate(open);
  ACCY_TRY(values);
  Sizes sizes;
  sizes.table = table;
  sizes.values = std::move(*values);
  sizes.dimensions.reserve(table->dimensions.size());
  for (ExpressionTable::Row row : table->dimensions)
    sizes.dimensions.push_back(sizes.values[row]);
  return sizes;
}

std::span<const int64_t> Sizes::getSymbols() const {
  return std::span(values).first(table->plan.symbols.size());
}

std::span<const int64_t> Sizes::getArgumentShape(size_t index) const {
  const SignatureTable::Tensor &tensor = table->arguments[index];
  return std::span(dimensions).subspan(tensor.first, tensor.rank);
}

std::span<const int64_t> Sizes::getResultShape(size_t index) const {
  const SignatureTable::Tensor &tensor = table->results[index];
  return std::span(dimensions).subspan(tensor.first, tensor.rank);
}

TensorType Sizes::getArgumentType(size_t index) const {
  std::span<const int64_t> shape = getArgumentShape(index);
  return {table->arguments[index].dtype, {shape.begin(), shape.end()}};
}

TensorType Sizes::getResultType(size_t index) const {
  std::span<const int64_t> shape = getResultShape(index);
  return {table->results[index].dtype, {shape.begin(), shape.end()}};
}

int64_t Sizes::getArgumentBytes(size_t index) const {
  return values[table->arguments[index].bytes];
}

int64_t Sizes::getResultBytes(size_t index) const {
  return values[table->results[index].bytes];
}

int64_t Sizes::getArenaBytes() const { return values[table->arenaBytes]; }

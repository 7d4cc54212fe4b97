//===- SignatureTable.cpp - What a caller sees of a plan, as rows ---------===//

#include "SignatureTable.h"

#include "PlanRules.h"

#include <algorithm>
#include <set>

using namespace accy::runtime;
using Kind = Expression::Kind;
using Row = ExpressionTable::Row;

std::vector<size_t> accy::runtime::findSymbols(const Expression &expression) {
  std::set<size_t> found;
  for (std::vector pending{&expression}; !pending.empty();) {
    const Expression *next = pending.back();
    pending.pop_back();
    if (next->kind == Kind::Symbol)
      found.insert(next->constant);
    for (const Expression &operand : next->operands)
      pending.push_back(&operand);
  }
  return {found.begin(), found.end()};
}

static Row addBytes(ExpressionTable &table, const TensorType &type,
                    std::span<const Row> shape) {
  if (type.sizes.empty())
    return table.add(type.getBytes());
  Row bytes = table.add(getByteWidth(type.dtype));
  for (Row size : shape)
    bytes = table.add(Kind::Multiply, bytes, size);
  return isPacked(type.dtype) ? table.add(Kind::CeilDivide, bytes, table.add(2))
                              : bytes;
}

static std::vector<SignatureTable::Source> findSources(const Plan &plan) {
  std::vector<SignatureTable::Source> lone, others;
  auto add = [&](size_t argument, std::optional<size_t> dimension,
                 const Expression &size) {
    if (std::vector<size_t> used = findSymbols(size); !used.empty())
      (size.kind == Kind::Symbol ? lone : others)
          .push_back({argument, dimension, size, std::move(used)});
  };
  for (size_t i = 0; i < plan.arguments.size(); ++i) {
    const TensorType &type = plan.arguments[i];
    if (type.value)
      add(i, std::nullopt, *type.value);
    for (size_t d = 0; d < type.sizes.size(); ++d)
      add(i, d, type.sizes[d]);
  }
  lone.insert(lone.end(), others.begin(), others.end());
  return lone;
}

static size_t hashBuffers(const SignatureTable &table) {
  std::vector<int64_t> words(table.dimensions.begin(), table.dimensions.end());
  table.expressions.describe(words);
  for (const Symbol &symbol : table.plan.symbols)
    words.insert(words.end(), {symbol.least, symbol.bound, symbol.divisor});
  for (const auto *tensors : {&table.arguments, &table.results})
    for (const auto &[dtype, first, rank, bytes] : *tensors)
      words.insert(words.end(), {first, rank, bytes});
  words.push_back(table.arenaBytes);
  return std::hash<std::string_view>()(
      {reinterpret_cast<const char *>(words.data()),
       words.size() * sizeof(int64_t)});
}

SignatureTable::SignatureTable(const Plan &whole)
    : plan{.arguments = whole.arguments,
           .argumentNames = whole.argumentNames,
           .symbols = whole.symbols,
           .requirements = whole.requirements},
      expressions(whole.symbols.size()), sources(findSources(whole)) {
  std::map<std::vector<Row>, uint32_t> shapes;
  std::set<std::pair<uint32_t, Row>> seen;
  auto add = [&](const TensorType &type, std::string name) {
    std::vector<Row> shape = expressions.add(type.sizes, type.shape);
    auto [entry, isNew] = shapes.try_emplace(shape, dimensions.size());
    if (isNew)
      dimensions.insert(dimensions.end(), shape.begin(), shape.end());
    Tensor tensor{type.dtype, entry->second,
                  static_cast<uint32_t>(shape.size()),
                  addBytes(expressions, type, shape)};
    if (!type.sizes.empty() && seen.emplace(tensor.first, tensor.bytes).second)
      distinct.emplace_back(std::move(name), tensor);
    return tensor;
  };
  for (const TensorType &type : whole.arguments)
    arguments.push_back(add(type, whole.describeArgument(arguments.size())));
  for (const auto &[type, alias] : whole.results) {
    size_t index = results.size();
    results.push_back(add(type, "result " + std::to_string(index)));
    if (alias && arguments[*alias].bytes != results.back().bytes)
      aliases.emplace_back(index, *alias);
  }
  arenaBytes = whole.arenaBytesAtLaunch
                   ? expressions.add(*whole.arenaBytesAtLaunch)
                   : expressions.add(whole.arenaBytes);
  // The builds of one entry may differ in their requirements.
  fingerprint = hashBuffers(*this);
  for (const Requirement &requirement : whole.requirements)
    requirements.push_back(expressions.add(requirement.atLeastZero));
}

std::optional<size_t>
SignatureTable::findUnmet(std::span<const int64_t> values) const {
  for (size_t i = 0; i < requirements.size(); ++i)
    if (values[requirements[i]] < 0)
      return i;
  return std::nullopt;
}

Status SignatureTable::checkBuffers(std::span<const int64_t> values) const {
  for (const auto &[name, tensor] : distinct) {
    for (uint32_t d = 0; d < tensor.rank; ++d)
      if (int64_t size = values[dimensions[tensor.first + d]]; size < 0)
        return makeError("dimension ", d, " of ", name,
                         size == kNoValue ? " has no value" : " is negative");
    if (!isByteCount(values[tensor.bytes]))
      return makeError(name, " is past the limit of 2^60 bytes");
  }
  for (auto [result, argument] : aliases)
    if (values[results[result].bytes] != values[arguments[argument].bytes])
      return makeError("result ", result, " aliases ",
                       plan.describeArgument(argument), " of another size");
  if (!isByteCount(values[arenaBytes]))
    return makeError("the arena's size is outside the limit of 0 to 2^60");
  return {};
}

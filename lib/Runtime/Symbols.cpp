//===- Symbols.cpp - The symbols and expressions of a plan ----------------===//

#include "PlanRules.h"
#include "SignatureTable.h"

#include <algorithm>

using namespace accy::runtime;
using Kind = Expression::Kind;

/// Gives `visit` each expression of a launch, and its plain number or null.
static void forEachExpression(auto &launch, const auto &visit) {
  for (size_t d = 0; launch.gridAtLaunch && d < launch.grid.size(); ++d)
    visit((*launch.gridAtLaunch)[d], &launch.grid[d]);
  for (const Expression &scalar : launch.scalars)
    visit(scalar, nullptr);
  if (launch.when)
    visit(*launch.when, nullptr);
  for (auto &map : launch.tensorMaps) {
    if (map.offsetAtLaunch)
      visit(*map.offsetAtLaunch, &map.offset);
    for (size_t d = 0; d < map.sizesAtLaunch.size(); ++d)
      visit(map.sizesAtLaunch[d], &map.sizes[d]);
    for (size_t d = 0; d < map.stridesAtLaunch.size(); ++d)
      visit(map.stridesAtLaunch[d], &map.strides[d]);
  }
}

static void forEachCount(auto &steps, const auto &visit) {
  for (auto &step : steps) {
    if (step.numberAtLaunch)
      visit(*step.numberAtLaunch, &step.number);
    for (auto &block : step.blocks)
      forEachCount(block, visit);
  }
}

/// The same for all of a plan but its launches.
static void forEachOuterExpression(auto &plan, const auto &visit) {
  auto visitType = [&](auto &type) {
    for (size_t d = 0; d < type.sizes.size(); ++d)
      visit(type.sizes[d], &type.shape[d]);
    if (type.value)
      visit(*type.value, nullptr);
  };
  std::ranges::for_each(plan.arguments, visitType);
  for (auto &result : plan.results)
    visitType(result.type);
  for (const Requirement &requirement : plan.requirements)
    visit(requirement.atLeastZero, nullptr);
  if (plan.arenaBytesAtLaunch)
    visit(*plan.arenaBytesAtLaunch, &plan.arenaBytes);
  for (size_t i = 0; i < plan.slotsAtLaunch.size(); ++i) {
    visit(plan.slotsAtLaunch[i][0], &plan.slots[i].offset);
    visit(plan.slotsAtLaunch[i][1], &plan.slots[i].bytes);
  }
  forEachCount(plan.steps, visit);
}

/// Gives `visit` each list of expressions, and the plain list that it stands
/// for.
static void forEachList(auto &plan, const auto &visit) {
  for (auto &type : plan.arguments)
    visit(type.sizes, type.shape);
  for (auto &result : plan.results)
    visit(result.type.sizes, result.type.shape);
  visit(plan.slotsAtLaunch, plan.slots);
  for (auto &launch : plan.launches)
    for (auto &map : launch.tensorMaps) {
      visit(map.sizesAtLaunch, map.sizes);
      visit(map.stridesAtLaunch, map.strides);
    }
}

/// An error completes "an expression ...".
static Status verifyExpression(const Expression &expression, size_t symbols,
                               bool isOfLaunch, int depth = 0) {
  // So that a plan that is printed can be read again.
  constexpr int kMaxDepth = 120;
  const auto &[kind, constant, operands] = expression;
  if (depth > kMaxDepth)
    return makeError("nests past the limit of ", kMaxDepth);
  if (operands.size() != (kind >= Kind::Add ? 2 : 0))
    return makeError("has the wrong number of operands");
  if (kind == Kind::Symbol && static_cast<size_t>(constant) >= symbols)
    return makeError("uses symbol ", constant, ", which does not exist");
  if (kind == Kind::Multiprocessors && !isOfLaunch)
    return makeError("uses the multiprocessors, which only a launch may");
  for (const Expression &operand : operands)
    ACCY_TRY(verifyExpression(operand, symbols, isOfLaunch, depth + 1));
  return {};
}

static Status verifyExpressions(const Plan &plan) {
  Status status;
  forEachList(plan, [&](const auto &atLaunch, const auto &plain) {
    if (!atLaunch.empty() && atLaunch.size() != plain.size())
      status =
          makeError("a list of ", plain.size(), " sizes, strides or slots has ",
                    atLaunch.size(), " at launch");
  });
  ACCY_TRY(status);
  bool isOfLaunch = false;
  size_t count = 0;
  auto verify = [&](const Expression &expression, const int64_t *) {
    ++count;
    if (status)
      status = verifyExpression(expression, plan.symbols.size(), isOfLaunch);
  };
  forEachOuterExpression(plan, verify);
  if (!status)
    return makeError("an expression of the signature, the requirements, the "
                     "steps or the arena ",
                     status.error().message);
  isOfLaunch = true;
  for (size_t i = 0; i < plan.launches.size(); ++i) {
    forEachExpression(plan.launches[i], verify);
    if (!status)
      return makeError("an expression of launch ", i, " ",
                       status.error().message);
    count -= plan.launches[i].gridAtLaunch ? 3 : 0;
  }
  if (count > 0 && !plan.isSymbolic())
    return makeError("a plan with no symbols has expressions only in grids");
  return {};
}

static Status verifySymbol(const Symbol &symbol) {
  constexpr int64_t kMost = int64_t{1} << 62;
  const auto &[name, least, bound, divisor, typical] = symbol;
  if (least < -kMost || bound > kMost || divisor < 1 || divisor > kMost)
    return makeError("symbol '", name,
                     "' has a bound or a divisor outside the limit of 2^62");
  if (typical < least || typical > bound || typical % divisor != 0)
    return makeError("symbol '", name, "' has the typical value ", typical,
                     ", which is no multiple of ", divisor, " from ", least,
                     " to its bound of ", bound);
  return {};
}

static Status verifyScalars(const Plan &plan) {
  for (size_t i = 0; i < plan.arguments.size(); ++i)
    if (const auto &[dtype, shape, sizes, value] = plan.arguments[i];
        value &&
        (value->kind != Kind::Symbol || !shape.empty() || dtype > DType::UI64))
      return makeError(plan.describeArgument(i),
                       " has a value, so it must be an integer of rank 0, and "
                       "the value a lone symbol");
  for (size_t i = 0; i < plan.results.size(); ++i)
    if (plan.results[i].type.value)
      return makeError("result ", i,
                       " has a value, which only an argument may");
  return {};
}

static Status verifySolvable(const Plan &plan) {
  std::vector<std::vector<size_t>> equations;
  for (const TensorType &type : plan.arguments) {
    if (type.value)
      equations.push_back(findSymbols(*type.value));
    for (const Expression &size : type.sizes)
      equations.push_back(findSymbols(size));
  }
  std::vector<bool> isSolved(plan.symbols.size());
  for (bool goesOn = true; std::exchange(goesOn, false);)
    for (std::vector<size_t> &open : equations) {
      std::erase_if(open, [&](size_t symbol) { return isSolved[symbol]; });
      if (open.size() == 1)
        goesOn = isSolved[open[0]] = true;
    }
  for (size_t i = 0; i < isSolved.size(); ++i)
    if (!isSolved[i])
      return makeError("symbol '", plan.symbols[i].name,
                       "' cannot be solved from the arguments");
  return {};
}

Status accy::runtime::verifySymbols(const Plan &plan) {
  for (const Symbol &symbol : plan.symbols)
    ACCY_TRY(verifySymbol(symbol));
  ACCY_TRY(verifyExpressions(plan));
  ACCY_TRY(verifyScalars(plan));
  return verifySolvable(plan);
}

Status accy::runtime::fillTypicalValues(Plan &plan, int64_t multiprocessors) {
  if (!plan.isSymbolic())
    return {};
  forEachList(plan, [](const auto &atLaunch, auto &plain) {
    if (!atLaunch.empty())
      plain.resize(atLaunch.size());
  });
  ACCY_TRY(verifySymbols(plan));
  std::vector<int64_t> typical;
  for (const Symbol &symbol : plan.symbols)
    typical.push_back(symbol.typical);
  auto fill = [&](const Expression &expression, int64_t *plain) {
    if (plain)
      *plain = std::max<int64_t>(
          expression.evaluate(multiprocessors, typical).value_or(0), 0);
  };
  forEachOuterExpression(plan, fill);
  for (Launch &launch : plan.launches)
    forEachExpression(launch, fill);
  return {};
}

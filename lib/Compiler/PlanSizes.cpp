//===- PlanSizes.cpp - Sizes as the expressions of a plan -----------------===//

#include "PlanSizes.h"

using namespace mlir;
using namespace accy;

using runtime::Expression;
using Kind = Expression::Kind;

/// Halving keeps a long sum shallow.
static Expression fold(Kind kind, ArrayRef<Expression> operands) {
  if (operands.size() == 1)
    return operands[0];
  size_t half = operands.size() / 2;
  return {kind,
          0,
          {fold(kind, operands.take_front(half)),
           fold(kind, operands.drop_front(half))}};
}

/// Takes a symbol's divisor out of `factor`, if that has it.
static Expression getAtom(const runtime::Plan &plan, const Size::Atom &atom,
                          int64_t &factor) {
  if (atom.kind != Size::Atom::Variable) {
    constexpr Kind kKinds[] = {Kind::Symbol, Kind::FloorDivide, Kind::Modulo,
                               Kind::Min, Kind::Max};
    return {kKinds[atom.kind], 0, getExpressions(plan, {atom.lhs, atom.rhs})};
  }
  Expression symbol{Kind::Symbol,
                    std::ranges::find(plan.symbols, atom.symbol.name,
                                      &runtime::Symbol::name) -
                        plan.symbols.begin()};
  int64_t divisor = atom.symbol.divisor;
  if (factor % divisor != 0)
    return {Kind::FloorDivide, 0, {symbol, {Kind::Constant, divisor}}};
  factor /= divisor;
  return symbol;
}

Expression accy::getExpression(const runtime::Plan &plan, const Size &size) {
  std::vector<Expression> terms;
  for (const Size::Term &term : size.getTerms()) {
    std::vector<Expression> factors;
    int64_t factor = term.factor;
    for (const auto &atom : term.atoms)
      factors.push_back(getAtom(plan, *atom, factor));
    if (factor != 1 || factors.empty())
      factors.push_back({Kind::Constant, factor});
    terms.push_back(fold(Kind::Multiply, factors));
  }
  return terms.empty() ? Expression() : fold(Kind::Add, terms);
}

std::vector<Expression> accy::getExpressions(const runtime::Plan &plan,
                                             ArrayRef<Size> sizes) {
  std::vector<Expression> expressions;
  for (const Size &size : sizes)
    expressions.push_back(getExpression(plan, size));
  return expressions;
}

LogicalResult accy::addSignature(runtime::Plan &plan,
                                 const Signature &signature) {
  SmallVector<Symbol> symbols = signature.getSymbols();
  if (symbols.empty())
    return success();
  for (const auto &[name, bound, least, divisor, typical] : symbols)
    plan.symbols.push_back({name, least, bound, divisor, typical});

  auto describe = [&](const Signature::Tensor &tensor,
                      runtime::TensorType &type) {
    Sizes sizes = tensor.getSizes();
    if (tensor.value)
      type.value = getExpression(plan, *tensor.value);
    else if (!llvm::all_of(sizes, std::mem_fn(&Size::isConstant)))
      type.sizes = getExpressions(plan, sizes);
  };
  // The flag of assertions is no result of the plan.
  if (signature.arguments.size() != plan.arguments.size() ||
      signature.results.size() != plan.results.size() + bool(plan.assertions))
    return failure();
  for (auto [tensor, type] : llvm::zip(signature.arguments, plan.arguments))
    describe(tensor, type);
  for (auto [tensor, result] : llvm::zip(signature.results, plan.results))
    describe(tensor, result.type);
  for (const auto &[size, message] : signature.requirements)
    plan.requirements.push_back({getExpression(plan, size), message});
  return success();
}

//===- ReadSizes.cpp - The sizes of a call, as terms ----------------------===//
//
// The search is linear, and cannot multiply two unknowns. So a product of
// symbols is a variable of its own, and so is an index times a size. An offset
// `x S + y` into `K S` elements is then split into x < K and y < S: each
// coordinate is below its size.
//
//===----------------------------------------------------------------------===//

#include "Accy/Support/AttributeNames.h"
#include "ModelBuilder.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace accy;
using namespace accy::certify;

/// A symbol that has one value is a constant, in its products too.
static Size settle(const Symbol &symbol) {
  Size size(symbol);
  return size.getLeast() == size.getBound() ? size.getLeast() : size;
}

static std::optional<Size> getOwnSize(Value value) {
  auto op = value.getDefiningOp<SizeOp>();
  return op ? std::optional(op.getValue().getValue().substitute(settle))
            : std::nullopt;
}

Term ModelBuilder::getMonomial(const Size &monomial) {
  if (auto known = monomials.find(monomial); known != monomials.end())
    return known->second;
  ArrayRef atoms = monomial.getTerms()[0].atoms;
  const Size::Atom &atom = *atoms[0];
  bool divides =
      atom.kind == Size::Atom::Quotient || atom.kind == Size::Atom::Remainder;
  Term term;
  if (atoms.size() > 1 || atom.kind == Size::Atom::Variable ||
      (divides && !atom.rhs.isConstant())) {
    for (const auto &each : atoms.size() > 1 ? atoms : decltype(atoms)())
      getMonomial(Size(Size::Term{{each}, 1}));
    term = terms.addVariable(
        {Integer(monomial.getLeast()), Integer(monomial.getBound())},
        Origin::Opaque);
    for (const Addend &addend : term.addends)
      model.sizeVariables[addend.atom] = monomial;
  } else {
    Term lhs = getSize(atom.lhs), rhs = getSize(atom.rhs);
    term = atom.kind == Size::Atom::Quotient ? terms.divide(lhs, rhs.constant)
           : atom.kind == Size::Atom::Remainder
               ? terms.modulo(lhs, rhs.constant)
           : atom.kind == Size::Atom::Min ? terms.min(lhs, rhs)
                                          : terms.max(lhs, rhs);
    // Rationals would show neither that it grows no faster than the dividend,
    // nor that the quotient is whole.
    if (Integer least(atom.lhs.getLeast()); divides && !scope) {
      Integer first = floorDiv(least, rhs.constant);
      addConstraint(terms, model.sizeFacts,
                    lhs - least - term +
                        (atom.kind == Size::Atom::Quotient
                             ? first
                             : mod(least, rhs.constant)));
      addConstraint(terms, model.sizeFacts,
                    terms.divide(lhs, rhs.constant) - first);
    }
  }
  return monomials[monomial] = term;
}

Term ModelBuilder::getSize(const Size &declared) {
  Size size = declared.substitute(settle);
  Term sum = size.getConstant();
  for (const Size::Term &term : size.getTerms())
    if (!term.atoms.empty())
      sum.add(getMonomial(Size(Size::Term{term.atoms, 1})),
              Integer(term.factor));
  // The variables of products do not show that s t - t is never negative.
  if (!scope)
    addConstraint(terms, model.sizeFacts, sum - size.getLeast());
  return sum;
}

void ModelBuilder::assumeSizes(Scope &launch) {
  kernel.walk([&](SizeOp op) { getSize(op.getValue().getValue()); });
  for (const Coverage &coverage : coverages)
    getSize(coverage.count());
  if (std::optional<Size> blocks = readSize(kernel->getAttr(kBlocksAttrName)))
    addConstraint(terms, isNeeded, getSize(*blocks) - model.block[0] - 1);
  for (const Size &requirement : requirements)
    if (requirement.getLeast() < 0)
      addConstraint(terms, model.sizeFacts, getSize(requirement));
  // A product is 0 if a factor is, and s t - t is 0 if s is at its least of 1.
  for (const auto &[product, term] : monomials)
    for (const auto &[factor, own] : monomials) {
      std::optional<Size> rest = product.divideExactly(factor);
      if (!rest || *rest == 1 || rest->getLeast() < 0)
        continue;
      Integer least(factor.getLeast());
      auto other = monomials.find(*rest);
      if (least != 0 && other == monomials.end())
        continue;
      Term most = (own - least) * Integer(rest->getBound());
      if (least != 0)
        most.add(other->second, least);
      addConstraint(terms, model.sizeFacts, most - term);
      if (rest->getLeast() > 0 && factor.getLeast() >= 0)
        addConstraint(terms, model.sizeFacts,
                      term - own * Integer(rest->getLeast()));
    }
  llvm::append_range(launch.guards,
                     llvm::concat<Term>(isNeeded, model.sizeFacts));
  launchGuards = launch.guards.size();
}

std::optional<Term> ModelBuilder::interpretSized(Operation *op) {
  if (auto size = dyn_cast<SizeOp>(op))
    return getSize(size.getValue().getValue());
  std::optional<Size> size =
      op->getNumOperands() == 2 && op->getResult(0).getType().isIndex()
          ? getOwnSize(op->getOperand(1))
          : std::nullopt;
  if (!size || getSize(*size).isConstant())
    return std::nullopt;
  Term lhs = lookup(op->getOperand(0)), rhs = getSize(*size);
  auto isAtLeast = [&](int64_t least) {
    auto [known, isNew] = leastSizes.try_emplace({scope, *size - least});
    if (isNew)
      known->second = follows(rhs - least);
    return known->second;
  };
  Bounds left = terms.getRange(lhs), right = terms.getRange(rhs);
  if (isa<arith::MulIOp>(op) && !lhs.isConstant()) {
    Term product = terms.addVariable(terms.getRange(terms.multiply(lhs, rhs)),
                                     Origin::Opaque);
    if (!product.isConstant())
      products[product.addends[0].atom] = {lhs, *size};
    return product;
  }
  // The ranges then show what the guards do.
  if (isa<arith::MinSIOp>(op) && right.low < 0 && isAtLeast(0))
    return terms.min(lhs, terms.max(rhs, 0));
  if (!isa<arith::DivUIOp, arith::RemUIOp>(op) || !isAtLeast(1) ||
      !follows(lhs))
    return std::nullopt;
  Term result = terms.addVariable({Integer(0), std::max(left.high, Integer(0))},
                                  Origin::Opaque);
  return isa<arith::DivUIOp>(op) ? result
                                 : terms.min(result, terms.max(rhs - 1, 0));
}

/// Whether the offset, or a guard on the way to it, speaks of the product of
/// symbols that `count` has.
bool ModelBuilder::mentions(const Term &offset, const Size &count) {
  if (count.isConstant() || count.getTerms()[0].atoms.size() == 1)
    return true;
  Term product = getMonomial(Size(Size::Term{count.getTerms()[0].atoms, 1}));
  Constraints roots(
      ArrayRef(scope->guards)
          .drop_front(std::min(launchGuards, scope->guards.size())));
  roots.push_back(offset);
  if (!model.block[0].isConstant() &&
      llvm::is_contained(terms.getAtoms(offset),
                         model.block[0].addends[0].atom))
    roots.push_back(
        getSize(readSize(kernel->getAttr(kBlocksAttrName)).value_or(0)));
  return product.isConstant() ||
         llvm::is_contained(terms.getAtoms(roots), product.addends[0].atom);
}

Coordinates ModelBuilder::claimBelow(Operation *op, const Term &offset,
                                     int64_t span, const Size &declared,
                                     const Coverage &coverage) {
  Size count = declared.substitute(settle);
  Coordinates coordinates;
  auto split = [&](const Term &outer, const Term &inner, const Size &stride) {
    std::optional<Size> rows = count.divideExactly(stride);
    if (rows) {
      coordinates = claimBelow(op, inner, span, stride, coverage);
      coordinates.append(claimBelow(op, outer, 1, *rows, coverage));
    }
    return rows.has_value();
  };
  for (const auto &[atom, factor] : offset.addends)
    if (auto found = products.find(atom);
        found != products.end() && factor > 0 && factor <= kMaxElements &&
        split(found->second.first, offset - Term::of(atom) * factor,
              found->second.second * static_cast<int64_t>(factor)))
      return coordinates;
  // Where the outer coordinate is a constant, no product is left to see.
  if (!mentions(offset, count)) {
    Size stride = count;
    for (const Coverage::Run &run : coverage.getRuns()) {
      stride =
          stride.divideExactly(run.size.substitute(settle)).value_or(stride);
      if (run.isWhole() || stride == count)
        continue;
      Term step = getSize(stride);
      // An offset past one row may still be below the least of all rows.
      Integer end = terms.getRange(offset).high + span;
      if ((step.isConstant() && !stride.isConstant()) ||
          (end > stride.getLeast() && end <= count.getLeast()))
        break;
      Integer row(0);
      if (!step.isConstant())
        row = offset.getFactor(step.addends[0].atom) / step.addends[0].factor;
      // The last of a row is written as the next row's start, less 1.
      if (row > 0 && terms.getRange(offset - step * row).high < 0)
        row -= 1;
      if (split(row, offset - step * row, stride))
        return coordinates;
    }
  }
  claimInside(op, offset, span, getSize(count), "elements");
  return {{offset, getSize(count)}};
}

Coordinates ModelBuilder::findCoordinates(ArrayRef<Term> positions,
                                          ArrayRef<Size> map,
                                          const Size &count) {
  size_t rank = positions.size();
  auto left = llvm::to_vector(llvm::seq(rank));
  llvm::erase_if(left, [&](size_t dim) { return map[dim] == 1; });
  Coordinates coordinates;
  Size stride = 1;
  while (!left.empty()) {
    auto *next = llvm::find_if(
        left, [&](size_t dim) { return map[rank + dim] == stride; });
    if (next == left.end())
      return {};
    coordinates.push_back({positions[*next], getSize(map[*next])});
    stride = stride * map[*next];
    left.erase(next);
  }
  return stride == count ? coordinates : Coordinates();
}

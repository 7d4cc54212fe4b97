//===- Samples.cpp - Sizes that show why a proof fails --------------------===//
//
// With symbols, the model has variables that stand for products, and so a point
// of it may be no run's. With numbers for the symbols it is exact again.
//
//===----------------------------------------------------------------------===//

#include "Accy/Dialect/Accy/Symbolic.h"
#include "Accy/Support/AttributeNames.h"
#include "Prover.h"

using namespace mlir;
using namespace accy;
using namespace accy::certify;

/// Odd, and so off the edge of every tile. Each symbol starts at another.
static constexpr int64_t kSamples[] = {1, 3, 5, 37, 131, 1031, 0};

static std::map<std::string, Symbol> findSymbols(Operation *kernel) {
  std::map<std::string, Symbol> symbols;
  auto add = [&](const Size &size) {
    for (const Symbol &symbol : size.getSymbols())
      symbols.try_emplace(symbol.name, symbol);
  };
  kernel->walk([&](Operation *op) {
    op->getAttrDictionary().walk(
        [&](SizeAttr size) { add(size.getValue()); },
        [&](CoverageAttr coverage) { add(coverage.getValue().count()); });
  });
  return symbols;
}

static int64_t pick(const Symbol &symbol, int64_t wanted) {
  int64_t least = llvm::divideCeilSigned(symbol.least, symbol.divisor),
          most = llvm::divideFloorSigned(symbol.bound, symbol.divisor);
  return std::clamp(wanted, least, most) * symbol.divisor;
}

Certificate certify::proveForAllSizes(gpu::GPUFuncOp kernel,
                                      ArrayRef<Size> requirements,
                                      int64_t budget) {
  std::map<std::string, Symbol> symbols = findSymbols(kernel);
  if (symbols.empty())
    return prove(kernel, {}, budget);
  // A variant declares its symbols more narrowly than the program does.
  Sizes own;
  for (const Size &requirement : requirements)
    if (llvm::all_of(requirement.getSymbols(), [&](const Symbol &symbol) {
          return symbols.contains(symbol.name);
        }))
      own.push_back(requirement.substitute(
          [&](const Symbol &symbol) { return Size(symbols.at(symbol.name)); }));
  Certificate certificate = prove(kernel, own, budget);
  SmallVector<Verdict Certificate::*, 3> open;
  for (auto field : {&Certificate::inBounds, &Certificate::disjoint,
                     &Certificate::complete}) {
    Verdict &verdict = certificate.*field;
    if (verdict.kind == Verdict::Refuted)
      verdict = {Verdict::Unknown, "no proof holds for all sizes",
                 verdict.location};
    if (verdict.kind == Verdict::Unknown)
      open.push_back(field);
  }

  // Right kernels get here too, so the writes alone are not worth all rounds.
  size_t step = certificate.inBounds.kind == Verdict::Proved ? 5 : 1;
  constexpr size_t kCount = std::size(kSamples);
  for (size_t round = step - 1; round <= 2 * kCount && !open.empty();
       round += step) {
    std::map<std::string, int64_t> values;
    for (const auto &[name, symbol] : symbols) {
      size_t number = round + (round < kCount ? 0 : values.size());
      values[name] = pick(
          symbol, round == 2 * kCount ? INT64_MAX : kSamples[number % kCount]);
    }
    auto fix = [&](const Symbol &symbol) {
      return Size(values.at(symbol.name));
    };
    OwningOpRef<gpu::GPUFuncOp> sample = kernel.clone();
    substituteSymbols(*sample, fix);
    if (readSize((*sample)->getAttr(kBlocksAttrName))
                .value_or(1)
                .getConstant() <= 0 ||
        llvm::any_of(own, [&](const Size &size) {
          return size.substitute(fix).getConstant() < 0;
        }))
      continue;
    Certificate found = prove(*sample, {}, budget / kCount);
    std::string where = ", where ";
    llvm::ListSeparator comma;
    for (const auto &[name, value] : values)
      where += (Twine(comma) + name + " = " + Twine(value)).str();
    llvm::erase_if(open, [&](auto field) {
      if ((found.*field).kind != Verdict::Refuted)
        return false;
      (certificate.*field = found.*field).reason += where;
      return true;
    });
    if (certificate.inBounds.kind == Verdict::Refuted)
      break;
  }
  return certificate;
}

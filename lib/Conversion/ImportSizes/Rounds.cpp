//===- Rounds.cpp - Reads --bound, and imports until the symbols settle ---===//

#include "Accy/Conversion/SizeTracker.h"
#include "Accy/Support/AttributeNames.h"

#include "llvm/ADT/StringSet.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace accy;

static constexpr size_t kMostSymbols = 4096;
/// A fact takes a round at most, and a symbol has only a few.
static constexpr size_t kSpareRounds = 64, kRoundsPerSymbol = 8;

static std::string describe(unsigned argument, unsigned dimension) {
  return llvm::formatv("dimension {0} of argument {1}", dimension, argument);
}

LogicalResult Symbols::addArguments(func::FuncOp entry) {
  for (auto [number, type] : llvm::enumerate(entry.getArgumentTypes())) {
    Sizes &sizes = arguments.emplace_back();
    auto tensor = dyn_cast<RankedTensorType>(type);
    if (!tensor)
      continue;
    for (auto [dim, size] : llvm::enumerate(tensor.getShape()))
      sizes.push_back(ShapedType::isDynamic(size)
                          ? add({llvm::formatv("arg{0}_dim{1}", number, dim),
                                 kMaxElements, 0, 1, /*typical=*/2},
                                /*isBounded=*/false, /*isNamed=*/false)
                          : Size(size));
    if (entries.size() > kMostSymbols)
      return emitError(entry.getLoc(), "the arguments are past the limit of ")
             << kMostSymbols << " dynamic dimensions";
  }
  if (!empty() && hasUnboundSizes(entry))
    return emitError(entry.getLoc(), "arguments cannot have both a dynamic "
                                     "shape and the attributes of symbols");
  return success();
}

/// Reads `BOUND[:key=value]...`, and gives what is wrong with it.
static std::string parseSymbol(StringRef text, Symbol &symbol) {
  SmallVector<StringRef> parts;
  text.split(parts, ':');
  if (parts[0].getAsInteger(10, symbol.bound) || symbol.bound < 1)
    return "the bound must be a positive integer";
  if (symbol.bound > kMaxElements)
    return "the bound is past the limit of 2^40";
  llvm::StringSet<> seen;
  for (StringRef part : llvm::drop_begin(parts)) {
    auto [key, value] = part.split('=');
    int64_t *field = llvm::StringSwitch<int64_t *>(key)
                         .Case("divisor", &symbol.divisor)
                         .Case("least", &symbol.least)
                         .Case("typical", &symbol.typical)
                         .Default(nullptr);
    if (!field || !seen.insert(key).second)
      return "divisor=, least= and typical= may each follow the bound once";
    int64_t lowest = key == "least" ? 0 : 1;
    if (value.getAsInteger(10, *field) || *field < lowest ||
        *field > symbol.bound)
      return llvm::formatv("{0} must be an integer from {1} to the bound", key,
                           lowest);
  }
  if (!seen.contains("typical"))
    symbol.typical = symbol.bound - symbol.bound % symbol.divisor;
  return symbol.findFault();
}

LogicalResult Symbols::addFlags(func::FuncOp entry, StringRef text) {
  if (text.empty())
    return success();
  for (StringRef each : llvm::split(text, ',')) {
    auto fail = [&] {
      return emitError(entry.getLoc(), "--bound=") << each.str() << ": ";
    };
    auto [place, rest] = each.split('=');
    auto [argument, dimension] = place.split('.');
    Flag flag{.wanted = {place.str()}};
    if (argument.getAsInteger(10, flag.argument) ||
        dimension.getAsInteger(10, flag.dimension) || rest.empty())
      return fail() << "expected ARGUMENT.DIMENSION=BOUND, such as 0.1=4096";
    if (std::string fault = parseSymbol(rest, flag.wanted); !fault.empty())
      return fail() << fault;
    if (flag.argument >= arguments.size() ||
        flag.dimension >= arguments[flag.argument].size())
      return fail() << "there is no "
                    << describe(flag.argument, flag.dimension);
    if (arguments[flag.argument][flag.dimension].isConstant())
      return fail() << describe(flag.argument, flag.dimension)
                    << " is not dynamic";
    flags.push_back(flag);
  }
  return success();
}

LogicalResult Symbols::applyFlag(Location loc, const Flag &flag) {
  const Size &size = arguments[flag.argument][flag.dimension];
  const Symbol &wanted = flag.wanted;
  std::string place = describe(flag.argument, flag.dimension);
  if (failed(require(loc, wanted.bound - size,
                     place + " is past its bound of " + Twine(wanted.bound))) ||
      failed(require(loc, size - wanted.least,
                     place + " must be at least " + Twine(wanted.least))) ||
      failed(requireMultiple(loc, size, wanted.divisor,
                             place + " must be a multiple of " +
                                 Twine(wanted.divisor))))
    return failure();
  // The program may not allow it, and then a size near it serves.
  makeTypical(wanted.typical - size);
  return success();
}

/// The flags are about dimensions, whose symbols the last round has changed.
LogicalResult Symbols::startRound(func::FuncOp entry) {
  if (std::exchange(hasReplaced, false))
    for (auto &[name, each] : entries)
      if (const Symbol *own = each.value.asSymbol();
          own && own->name == name && each.isBounded) {
        Symbol renewed = *own;
        renewed.typical = renewed.bound;
        narrow(renewed);
      }
  hasChanged = false;
  requirements.clear();
  for (Sizes &sizes : arguments)
    for (Size &size : sizes)
      size = resolve(size);
  // In `s + t`, s keeps the typical size that it has by itself.
  auto rank = [&](const Flag &flag) {
    return std::tuple(
        arguments[flag.argument][flag.dimension].getTerms().size(),
        flag.argument, flag.dimension, flag.wanted.bound);
  };
  llvm::sort(flags, [&](const Flag &lhs, const Flag &rhs) {
    return rank(lhs) < rank(rhs);
  });
  for (const Flag &flag : flags)
    if (failed(applyFlag(entry.getArgument(flag.argument).getLoc(), flag)))
      return failure();
  for (auto [number, sizes] : llvm::enumerate(arguments)) {
    Location loc = entry.getArgument(number).getLoc();
    for (auto [dim, size] : llvm::enumerate(sizes)) {
      if (size == 0 &&
          cast<ShapedType>(entry.getArgumentTypes()[number]).isDynamicDim(dim))
        return emitError(loc, "the program lets the dynamic ")
               << describe(number, dim) << " be only 0";
      if (!size.isConstant() &&
          failed(require(loc, size, describe(number, dim) + " is negative")))
        return failure();
    }
  }
  return success();
}

LogicalResult Symbols::checkBounded(func::FuncOp entry) const {
  for (auto [number, sizes] : llvm::enumerate(arguments))
    for (auto [dim, size] : llvm::enumerate(sizes))
      if (!isBounded(size))
        return emitError(entry.getLoc(), "argument ")
               << number << " has a dynamic shape, and its dimension " << dim
               << " needs a bound: give --bound=" << number << "." << dim
               << "=N";
  return success();
}

LogicalResult Symbols::checkUnnamed(Operation *op) const {
  auto visit = [](Operation *inner) -> WalkResult {
    if (!isa<SizeOp>(inner) && !inner->getDiscardableAttr(kShapeAttrName) &&
        !inner->getDiscardableAttr(kStartsAttrName))
      return WalkResult::advance();
    return inner->emitOpError("cannot name sizes in a program whose arguments "
                              "have a dynamic shape");
  };
  return failure(!empty() && op->walk(visit).wasInterrupted());
}

void Symbols::annotate(func::FuncOp function) const {
  MLIRContext *context = function.getContext();
  for (auto [number, sizes] : llvm::enumerate(arguments))
    if (!areConstant(sizes))
      function.setArgAttr(number, kShapeAttrName, getSizesAttr(context, sizes));
  if (!requirements.empty())
    function->setAttr(kRequiresAttrName,
                      getRequirementsAttr(context, requirements));
}

Symbols::Function Symbols::settle(func::FuncOp entry, StringRef bounds,
                                  function_ref<Function(Symbols &)> import) {
  Symbols symbols;
  if (failed(symbols.addArguments(entry)) ||
      failed(symbols.addFlags(entry, bounds)))
    return nullptr;
  if (symbols.empty())
    return import(symbols);
  if (symbols.flags.empty() && failed(symbols.checkBounded(entry)))
    return nullptr;
  size_t rounds = kSpareRounds + kRoundsPerSymbol * symbols.entries.size();
  auto lacksBound = [&] {
    return llvm::any_of(symbols.arguments, [&](const Sizes &sizes) {
      return !llvm::all_of(
          sizes, [&](const Size &size) { return symbols.isBounded(size); });
    });
  };
  while (rounds-- > 0) {
    if (failed(symbols.startRound(entry)))
      return nullptr;
    if (symbols.hasChanged)
      continue;
    Function function;
    {
      // What goes wrong with symbols that are out of date may be their fault.
      ScopedDiagnosticHandler quiet(entry.getContext(), [&](Diagnostic &) {
        return success(symbols.hasChanged || lacksBound());
      });
      function = import(symbols);
    }
    if (symbols.hasChanged)
      continue;
    if (failed(symbols.checkBounded(entry)) || !function)
      return nullptr;
    symbols.annotate(*function);
    return function;
  }
  emitError(entry.getLoc(), "the dynamic sizes do not settle within the limit "
                            "of rounds");
  return nullptr;
}

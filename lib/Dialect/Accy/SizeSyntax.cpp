//===- SizeSyntax.cpp - The text of sizes and coverages -------------------===//

#include "Accy/Dialect/Accy/Symbolic.h"

using namespace mlir;
using namespace accy;

/// Products of sums grow fast, and so do the keys of nested atoms.
static constexpr size_t kMostTerms = 64, kMostDegree = 16, kLongestKey = 16384;
static constexpr int kMostDepth = 32;

static bool isSmall(const Size &size) {
  return size.getTerms().size() <= kMostTerms &&
         llvm::all_of(size.getTerms(), [](const Size::Term &term) {
           return term.atoms.size() <= kMostDegree &&
                  std::abs(term.factor) <= kMaxSymbol &&
                  llvm::all_of(term.atoms, [](auto &atom) {
                    return atom->key.size() <= kLongestKey;
                  });
         });
}

namespace {
struct SizeParser {
  FailureOr<Size> parseSum(int depth = 0);
  FailureOr<Size> parseFactor(int depth);
  FailureOr<Size> parseSymbol();

  AsmParser &parser;
};
} // namespace

FailureOr<Size> SizeParser::parseSymbol() {
  SMLoc start = parser.getCurrentLocation();
  Symbol symbol;
  if (parser.parseString(&symbol.name) || parser.parseComma() ||
      parser.parseKeyword("bound") || parser.parseEqual() ||
      parser.parseInteger(symbol.bound))
    return failure();
  std::optional<int64_t> typical;
  while (succeeded(parser.parseOptionalComma())) {
    StringRef key;
    int64_t number = 0;
    if (parser.parseKeyword(&key) || parser.parseEqual() ||
        parser.parseInteger(number))
      return failure();
    if (key == "least")
      symbol.least = number;
    else if (key == "divisor")
      symbol.divisor = number;
    else if (key == "typical")
      typical = number;
    else
      return parser.emitError(start, "a symbol has no '") << key << "'";
  }
  symbol.typical = typical.value_or(
      symbol.bound - symbol.bound % std::max<int64_t>(symbol.divisor, 1));
  if (std::string fault = symbol.findFault(); !fault.empty())
    return parser.emitError(start, fault);
  return Size(symbol);
}

FailureOr<Size> SizeParser::parseFactor(int depth) {
  SMLoc start = parser.getCurrentLocation();
  if (depth > kMostDepth)
    return parser.emitError(start, "the size nests past the limit of ")
           << kMostDepth;
  int64_t number = 0;
  if (OptionalParseResult read = parser.parseOptionalInteger(number);
      read.has_value())
    return *read ? FailureOr<Size>()
                 : Size(std::max<int64_t>(number, -INT64_MAX));
  StringRef name;
  bool isCall = succeeded(parser.parseOptionalKeyword(
      &name, {"symbol", "floordiv", "mod", "min", "max"}));
  if (isCall ? parser.parseLParen() : parser.parseOptionalLParen()) {
    SizeAttr inner;
    if (isCall || parser.parseAttribute(inner))
      return failure();
    return inner.getValue();
  }
  FailureOr<Size> lhs = name == "symbol" ? parseSymbol() : parseSum(depth + 1);
  if (succeeded(lhs) && isCall && name != "symbol") {
    FailureOr<Size> rhs =
        parser.parseComma() ? FailureOr<Size>() : parseSum(depth + 1);
    if (failed(rhs))
      return failure();
    lhs = name == "min"   ? lhs->min(*rhs)
          : name == "max" ? lhs->max(*rhs)
          : name == "mod" ? lhs->mod(*rhs)
                          : lhs->floorDiv(*rhs);
  }
  return failed(lhs) || parser.parseRParen() ? FailureOr<Size>() : lhs;
}

FailureOr<Size> SizeParser::parseSum(int depth) {
  SMLoc start = parser.getCurrentLocation();
  Size sum, product = 1;
  while (true) {
    FailureOr<Size> factor = parseFactor(depth);
    if (failed(factor))
      return failure();
    product = product * *factor;
    if (!isSmall(product) || !isSmall(sum + product))
      return parser.emitError(start, "the size is past the limit of what a "
                                     "size's expression may hold");
    if (succeeded(parser.parseOptionalStar()))
      continue;
    sum = sum + product;
    if (succeeded(parser.parseOptionalPlus()))
      product = 1;
    else if (succeeded(parser.parseOptionalMinus()))
      product = -1;
    else
      return sum;
  }
}

/// Each symbol is an attribute of its own, so that it can have an alias.
static void printSize(AsmPrinter &printer, MLIRContext *context,
                      const Size &size) {
  size.print(printer.getStream(), [&](const Symbol &symbol) {
    printer.printAttribute(SizeAttr::get(context, Size(symbol)));
  });
}

Attribute SizeAttr::parse(AsmParser &parser, Type) {
  if (parser.parseLess())
    return {};
  FailureOr<Size> size = SizeParser{parser}.parseSum();
  if (failed(size) || parser.parseGreater())
    return {};
  return get(parser.getContext(), *size);
}

void SizeAttr::print(AsmPrinter &printer) const {
  printer << "<";
  if (const Symbol *symbol = getValue().asSymbol()) {
    printer << "symbol(";
    printer.printString(symbol->name);
    printer << ", bound = " << symbol->bound;
    if (symbol->least != 0)
      printer << ", least = " << symbol->least;
    if (symbol->divisor != 1)
      printer << ", divisor = " << symbol->divisor;
    if (symbol->typical != symbol->bound)
      printer << ", typical = " << symbol->typical;
    printer << ")";
  } else {
    printSize(printer, getContext(), getValue());
  }
  printer << ">";
}

Attribute CoverageAttr::parse(AsmParser &parser, Type) {
  Coverage coverage;
  auto parseRun = [&]() -> ParseResult {
    SMLoc start = parser.getCurrentLocation();
    FailureOr<Size> size = SizeParser{parser}.parseSum();
    if (failed(size))
      return failure();
    int64_t extent = size->getConstant();
    if (succeeded(parser.parseOptionalKeyword("of")) &&
        parser.parseInteger(extent))
      return failure();
    if (extent < 1 || size->getBound() > extent ||
        extent > kMaxElements / coverage.getExtent())
      return parser.emitError(start, "a run needs an extent that holds its "
                                     "size, within the limit of 2^40");
    coverage = Coverage::join({coverage, Coverage(extent, *size)});
    return success();
  };
  if (parser.parseCommaSeparatedList(AsmParser::Delimiter::LessGreater,
                                     parseRun))
    return {};
  return get(parser.getContext(), coverage);
}

void CoverageAttr::print(AsmPrinter &printer) const {
  printer << "<";
  llvm::interleaveComma(getValue().getRuns(), printer,
                        [&](const Coverage::Run &run) {
                          if (!run.isWhole()) {
                            printSize(printer, getContext(), run.size);
                            printer << " of ";
                          }
                          printer << run.extent;
                        });
  printer << ">";
}

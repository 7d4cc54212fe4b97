//===- Dialects.cpp - Registration, and the ops that are not declared -----===//

#include "Accy/Dialect/Stablehlo/Stablehlo.h"

#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/StringSwitch.h"

using namespace mlir;
using namespace accy;
using namespace accy::hlo;

std::string hlo::describeRefusal(StringRef opName) {
  auto [dialect, mnemonic] = opName.split('.');
  StringRef reason =
      llvm::StringSwitch<StringRef>(mnemonic)
          .Cases({"for", "br", "cond_br"},
                 ": write control flow as while, case or if")
          .Cases(
              {"complex", "broadcast_complex", "conj", "real", "imag", "fft"},
              ": Accy has no complex numbers")
          .Case("set_dimension_size", ": a dynamic size cannot depend on data")
          .StartsWith("uniform_", ": Accy has no quantized types")
          .StartsWith("all_", ": Accy compiles for one GPU")
          .StartsWith("collective_", ": Accy compiles for one GPU")
          .Cases({"reduce_scatter", "partition_id", "replica_id"},
                 ": Accy compiles for one GPU")
          .Default("");
  if (dialect == "mhlo")
    reason = ": convert MHLO to StableHLO";
  return ("is not supported" + reason).str();
}

static ParseResult refuse(OpAsmParser &parser, OperationState &state) {
  return parser.emitError(parser.getNameLoc(),
                          describeRefusal(state.name.getStringRef()));
}

std::optional<Dialect::ParseOpHook> hlo::getRefusingParser(MLIRContext *context,
                                                           StringRef opName) {
  if (context->isOperationRegistered(opName))
    return std::nullopt;
  return refuse;
}

using Delimiter = AsmParser::Delimiter;

static ParseResult skipList(OpAsmParser &parser, Delimiter delimiter);

/// Takes an entry of a list in a mesh or a sharding, such as `"x":(1)2`.
static ParseResult skipEntry(OpAsmParser &parser) {
  std::string text;
  StringAttr symbol;
  APInt number;
  while (true) {
    char next = *parser.getCurrentLocation().getPointer();
    if (size_t kind = StringRef("([{<").find(next); kind != StringRef::npos) {
      if (skipList(parser,
                   std::array{Delimiter::Paren, Delimiter::Square,
                              Delimiter::Braces, Delimiter::LessGreater}[kind]))
        return failure();
    } else if (llvm::isDigit(next)) {
      if (parser.parseInteger(number))
        return failure();
    } else if (parser.parseOptionalKeywordOrString(&text) &&
               parser.parseOptionalSymbolName(symbol) &&
               parser.parseOptionalColon() && parser.parseOptionalEqual() &&
               parser.parseOptionalQuestion()) {
      return success();
    }
  }
}

static ParseResult skipList(OpAsmParser &parser, Delimiter delimiter) {
  return parser.parseCommaSeparatedList(
      delimiter, [&] { return skipEntry(parser); }, " in a mesh or sharding");
}

/// Keeps `<...>` as the text of Shardy's attribute of that name.
static ParseResult parseShardyBody(OpAsmParser &parser, OperationState &state,
                                   StringRef name) {
  const char *begin = parser.getCurrentLocation().getPointer();
  if (parser.parseLess() ||
      parser.parseCommaSeparatedList([&] { return skipEntry(parser); }))
    return failure();
  const char *end = parser.getCurrentLocation().getPointer() + 1;
  if (parser.parseGreater())
    return failure();
  Builder &builder = parser.getBuilder();
  state.addAttribute(name, OpaqueAttr::get(builder.getStringAttr("sdy"),
                                           name.str().append(begin, end),
                                           builder.getNoneType()));
  return parser.parseOptionalAttrDict(state.attributes);
}

static ParseResult parseMesh(OpAsmParser &parser, OperationState &state) {
  StringAttr name;
  return failure(parser.parseSymbolName(name, "sym_name", state.attributes) ||
                 parser.parseEqual() || parseShardyBody(parser, state, "mesh"));
}

static ParseResult parseSharding(OpAsmParser &parser, OperationState &state) {
  OpAsmParser::UnresolvedOperand operand;
  return failure(
      parser.parseOperand(operand) ||
      parseShardyBody(parser, state, "sharding") ||
      parser.parseColonType(state.types.emplace_back()) ||
      parser.resolveOperand(operand, state.types[0], state.operands));
}

namespace {
/// Takes any op in generic form, and keeps attributes as text. Unlike allowing
/// unregistered dialects, this also lets a `func.call` inside such an op's
/// region find its callee.
class Placeholder : public Dialect {
public:
  Placeholder(StringRef name, MLIRContext *context, TypeID id)
      : Dialect(name, context, id) {
    allowUnknownOperations();
    allowUnknownTypes();
  }

  Attribute parseAttribute(DialectAsmParser &parser, Type) const final {
    return OpaqueAttr::get(StringAttr::get(getContext(), getNamespace()),
                           parser.getFullSymbolSpec(),
                           NoneType::get(getContext()));
  }

  std::optional<ParseOpHook> getParseOperationHook(StringRef name) const final {
    if (name == "sdy.mesh")
      return parseMesh;
    if (name == "sdy.sharding_constraint" || name == "sdy.reshard")
      return parseSharding;
    return refuse;
  }
};

#define PLACEHOLDER(Class, name)                                               \
  struct Class : Placeholder {                                                 \
    MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(Class)                        \
    explicit Class(MLIRContext *context)                                       \
        : Placeholder(name, context, TypeID::get<Class>()) {}                  \
    static StringRef getDialectNamespace() { return name; }                    \
  };
PLACEHOLDER(Mhlo, "mhlo")
PLACEHOLDER(Shardy, "sdy")
#undef PLACEHOLDER
} // namespace

template <typename... Dialects>
static void insertMissing(DialectRegistry &registry) {
  ((registry.getDialectAllocator(Dialects::getDialectNamespace())
        ? void()
        : registry.insert<Dialects>()),
   ...);
}

void hlo::registerDialects(DialectRegistry &registry) {
  insertMissing<StablehloDialect, chlo::ChloDialect, check::CheckDialect, Mhlo,
                Shardy>(registry);
}

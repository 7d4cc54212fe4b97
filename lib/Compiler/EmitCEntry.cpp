//===- EmitCEntry.cpp - The functions of C that call one entry ------------===//

#include "EmitCEntry.h"

#include "EmitCSizes.h"

#include "Accy/Support/Words.h"

#include "mlir/Support/IndentedOstream.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace accy;
using namespace accy::runtime;
using llvm::formatv;
using llvm::StringRef;

void accy::quote(llvm::raw_ostream &os, StringRef bytes, bool wraps) {
  os << '"';
  size_t column = 0;
  for (unsigned char byte : bytes) {
    // A question mark could start a trigraph.
    if (llvm::isPrint(static_cast<char>(byte)) &&
        !StringRef("\"\\?").contains(static_cast<char>(byte)))
      os << byte;
    else if (byte == '\n' || byte == '\t')
      os << (byte == '\n' ? "\\n" : "\\t");
    else
      os << '\\' << (byte >> 6) << (byte >> 3 & 7) << (byte & 7);
    if (wraps && (byte == '\n' || ++column == 400)) {
      os << "\"\n\"";
      column = 0;
    }
  }
  os << '"';
}

std::string accy::claim(llvm::StringSet<> &taken, const std::string &wanted) {
  std::string name = wanted;
  for (int number = 2; !taken.insert(name).second; ++number)
    name = wanted + "_" + std::to_string(number);
  return name;
}

/// What C lacks is passed as its bits.
static std::string getCType(DType dtype) {
  if (dtype == DType::F32 || dtype == DType::F64)
    return dtype == DType::F32 ? "float" : "double";
  bool isSigned = dtype >= DType::I8 && dtype <= DType::I64;
  return formatv("{0}int{1}_t", isSigned ? "" : "u", 8 * getByteWidth(dtype));
}

void CEntry::nameSymbols(llvm::StringSet<> &taken) {
  llvm::raw_string_ostream notes(comment), os(signature);
  for (const Symbol &symbol : plan.symbols) {
    const std::string &own =
        symbols.emplace_back(claim(taken, "size_of_" + getWords(symbol.name)));
    os << ",\n    int64_t " << own;
    notes << formatv("// {0}: from {1} to {2}", own, symbol.least,
                     symbol.bound);
    if (symbol.divisor != 1)
      notes << ", a multiple of " << symbol.divisor;
    notes << "\n";
  }
}

/// Such as "size_of_b * 2".
static std::string describe(const Expression &expression,
                            std::span<const std::string> symbols) {
  using Kind = Expression::Kind;
  const auto &[kind, constant, operands] = expression;
  if (operands.empty())
    return kind == Kind::Symbol ? symbols[constant] : std::to_string(constant);
  // In the order of the kinds, from Add on.
  constexpr const char *kForms[] = {
      "({0} + {1})",     "{0} * {1}",     "ceil_divide({0}, {1})",
      "min({0}, {1})",   "max({0}, {1})", "floor_divide({0}, {1})",
      "modulo({0}, {1})"};
  return formatv(kForms[static_cast<int>(kind) - static_cast<int>(Kind::Add)],
                 describe(operands[0], symbols),
                 describe(operands[1], symbols));
}

CEntry::CEntry(const Plan &plan, StringRef prefix, std::string name)
    : plan(plan), name(std::move(name)) {
  llvm::raw_string_ostream notes(comment), os(signature);
  os << formatv("CUresult {0}(const {1}_module *module", this->name, prefix);
  llvm::StringSet<> taken;
  nameSymbols(taken);
  auto add = [&](const std::string &role, size_t number,
                 const std::vector<std::string> &names, const TensorType &type,
                 bool isWritten, std::optional<size_t> alias = std::nullopt) {
    StringRef given = number < names.size() ? names[number] : StringRef();
    std::string words = getWords(given);
    std::string own = claim(
        taken, role + (words.empty() ? std::to_string(number) : "_" + words));
    notes << "// " << own << ": " << type.str();
    if (!given.empty())
      quote(notes << ", ", given);
    for (const Expression &size : type.sizes)
      notes << (&size == type.sizes.data() ? ", of sizes " : ", ")
            << describe(size, symbols);
    if (type.value)
      notes << ", is given as " << describe(*type.value, symbols);
    notes << (alias ? ", is left in " + buffers[*alias].name : "") << "\n";
    if (!alias && !type.value)
      os << formatv(",\n    {0}{1} *{2}", isWritten ? "" : "const ",
                    getCType(type.dtype), own);
    buffers.push_back(
        {type, own, !alias && (!type.sizes.empty() || type.getBytes() > 0)});
  };
  for (auto [number, type] : llvm::enumerate(plan.arguments))
    add("in", number, plan.argumentNames, type,
        llvm::is_contained(plan.donatedArguments, number) ||
            std::ranges::count(plan.results, number, &PlanResult::aliases) > 0);
  for (auto [number, result] : llvm::enumerate(plan.results))
    add("out", number, plan.resultNames, result.type, true, result.aliases);
  os << ",\n    void *arena, CUstream stream)";
}

std::string CEntry::getSizesSignature() const {
  return formatv("CUresult {0}_get_sizes(int64_t {1}, {0}_sizes *sizes)", name,
                 llvm::join(symbols, ", int64_t "));
}

void CEntry::declare(llvm::raw_ostream &os) const {
  if (plan.isSymbolic()) {
    os << "\ntypedef struct {\n  int64_t arena_bytes;\n";
    for (const Buffer &buffer : buffers)
      if (!buffer.type.sizes.empty())
        os << formatv("  struct {{ int64_t shape[{0}], bytes; } {1};\n",
                      buffer.type.sizes.size(), buffer.name);
    os << "} " << name << "_sizes;\n\n"
       << "// Both calls give CUDA_ERROR_INVALID_VALUE for sizes that the "
          "program does not take.\n"
       << getSizesSignature() << ";\n";
  } else {
    os << formatv("\n#define {0}_ARENA_BYTES {1}\n", name, plan.arenaBytes);
  }
  quote(os << "// Puts ", plan.entry);
  os << " on the stream, and "
     << (plan.waits() ? "waits wherever it depends on data" : "does not wait")
     << ".\n"
     << comment << signature << ";\n";
}

void CEntry::defineSizes(llvm::raw_ostream &os) const {
  CSizes sizes(plan, symbols);
  for (auto [own, symbol] : llvm::zip_equal(symbols, plan.symbols))
    sizes.refuse(formatv("{0} < {1} || {0} > {2} || {0} % {3} != 0", own,
                         symbol.least, symbol.bound, symbol.divisor));
  sizes.refuseUnmetRequirements();
  std::string stores;
  auto store = [&](const std::string &field, const std::string &value) {
    if (!llvm::isDigit(value[0]))
      sizes.refuse(value + " < 0");
    stores += formatv("sizes->{0} = {1};\n", field, value);
  };
  store("arena_bytes", sizes.get(plan.arenaBytesAtLaunch, plan.arenaBytes));
  for (const auto &[type, own, hasPointer] : buffers) {
    for (auto [d, size] : llvm::enumerate(type.sizes))
      store(formatv("{0}.shape[{1}]", own, d), sizes.get(size));
    if (!type.sizes.empty())
      store(own + ".bytes", sizes.getBytes(type));
  }
  os << "\n" << getSizesSignature() << " ";
  mlir::raw_indented_ostream indented(os);
  auto body = indented.scope("{\n", "}\n");
  indented << sizes.getStatements() << stores << "return CUDA_SUCCESS;\n";
}

void CEntry::define(llvm::raw_ostream &os, size_t number) const {
  if (plan.isSymbolic())
    defineSizes(os);
  os << "\n" << signature << " {\n";
  if (plan.isSymbolic())
    os << formatv(
        "  {0}_sizes sizes;\n  ACCY_TRY({0}_get_sizes({1}, &sizes));\n", name,
        llvm::join(symbols, ", "));
  std::string checks;
  size_t place = 0;
  // A buffer whose size depends on the call may be empty, and then anywhere.
  auto pass = [&](bool hasPointer, const std::string &pointer,
                  const std::string &dynamicBytes) {
    os << (hasPointer ? "(uintptr_t)" + pointer : "0") << ", ";
    std::string isWrong =
        formatv("!buffers[{0}] || buffers[{0}] % 16", place++);
    if (!dynamicBytes.empty())
      isWrong = formatv("sizes.{0} && ({1})", dynamicBytes, isWrong);
    if (hasPointer)
      checks += "  if (" + isWrong + ") return CUDA_ERROR_INVALID_VALUE;\n";
  };
  os << "  const CUdeviceptr buffers[] = {";
  for (const auto &[type, own, hasPointer] : buffers)
    pass(hasPointer, own, type.sizes.empty() ? "" : own + ".bytes");
  pass(plan.isSymbolic() || plan.arenaBytes > 0, "arena",
       plan.isSymbolic() ? "arena_bytes" : "");
  os << "module->constants";
  for (const std::string &symbol : symbols)
    os << ", (CUdeviceptr)" << symbol;
  os << "};\n  (void)arena;\n"
     << checks
     << formatv("  const struct accy_entry *entry = &module->entries[{0}];\n"
                "  return entry->build->run(entry->kernels, "
                "module->multiprocessors, buffers, stream);\n}\n",
                number);
}

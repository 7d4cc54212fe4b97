//===- Explain.cpp - Shows people what a compile decided ------------------===//

#include "Accy/Compiler/Explain.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/Support/JSON.h"

#include <map>
#include <set>

using namespace llvm;
using namespace accy;
using runtime::BufferRef;

using Row = std::vector<std::string>;

namespace {

/// A resumed module's report may have been edited, so any part may be missing.
class Report {
public:
  explicit Report(StringRef text)
      : root(expectedToOptional(json::parse(text)).value_or(nullptr)) {
    for (const json::Object *kernel : getSection("kernels"))
      kernels[kernel->getString("kernel").value_or("")] = kernel;
  }

  SmallVector<const json::Object *> getSection(StringRef name) const {
    SmallVector<const json::Object *> entries;
    const json::Object *sections = root.getAsObject();
    if (const json::Array *all = sections ? sections->getArray(name) : nullptr)
      for (const json::Value &entry : *all)
        if (const json::Object *fields = entry.getAsObject())
          entries.push_back(fields);
    return entries;
  }

  const json::Object &getKernel(StringRef name) const {
    return *kernels.lookup_or(name, &nothing);
  }

private:
  json::Value root;
  json::Object nothing;
  DenseMap<StringRef, const json::Object *> kernels;
};

} // namespace

/// With control characters replaced, as a file's name may have them.
static std::string getText(const json::Object &entry, StringRef key) {
  std::string text = entry.getString(key).value_or("-").str();
  std::ranges::replace_if(
      text, [](unsigned char c) { return c < ' ' || c == 0x7f; }, '?');
  return text;
}

/// The whole numbers of an object, by key.
static std::map<StringRef, int64_t> getNumbers(const json::Object &entry,
                                               StringRef key) {
  std::map<StringRef, int64_t> numbers;
  if (const json::Object *fields = entry.getObject(key))
    for (const auto &[name, value] : *fields)
      numbers[name] = value.getAsInteger().value_or(0);
  return numbers;
}

static std::string describeSchedule(const json::Object &kernel) {
  Row fields;
  for (auto [name, value] : getNumbers(kernel, "schedule"))
    if (name != "version")
      fields.push_back(formatv("{0}={1}", name, value));
  return join(fields, " ");
}

static std::string describeOps(const json::Object &kernel) {
  Row ops;
  for (auto [name, count] : getNumbers(kernel, "ops"))
    ops.push_back(count == 1 ? name.str() : formatv("{0} {1}", count, name));
  return ops.empty() ? "a copy" : join(ops, ", ");
}

/// Three digits and a metric prefix.
static std::string abbreviate(double count) {
  size_t power = 0;
  for (; count >= 999.5 && power < 6; ++power)
    count /= 1000;
  std::string text;
  raw_string_ostream(text) << format("%.3g", count);
  return power ? text + "kMGTPE"[power - 1] : text;
}

static void printTable(raw_ostream &os, ArrayRef<Row> rows) {
  std::vector<size_t> widths(rows.front().size());
  for (const Row &row : rows)
    for (auto [width, cell] : zip(widths, row))
      width = std::max(width, cell.size());
  for (const Row &row : rows) {
    for (auto [width, cell] : zip(widths, ArrayRef(row).drop_back()))
      os << left_justify(cell, width + 2);
    os << row.back() << "\n";
  }
}

static void printRefusals(raw_ostream &os, const Report &report) {
  SetVector<std::string, Row, std::set<std::string>> lines;
  auto add = [&](const json::Object &entry, StringRef what) {
    // Decisions about a whole kernel have its location.
    const json::Object &place =
        entry.get("location") ? entry
                              : report.getKernel(getText(entry, "kernel"));
    std::string subject = getText(entry, entry.get("op") ? "op" : "kernel");
    lines.insert(formatv("{0}: {1} of {2}: {3}\n", getText(place, "location"),
                         what, subject, getText(entry, "reason")));
  };
  for (const json::Object *entry : report.getSection("fusions"))
    if (entry->getBoolean("taken") == false)
      add(*entry, getText(*entry, "what"));
  for (const json::Object *entry : report.getSection("pairings"))
    if (entry->getBoolean("paired") == false)
      add(*entry, "pair-n64");
  os << (lines.empty() ? "\nNothing was refused.\n" : "\nRefused:\n")
     << join(lines, "");
}

std::string accy::explain(const CompiledProgram &program) {
  const runtime::Plan &plan = program.artifact.plan;
  Report report(program.report);
  auto typical = map_to_vector(
      plan.symbols, [](const runtime::Symbol &each) { return each.typical; });
  MapVector<StringRef, int64_t> launches;
  for (const runtime::Launch &launch : plan.launches)
    launches[launch.kernel] +=
        !is_contained(launch.grid, 0) &&
        (!launch.when || launch.when->evaluate(1, typical) != 0);

  std::vector<Row> rows = {
      {"kernel", "launches", "flops", "bytes", "source", "schedule", "fused"}};
  for (auto [name, count] : launches) {
    const json::Object &kernel = report.getKernel(name);
    rows.push_back({name.str(), std::to_string(count),
                    abbreviate(kernel.getNumber("flops").value_or(0)),
                    abbreviate(kernel.getNumber("bytes").value_or(0)),
                    getText(kernel, "location"), describeSchedule(kernel),
                    describeOps(kernel)});
  }
  std::string text;
  raw_string_ostream os(text);
  printTable(os, rows);
  printRefusals(os, report);
  return text;
}

/// A string that Graphviz shows as these lines, whatever they hold.
static std::string quote(ArrayRef<std::string> lines) {
  std::string text = "\"";
  for (const std::string &line : lines) {
    for (char c : line) {
      if (c == '"' || c == '\\')
        text += '\\';
      text += c == '&' ? "&amp;" : std::string(1, c);
    }
    text += &line == &lines.back() ? "\"" : "\\n";
  }
  return text;
}

static std::string getNode(BufferRef buffer) {
  static constexpr std::array kRoles = {"argument", "result", "slot",
                                        "constant"};
  return kRoles[static_cast<size_t>(buffer.kind)] +
         std::to_string(buffer.index);
}

static void drawBuffers(raw_ostream &os, const runtime::Plan &plan) {
  using Kind = BufferRef::Kind;
  auto draw = [&](BufferRef buffer, const std::string &detail, StringRef style,
                  ArrayRef<std::string> names = {}) {
    bool isNamed = buffer.index < names.size() && !names[buffer.index].empty();
    os << formatv(
        "  {0} [label={1}, style={2}];\n", getNode(buffer),
        quote({isNamed ? names[buffer.index] : getNode(buffer), detail}),
        style);
  };
  for (auto [i, type] : enumerate(plan.arguments))
    draw({Kind::Argument, i}, type.str(), "solid", plan.argumentNames);
  for (auto [i, range] : enumerate(plan.constants))
    draw({Kind::Constant, i}, formatv("{0} bytes", range.bytes), "dotted");
  for (auto [i, range] : enumerate(plan.slots))
    draw({Kind::Slot, i},
         formatv("{0} bytes at {1}", range.bytes, range.offset), "dashed");
  for (auto [i, result] : enumerate(plan.results)) {
    draw({Kind::Result, i}, result.type.str(), "bold", plan.resultNames);
    if (result.aliases)
      os << formatv("  {0} -> {1} [style=dashed];\n",
                    getNode({Kind::Argument, *result.aliases}),
                    getNode({Kind::Result, i}));
  }
}

std::string accy::drawGraph(const CompiledProgram &program) {
  const runtime::Plan &plan = program.artifact.plan;
  Report report(program.report);
  std::string text;
  raw_string_ostream os(text);
  os << "digraph accy {\n";
  drawBuffers(os, plan);
  for (auto [i, launch] : enumerate(plan.launches)) {
    const json::Object &kernel = report.getKernel(launch.kernel);
    std::string node = formatv("launch{0}", i);
    os << formatv("  {0} [label={1}, shape=box, style=filled];\n", node,
                  quote({launch.kernel, describeOps(kernel),
                         getText(kernel, "location")}));
    size_t inputs = kernel.getInteger("inputs").value_or(0);
    for (auto [position, buffer] : enumerate(launch.arguments))
      os << formatv(position < inputs ? "  {0} -> {1};\n" : "  {1} -> {0};\n",
                    getNode(buffer), node);
  }
  os << "}\n";
  return text;
}

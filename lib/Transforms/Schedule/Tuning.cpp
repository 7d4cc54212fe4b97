//===- Tuning.cpp - Schedules that were chosen by measurement -------------===//

#include "Tuning.h"

#include "Accy/Analysis/Demand.h"
#include "Accy/Analysis/Indexing.h"
#include "Accy/Support/AttributeNames.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/Support/JSON.h"

#include <map>

using namespace mlir;
using namespace accy;
namespace json = llvm::json;

static constexpr int64_t kTuningFormatVersion = 1;
/// LLVM's parser recurses, and a tuning file needs only four levels.
static constexpr int64_t kMaxNesting = 64;

namespace {

struct StoredEntry {
  std::string work;
  std::map<std::string, int64_t> schedule;
};

bool fromJSON(const json::Value &value, StoredEntry &entry, json::Path path) {
  json::ObjectMapper fields(value, path);
  return fields && fields.map("work", entry.work) &&
         fields.map("schedule", entry.schedule);
}

} // namespace

static bool isTooDeep(StringRef text) {
  int64_t depth = 0;
  bool isInString = false;
  for (size_t i = 0; i < text.size() && depth <= kMaxNesting; ++i) {
    if (text[i] == '\\')
      ++i;
    else if (text[i] == '"')
      isInString = !isInString;
    else if (!isInString)
      depth += StringRef("[{").count(text[i]) - StringRef("]}").count(text[i]);
  }
  return depth > kMaxNesting;
}

LogicalResult Tuning::parse(StringRef text, StringRef fileName, Target target,
                            MLIRContext *context) {
  name = fileName.str();
  auto refuse = [&] {
    return emitError(UnknownLoc::get(context)) << name << ": ";
  };
  text.consume_front("\xEF\xBB\xBF");
  if (isTooDeep(text))
    return refuse() << "is nested past the limit of " << kMaxNesting;
  llvm::Expected<json::Value> value = json::parse(text);
  if (!value)
    return refuse() << "is not JSON: " << llvm::toString(value.takeError());

  json::Path::Root root("tuning");
  json::ObjectMapper fields(*value, root);
  int64_t version = 0;
  std::string gpu, math;
  std::vector<StoredEntry> stored;
  bool hasVersion = fields && fields.map("format_version", version);
  if (hasVersion && version != kTuningFormatVersion)
    return refuse() << "has format_version " << version
                    << ", but this Accy reads " << kTuningFormatVersion;
  if (!hasVersion || !fields.map("target", gpu) || !fields.map("math", math) ||
      !fields.map("works", stored))
    return refuse() << "is not a tuning file: "
                    << llvm::toString(root.getError());

  if (gpu != target.gpu.name ||
      math != (target.fastMath ? "fast" : "precise")) {
    emitWarning(UnknownLoc::get(context))
        << name << ": is ignored, as it was tuned for " << gpu << " with "
        << math << " math";
    return success();
  }
  Builder builder(context);
  for (const StoredEntry &entry : stored) {
    NamedAttrList schedule;
    for (const auto &[key, number] : entry.schedule) {
      if (key.empty())
        return refuse() << "has a schedule with an empty key";
      schedule.set(key, builder.getI64IntegerAttr(number));
    }
    if (!entries.try_emplace(entry.work, Entry{schedule.getDictionary(context)})
             .second)
      return refuse() << "has two entries for the work " << entry.work;
  }
  return success();
}

std::optional<Schedule> Tuning::find(WorkOp work, StringRef hash,
                                     StringRef formerHash,
                                     const WorkShape &shape,
                                     const Planning &planning) {
  auto found = entries.find(hash);
  if (found == entries.end() && !formerHash.empty())
    found = entries.find(formerHash);
  if (found == entries.end())
    return std::nullopt;
  Entry &entry = found->second;
  entry.isUsed = true;
  llvm::Expected<Schedule> schedule = Schedule::parse(entry.schedule);
  std::string fault;
  if (!schedule)
    fault = llvm::toString(schedule.takeError());
  else if (std::string rule = findBrokenRule(shape, *schedule, planning.target);
           !rule.empty())
    fault = "is not legal: " + rule;
  else if (!shape.obeys(*schedule, planning.options))
    fault = "does not suit these options";
  else
    return *schedule;
  emitWarning(work.getLoc())
      << name << ": the entry for this " << stringifyWorkKind(work.getKind())
      << " is stale and is ignored: its schedule " << fault;
  return std::nullopt;
}

void Tuning::warnOfUnusedEntries(MLIRContext *context) const {
  if (size_t unused = llvm::count_if(
          entries, [](const auto &entry) { return !entry.second.isUsed; }))
    emitWarning(UnknownLoc::get(context))
        << name << ": " << unused << " of " << entries.size()
        << " entries are stale and are ignored: the program has no such work";
}

static Signature::Tensor describeOperand(WorkOp work, unsigned number) {
  Value inner = work.getBody().getArgument(number);
  return {getStorage(inner).split(getSizes(inner))};
}

/// A work's tensors need not give its symbols, so each becomes an argument.
static void addSymbols(const Signature &whole, Signature &own, Block *body) {
  Operation *function = body->getParentOp();
  for (const Symbol &symbol : whole.getSymbols()) {
    body->addArgument(
        RankedTensorType::get({}, IntegerType::get(function->getContext(), 64)),
        function->getLoc());
    own.arguments.push_back({{}, Size(symbol)});
  }
  own.requirements = whole.requirements;
}

static std::string printAlone(WorkOp work) {
  OpBuilder builder(work.getContext());
  Location loc = work.getLoc();
  OwningOpRef<ModuleOp> module = ModuleOp::create(loc);
  (*module)->setAttr(kStageAttrName, builder.getStringAttr("simplify"));
  builder.setInsertionPointToEnd(module->getBody());
  auto function = func::FuncOp::create(builder, loc, "main",
                                       builder.getFunctionType({}, {}));
  Block *body = function.addEntryBlock();
  builder.setInsertionPointToEnd(body);
  SmallVector<Value> operands;
  Signature signature;
  for (auto [number, operand] : llvm::enumerate(work.getOperands())) {
    auto empty = operand.getDefiningOp<tensor::EmptyOp>();
    operands.push_back(empty ? Value(builder.clone(*empty)->getResult(0))
                             : body->addArgument(operand.getType(), loc));
    if (!empty)
      signature.arguments.push_back(describeOperand(work, number));
    if (number >= work.getInputs().size())
      signature.results.push_back(describeOperand(work, number));
  }
  if (std::optional<Signature> whole = Signature::find(work)) {
    addSymbols(*whole, signature, body);
    (*module)->setAttr(kSignatureAttrName,
                       signature.getAttribute(work.getContext()));
  }
  Operation *copy = builder.clone(*work);
  copy->setOperands(operands);
  func::ReturnOp::create(builder, loc, copy->getResults());
  function.setType(builder.getFunctionType(body->getArgumentTypes(),
                                           copy->getResultTypes()));
  std::string text;
  llvm::raw_string_ostream os(text);
  module->print(os, OpPrintingFlags().assumeVerified());
  return text;
}

void CandidateList::add(WorkOp work, StringRef hash,
                        const Candidates &candidates) {
  Builder builder(work);
  SmallVector<Attribute> choices;
  for (const Candidate &candidate : candidates) {
    NamedAttrList choice;
    choice.set("schedule", candidate.schedule.getAttribute(work.getContext()));
    choice.set("cost", builder.getF64FloatAttr(candidate.seconds));
    if (candidate.registers)
      choice.set("live_registers",
                 builder.getI64IntegerAttr(candidate.registers));
    choices.push_back(builder.getDictionaryAttr(choice));
  }
  report.add(
      {{"work", builder.getStringAttr(hash)},
       {"kind", builder.getStringAttr(stringifyWorkKind(work.getKind()))},
       {"location", LocationAttr(work.getLoc())},
       {"program", builder.getStringAttr(printAlone(work))},
       {"choices", builder.getArrayAttr(choices)}});
}

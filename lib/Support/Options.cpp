//===- Options.cpp - The table of options ---------------------------------===//

#include "Accy/Support/Gpu.h"
#include "Accy/Support/OptionFlags.h"

#include "llvm/ADT/StringExtras.h"

#include <variant>

using namespace mlir;
using namespace accy;

namespace cl = llvm::cl;

namespace {
using Limit = std::optional<uint64_t>;

struct Row {
  StringLiteral name;
  std::variant<std::string CompileOptions::*, bool CompileOptions::*,
               int CompileOptions::*, Limit CompileOptions::*>
      member;
  unsigned users;
  StringLiteral valueName, help;
  /// Empty unless the value is one of an enum.
  ArrayRef<StringLiteral> choices = {};
  /// Where its values after the first go, if it may have several.
  std::vector<std::string> CompileOptions::*others = nullptr;
};
} // namespace

static constexpr unsigned kWholeCompiles =
    kCompileTool | kCheckTool | kPipeline;
static constexpr unsigned kFromSchedule = kWholeCompiles | kSchedulePass;
static constexpr unsigned kFromPrepare = kFromSchedule | kPreparePass;
static constexpr StringLiteral kModes = "auto|off|require";

// accy-compile has a --tuning of its own, which names a file.
static constexpr Row kRows[] = {
    {"target",
     &CompileOptions::target,
     kFromPrepare,
     "gpu",
     "The GPU, such as sm_80 or sm_90a",
     {},
     &CompileOptions::otherTargets},
    {"math", &CompileOptions::math, kFromPrepare, "precise|fast",
     "IEEE results (the default), or approximations", kSpellings<MathMode>},
    {"fuse-ffn", &CompileOptions::fuseFfn, kFromPrepare, kModes,
     "Run a feed-forward block as one kernel", kSpellings<Mode>},
    {"fuse-attention", &CompileOptions::fuseAttention, kFromPrepare, kModes,
     "Run attention as one kernel", kSpellings<Mode>},
    {"pair-n64", &CompileOptions::pairN64, kFromSchedule, kModes,
     "Do two slices of a fused FFN in each trip", kSpellings<Mode>},
    {"entry",
     &CompileOptions::entry,
     kWholeCompiles,
     "name",
     "The function, if not @main or the only public one",
     {},
     &CompileOptions::otherEntries},
    {"bound", &CompileOptions::bounds, kWholeCompiles, "arg.dim=N",
     "Bound a dynamic size; :least=L, :divisor=D, :typical=T may follow"},
    {"candidate", &CompileOptions::candidate, kFromSchedule, "N",
     "Give each work its Nth schedule candidate, counting round"},
    {"certify", &CompileOptions::certify, kCompileTool | kPipeline, "",
     "Prove that every kernel stays in its buffers, or fail"},
    {"work-limit", &CompileOptions::workLimit, kCompileTool, "N",
     "Refuse a stage that estimates its work at more than N ops"},
    {"tuning", &CompileOptions::tuning, kPreparePass | kSchedulePass, "text",
     "The text of a tuning file"},
    {"tuning-name", &CompileOptions::tuningName, kSchedulePass, "name",
     "What diagnostics call that file"},
    {"list-candidates", &CompileOptions::listCandidates,
     kCompileTool | kSchedulePass, "",
     "Add each work's schedule candidates to the report"},
    {"line-info", &CompileOptions::lineInfo, kWholeCompiles, "",
     "Name the source's lines in the PTX"},
    {"ptxas", &CompileOptions::ptxas, kCompileTool, "path",
     "Add cubins, made by this ptxas"},
    {"print-ir-after", &CompileOptions::printIrAfter, kCompileTool,
     "stage,...|all", "Print the IR after these stages, on standard error"},
    {"time-stages", &CompileOptions::timeStages, kCompileTool, "",
     "Print how long each stage takes, on standard error"},
    {"reproducer", &CompileOptions::reproducer, kCompileTool, "file",
     "If a stage fails, leave its input here; after a crash, in FILE.crash"},
};

llvm::Error accy::checkOptions(const CompileOptions &options) {
  if (!options.target.empty())
    if (llvm::Error error = lookupGpu(options.target).takeError())
      return error;
  for (const std::string &target : options.otherTargets)
    if (llvm::Error error = lookupGpu(target).takeError())
      return error;
  const CompileOptions defaults;
  for (const Row &row : kRows) {
    if (row.choices.empty())
      continue;
    auto member = std::get<std::string CompileOptions::*>(row.member);
    const std::string &value = options.*member;
    if (value != defaults.*member && !llvm::is_contained(row.choices, value))
      return llvm::createStringError("unknown value '" + value + "' of " +
                                     row.name + "; the values are " +
                                     llvm::join(row.choices, ", "));
  }
  if (options.candidate < -1)
    return llvm::createStringError("candidate must be -1 or more");
  return llvm::Error::success();
}

std::string accy::printFlags(const CompileOptions &options) {
  const CompileOptions defaults;
  std::string flags;
  llvm::raw_string_ostream os(flags);
  auto print = llvm::makeVisitor(
      [&](const std::string &text) { llvm::printEscapedString(text, os); },
      [&](bool flag) { os << llvm::toStringRef(flag); },
      [&](Limit limit) { os << limit.value_or(0); },
      [&](int number) { os << number; });
  for (const Row &row : kRows)
    std::visit(
        [&](auto member) {
          if (!(row.users & kPipeline || row.name == "work-limit") ||
              options.*member == defaults.*member)
            return;
          os << " --" << row.name << "=";
          print(options.*member);
        },
        row.member);
  if (!options.tuning.empty())
    llvm::printEscapedString(options.tuningName, os << " --tuning=");
  return flags;
}

/// Whether the values of repeated flags are joined with commas.
static bool isList(const Row &row) {
  return row.name == "print-ir-after" || row.name == "bound";
}

static void setText(CompileOptions &options, const Row &row, StringRef value) {
  std::string &text =
      options.*std::get<std::string CompileOptions::*>(row.member);
  if (isList(row) && !text.empty())
    text += ("," + value).str();
  else if (row.others && !text.empty() && text != value)
    (options.*row.others).push_back(value.str());
  else
    text = value.str();
}

llvm::Error accy::setOption(CompileOptions &options, StringRef name,
                            StringRef value) {
  const Row *row =
      llvm::find_if(kRows, [&](const Row &each) { return each.name == name; });
  if (row == std::end(kRows))
    return llvm::createStringError("unknown option '" + name + "'");
  auto parse = llvm::makeVisitor(
      [&](std::string &) {
        setText(options, *row, value);
        return true;
      },
      [&](bool &flag) {
        flag = value == "true";
        return flag || value == "false";
      },
      [&](int &number) { return llvm::to_integer(value, number, 10); },
      [&](Limit &limit) {
        return llvm::to_integer(value, limit.emplace(), 10);
      });
  if (std::visit([&](auto member) { return parse(options.*member); },
                 row->member))
    return llvm::Error::success();
  return llvm::createStringError("unknown value '" + value + "' of " + name);
}

template <typename Create>
void OptionFlags::declare(OptionUser user, const CompileOptions &initial,
                          Create create) {
  for (const Row &row : kRows) {
    auto add = [&]<typename T>(T CompileOptions::*member) {
      if constexpr (std::is_same_v<T, Limit>) {
        readers.emplace_back(
            [member, flag = create(row, uint64_t{0})](CompileOptions &options) {
              if (flag->getNumOccurrences())
                options.*member = flag->getValue();
            });
      } else if (std::is_same_v<T, std::string> && user & kWholeCompiles &&
                 (row.others || isList(row))) {
        auto values = std::make_shared<std::vector<std::string>>();
        auto flag = create(row, std::string());
        flag->setCallback(
            [values](const std::string &value) { values->push_back(value); });
        readers.emplace_back([&row, values, flag](CompileOptions &options) {
          for (const std::string &value : *values)
            setText(options, row, value);
        });
      } else {
        readers.emplace_back([member, flag = create(row, initial.*member)](
                                 CompileOptions &options) {
          options.*member = flag->getValue();
        });
      }
    };
    if (row.users & user)
      std::visit(add, row.member);
  }
}

OptionFlags::OptionFlags(cl::OptionCategory &category, OptionUser user) {
  declare(user, {}, [&]<typename T>(const Row &row, const T &initial) {
    return std::make_shared<cl::opt<T>>(StringRef(row.name), cl::desc(row.help),
                                        cl::value_desc(row.valueName),
                                        cl::init(initial), cl::cat(category));
  });
}

OptionFlags::OptionFlags(mlir::detail::PassOptions &pipeline, OptionUser user) {
  declare(user, {}, [&]<typename T>(const Row &row, const T &initial) {
    return std::make_shared<mlir::detail::PassOptions::Option<T>>(
        pipeline, row.name, cl::desc(row.help), cl::value_desc(row.valueName),
        cl::init(initial));
  });
}

OptionFlags::OptionFlags(Pass &pass, OptionUser user,
                         const CompileOptions &initial) {
  declare(user, initial, [&]<typename T>(const Row &row, const T &value) {
    return std::make_shared<Pass::Option<T>>(pass, row.name, cl::desc(row.help),
                                             cl::value_desc(row.valueName),
                                             cl::init(value));
  });
}

CompileOptions OptionFlags::get() const {
  CompileOptions options;
  for (const auto &read : readers)
    read(options);
  return options;
}

//===- Options.h - What a user can ask of a compile -----------------------===//
//
// An option is a member here and a row in Options.cpp. The tools, the passes,
// the pipeline and the C API all take theirs from those rows.
//
//===----------------------------------------------------------------------===//

#ifndef ACCY_SUPPORT_OPTIONS_H
#define ACCY_SUPPORT_OPTIONS_H

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace accy {

struct CompileOptions {
  /// A name from `getGpus()`. It may be empty for a module that is resumed
  /// after scheduling, which names its own.
  std::string target;
  /// "precise" or "fast". Empty means precise, or a resumed module's own mode.
  std::string math;
  /// Each is "auto", "off" or "require".
  std::string fuseFfn = "auto";
  std::string fuseAttention = "auto";
  std::string pairN64 = "auto";
  /// Empty means @main, or the only public function.
  std::string entry;
  /// Which of its schedule candidates each work takes; -1 lets the cost model
  /// choose.
  int candidate = -1;
  /// Fails unless every kernel is proved to stay in its buffers.
  bool certify = false;
  /// Refuses to start a stage whose estimate of its work is greater.
  std::optional<uint64_t> workLimit;
  /// The text of a tuning file, if any, and what diagnostics call it.
  std::string tuning;
  std::string tuningName = "<tuning>";
  /// Adds what a tuner needs to the report.
  bool listCandidates = false;

  /// The artifact holds each entry for each target.
  std::vector<std::string> otherTargets = {}, otherEntries = {};
  /// The path of a ptxas that makes a cubin of each build, if any.
  std::string ptxas = {};
  /// Names the source's lines in the PTX.
  bool lineInfo = false;

  /// Names of stages with commas between, or "all".
  std::string printIrAfter = {};
  bool timeStages = false;
  /// Where those two print. Null means standard error.
  llvm::raw_ostream *log = nullptr;
  /// The path of a file for the input of a stage that fails, if any.
  std::string reproducer = {};
  /// One for each dynamic dimension of an argument, with commas between:
  /// ARGUMENT.DIMENSION=BOUND, and optionally :divisor=D and :typical=T.
  std::string bounds = {};
};

inline bool hasSeveralBuilds(const CompileOptions &options) {
  return !options.otherTargets.empty() || !options.otherEntries.empty();
}

/// Fails, naming the option, unless each has a value that exists.
llvm::Error checkOptions(const CompileOptions &options);

/// Whether a rewrite is done where it pays, never, or else is an error.
enum class Mode : uint8_t { Auto, Off, Require };
enum class MathMode : uint8_t { Precise, Fast };

/// How the values of an enum are spelled, in order.
template <typename Choice>
inline constexpr std::array<llvm::StringLiteral, 0> kSpellings{};
template <>
inline constexpr std::array<llvm::StringLiteral, 3> kSpellings<Mode>{
    "auto", "off", "require"};
template <>
inline constexpr std::array<llvm::StringLiteral, 2> kSpellings<MathMode>{
    "precise", "fast"};

template <typename Choice>
std::optional<Choice> parseChoice(llvm::StringRef text) {
  for (auto [number, spelling] : llvm::enumerate(kSpellings<Choice>))
    if (spelling == text)
      return static_cast<Choice>(number);
  return std::nullopt;
}

template <typename Choice>
llvm::StringRef stringifyChoice(Choice choice) {
  return kSpellings<Choice>[static_cast<size_t>(choice)];
}

/// For an option that `checkOptions` has passed.
inline Mode getMode(llvm::StringRef option) {
  return parseChoice<Mode>(option).value_or(Mode::Auto);
}

} // namespace accy

#endif // ACCY_SUPPORT_OPTIONS_H

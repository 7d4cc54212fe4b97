//===- Artifact.h - A compiled program and its folder ---------------------===//

#ifndef ACCY_RUNTIME_ARTIFACT_H
#define ACCY_RUNTIME_ARTIFACT_H

#include "Accy/Runtime/Plan.h"
#include "Accy/Runtime/Result.h"

#include <filesystem>
#include <string>
#include <string_view>

namespace accy::runtime {

/// One entry of a program, compiled for one target.
struct Build {
  Plan plan;
  std::string ptx;
  /// Empty, or what ptxas made of the PTX.
  std::string cubin = {};
  std::string report = {};
};

struct BuildView {
  const Plan &plan;
  const std::string &ptx, &cubin;
};

/// All that is needed to run a program. Its first build stands in it directly.
struct Artifact {
  Plan plan;
  std::string ptx;
  /// The bytes of constants.bin, which all builds share.
  std::string constants = {};
  std::string cubin = {};
  /// The builds of one entry have one signature, and arenas of one size.
  std::vector<Build> others = {};

  size_t countBuilds() const { return 1 + others.size(); }
  BuildView getBuild(size_t number) const;
  /// The numbers of an entry's builds. No name means the first entry.
  Result<std::vector<size_t>> findBuilds(std::string_view entry) const;
  /// Keeps only these builds, in this order. There must be one or more, and
  /// none twice. `report` is that of the first build, before and after.
  void keepBuilds(std::span<const size_t> numbers, std::string &report);
};

/// Checks the plans, and that their constants are all there.
Status verifyArtifact(const Artifact &artifact);

Result<Artifact> readArtifact(const std::filesystem::path &folder);

/// The text of the folder's report.json, or nothing if it has none.
std::string readReport(const std::filesystem::path &folder);

/// Reads both, as one writer left them.
Result<Artifact> readArtifact(const std::filesystem::path &folder,
                              std::string &report);

/// Fails unless `folder` is absent, empty or an artifact. writeArtifact checks
/// this too; a compiler can ask before it spends time.
Status checkArtifactDestination(const std::filesystem::path &folder);

/// Writes the whole artifact, with `report` as report.json, or changes nothing.
/// An artifact that is already there is replaced in one step, and other files
/// beside it are kept.
Status writeArtifact(const std::filesystem::path &folder,
                     const Artifact &artifact, std::string_view report);

} // namespace accy::runtime

#endif // ACCY_RUNTIME_ARTIFACT_H

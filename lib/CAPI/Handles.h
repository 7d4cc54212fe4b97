//===- Handles.h - What the C API's handles hold --------------------------===//

#ifndef ACCY_LIB_CAPI_HANDLES_H
#define ACCY_LIB_CAPI_HANDLES_H

#include "Accy-c/Compiler.h"
#include "Accy/Runtime/Artifact.h"
#include "Accy/Runtime/Sizes.h"

#include <memory>
#include <span>

struct AccyError {
  accy::runtime::Error error;
};

/// One entry of an artifact.
struct AccyArtifact {
  using Artifact = accy::runtime::Artifact;

  AccyArtifact(Artifact contents, std::string report)
      : AccyArtifact(std::make_shared<const Artifact>(std::move(contents)),
                     std::move(report), 0) {}
  AccyArtifact(std::shared_ptr<const Artifact> contents, std::string report,
               size_t build)
      : contents(std::move(contents)), build(build), plan(printPlan(getPlan())),
        report(std::move(report)), solver(getPlan()) {}

  const accy::runtime::Plan &getPlan() const {
    return contents->getBuild(build).plan;
  }

  std::shared_ptr<const Artifact> contents;
  /// The entry's first.
  size_t build;
  /// The report is that of the artifact's first build.
  std::string plan, report, warnings, log;
  accy::runtime::SizeSolver solver;
};

namespace accy::capi {

/// accyCompile of the `size` bytes that `fill` writes.
AccyError *compileFilled(size_t size, const std::function<void(char *)> &fill,
                         const char *name, std::span<const AccyOption> options,
                         AccyArtifact **artifact);

inline AccyBytes wrap(const std::string &text) {
  return {text.c_str(), text.size()};
}

inline std::string_view unwrap(AccyBytes bytes) {
  return {bytes.data, bytes.size};
}

inline AccyError *makeError(std::string message) {
  while (message.ends_with('\n'))
    message.pop_back();
  return new AccyError{{std::move(message)}};
}

} // namespace accy::capi

#endif // ACCY_LIB_CAPI_HANDLES_H

//===- Inputs.h - The arguments that --input names ------------------------===//

#ifndef ACCY_TOOLS_ACCY_RUN_INPUTS_H
#define ACCY_TOOLS_ACCY_RUN_INPUTS_H

#include "Accy/Runtime/Npy.h"
#include "Accy/Runtime/Sizes.h"
#include "CommandLine.h"

namespace accy::runtime {

struct Inputs {
  /// Nothing for an argument that is not given as a file.
  std::vector<std::optional<NpyArray>> files;
  Sizes sizes;

  /// Makes the other arrays, which a profile does without.
  std::vector<NpyArray> takeArrays(const Plan &plan);
};

Result<Inputs> readInputs(const CommandLine &line, const Plan &plan);

} // namespace accy::runtime

#endif // ACCY_TOOLS_ACCY_RUN_INPUTS_H

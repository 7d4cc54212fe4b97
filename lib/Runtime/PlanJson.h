//===- PlanJson.h - The words of plan.json --------------------------------===//

#ifndef ACCY_LIB_RUNTIME_PLANJSON_H
#define ACCY_LIB_RUNTIME_PLANJSON_H

#include "ArtifactFiles.h"

#include <nlohmann/json.hpp>

#include <algorithm>

namespace accy::runtime {

using Json = nlohmann::ordered_json;

/// In the order of BufferRef::Kind.
inline constexpr const char *kBufferKeys[] = {"argument", "result", "slot",
                                              "constant"};

/// In the order of Expression::Kind, from Add on.
inline constexpr std::array<std::string_view, 7> kOperators = {
    "add", "multiply", "ceil_divide", "min", "max", "floor_divide", "modulo"};
inline constexpr auto kFirstOperator =
    static_cast<size_t>(Expression::Kind::Add);

inline bool repeatsBySizes(const std::vector<Step> &steps) {
  return std::ranges::any_of(steps, [](const Step &step) {
    return step.numberAtLaunch ||
           std::ranges::any_of(step.blocks, repeatsBySizes);
  });
}

/// Something in format 2 that a runtime may not ignore.
struct Feature {
  std::string_view name;
  bool (*isUsedBy)(const Plan &);
};

inline constexpr std::array<Feature, 6> kFeatures = {{
    {"grid_at_launch",
     [](const Plan &plan) {
       return std::ranges::any_of(plan.launches, [](const Launch &launch) {
         return launch.gridAtLaunch.has_value();
       });
     }},
    {"tf32_maps",
     [](const Plan &plan) {
       return std::ranges::any_of(plan.launches, [](const Launch &launch) {
         return std::ranges::any_of(launch.tensorMaps,
                                    &TensorMap::roundsToTf32);
       });
     }},
    {"steps", [](const Plan &plan) { return !plan.steps.empty(); }},
    {"assertions",
     [](const Plan &plan) { return plan.assertions.has_value(); }},
    {"symbols", [](const Plan &plan) { return plan.isSymbolic(); }},
    {"repeat_at_launch",
     [](const Plan &plan) { return repeatsBySizes(plan.steps); }},
}};

} // namespace accy::runtime

#endif // ACCY_LIB_RUNTIME_PLANJSON_H

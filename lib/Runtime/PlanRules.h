//===- PlanRules.h - The rules that a plan meets at every size ------------===//

#ifndef ACCY_LIB_RUNTIME_PLANRULES_H
#define ACCY_LIB_RUNTIME_PLANRULES_H

#include "Accy/Runtime/Plan.h"

namespace accy::runtime {

/// The limit is far beyond any GPU, and small enough that sums of sizes cannot
/// overflow.
constexpr bool isByteCount(int64_t bytes) {
  return bytes >= 0 && bytes <= int64_t{1} << 60;
}

/// The part of its buffer that a tensor map covers in one call.
struct MapExtent {
  int64_t offset = 0;
  /// Only as many count as the map has.
  std::array<int64_t, 5> sizes = {};
  std::array<int64_t, 4> strides = {};

  bool operator==(const MapExtent &) const = default;
};

Status verifyRange(ByteRange range, std::string_view role, size_t index);
Status verifySlot(ByteRange slot, size_t index, int64_t arenaBytes);
/// An error completes "the tensor map ...".
Status verifyExtent(const TensorMap &map, const MapExtent &extent,
                    int64_t bufferBytes);

/// That the symbols can be solved, and the expressions evaluated.
Status verifySymbols(const Plan &plan);

} // namespace accy::runtime

#endif // ACCY_LIB_RUNTIME_PLANRULES_H

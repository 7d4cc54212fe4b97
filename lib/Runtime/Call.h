//===- Call.h - What an executable holds while it launches ----------------===//

#ifndef ACCY_LIB_RUNTIME_CALL_H
#define ACCY_LIB_RUNTIME_CALL_H

#include "Accy/Runtime/Executable.h"
#include "LaunchTable.h"

namespace accy::runtime {

/// One run. `Executable::begin` gives it its values.
struct Executable::Call {
  const Bindings &bindings;
  /// Of the rows of the launch table.
  LaunchTable::Values values = {};
  /// Where those lie, unless the plan is static.
  std::vector<int64_t> storage = {};
};

/// Those of one launch. A run reuses the vectors from one launch to the next.
struct Executable::Parameters {
  /// The pointers, the scalars, and then the buffers of the tensor maps.
  std::vector<CUdeviceptr> addresses;
  std::vector<CUtensorMap> maps;
  /// Where each parameter's value lies.
  std::vector<void *> values;
  std::vector<DeviceRange> slots;
};

struct Executable::EncodedMap {
  CUtensorMap bytes = {};
  CUdeviceptr buffer = 0;
  MapExtent extent;
};

inline constexpr std::string_view kWaits =
    "an assertion, a loop or a branch of this program depends on data, so it "
    "waits for the device, and cannot be recorded as a CUDA graph";

} // namespace accy::runtime

#endif // ACCY_LIB_RUNTIME_CALL_H

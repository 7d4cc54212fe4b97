//===- Profile.h - Predicts an executable's time without a GPU ------------===//

#ifndef ACCY_RUNTIME_PROFILE_H
#define ACCY_RUNTIME_PROFILE_H

#include "Accy/Runtime/Executable.h"
#include "Accy/Runtime/Npy.h"
#include "Accy/Simulator/Profile.h"

#include <optional>

namespace accy::runtime {

/// The same on every call. Floats have either sign and magnitudes from 1/16 to
/// 1, and integers are from 0 to 127. A scalar argument has its value in
/// `sizes`, which default to the typical ones.
NpyArray makeRandomArgument(const Plan &plan, size_t index,
                            const Sizes *sizes = nullptr);

/// An argument's bytes, or nothing for those of makeRandomArgument.
using ProfiledArgument = std::optional<std::span<const std::byte>>;

/// The executable must be loaded with getSimulatedDriver. Random arguments and
/// results take next to no memory, however large they are. `sizes` default
/// to the typical ones, and the bytes of a scalar argument are ignored.
Result<sim::Profile> profile(const Executable &executable,
                             std::span<const ProfiledArgument> arguments,
                             const sim::ProfileOptions &options,
                             const Sizes *sizes = nullptr);

} // namespace accy::runtime

#endif // ACCY_RUNTIME_PROFILE_H

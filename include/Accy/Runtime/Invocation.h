//===- Invocation.h - Runs an executable on arrays of the host ------------===//

#ifndef ACCY_RUNTIME_INVOCATION_H
#define ACCY_RUNTIME_INVOCATION_H

#include "Accy/Runtime/Executable.h"
#include "Accy/Runtime/Npy.h"

#include <chrono>
#include <span>
#include <vector>

namespace accy::runtime {

/// How results are stored. NumPy has no bf16 or fp8, so those go as their bits.
NpyType getStoredType(DType dtype);

/// Fails, saying what was expected, unless `array` can be argument `index`.
/// Dynamic sizes are left to a SizeSolver.
Status checkArgument(const Plan &plan, size_t index, const NpyArray &array);

/// What a checked array says of its argument. It refers to the array.
ArgumentSize getArgumentSize(const TensorType &type, const NpyArray &array);

/// An array has a byte for each 4-bit integer, and the device has one for two.
/// These go between them, and only copy any other type.
std::vector<std::byte> toDeviceBytes(const TensorType &type,
                                     const NpyArray &array);
NpyArray fromDeviceBytes(const TensorType &type, std::vector<std::byte> bytes);

/// The buffers and the stream for a caller that has none of its own.
class Invocation {
public:
  /// Copies the arguments to the device, and takes dynamic sizes from them.
  /// `executable` must outlive the invocation.
  static Result<Invocation> create(const Executable &executable,
                                   std::span<const NpyArray> arguments);

  /// Runs the program and waits for it. bf16 results come as uint16, and fp8
  /// results as uint8.
  Result<std::vector<NpyArray>> run() const;

  /// The median time of a run between two device events, without copies.
  Result<std::chrono::duration<double>> time() const;

private:
  Invocation(const Executable &executable, Sizes sizes)
      : executable(&executable), sizes(std::move(sizes)) {}

  Result<CUdeviceptr> allocate(int64_t bytes);
  Status allocateAll();
  Status launch() const;
  Status wait() const;

  const Executable *executable;
  Sizes sizes;
  std::vector<Owned<CUdeviceptr>> buffers;
  Owned<CUstream> stream;
  std::vector<CUdeviceptr> arguments;
  std::vector<CUdeviceptr> results;
  CUdeviceptr arena = 0;
};

} // namespace accy::runtime

#endif // ACCY_RUNTIME_INVOCATION_H

//===- Executable.h - An artifact that is loaded on a device --------------===//

#ifndef ACCY_RUNTIME_EXECUTABLE_H
#define ACCY_RUNTIME_EXECUTABLE_H

#include "Accy/Runtime/Artifact.h"
#include "Accy/Runtime/Device.h"
#include "Accy/Runtime/Sizes.h"

#include <chrono>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

namespace accy::runtime {

class LaunchTable;

/// Kernels access memory up to 16 bytes at a time.
constexpr CUdeviceptr kBufferAlignment = 16;

/// The device memory of one run. Each buffer is dense, aligned to
/// kBufferAlignment and padded to a multiple of 4 bytes. Only arguments that
/// are not marked writable may overlap. The address of an empty buffer, of a
/// scalar argument, or of a result that aliases an argument, is ignored.
struct Bindings {
  std::span<const CUdeviceptr> arguments;
  std::span<const CUdeviceptr> results;
  /// `Sizes::getArenaBytes` of scratch, with any contents. For a static plan
  /// that is `Plan::arenaBytes`.
  CUdeviceptr arena = 0;
  /// Only a symbolic plan needs them. They need not outlive the call.
  const Sizes *sizes = nullptr;
};

/// The launches of one run, on fixed buffers and sizes, as a CUDA graph.
class Graph {
public:
  /// Puts the whole run on `stream` in one call to the driver, and allocates
  /// nothing, on the host or the device.
  Status launch(CUstream stream) const;

private:
  friend class Executable;
  explicit Graph(const Device &device) : device(&device) {}

  struct Node {
    CUgraphNode handle;
    size_t launch;
    /// Its pointers, its scalars, and then the buffers of its tensor maps.
    std::vector<CUdeviceptr> addresses;
  };

  const Device *device;
  /// It owns the nodes, of which there is one for each time that a launch runs.
  Owned<CUgraph> recording;
  std::vector<Node> nodes;
  size_t planLaunches = 0;
  std::vector<int64_t> symbols;
  Owned<CUgraphExec> instance;
};

/// The ordinal of the GPU that suits an entry: `Device::findFor` of the first
/// of its targets for which there is one.
Result<int> findDevice(const Driver &driver, const Artifact &artifact,
                       std::string_view entry = {});

/// Holds the kernels and constants, and no state of a run: several threads may
/// launch it at once, each with its own results and arena.
class Executable {
public:
  /// Of the entry's builds it takes that for the newest target that the device
  /// can run. No name means the first entry.
  static Result<Executable> load(std::shared_ptr<const Device> device,
                                 const Artifact &artifact,
                                 std::string_view entry = {});
  /// Loads another entry of the artifact that this came from, on this device
  /// and with the same copy of the constants.
  Result<Executable> loadBeside(const Artifact &artifact,
                                std::string_view entry) const;

  const Device &getDevice() const { return *device; }
  const Plan &getPlan() const { return plan; }
  const SizeSolver &getSolver() const;

  /// Puts the plan's launches on `stream`. It allocates no device memory and
  /// does not wait, so the buffers and the executable must outlive the work.
  /// Only if `Plan::waits` does it wait, for each value that steers it, and at
  /// the end for the flag of its assertions. One that has failed is an error.
  Status launch(const Bindings &bindings, CUstream stream) const;

  /// The same, but the flag is not read. This is for runs that are only timed.
  Status launchUnchecked(const Bindings &bindings, CUstream stream) const;

  /// Records what `launch` would do, and runs nothing. The buffers and the
  /// executable must outlive the graph. A plan that waits is refused.
  Result<Graph> capture(const Bindings &bindings) const;

  /// Gives a graph of this executable other buffers, for its launches from now
  /// on. Only the kernels whose buffers have moved cost a call to the driver.
  /// The sizes must stay. No other thread may use the graph meanwhile.
  Status rebind(Graph &graph, const Bindings &bindings) const;

  /// The median time of a run between two device events. It waits.
  Result<std::chrono::duration<double>> time(const Bindings &bindings,
                                             CUstream stream) const;

private:
  Executable(std::shared_ptr<const Device> device, Plan plan)
      : device(std::move(device)), plan(std::move(plan)) {}

  struct EncodedMap;
  /// What one launch of the plan needs on this device.
  struct Kernel {
    CUfunction function = nullptr;
    /// As last encoded, under `mapMutex`.
    std::shared_ptr<std::vector<EncodedMap>> maps;
  };
  struct Parameters;
  struct Call;

  static Result<Executable> loadKernels(std::shared_ptr<const Device> device,
                                        const Artifact &artifact,
                                        std::string_view entry);
  Status loadModule(const std::string &image);
  Status tabulate();
  Status findFunctions();
  Status uploadConstants(const std::string &bytes);
  Status begin(Call &call) const;
  DeviceRange locate(BufferRef buffer, const Call &call) const;
  void locateAll(size_t index, const Call &call, Parameters &parameters) const;
  Status encodeMaps(size_t index, const Call &call,
                    Parameters &parameters) const;
  CUlaunchConfig configure(size_t index, const Call &call) const;
  Status enqueue(size_t index, const Call &call, Parameters &parameters,
                 CUstream stream, bool mayOverlap) const;
  Status read(BufferRef buffer, const Call &call, CUstream stream, void *to,
              size_t bytes) const;
  Status run(const Call &call, CUstream stream) const;
  Status record(const Call &call, CUstream stream, Graph &graph) const;

  std::shared_ptr<const Device> device;
  Plan plan;
  std::shared_ptr<const LaunchTable> table;
  /// Those of the table in every call, if the plan is static.
  std::vector<int64_t> staticValues;
  Owned<CUmodule> module;
  std::shared_ptr<const Owned<CUdeviceptr>> constants;
  size_t constantBytes = 0;
  std::vector<Kernel> kernels;
  std::unique_ptr<std::mutex> mapMutex = std::make_unique<std::mutex>();
};

} // namespace accy::runtime

#endif // ACCY_RUNTIME_EXECUTABLE_H

//===- Program.h - Runs an artifact on buffers wherever they lie ----------===//

#ifndef ACCY_PYTHON_PROGRAM_H
#define ACCY_PYTHON_PROGRAM_H

#include "Accy/Runtime/Executable.h"
#include "Pool.h"

#include <functional>

namespace accy::python {

/// The dense elements of an argument or a result.
struct Buffer {
  uintptr_t address = 0;
  bool isOnHost = false;
  bool isReadOnly = false;
  /// Set if Accy orders the work on this memory.
  BlockPtr block = nullptr;
};

/// The CUDA graphs of a call that is repeated, by the values of its symbols.
struct Replay {
  std::mutex mutex;
  std::map<std::vector<int64_t>, std::shared_ptr<runtime::Graph>> graphs;
};

struct Run {
  std::span<const Buffer> arguments;
  /// They may overlap arguments, but not each other.
  std::span<const Buffer> results;
  /// How many of the first results are new, and so overlap nothing.
  size_t numFresh = 0;
  /// If null, the arena comes from the pool.
  CUdeviceptr arena = 0;
  /// Only a symbolic program needs them.
  const runtime::Sizes *sizes = nullptr;
  CUstream stream = nullptr;
  /// Streams that may still be writing the buffers.
  std::vector<CUstream> producers = {};
  /// What must outlive the kernels.
  Kept kept = {};
  Replay *replay = nullptr;
  /// If set, the kernels run many times, and this gets the median.
  double *seconds = nullptr;
};

/// One entry of an artifact, and the plan of its first build.
struct Entry {
  std::shared_ptr<const runtime::Artifact> whole;
  const runtime::Plan &plan;
  runtime::SizeSolver solver;
};

using ArtifactPtr = std::shared_ptr<const Entry>;
using ExecutablePtr = std::shared_ptr<const runtime::Executable>;

/// An artifact on one GPU or on the simulator. Threads may share it, and need
/// no GIL.
class Program {
public:
  /// No ordinal means the simulator. On a GPU it shares the constants of
  /// `sibling`, if any: another entry of the artifact, on that GPU.
  Program(ArtifactPtr artifact, std::optional<int> ordinal,
          const Program *sibling = nullptr);

  /// It waits only if a result, or an argument of more than 16 bytes, is on the
  /// host.
  void run(Run run) const;

  const runtime::Plan &getPlan() const { return artifact->plan; }
  const ArtifactPtr &getArtifact() const { return artifact; }
  Gpu *getGpu() const { return gpu; }

private:
  ArtifactPtr artifact;
  Gpu *gpu = nullptr;
  ExecutablePtr executable;
  std::optional<runtime::Sizes> staticSizes;
};

/// Runs `body` on the artifact, as loaded on the simulator. Ctrl-C stops it.
void simulate(const ArtifactPtr &artifact,
              const std::function<void(const runtime::Executable &)> &body);

} // namespace accy::python

#endif // ACCY_PYTHON_PROGRAM_H

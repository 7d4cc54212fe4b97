//===- Sandbox.h - Runs the steering part of chosen blocks ----------------===//

#ifndef ACCY_SIMULATOR_TIMING_SANDBOX_H
#define ACCY_SIMULATOR_TIMING_SANDBOX_H

#include "../Instructions/TensorMaps.h"
#include "Request.h"
#include "Steering.h"

namespace accy::sim::timing {

/// What one launch reads of a buffer, or what it writes.
struct Stream {
  const Buffer *buffer = nullptr;
  bool isStore = false;
  /// Whether a value that was read from it steers.
  bool steers = false;
};

/// What the samples of one launch share. It undoes their atomics when it ends.
class Workspace {
public:
  Workspace(const Request &request, const MachineCode &code)
      : request(request), code(code) {}
  Workspace(const Workspace &) = delete;
  Workspace &operator=(const Workspace &) = delete;
  ~Workspace() { restore(originals); }

  uint16_t findStream(const Buffer &buffer, bool isStore);

  /// A block that runs again finds what its atomics found the first time.
  void startBlock(uint64_t block);
  void beforeAtomic(const Warp &warp, const Access &access);

  const Request &request;
  const MachineCode &code;
  std::vector<Stream> streams;

private:
  using Snapshot = std::map<Stored *, Stored>;
  static void restore(const Snapshot &snapshot);

  Snapshot originals;
  std::map<uint64_t, Snapshot> byBlock;
};

/// Sees what the warps in a sandbox do.
class Observer {
public:
  virtual ~Observer() = default;

  /// `block` is an index into `MachineCode::blocks`.
  virtual void enter(Warp &warp, uint32_t block) = 0;
  /// The handler for an operation that has an event, or null to leave it out.
  /// `run` executes it, and is null unless it steers.
  virtual Handler watch(const Instruction &instruction,
                        const Operation &operation, uint32_t block,
                        Handler run) = 0;
};

class Sandbox {
public:
  Sandbox(Workspace &workspace, const Steering &steering, Observer &observer,
          bool hasSharedMemory);

  void runBlock(uint64_t index);
  /// For steering that does not need the block. The caller starts the block in
  /// the workspace, once for all its warps.
  void runAlone(uint64_t index, unsigned warp);
  /// Those of the last run.
  uint64_t countInstructions() const { return block.counters.warpInstructions; }

private:
  Workspace &workspace;
  Program program;
  Launch launch;
  Options options;
  Grid grid;
  Block block;
  std::map<unsigned, Warp> loneWarps;
};

/// The lanes of a load, store, atomic or copy, with generic addresses resolved.
/// Matrices are accessed as rows of 16 bytes. A copy gives its source.
Access getAccess(const Warp &warp, const Instruction &instruction,
                 const Operation &operation, LaneMask lanes);

/// The tensor maps among a launch's parameters, each decoded once.
class TensorMapCache {
public:
  const TensorMapFields &get(Warp &warp, const Instruction &instruction,
                             unsigned lane);
  /// Where a bulk copy's bytes lie in global memory.
  BulkLayout layOut(Warp &warp, const Instruction &instruction, unsigned lane);
  /// Does to a bulk load's mbarrier what the copy would.
  void completeLoad(Warp &warp, const Instruction &instruction, unsigned lane);

private:
  std::map<uint64_t, TensorMapFields> maps;
};

} // namespace accy::sim::timing

#endif // ACCY_SIMULATOR_TIMING_SANDBOX_H

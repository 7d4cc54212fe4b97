//===- Prober.h - A cheap look at many blocks -----------------------------===//

#ifndef ACCY_SIMULATOR_TIMING_PROBER_H
#define ACCY_SIMULATOR_TIMING_PROBER_H

// A probe runs one or two of a block's warps, and notes how much they do and
// one address of each access. Blocks that share data usually do so through the
// same warp and lane, so that is enough to compare them.

#include "Sandbox.h"
#include "Trace.h"

#include <unordered_set>

namespace accy::sim::timing {

struct Touch {
  uint64_t granule = 0;
  uint16_t stream = 0;
  /// Whether this is the block's first touch of the granule.
  bool isFresh = false;
};

struct Probe {
  /// The operations of the probed warps, which stand for the block's work.
  double work = 0;
  /// What it took to run, in instructions.
  uint64_t cost = 0;
  /// For each probed warp, in order.
  std::vector<std::vector<Touch>> touches;
};

class Prober : private Observer {
public:
  /// The warps to probe are those that do most in the trace `first`.
  Prober(Workspace &workspace, const Steering &steering,
         const BlockTrace &first);

  /// The result is kept.
  const Probe &probe(uint64_t block);
  /// Stops each warp after some touches.
  Probe probeStart(uint64_t block, size_t touches);

private:
  struct Enough {};

  void enter(Warp &warp, uint32_t block) override;
  Handler watch(const Instruction &instruction, const Operation &operation,
                uint32_t block, Handler run) override;
  void touch(const Warp &warp, uint64_t address, bool isStore);
  void noteBulkCopy(Warp &warp, const Instruction &instruction,
                    const Operation &operation, LaneMask lanes, bool runs);

  Workspace &workspace;
  bool needsBlock;
  /// Then every warp runs, since each may have a counter of its own.
  bool needsOtherBlocks;
  /// For each warp, its place in `Probe::touches`, if it is probed.
  std::vector<std::optional<size_t>> places;
  size_t probedWarps = 0;
  TensorMapCache maps;
  std::map<uint64_t, Probe> probes;
  Probe current;
  size_t limit = 0;
  std::unordered_set<uint64_t> touched;
  Sandbox sandbox;
};

} // namespace accy::sim::timing

#endif // ACCY_SIMULATOR_TIMING_PROBER_H

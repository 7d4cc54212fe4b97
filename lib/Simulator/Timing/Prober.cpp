//===- Prober.cpp - A cheap look at many blocks ---------------------------===//

#include "Prober.h"

using namespace accy::sim;
using namespace accy::sim::timing;

/// What starting a warp and noting a touch take, in instructions.
constexpr uint64_t kStartCost = 50;
constexpr uint64_t kTouchCost = 4;
/// Later touches of a warp are dropped, to bound the memory.
constexpr size_t kMostTouches = size_t{1} << 18;

Prober::Prober(Workspace &workspace, const Steering &steering,
               const BlockTrace &first)
    : workspace(workspace), needsBlock(steering.needsBlock),
      needsOtherBlocks(steering.needsOtherBlocks), places(first.warps.size()),
      sandbox(workspace, steering, *this, steering.needsBlock) {
  // For each stream, the granules of each warp; and last, the operations.
  std::vector<std::vector<uint64_t>> loads(
      workspace.streams.size() + 1, std::vector<uint64_t>(places.size()));
  for (size_t warp = 0; warp < places.size(); ++warp) {
    loads.back()[warp] = first.warps[warp].operations;
    for (const Event &event : first.warps[warp].events)
      if (event.granules != 0)
        loads[event.stream][warp] += event.granules;
  }
  for (const std::vector<uint64_t> &load : loads) {
    uint64_t most = std::ranges::max(load);
    bool isCovered = false;
    for (size_t warp = 0; warp < places.size(); ++warp)
      isCovered |= places[warp] && 2 * load[warp] >= most;
    for (size_t warp = 0; !isCovered; ++warp)
      if ((isCovered = 2 * load[warp] >= most))
        places[warp] = probedWarps++;
  }
}

const Probe &Prober::probe(uint64_t block) {
  auto found = probes.find(block);
  if (found == probes.end())
    found = probes.emplace(block, probeStart(block, SIZE_MAX)).first;
  return found->second;
}

Probe Prober::probeStart(uint64_t block, size_t touches) {
  current = {.touches = std::vector<std::vector<Touch>>(probedWarps)};
  limit = touches;
  touched.clear();
  auto attempt = [&](auto run) {
    try {
      run();
    } catch (const Enough &) {
      current.cost += kStartCost;
    }
    current.cost += kStartCost + sandbox.countInstructions();
  };
  if (needsBlock) {
    attempt([&] { sandbox.runBlock(block); });
    return std::move(current);
  }
  workspace.startBlock(block);
  for (unsigned warp = 0; warp < places.size(); ++warp)
    if (places[warp] || (needsOtherBlocks && touches == SIZE_MAX))
      attempt([&] { sandbox.runAlone(block, warp); });
  return std::move(current);
}

void Prober::enter(Warp &warp, uint32_t block) {
  if (!places[warp.index])
    return;
  if (current.touches[*places[warp.index]].size() >= limit)
    throw Enough();
  // A block that is all folded still counts, so that no work is 0.
  current.work +=
      std::max<size_t>(workspace.code.blocks[block].operations.size(), 1);
}

void Prober::touch(const Warp &warp, uint64_t address, bool isStore) {
  const Buffer *buffer = workspace.request.memory.findNearest(address);
  if (!buffer || !places[warp.index])
    return;
  std::vector<Touch> &touches = current.touches[*places[warp.index]];
  if (touches.size() == kMostTouches)
    return;
  uint64_t granule = address / kGranuleBytes * 2 + isStore;
  touches.push_back({granule, workspace.findStream(*buffer, isStore),
                     touched.insert(granule).second});
  current.cost += kTouchCost;
}

void Prober::noteBulkCopy(Warp &warp, const Instruction &instruction,
                          const Operation &operation, LaneMask lanes,
                          bool runs) {
  bool isStore = operation.action == Action::BulkStore;
  for (unsigned lane : EachLane{lanes}) {
    uint64_t address = instruction.addresses[0].get(warp, instruction, lane);
    if (hasModifier(instruction, "tensor")) {
      const TensorMapFields &map = maps.get(warp, instruction, lane);
      address = map.address;
      for (unsigned i = 0;
           i < std::min<unsigned>(map.rank, instruction.addresses[0].base); ++i)
        address +=
            warp.readLane(instruction.operands[i], lane) *
            (i ? map.strideBytes[i - 1] : map.getElementType().getBytes());
    }
    touch(warp, address, isStore);
    if (needsBlock && !runs && !isStore)
      maps.completeLoad(warp, instruction, lane);
  }
}

Handler Prober::watch(const Instruction &instruction,
                      const Operation &operation, uint32_t, Handler run) {
  Action action = operation.action;
  if (action == Action::Wait && run && !needsBlock)
    return [](Warp &warp, const Instruction &wait, LaneMask lanes) {
      warp.setPredicate(wait.operands[0], lanes, lanes);
    };
  if (!mayAccessGlobal(instruction, operation))
    return run;
  return [=, this, &operation, run = std::move(run)](
             Warp &warp, const Instruction &executed, LaneMask lanes) {
    if (operation.isBulk())
      noteBulkCopy(warp, executed, operation, lanes, run != nullptr);
    else if (Access access = getAccess(warp, executed, operation, lanes);
             access.space == Space::Global && access.lanes)
      touch(warp, access.addresses[getFirstLane(access.lanes)],
            action == Action::Store || action == Action::Atomic);
    if (run)
      run(warp, executed, lanes);
  };
}

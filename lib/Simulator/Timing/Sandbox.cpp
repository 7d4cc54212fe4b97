//===- Sandbox.cpp - Runs the steering part of chosen blocks --------------===//

#include "Sandbox.h"

#include "../Instructions/Mbarriers.h"

using namespace accy::sim;
using namespace accy::sim::timing;

/// Short, so that the warps of a block that is cut off have come equally far.
constexpr uint64_t kSliceInstructions = 256;

uint16_t Workspace::findStream(const Buffer &buffer, bool isStore) {
  for (size_t i = 0; i < streams.size(); ++i)
    if (streams[i].buffer == &buffer && streams[i].isStore == isStore)
      return i;
  streams.push_back({&buffer, isStore});
  return streams.size() - 1;
}

void Workspace::restore(const Snapshot &snapshot) {
  for (auto [place, byte] : snapshot)
    *place = byte;
}

void Workspace::startBlock(uint64_t block) {
  if (auto found = byBlock.find(block); found != byBlock.end())
    restore(found->second);
}

void Workspace::beforeAtomic(const Warp &warp, const Access &access) {
  for (unsigned lane : EachLane{access.lanes}) {
    uint64_t address = access.addresses[lane];
    Stored *data = findGlobal(warp, lane, address, access.bytes, "updated")
                       .getData(address, access.bytes);
    for (Stored &byte : std::span(data, access.bytes)) {
      originals.try_emplace(&byte, byte);
      byBlock[warp.block.index].try_emplace(&byte, byte);
    }
  }
}

/// The rows of a wmma fragment, as far as 32 lanes reach.
static void spreadFragment(const Warp &warp, const Instruction &instruction,
                           Access &access) {
  constexpr unsigned kRowElements = 16;
  uint64_t size = getTypes(instruction)[0].getBytes();
  uint64_t stride = warp.readLane(instruction.operands.back(), 0) * size;
  unsigned perRow = std::min(kRowElements * size, stride) / access.bytes;
  perRow = std::clamp(perRow, 1U, 2U);
  constexpr unsigned kFewestRows = 8;
  bool isSquare = hasModifier(instruction, "m16n16k16");
  access.lanes = getLowMask(perRow * (isSquare ? kRowElements : kFewestRows));
  for (unsigned lane : EachLane{access.lanes})
    access.addresses[lane] +=
        lane / perRow * stride + lane % perRow * access.bytes;
}

Access timing::getAccess(const Warp &warp, const Instruction &instruction,
                         const Operation &operation, LaneMask lanes) {
  Access access = instruction.addresses.back().makeAccess(
      warp, instruction, operation.count, lanes);
  if (operation.action == Action::Copy) {
    Operand size = instruction.operands[0];
    // The operand is the size of the source, or a predicate that ignores it.
    bool isPlain = size.isConstant && size.rows && *warp.getRows(size);
    for (unsigned lane : EachLane{isPlain ? 0 : lanes})
      if ((warp.readLane(size, lane) != 0) == (size.rows == 0))
        access.lanes &= ~getLaneBit(lane);
  } else if (instruction.flow == Flow::Aligned) {
    constexpr unsigned kMatrixRows = 8;
    if (instruction.source->opcode == "wmma")
      spreadFragment(warp, instruction, access);
    else
      access.lanes = getLowMask(instruction.addresses[0].base * kMatrixRows);
  }
  if (access.space == Space::Generic) {
    uint64_t first = access.addresses[getFirstLane(lanes)];
    access.space = isInWindow(first, kSharedWindow) ? Space::Shared
                   : first < kFunctionWindow        ? Space::Local
                                                    : Space::Global;
    for (unsigned lane : EachLane{access.lanes})
      if ((access.addresses[lane] < kFunctionWindow) !=
          (first < kFunctionWindow))
        access.lanes &= ~getLaneBit(lane);
  }
  return access;
}

void TensorMapCache::completeLoad(Warp &warp, const Instruction &instruction,
                                  unsigned lane) {
  uint32_t bytes = warp.readLane(instruction.operands[0], lane);
  if (hasModifier(instruction, "tensor")) {
    const TensorMapFields &map = get(warp, instruction, lane);
    bytes = map.box[0] * map.getElementType().getBytes();
    for (unsigned i = 1; i < map.rank; ++i)
      bytes *=
          alignTo(map.box[i], map.elementStrides[i]) / map.elementStrides[i];
  }
  MbarrierUse(warp, lane,
              instruction.addresses.back().get(warp, instruction, lane))
      .expectBytes(-int64_t{bytes});
}

const TensorMapFields &
TensorMapCache::get(Warp &warp, const Instruction &instruction, unsigned lane) {
  const Address &operand = instruction.addresses[0];
  uint64_t address = operand.get(warp, instruction, lane);
  if (operand.space == Space::Param)
    address += kParamWindow;
  auto [known, isNew] = maps.try_emplace(address);
  // A kernel may change a map that lies in global memory.
  if (isNew || !isInWindow(address, kParamWindow))
    known->second = loadTensorMap(warp, lane, address);
  return known->second;
}

BulkLayout TensorMapCache::layOut(Warp &warp, const Instruction &instruction,
                                  unsigned lane) {
  const Address &other = instruction.addresses[0];
  std::vector<int64_t> values(other.base);
  for (size_t i = 0; i < values.size(); ++i)
    values[i] =
        static_cast<int64_t>(warp.readLane(instruction.operands[i], lane));
  if (hasModifier(instruction, "tensor"))
    return layOutBox(warp, lane, get(warp, instruction, lane), values);
  BulkLayout layout{.bytes = static_cast<uint32_t>(values[0])};
  if (layout.bytes > warp.block.grid.program.target.sharedBytes)
    warp.fault(FaultKind::OutOfBounds, lane,
               "the copy is larger than shared memory");
  if (other.space == Space::Global && layout.bytes != 0)
    layout.runs.push_back(
        {other.get(warp, instruction, lane), 0, layout.bytes});
  return layout;
}

static Handler undoable(Workspace &workspace, const Operation &operation,
                        Handler run) {
  return [&, run = std::move(run)](Warp &warp, const Instruction &instruction,
                                   LaneMask lanes) {
    if (Access access = getAccess(warp, instruction, operation, lanes);
        access.space == Space::Global)
      workspace.beforeAtomic(warp, access);
    run(warp, instruction, lanes);
  };
}

/// Keeps what steers or is watched, and tells the observer of each basic block.
static void instrument(Function &function, const MachineFunction &machine,
                       Workspace &workspace, const Steering &steering,
                       Observer &observer) {
  std::vector<Instruction> kept;
  std::vector<uint32_t> newPcs(function.code.size());
  for (uint32_t index = machine.firstBlock; index < machine.endBlock; ++index) {
    const BasicBlock &block = workspace.code.blocks[index];
    newPcs[block.begin] = kept.size();
    kept.push_back(
        {.run = [&observer, index](Warp &warp, const Instruction &,
                                   LaneMask) { observer.enter(warp, index); },
         .source = function.code[block.begin].source});
    for (uint32_t pc = block.begin; pc < block.end; ++pc) {
      Instruction &instruction = function.code[pc];
      const Operation &operation = machine.described[pc];
      bool prints = instruction.source->opcode == "call" &&
                    instruction.flow == Flow::Plain;
      bool runs = steering.runsEverything ? !prints : steering.runs[pc];
      Handler run = runs ? std::move(instruction.run) : nullptr;
      if (runs && operation.action == Action::Atomic)
        run = undoable(workspace, operation, std::move(run));
      if (operation.hasEvent())
        run = observer.watch(instruction, operation, index, std::move(run));
      if (!run)
        continue;
      instruction.run = std::move(run);
      // Registers that nothing computes need no room in the frame.
      for (Operand &operand : instruction.operands)
        if (!runs && !steering.runsEverything && !operand.isConstant &&
            !steering.steers[operand.offset])
          operand = {.isConstant = true};
      kept.push_back(std::move(instruction));
    }
  }
  for (Instruction &instruction : kept)
    for (uint32_t &target : instruction.targets)
      target = newPcs[target];
  function.code = std::move(kept);
}

static Program instrument(Workspace &workspace, const Steering &steering,
                          Observer &observer) {
  Program program = workspace.code.decoded;
  for (auto &[index, function] : program.functions)
    if (steering.runsEverything || index == program.entry)
      instrument(function, workspace.code.functions.at(index), workspace,
                 steering, observer);
  prepareToRun(program);
  return program;
}

static Launch adapt(Launch launch, bool hasSharedMemory) {
  if (!hasSharedMemory)
    launch.dynamicSharedBytes = 0;
  return launch;
}

Sandbox::Sandbox(Workspace &workspace, const Steering &steering,
                 Observer &observer, bool hasSharedMemory)
    : workspace(workspace), program(instrument(workspace, steering, observer)),
      launch(adapt(workspace.request.launch, hasSharedMemory)),
      options{.instructionLimit = workspace.request.options.instructionLimit,
              .threads = 1,
              .checkRaces = false,
              .showProgress = false,
              .stop = workspace.request.options.stop},
      grid(program, workspace.request.memory, launch, options), block(grid) {
  block.sliceInstructions = kSliceInstructions;
}

[[noreturn]] static void refuseToWait(const Program &program) {
  throw Error(Error::Kind::InvalidValue,
              "the blocks of kernel '" + std::string(program.getEntry().name) +
                  "' wait for each other, so its time cannot be predicted");
}

void Sandbox::runBlock(uint64_t index) {
  workspace.startBlock(index);
  block.start(index);
  block.hasTurn = true;
  for (Block::Outcome outcome; (outcome = block.run()) != Block::Done;)
    if (outcome == Block::Stuck)
      refuseToWait(program);
}

void Sandbox::runAlone(uint64_t index, unsigned number) {
  block.index = index;
  block.position = grid.getPosition(index);
  block.counters = {};
  block.hasTurn = true;
  block.pollsGlobalMemory = false;
  Warp &warp = loneWarps.try_emplace(number, block, number).first->second;
  warp.start();
  for (uint64_t state = 0; !warp.isDone();) {
    warp.run();
    grid.tick(block);
    if (block.pollsGlobalMemory && !warp.isDone() &&
        std::exchange(state, warp.hashState(0)) == warp.hashState(0))
      refuseToWait(program);
    if (options.instructionLimit != 0 && !warp.isDone() &&
        countInstructions() > options.instructionLimit)
      warp.fault(FaultKind::InstructionLimit, getFirstLane(warp.getLiveLanes()),
                 "the warp has not ended after the limit of " +
                     std::to_string(options.instructionLimit) +
                     " instructions; raise it with --instruction-limit");
  }
}

//===- Multiprocessor.cpp - Replays traces on one multiprocessor ----------===//

// Each scheduler issues in order from one of its warps: the same as last time
// if that is ready, or else the oldest that is. All that an operation starts
// has its end worked out when it issues, so only barriers ever block a warp.

#include "Multiprocessor.h"

using namespace accy::sim;
using namespace accy::sim::timing;

constexpr double kNever = std::numeric_limits<double>::infinity();
/// Shorter waits count as running in the timeline, which holds so many.
constexpr double kShortestWait = 40;
constexpr size_t kMostWaits = 8000;
constexpr uint64_t kOperationsPerCheckpoint = 4096;

std::string_view timing::getName(Cause cause) {
  constexpr std::string_view kNames[kCauses] = {
      "arithmetic", "tensor cores", "shared memory", "global memory",
      "barrier",    "mbarrier",     "branch",        "issue"};
  return kNames[static_cast<size_t>(cause)];
}

void Usage::add(const Usage &other, double factor) {
  issue += factor * other.issue;
  for (size_t i = 0; i < kPipes; ++i)
    pipes[i] += factor * other.pipes[i];
  tensorPeak += factor * other.tensorPeak;
  for (auto member :
       {&Traffic::sharedCycles, &Traffic::l2Requests, &Traffic::l2Bytes,
        &Traffic::dramBytes, &Traffic::dramCycles})
    traffic.*member += factor * other.traffic.*member;
  for (auto member : {&Usage::stalls, &Usage::issues}) {
    std::vector<double> &sums = this->*member;
    const std::vector<double> &added = other.*member;
    sums.resize(std::max(sums.size(), added.size()));
    for (size_t i = 0; i < added.size(); ++i)
      sums[i] += factor * added[i];
  }
}

namespace {

/// A time, and what it waits for.
struct Moment {
  double time = 0;
  Cause cause = Cause::Arithmetic;

  void delay(Moment other) {
    if (other.time > time)
      *this = other;
  }
};

struct Scheduler;
struct Resident;

struct GroupQueue {
  /// When all that was started has ended, and the same at each commit.
  double end = 0;
  std::deque<double> groups;
};

struct WarpState {
  /// When the next operation may issue, as far as the warp is concerned.
  Moment ready;
  Pipe pipe = Pipe::None;
  const Operation *next = nullptr;
  const Operation *end = nullptr;
  const Event *events = nullptr;
  size_t step = 0;
  /// When its last operation left the scheduler.
  double freeAt = 0;
  /// When its last access to shared memory, and its last store, were done.
  double sharedAt = 0;
  double storedAt = 0;
  /// The barrier that a wait is blamed on.
  std::optional<uint32_t> blamed;
  std::array<GroupQueue, 3> queues;
  std::vector<Moment> registers;
  const WarpTrace *trace = nullptr;
  Scheduler *scheduler = nullptr;
  Resident *block = nullptr;
  uint32_t index = 0;
};

/// A named barrier, or a phase of an mbarrier.
struct Rendezvous {
  uint32_t arrivals = 0;
  uint32_t threads = 0;
  double time = 0;
  std::vector<WarpState *> waiting;
};

struct Resident {
  std::shared_ptr<const BlockTrace> trace;
  const Turn *turn = nullptr;
  /// Its place among the turns, from 1.
  uint32_t number = 0;
  bool isTraced = false;
  std::vector<WarpState> warps;
  uint32_t liveWarps = 0;
  uint64_t issued = 0;
  std::array<Rendezvous, Block::kNamedBarriers + 1> barriers;
  std::vector<Rendezvous> phases;

  double getPeers() const {
    bool isInTail = issued > (1 - turn->tail) * trace->operations;
    return turn->tail > 0 && isInTail ? std::min(turn->peers, turn->tailPeers)
                                      : turn->peers;
  }
};

struct Scheduler {
  /// Nothing issues before this.
  double next = kNever;
  double freeAt = 0;
  std::array<double, kPipes> pipes{};
  /// The oldest first.
  std::vector<WarpState *> warps;
  WarpState *last = nullptr;
};

struct Checkpoint {
  double time;
  uint64_t issued;
};

class Multiprocessor {
public:
  Multiprocessor(const ReplaySetup &setup, std::span<const Turn> turns)
      : setup(setup), turns(turns), memory(setup.memory),
        residents(std::min<size_t>(setup.resident, turns.size())) {
    result.usage.stalls.resize(setup.code.sites.size() * kCauses);
    result.usage.issues.resize(setup.code.sites.size());
  }

  Replay run();

private:
  double getGate(const Scheduler &scheduler, Pipe pipe) const {
    return pipe >= Pipe::Shared ? memory.getGate(pipe)
                                : scheduler.pipes[static_cast<size_t>(pipe)];
  }
  std::span<const uint64_t> getWords(const WarpState &warp,
                                     const Event &event) const {
    return {warp.block->trace->words.data() + event.firstWord, event.words};
  }

  void startBlock(Resident &block);
  void retire(WarpState &warp);
  void takeStep(WarpState &warp) const;
  void prepare(WarpState &warp, Moment earliest);
  void wake(WarpState &warp, Moment earliest);
  void releaseIfComplete(Resident &block, Rendezvous &barrier);
  void arrive(WarpState &warp, const Event &event, double time);
  WarpState *choose(Scheduler &scheduler);
  void blame(WarpState &warp);
  Moment execute(WarpState &warp, const Operation &operation, Moment &earliest);
  Moment executeEvent(WarpState &warp, const Operation &operation,
                      Moment &earliest);
  void issue(WarpState &warp);
  void extendCutTraces();

  const ReplaySetup &setup;
  std::span<const Turn> turns;
  MemorySystem memory;
  std::vector<Resident> residents;
  std::array<Scheduler, kSchedulers> schedulers;
  double now = 0;
  size_t started = 0;
  size_t finished = 0;
  double lastStart = 0;
  uint64_t issued = 0;
  bool hasReachedCut = false;
  /// At even steps of `issued`, and each time that a full set of blocks has
  /// ended while more are to come.
  std::vector<Checkpoint> checkpoints;
  std::vector<Checkpoint> generations;
  Replay result;
};

} // namespace

void Multiprocessor::startBlock(Resident &block) {
  const Turn &turn = turns[started];
  double start =
      std::max(now + kBlockStartNanoseconds * setup.memory.gpu.gigahertz,
               lastStart + turn.peers * kDispatchCycles);
  lastStart = start;
  block.trace = setup.getTrace(turn.block);
  block.turn = &turn;
  block.number = ++started;
  block.isTraced = block.number == 1;
  block.liveWarps = block.trace->warps.size();
  block.issued = 0;
  block.barriers = {};
  block.phases.assign(block.trace->arrivals.size(), {});
  block.warps.resize(block.liveWarps);
  if (block.isTraced)
    result.lives.assign(block.liveWarps, {start, kNever});
  size_t first = (&block - residents.data()) * block.warps.size();
  for (uint32_t i = 0; i < block.warps.size(); ++i) {
    WarpState &warp = block.warps[i];
    // What an earlier block left in the scoreboard is in the past.
    warp.registers.resize(setup.code.registerNames);
    warp.next = warp.end = nullptr;
    warp.step = 0;
    warp.freeAt = start;
    warp.blamed.reset();
    for (GroupQueue &queue : warp.queues)
      queue.groups.clear();
    warp.trace = &block.trace->warps[i];
    warp.scheduler = &schedulers[(first + i) % kSchedulers];
    warp.scheduler->warps.push_back(&warp);
    warp.block = &block;
    warp.index = i;
  }
  for (WarpState &warp : block.warps)
    wake(warp, {start});
}

void Multiprocessor::retire(WarpState &warp) {
  Resident &block = *warp.block;
  warp.ready.time = kNever;
  if (warp.trace->isCut) {
    hasReachedCut = true;
    return;
  }
  std::erase(warp.scheduler->warps, &warp);
  warp.scheduler->last = nullptr;
  if (block.isTraced)
    result.lives[warp.index].second = std::max(now, warp.freeAt);
  result.cycles = std::max(result.cycles, warp.freeAt);
  if (--block.liveWarps != 0) {
    for (Rendezvous &barrier : block.barriers)
      releaseIfComplete(block, barrier);
    return;
  }
  ++finished;
  if (finished % residents.size() == 0 &&
      finished + residents.size() <= turns.size())
    generations.push_back({now, issued});
  if (started < turns.size())
    startBlock(block);
}

void Multiprocessor::takeStep(WarpState &warp) const {
  std::span<const Step> steps = std::span(warp.trace->steps).subspan(warp.step);
  const BasicBlock &block = setup.code.blocks[steps[0].block];
  size_t last = (block.unrolledTrips - 1) * block.stepsPerTrip;
  bool isUnrolled = !block.unrolled.empty() && last < steps.size();
  for (size_t i = 1; isUnrolled && i <= last; ++i)
    isUnrolled = steps[i].block == steps[0].block + i % block.stepsPerTrip;
  const std::vector<Operation> &operations =
      isUnrolled ? block.unrolled : block.operations;
  warp.step += isUnrolled ? last + 1 : 1;
  warp.next = operations.data();
  warp.end = operations.data() + operations.size();
  warp.events = warp.trace->events.data() + steps[0].firstEvent;
}

/// Moves on to the warp's next operation, and works out when it is ready.
void Multiprocessor::prepare(WarpState &warp, Moment earliest) {
  while (true) {
    while (warp.next == warp.end) {
      if (warp.step == warp.trace->steps.size()) {
        retire(warp);
        return;
      }
      takeStep(warp);
    }
    if (warp.next->action != Action::Folded)
      break;
    Moment sources;
    for (uint32_t source : warp.next->sources)
      sources.delay(warp.registers[source]);
    for (uint32_t result : warp.next->results)
      warp.registers[result] = sources;
    ++warp.next;
    ++warp.block->issued;
    ++issued;
  }
  const Operation &operation = *warp.next;
  warp.pipe = operation.pipe;
  for (uint32_t source : operation.sources)
    earliest.delay(warp.registers[source]);
  if (operation.action == Action::WaitGroup) {
    auto &[end, groups] = warp.queues[static_cast<size_t>(operation.queue)];
    Cause cause = operation.queue == Queue::Wgmmas ? Cause::TensorCores
                                                   : Cause::GlobalMemory;
    if (operation.waitsForAll)
      groups.push_back(end);
    for (; groups.size() > operation.count; groups.pop_front())
      earliest.delay({groups.front(), cause});
  } else if (operation.action == Action::Wait) {
    for (uint64_t index : getWords(warp, warp.events[operation.event])) {
      Rendezvous &phase = warp.block->phases[index];
      if (phase.arrivals < warp.block->trace->arrivals[index]) {
        phase.waiting.push_back(&warp);
        warp.ready.time = kNever;
        return;
      }
      earliest.delay({phase.time, Cause::Mbarrier});
    }
  }
  warp.ready = earliest;
}

void Multiprocessor::wake(WarpState &warp, Moment earliest) {
  Scheduler &scheduler = *warp.scheduler;
  earliest.time = std::max(earliest.time, warp.freeAt);
  prepare(warp, earliest);
  scheduler.next = std::min(scheduler.next,
                            std::max({warp.ready.time, scheduler.freeAt, now}));
}

void Multiprocessor::releaseIfComplete(Resident &block, Rendezvous &barrier) {
  uint32_t expected =
      barrier.threads ? barrier.threads / kLanes : block.liveWarps;
  if (barrier.arrivals == 0 || barrier.arrivals < expected)
    return;
  Rendezvous done = std::exchange(barrier, {});
  for (WarpState *warp : done.waiting)
    wake(*warp, {std::max(done.time, now) + kBarrierLatency, Cause::Barrier});
}

void Multiprocessor::arrive(WarpState &warp, const Event &event, double time) {
  for (uint64_t index : getWords(warp, event)) {
    Rendezvous &phase = warp.block->phases[index];
    phase.time = std::max(phase.time, time);
    if (++phase.arrivals == warp.block->trace->arrivals[index])
      for (WarpState *waiting : std::exchange(phase.waiting, {}))
        wake(*waiting, {phase.time, Cause::Mbarrier});
  }
}

/// Returns when the results are ready.
Moment Multiprocessor::executeEvent(WarpState &warp, const Operation &operation,
                                    Moment &earliest) {
  const Event &event = warp.events[operation.event];
  Resident &block = *warp.block;
  double &queueEnd = warp.queues[static_cast<size_t>(operation.queue)].end;
  if (!event.isActive)
    return {now};
  switch (operation.action) {
  case Action::BulkLoad:
    arrive(warp, event, memory.copyInBulk(now, event, false, block.getPeers()));
    return {now};
  case Action::BulkStore:
    queueEnd = std::max(queueEnd,
                        memory.copyInBulk(now, event, true, block.getPeers()));
    return {now};
  case Action::Barrier: {
    std::span<const uint64_t> words = getWords(warp, event);
    Rendezvous &barrier = block.barriers[words[0]];
    ++barrier.arrivals;
    barrier.threads = words[1];
    barrier.time = std::max({barrier.time, now, warp.sharedAt});
    if (operation.waitsForAll) {
      barrier.waiting.push_back(&warp);
      warp.blamed = operation.site;
      earliest.time = warp.ready.time = kNever;
    }
    releaseIfComplete(block, barrier);
    return {now};
  }
  case Action::Arrive:
  case Action::CopyArrive:
  case Action::Wait: {
    double done = memory.useShared(now, 1);
    if (operation.action == Action::CopyArrive)
      done = std::max(done, queueEnd);
    if (operation.action != Action::Wait)
      arrive(warp, event, done);
    return {done + kSharedLatency, Cause::Mbarrier};
  }
  default:
    break;
  }
  double done = memory.access(now, operation, event, getWords(warp, event),
                              block.getPeers(), block.number);
  if (operation.action == Action::Copy)
    queueEnd = std::max(queueEnd, done);
  else if (event.lines == 0)
    warp.sharedAt = done - kSharedLatency;
  else if (operation.action != Action::Load)
    warp.storedAt = std::max(warp.storedAt, done);
  return {done, event.lines ? Cause::GlobalMemory : Cause::SharedMemory};
}

/// Returns when the results are ready, and may delay the next operation.
Moment Multiprocessor::execute(WarpState &warp, const Operation &operation,
                               Moment &earliest) {
  Scheduler &scheduler = *warp.scheduler;
  Usage &usage = result.usage;
  switch (operation.action) {
  case Action::Compute: {
    auto pipe = static_cast<size_t>(operation.pipe);
    scheduler.pipes[pipe] = now + operation.busy;
    usage.pipes[pipe] += operation.busy;
    usage.tensorPeak += operation.peakCycles;
    return {now + operation.latency, operation.pipe == Pipe::Tensor
                                         ? Cause::TensorCores
                                         : Cause::Arithmetic};
  }
  case Action::Branch:
    if (warp.step < warp.trace->steps.size() &&
        warp.trace->steps[warp.step].block !=
            warp.trace->steps[warp.step - 1].block + 1)
      earliest.delay({now + operation.latency, Cause::Branch});
    return {now};
  case Action::Exchange:
    return {memory.useShared(now, operation.busy) + operation.latency - 1,
            Cause::SharedMemory};
  case Action::SpillStore:
    memory.spill(now, warp.block->getPeers());
    return {now};
  case Action::Wgmma: {
    auto pipe = static_cast<size_t>(Pipe::Tensor);
    double &tensor = scheduler.pipes[pipe];
    tensor = std::max(std::max(tensor, now) + operation.busy,
                      memory.useBanks(now, operation.sharedCycles));
    usage.pipes[pipe] += operation.peakCycles;
    usage.tensorPeak += operation.peakCycles;
    double end = tensor + operation.latency;
    warp.queues[static_cast<size_t>(Queue::Wgmmas)].end = end;
    if (setup.code.resources.serializesWgmma)
      earliest.delay({end, Cause::TensorCores});
    return {now};
  }
  case Action::Commit: {
    auto &[end, groups] = warp.queues[static_cast<size_t>(operation.queue)];
    groups.push_back(end);
    return {now};
  }
  case Action::Fence:
    if (operation.pipe == Pipe::Shared)
      earliest.delay({warp.sharedAt + kSharedLatency, Cause::SharedMemory});
    if (operation.pipe == Pipe::Global)
      earliest.delay(
          {std::max(now, warp.storedAt) + setup.memory.gpu.memory.l2Latency,
           Cause::GlobalMemory});
    return {now};
  case Action::WaitGroup:
    return {now};
  default:
    return executeEvent(warp, operation, earliest);
  }
}

/// Accounts for the time since the warp last issued.
void Multiprocessor::blame(WarpState &warp) {
  uint32_t site = warp.next->site;
  if (warp.ready.cause == Cause::Barrier)
    site = warp.blamed.value_or(site);
  constexpr Cause kPipeCauses[kPipes] = {
      Cause::Issue,        Cause::Issue,       Cause::Issue,
      Cause::Issue,        Cause::Issue,       Cause::TensorCores,
      Cause::SharedMemory, Cause::GlobalMemory};
  auto add = [&](double begin, double end, Cause cause, uint32_t where) {
    if (end <= begin)
      return;
    result.usage.stalls[where * kCauses + static_cast<size_t>(cause)] +=
        end - begin;
    if (!warp.block->isTraced || end - begin < kShortestWait)
      return;
    result.waits.push_back({warp.index, begin, end, cause, where});
    if (result.waits.size() < kMostWaits)
      return;
    warp.block->isTraced = false;
    for (auto &[first, last] : result.lives)
      last = std::min(last, now);
  };
  add(warp.freeAt, warp.ready.time, warp.ready.cause, site);
  add(warp.ready.time, now, kPipeCauses[static_cast<size_t>(warp.pipe)],
      warp.next->site);
}

void Multiprocessor::issue(WarpState &warp) {
  if (now > warp.freeAt)
    blame(warp);
  const Operation &operation = *warp.next++;
  Scheduler &scheduler = *warp.scheduler;
  scheduler.last = &warp;
  scheduler.next = scheduler.freeAt = warp.freeAt = now + operation.slots;
  result.usage.issue += operation.slots;
  result.usage.issues[operation.site] += operation.slots;
  ++warp.block->issued;
  ++issued;
  Moment earliest{warp.freeAt};
  Moment done = execute(warp, operation, earliest);
  // A barrier's release prepares the warp.
  if (earliest.time == kNever)
    return;
  for (uint32_t reg : operation.results)
    warp.registers[reg] = done;
  prepare(warp, earliest);
}

/// The warp that issues now. If there is none, the scheduler sleeps.
WarpState *Multiprocessor::choose(Scheduler &scheduler) {
  auto getTime = [&](const WarpState &warp) {
    return std::max(warp.ready.time, getGate(scheduler, warp.pipe));
  };
  if (scheduler.last && getTime(*scheduler.last) <= now)
    return scheduler.last;
  double earliest = kNever;
  for (WarpState *warp : scheduler.warps) {
    double time = getTime(*warp);
    if (time <= now)
      return warp;
    earliest = std::min(earliest, time);
  }
  scheduler.next = earliest;
  return nullptr;
}

/// Goes on at the pace of the replay's second half, to the end of the blocks.
void Multiprocessor::extendCutTraces() {
  Checkpoint from = checkpoints[(checkpoints.size() - 1) / 2];
  double pace = (now - from.time) / std::max<uint64_t>(issued - from.issued, 1);
  double live = 0;
  double longest = 0;
  double left = 0;
  for (const Resident &block : residents)
    if (block.liveWarps != 0) {
      double own = block.trace->operations - block.issued;
      ++live;
      longest = std::max(longest, own);
      left += own;
    }
  double unstarted = (issued + left) * sumWork(turns.subspan(started)) /
                     sumWork(turns.first(started));
  left += unstarted;
  // No block is taken to speed up when its neighbours end.
  result.cycles = now + pace * std::max(left, longest * live);
  Usage played = std::exchange(result.usage, {});
  result.usage.add(played, 1 + left / std::max<uint64_t>(issued, 1));
}

Replay Multiprocessor::run() {
  checkpoints.push_back({0, 0});
  for (Resident &block : residents)
    if (started < turns.size())
      startBlock(block);
  for (size_t turn = 0; finished < turns.size() && !hasReachedCut;) {
    // Ties go round, so that no scheduler always wins the shared pipes.
    size_t first = turn + 1;
    turn = first % kSchedulers;
    for (size_t i = 1; i < kSchedulers; ++i)
      if (size_t other = (first + i) % kSchedulers;
          schedulers[other].next < schedulers[turn].next)
        turn = other;
    if (schedulers[turn].next == kNever)
      throw Error(Error::Kind::InvalidValue,
                  "the warps of kernel '" +
                      std::string(setup.code.decoded.getEntry().name) +
                      "' synchronize in a way that the timing model cannot "
                      "replay");
    now = schedulers[turn].next;
    if (WarpState *warp = choose(schedulers[turn]))
      issue(*warp);
    if (issued - checkpoints.back().issued < kOperationsPerCheckpoint)
      continue;
    checkpoints.push_back({now, issued});
    if (setup.stop && *setup.stop)
      throw Stopped();
  }
  result.usage.traffic = memory.traffic;
  for (auto &[begin, end] : result.lives)
    end = std::min(end, now);
  result.cycles = std::max(result.cycles, memory.getDrained());
  if (hasReachedCut)
    extendCutTraces();

  double work = sumWork(turns);
  result.cyclesPerWork = result.cycles / work;
  if (generations.size() > 1) {
    // The first half still fills the caches and the queues.
    Checkpoint from = generations[(generations.size() - 1) / 2];
    Checkpoint to = generations.back();
    result.cyclesPerWork = (to.time - from.time) /
                           std::max<uint64_t>(to.issued - from.issued, 1) *
                           issued / work;
  }
  return std::move(result);
}

Replay timing::replay(const ReplaySetup &setup, std::span<const Turn> turns) {
  return Multiprocessor(setup, turns).run();
}

//===- Prediction.cpp - The time of one launch ----------------------------===//

#include "Prediction.h"

#include "Multiprocessor.h"
#include "Recorder.h"

#include <numeric>
#include <set>

using namespace accy;
using namespace accy::sim;
using namespace accy::sim::timing;

// A generation is as many blocks as are resident together. These bound the
// operations that are replayed.
constexpr double kWantedOperations = 200'000;
constexpr size_t kFewestGenerations = 3;
constexpr double kLongGeneration = 400'000;
constexpr uint64_t kLongestGeneration = 1'000'000;
/// The instructions for which all blocks may run, if atomics link them.
constexpr uint64_t kOrderedBudget = 100'000'000;

constexpr uint32_t kKiB = 1024;
constexpr size_t kListedStalls = 5;
constexpr size_t kListedSourceLines = 10;
constexpr size_t kQuotedWidth = 100;

namespace {

struct Occupancy {
  unsigned blocks;
  uint64_t l1Bytes;
};

/// A multiprocessor's time, and what it did for `work`.
struct Outcome {
  double cycles = 0;
  double work = 0;
  Usage usage;
  Replay first;
  uint64_t firstBlock = 0;
};

} // namespace

static Occupancy findOccupancy(const Request &request, const GpuModel &gpu,
                               uint32_t registers) {
  constexpr uint32_t kRegisterGranule = 8;
  uint64_t shared = request.launch.dynamicSharedBytes + kKiB;
  for (const SharedVariable &variable : request.program.sharedVariables)
    shared += variable.bytes;
  shared = alignTo(shared, kLineBytes);
  uint64_t warps = kSchedulerRegisters / kLanes /
                   alignTo(registers, kRegisterGranule) * kSchedulers;
  if (warps < request.countWarps())
    throw Error(Error::Kind::InvalidValue,
                "a block of kernel '" +
                    std::string(request.program.getEntry().name) + "' has " +
                    std::to_string(request.countWarps()) + " warps of " +
                    std::to_string(registers) +
                    " registers, beyond the limit of a multiprocessor");
  auto blocks = std::min<uint64_t>(
      {gpu.core.blocks,
       std::min<uint64_t>(warps, gpu.core.warps) / request.countWarps(),
       std::max<uint64_t>(gpu.core.sharedKiB * kKiB / shared, 1)});
  return {static_cast<unsigned>(blocks),
          gpu.core.storageKiB * kKiB - blocks * shared};
}

/// DRAM loses time when it turns between reading and writing.
static double getDramBytesPerCycle(const GpuModel &gpu,
                                   std::span<const Stream> streams,
                                   std::span<const MissRates> rates) {
  std::array<double, 2> bytes{1, 0};
  for (size_t i = 0; i < rates.size(); ++i)
    bytes[streams[i].isStore] += rates[i].bytes;
  double mix = 2 * std::ranges::min(bytes) / (bytes[0] + bytes[1]);
  return std::lerp(gpu.memory.readShare, gpu.memory.copyShare, mix) *
         gpu.memory.gbps / gpu.gigahertz;
}

/// Some turns whose work is spread as that of all, in their order.
static std::vector<Turn> choose(std::span<const Turn> turns, size_t count) {
  std::vector<size_t> order(turns.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {},
                    [&](size_t i) { return std::pair(turns[i].work, i); });
  if (turns[order.front()].work == turns[order.back()].work)
    return {turns.begin(), turns.begin() + count};
  std::vector<size_t> places(count);
  for (size_t i = 0; i < count; ++i)
    places[i] = order[(2 * i + 1) * turns.size() / (2 * count)];
  std::ranges::sort(places);
  std::vector<Turn> chosen(count);
  std::ranges::transform(places, chosen.begin(),
                         [&](size_t i) { return turns[i]; });
  return chosen;
}

/// Replays `turns`, and extends them to `work`.
static void play(const ReplaySetup &setup, std::span<const Turn> turns,
                 double work, Outcome &outcome) {
  Replay played = replay(setup, turns);
  double own = sumWork(turns);
  outcome.cycles += played.cycles + (work - own) * played.cyclesPerWork;
  outcome.usage.add(played.usage, work / own);
  if (outcome.work == 0) {
    outcome.first = std::move(played);
    outcome.firstBlock = turns[0].block;
  }
  outcome.work += work;
}

/// Replays a few generations of a hand, and the blocks that are left at its
/// end.
static Outcome playSample(const ReplaySetup &setup, const Hand &hand,
                          double operationsPerWork) {
  std::span<const Turn> turns = hand.turns;
  size_t resident = std::min<size_t>(setup.resident, turns.size());
  size_t generations = turns.size() / resident;
  std::span<const Turn> body = turns.first(generations * resident);
  std::span<const Turn> tail = turns.subspan(body.size());
  double generation = operationsPerWork * sumWork(body) / generations;
  double heaviest = std::ranges::max(turns, {}, &Turn::work).work;
  Outcome outcome;
  if (std::max(generation, operationsPerWork * heaviest * resident / 2) >
      kLongGeneration) {
    play(setup, choose(body, resident), hand.work - sumWork(tail), outcome);
    if (!tail.empty())
      play(setup, tail, sumWork(tail), outcome);
    return outcome;
  }
  size_t wanted =
      std::max<size_t>(kFewestGenerations, kWantedOperations / generation);
  std::vector<Turn> chosen =
      choose(body, std::min(wanted, generations) * resident);
  chosen.insert(chosen.end(), tail.begin(), tail.end());
  play(setup, chosen, hand.work, outcome);
  return outcome;
}

/// A block's time is not in proportion to its operations, as each also waits
/// at its start and its end. A light and a heavy generation show how much work
/// that is worth, which matters for where uneven blocks go.
static void addStartingWork(const ReplaySetup &setup, std::span<Turn> sample,
                            size_t together, unsigned multiprocessors) {
  std::vector<Turn> sorted(sample.begin(), sample.end());
  std::ranges::sort(sorted, {}, [](const Turn &turn) {
    return std::pair(turn.work, turn.block);
  });
  for (Turn &turn : sorted)
    turn.peers = multiprocessors;
  size_t count = std::min(together, sorted.size() / 2);
  std::span<const Turn> light = std::span(sorted).first(count);
  std::span<const Turn> heavy = std::span(sorted).last(count);
  // Blocks that differ little are dealt alike either way.
  if (sumWork(heavy) < 1.25 * sumWork(light))
    return;
  double lightCycles = replay(setup, light).cycles;
  double added = replay(setup, heavy).cycles - lightCycles;
  if (added <= 0)
    return;
  double starting =
      lightCycles / added * (sumWork(heavy) - sumWork(light)) - sumWork(light);
  for (Turn &turn : sample)
    turn.work += std::max(starting / count, 0.0);
}

static std::vector<std::pair<std::string_view, double>>
listWaits(const Usage &usage) {
  const std::vector<double> &stalls = usage.stalls;
  double total = std::accumulate(stalls.begin(), stalls.end(), usage.issue);
  std::vector<std::pair<std::string_view, double>> waits(kCauses);
  for (size_t i = 0; i < stalls.size(); ++i) {
    waits[i % kCauses].first = getName(static_cast<Cause>(i % kCauses));
    waits[i % kCauses].second += stalls[i] / total;
  }
  std::ranges::sort(
      waits, {}, [](auto wait) { return std::pair(-wait.second, wait.first); });
  return waits;
}

static std::vector<Stall> listStalls(const MachineCode &code,
                                     const Usage &usage) {
  const std::vector<double> &stalls = usage.stalls;
  double total = std::accumulate(stalls.begin(), stalls.end(), usage.issue);
  std::vector<size_t> order(stalls.size());
  std::iota(order.begin(), order.end(), 0);
  size_t count = std::min(kListedStalls, order.size());
  std::ranges::partial_sort(order, order.begin() + count, {},
                            [&](size_t i) { return std::pair(-stalls[i], i); });
  std::vector<Stall> listed;
  for (size_t i : std::span(order).first(count))
    if (const ptx::Instruction &site = *code.sites[i / kCauses]; stalls[i] > 0)
      listed.push_back(
          {site.range.line,
           quoteInstruction(code.decoded.source->getText(site.range),
                            kQuotedWidth),
           getName(static_cast<Cause>(i % kCauses)), stalls[i] / total});
  return listed;
}

static std::vector<SourceShare> listSourceLines(const MachineCode &code,
                                                const Usage &usage) {
  const ptx::LineTable &lines = code.decoded.source->lines;
  if (lines.empty())
    return {};
  const std::vector<double> &stalls = usage.stalls;
  double total = std::accumulate(stalls.begin(), stalls.end(), usage.issue);
  std::map<ptx::Origin, double> shares;
  for (size_t site = 0; site < usage.issues.size(); ++site) {
    auto first = stalls.begin() + site * kCauses;
    double cycles = std::accumulate(first, first + kCauses, usage.issues[site]);
    if (cycles > 0)
      shares[lines.findOrigin(code.sites[site]->range.line)] += cycles / total;
  }
  shares.erase(ptx::Origin());
  std::vector<SourceShare> listed;
  listed.reserve(shares.size());
  for (const auto &[origin, share] : shares)
    listed.push_back({origin, share});
  std::ranges::sort(listed, [](const SourceShare &a, const SourceShare &b) {
    return std::tie(b.share, a.origin) < std::tie(a.share, b.origin);
  });
  listed.resize(std::min(listed.size(), kListedSourceLines));
  return listed;
}

static void findOrigins(LaunchProfile &profile, const ptx::LineTable &lines) {
  auto add = [&](uint32_t line) {
    if (profile.origins.contains(line))
      return;
    if (ptx::Origin origin = lines.findOrigin(line); !origin.empty())
      profile.origins.emplace(line, std::move(origin));
  };
  for (const Stall &stall : profile.stalls)
    add(stall.line);
  for (const Span &span : profile.timeline)
    add(span.line);
}

static std::vector<Span> drawTimeline(const MachineCode &code,
                                      const GpuModel &gpu, double gap,
                                      const Replay &first) {
  std::vector<Span> spans;
  std::vector<double> reached;
  reached.reserve(first.lives.size());
  for (auto [begin, end] : first.lives)
    reached.push_back(begin);
  auto add = [&](uint32_t warp, double end, std::string_view state,
                 uint32_t line) {
    if (end > reached[warp])
      spans.push_back(
          {warp, gap + gpu.toMicroseconds(std::exchange(reached[warp], end)),
           gap + gpu.toMicroseconds(end), state, line});
  };
  for (const Wait &wait : first.waits) {
    add(wait.warp, wait.begin, "running", 0);
    add(wait.warp, wait.end, getName(wait.cause),
        code.sites[wait.site]->range.line);
  }
  for (uint32_t warp = 0; warp < first.lives.size(); ++warp)
    add(warp, first.lives[warp].second, "running", 0);
  return spans;
}

/// `filled` is the work of the mean multiprocessor over that of the busiest.
static std::string_view nameBound(const Utilization &busy, double filled,
                                  double launching) {
  // A unit that is busy for so much of the time sets the pace.
  constexpr double kSaturated = 0.6;
  if (launching >= 0.5)
    return "launch";
  using Unit = std::pair<double, std::string_view>;
  Unit memory = std::max(Unit{busy.dram, "DRAM"}, Unit{busy.l2, "L2"});
  if (filled < kSaturated && memory.first < kSaturated)
    return "too few blocks";
  Unit top = std::max({memory, Unit{busy.tensorCores, "tensor cores"},
                       Unit{busy.sharedMemory, "shared memory"},
                       Unit{busy.issue, "issue"}});
  return top.first >= kSaturated * (1 - launching) ? top.second : "latency";
}

/// Fills in the time, and what bounds it, from the busiest multiprocessor's.
static void summarize(LaunchProfile &profile, const GpuModel &gpu, double gap,
                      const Outcome &busiest, const Usage &total) {
  const Usage &usage = busiest.usage;
  double dramCycles = total.traffic.dramCycles;
  double l2Cycles = total.traffic.l2Requests * gpu.getL2RequestCycles();
  double launchCycles = gap * gpu.gigahertz * 1e3;
  double cycles =
      launchCycles + std::max({busiest.cycles, dramCycles, l2Cycles});
  profile.microseconds = gpu.toMicroseconds(cycles);
  profile.dramBytes = total.traffic.dramBytes;
  profile.l2Bytes = total.traffic.l2Bytes;
  profile.sharedBytes = total.traffic.sharedCycles * kLineBytes;

  auto getPipe = [&](Pipe pipe) {
    return usage.pipes[static_cast<size_t>(pipe)];
  };
  double issue =
      std::max({usage.issue, getPipe(Pipe::Integer), getPipe(Pipe::Float),
                getPipe(Pipe::Special), getPipe(Pipe::Double)});
  profile.utilization = {
      .tensorCores = getPipe(Pipe::Tensor) / kSchedulers / cycles,
      .dram = dramCycles / cycles,
      .l2 = std::max(l2Cycles, usage.traffic.l2Requests) / cycles,
      .sharedMemory = usage.traffic.sharedCycles / cycles,
      .issue = issue / kSchedulers / cycles};
  double arithmetic =
      std::max({total.tensorPeak, total.pipes[static_cast<size_t>(Pipe::Float)],
                total.pipes[static_cast<size_t>(Pipe::Double)]});
  profile.fractionOfRoofline =
      std::max(arithmetic / kSchedulers / gpu.multiprocessors,
               profile.dramBytes * gpu.gigahertz / gpu.memory.gbps) /
      cycles;
  double filled = total.issue / usage.issue / gpu.multiprocessors;
  double dispatching = profile.blocks * kDispatchCycles / cycles;
  profile.bound = dispatching > 0.9 ? "launch"
                                    : nameBound(profile.utilization, filled,
                                                launchCycles / cycles);
}

/// What the first block only writes and a later one reads is still in L2.
static void addHandedOver(std::vector<const Buffer *> &cached,
                          std::span<const Stream> streams,
                          const BlockTrace &first, const GpuModel &gpu) {
  std::array<std::set<const Buffer *>, 2> accessed;
  for (const WarpTrace &warp : first.warps)
    for (const Event &event : warp.events)
      if (event.granules != 0)
        accessed[streams[event.stream].isStore].insert(
            streams[event.stream].buffer);
  for (const Buffer *buffer : accessed[1])
    if (!accessed[0].contains(buffer) && buffer->bytes <= gpu.getL2Bytes())
      cached.push_back(buffer);
}

Prediction timing::predict(const Request &request, const TimedKernel &kernel,
                           const GpuModel &gpu,
                           std::span<const Buffer *const> cached,
                           bool runsEveryBlock) {
  const MachineCode &code = kernel.code;
  uint64_t blocks = request.countBlocks();
  Occupancy occupancy = findOccupancy(request, gpu, code.resources.registers);
  uint64_t wave = uint64_t{occupancy.blocks} * gpu.multiprocessors;
  uint64_t together = std::min<uint64_t>(occupancy.blocks,
                                         alignTo(blocks, gpu.multiprocessors) /
                                             gpu.multiprocessors);
  uint64_t limit = runsEveryBlock ? UINT64_MAX : kLongestGeneration / together;

  Workspace workspace(request, code);
  Recorder recorder(workspace, kernel.tracing);
  auto first = std::make_shared<const BlockTrace>(recorder.record(0, limit));
  Prober prober(workspace, kernel.probing, *first);
  bool isOrdered =
      kernel.probing.needsOtherBlocks &&
      (runsEveryBlock || blocks <= kOrderedBudget / prober.probe(0).cost);
  for (uint64_t block = 0; isOrdered && block < blocks; ++block)
    prober.probe(block);
  bool probesAll = runsEveryBlock || isOrdered;
  std::vector<Turn> sample =
      weigh(prober, blocks, kernel.probing.readsIndices, probesAll);
  std::vector<const Buffer *> inL2(cached.begin(), cached.end());
  if (isOrdered) {
    markTails(sample, gpu.multiprocessors);
    addHandedOver(inL2, workspace.streams, *first, gpu);
  }
  double work = sumWork(sample) / sample.size() * blocks;
  std::vector<MissRates> rates = findMissRates(
      workspace, prober,
      {*first, blocks, wave, work, gpu.getL2Bytes(), probesAll, inL2});

  double operationsPerWork = first->operations / prober.probe(0).work;
  auto getTrace = [&](uint64_t block) {
    return block == 0 ? first
                      : std::make_shared<const BlockTrace>(
                            recorder.record(block, limit));
  };
  ReplaySetup setup{code,
                    {gpu, getDramBytesPerCycle(gpu, workspace.streams, rates),
                     occupancy.l1Bytes, rates},
                    occupancy.blocks,
                    getTrace,
                    request.options.stop};
  if (blocks > gpu.multiprocessors && !isEven(sample))
    addStartingWork(setup, sample, together, gpu.multiprocessors);
  Deal dealt = deal(sample, blocks, gpu.multiprocessors, occupancy.blocks,
                    runsEveryBlock);
  Outcome busiest;
  Usage played;
  double playedWork = 0;
  for (const Hand &hand : dealt.hands) {
    Outcome outcome;
    if (runsEveryBlock)
      play(setup, hand.turns, hand.work, outcome);
    else if (playedWork * operationsPerWork < kLongestGeneration)
      outcome = playSample(setup, hand, operationsPerWork);
    played.add(outcome.usage, 1);
    playedWork += outcome.work;
    if (outcome.cycles > busiest.cycles)
      busiest = std::move(outcome);
  }
  Usage total;
  total.add(played, dealt.work / playedWork);

  double gap = request.launch.isDependent ? kDependentLaunchMicroseconds
                                          : kLaunchMicroseconds;
  Prediction prediction{.operations = operationsPerWork * work};
  LaunchProfile &profile = prediction.profile = {
      .kernel = std::string(code.decoded.getEntry().name),
      .blocks = blocks,
      .residentBlocks = occupancy.blocks,
      .occupancy =
          static_cast<double>(together) * request.countWarps() / gpu.core.warps,
      .waves = static_cast<double>(blocks) / wave,
      .registers = code.resources.registers,
      .spilledBytes = code.resources.spillStores,
      .serializesWgmma = code.resources.serializesWgmma,
      .waits = listWaits(busiest.usage),
      .stalls = listStalls(code, busiest.usage),
      .timeline = drawTimeline(code, gpu, gap, busiest.first),
      .tracedBlock = busiest.firstBlock,
      .sourceLines = listSourceLines(code, busiest.usage)};
  findOrigins(profile, code.decoded.source->lines);
  summarize(profile, gpu, gap, busiest, total);
  for (size_t i = 0; i < workspace.streams.size(); ++i)
    prediction.uses.push_back(
        {workspace.streams[i], i < rates.size() ? rates[i].coldBytes : 0});
  return prediction;
}

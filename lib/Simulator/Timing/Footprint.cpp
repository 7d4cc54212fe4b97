//===- Footprint.cpp - Which accesses L2 serves, and which go to DRAM -----===//

#include "Footprint.h"

#include <unordered_map>

using namespace accy::sim;
using namespace accy::sim::timing;

/// The instructions that may be spent on probes.
constexpr uint64_t kBudget = 1'000'000;
constexpr size_t kFewestTouches = 24;
/// Touches so close to a miss find the granule still on its way.
constexpr uint64_t kFillSteps = 8;

namespace {

struct Tally {
  double fresh = 0;
  double freshMisses = 0;
  double waits = 0;
  double repeats = 0;
  double repeatMisses = 0;
  /// Misses of what had been in the cache.
  double evictions = 0;
};

class Cache {
public:
  /// `weights` has the bytes that one touch of each stream stands for.
  Cache(double capacity, std::vector<double> weights)
      : capacity(capacity), weights(std::move(weights)) {}

  void runWave(std::span<const Probe *const> probes);

  std::vector<Tally> tallies;

private:
  struct Entry {
    double usedAt;
    uint64_t filledAt;
  };

  void touch(const Touch &touch);

  double capacity;
  std::vector<double> weights;
  std::unordered_map<uint64_t, Entry> entries;
  /// Counts the bytes that have pushed older entries toward eviction.
  double clock = 0;
  uint64_t step = 0;
};

} // namespace

void Cache::touch(const Touch &touch) {
  if (touch.stream >= tallies.size())
    tallies.resize(touch.stream + 1);
  Tally &tally = tallies[touch.stream];
  auto [place, isNew] = entries.try_emplace(touch.granule);
  Entry &entry = place->second;
  // A hit pushes only the entries that were younger than it.
  double age = isNew ? 1 : std::min((clock - entry.usedAt) / capacity, 1.0);
  clock += age * (touch.stream < weights.size() ? weights[touch.stream]
                                                : kGranuleBytes);
  entry.usedAt = clock;
  bool misses = age == 1;
  if (misses)
    entry.filledAt = step;
  tally.evictions += misses && !isNew;
  (touch.isFresh ? tally.fresh : tally.repeats) += 1;
  (touch.isFresh ? tally.freshMisses : tally.repeatMisses) += misses;
  tally.waits += touch.isFresh && step - entry.filledAt <= kFillSteps;
}

void Cache::runWave(std::span<const Probe *const> probes) {
  std::vector<const std::vector<Touch> *> running;
  for (const Probe *probe : probes)
    for (const std::vector<Touch> &touches : probe->touches)
      running.push_back(&touches);
  for (size_t i = 0; !running.empty(); ++i, ++step) {
    std::erase_if(running, [&](const auto *each) { return each->size() <= i; });
    for (const std::vector<Touch> *touches : running)
      touch((*touches)[i]);
  }
  step += kFillSteps;
}

/// Compares the full trace of block 0 with its probe.
static std::vector<double> findWeights(size_t streams, const BlockTrace &trace,
                                       const Probe &probe) {
  std::vector<double> bytes(streams);
  std::vector<double> touches(streams);
  double whole = static_cast<double>(trace.operations) /
                 std::max<uint64_t>(trace.recorded, 1);
  for (const WarpTrace &warp : trace.warps)
    for (const Event &event : warp.events)
      if (event.fresh != 0)
        bytes[event.stream] += whole * event.fresh * kGranuleBytes;
  for (const std::vector<Touch> &warp : probe.touches)
    for (const Touch &touch : warp)
      touches[touch.stream] += touch.isFresh;
  for (size_t i = 0; i < streams; ++i)
    bytes[i] =
        std::max<double>(bytes[i] / std::max(touches[i], 1.0), kGranuleBytes);
  return bytes;
}

/// Runs whole waves while the budget lasts, and blocks share anything. Returns
/// the work that has run.
static double runWaves(Cache &cache, Prober &prober,
                       const FootprintRequest &request) {
  double work = 0;
  uint64_t spent = 0;
  for (uint64_t first = 0; first < request.blocks; first += request.wave) {
    std::vector<const Probe *> probes;
    uint64_t before = spent;
    for (uint64_t block = first;
         block < std::min(first + request.wave, request.blocks); ++block) {
      const Probe &probe = prober.probe(block);
      probes.push_back(&probe);
      work += probe.work;
      spent += probe.cost;
      if (spent > 4 * kBudget && !request.isExhaustive)
        break;
    }
    cache.runWave(probes);
    bool isShared = std::ranges::any_of(cache.tallies, [](const Tally &tally) {
      return tally.freshMisses < tally.fresh;
    });
    if (!request.isExhaustive && (!isShared || 2 * spent - before > kBudget))
      break;
  }
  return work;
}

/// For blocks that are too long to probe whole: the start of each in the first
/// wave shows what they share. Then block 0 alone, with its part of the cache,
/// shows what a block finds again. Returns the work that the tallies stand for.
static double runStarts(Cache &cache, Prober &prober, double part,
                        std::vector<double> weights,
                        const FootprintRequest &request) {
  const Probe *whole = &prober.probe(0);
  size_t longest = 0;
  for (const std::vector<Touch> &touches : whole->touches)
    longest = std::max(longest, touches.size());
  std::deque<Probe> starts;
  std::vector<const Probe *> probes;
  for (uint64_t spent = 0;
       starts.size() < std::min(request.wave, request.blocks) &&
       spent < 4 * kBudget;
       spent += starts.back().cost)
    probes.push_back(&starts.emplace_back(prober.probeStart(
        starts.size(), std::max<size_t>(longest * part, kFewestTouches))));
  cache.runWave(probes);

  cache.tallies.resize(weights.size());
  auto getRate = [](double count, double all) { return all ? count / all : 1; };
  for (size_t i = 0; i < weights.size(); ++i)
    weights[i] *= std::min(request.wave, request.blocks) *
                  getRate(cache.tallies[i].freshMisses, cache.tallies[i].fresh);
  Cache own(request.capacityBytes, weights);
  own.runWave({&whole, 1});
  own.tallies.resize(weights.size());
  for (size_t i = 0; i < weights.size(); ++i) {
    Tally &tally = cache.tallies[i];
    double missing = getRate(tally.freshMisses, tally.fresh);
    double waiting = getRate(tally.waits, tally.fresh);
    tally = own.tallies[i];
    tally.waits = tally.fresh * waiting;
    tally.freshMisses *= missing;
    tally.repeatMisses *= missing;
    tally.evictions *= missing;
  }
  return whole->work;
}

std::vector<MissRates> timing::findMissRates(Workspace &workspace,
                                             Prober &prober,
                                             const FootprintRequest &request) {
  const Probe &first = prober.probe(0);
  std::vector<double> weights =
      findWeights(workspace.streams.size(), request.first, first);
  Cache cache(request.capacityBytes, weights);
  double part = static_cast<double>(kBudget) / first.cost /
                std::min(request.wave, request.blocks);
  double work = part >= 1 || request.isExhaustive
                    ? runWaves(cache, prober, request)
                    : runStarts(cache, prober, part, weights, request);

  std::vector<MissRates> rates(workspace.streams.size());
  cache.tallies.resize(rates.size());
  weights.resize(rates.size(), kGranuleBytes);
  for (size_t i = 0; i < rates.size(); ++i) {
    const Tally &tally = cache.tallies[i];
    const Stream &stream = workspace.streams[i];
    bool isCached =
        !stream.isStore && std::ranges::count(request.cached, stream.buffer);
    if (isCached)
      rates[i] = {.fresh = 0, .waiting = 0};
    if (tally.fresh == 0)
      continue;
    double misses = tally.freshMisses + tally.repeatMisses;
    double bytes = misses * weights[i] * request.work / work;
    // Later waves miss less than the first, if the buffer stays in the cache.
    constexpr double kFewEvictions = 0.1;
    double size = stream.buffer->bytes;
    bool stays = size <= request.capacityBytes &&
                 tally.evictions <= kFewEvictions * misses;
    double scale = stays && bytes > size ? size / bytes : 1;
    double coldBytes = scale * bytes;
    if (isCached)
      scale = 0;
    rates[i] = {scale * tally.freshMisses / tally.fresh,
                scale * tally.repeatMisses / std::max(tally.repeats, 1.0),
                scale * tally.waits / tally.fresh, scale * bytes, coldBytes};
  }
  return rates;
}

//===- Dealing.cpp - Deals a grid's blocks to the multiprocessors ---------===//

#include "Dealing.h"

#include <numbers>
#include <numeric>
#include <queue>

using namespace accy::sim;
using namespace accy::sim::timing;

/// The instructions that may be spent on weighing blocks.
constexpr uint64_t kBudget = 2'000'000;
/// A grid counts as even once so many blocks have the same work, or once a
/// part of the budget has found no other.
constexpr size_t kEvenBlocks = 64;
constexpr uint64_t kEvenBudget = kBudget / 8;
constexpr size_t kFewestBlocks = 4;
/// Beyond so many waves, the order of blocks no longer matters.
constexpr uint64_t kMostWaves = 64;

/// A step that visits every block, and spreads any first few evenly: both over
/// the grid and, being coprime, over each period that divides it.
static uint64_t findStride(uint64_t blocks) {
  auto stride = static_cast<uint64_t>(blocks / std::numbers::phi);
  while (std::gcd(stride, blocks) != 1)
    ++stride;
  return stride;
}

bool timing::isEven(std::span<const Turn> turns) {
  return std::ranges::all_of(
      turns, [&](const Turn &turn) { return turn.work == turns[0].work; });
}

std::vector<Turn> timing::weigh(Prober &prober, uint64_t blocks,
                                bool readsIndices, bool isExhaustive) {
  std::vector<Turn> sample;
  uint64_t stride = findStride(blocks);
  uint64_t spent = 0;
  bool hasDiffered = readsIndices;
  for (uint64_t block = 0; sample.size() < blocks;
       block = (block + stride) % blocks) {
    const Probe &probe = prober.probe(block);
    sample.push_back({block, probe.work});
    spent += probe.cost;
    hasDiffered |= probe.work != sample[0].work;
    bool isEnough = hasDiffered
                        ? spent > kBudget
                        : sample.size() >= kEvenBlocks || spent > kEvenBudget;
    if (isEnough && sample.size() >= kFewestBlocks && !isExhaustive)
      break;
  }
  return sample;
}

void timing::markTails(std::span<Turn> grid, unsigned multiprocessors) {
  std::vector<double> works(grid.size());
  std::ranges::transform(grid, works.begin(), &Turn::work);
  std::ranges::sort(works);
  double median = works[(works.size() - 1) / 2];
  for (Turn &turn : grid) {
    if (turn.work <= median)
      continue;
    turn.tail = 1 - median / turn.work;
    // Those that come at least half as far.
    turn.tailPeers = std::min<double>(
        multiprocessors, works.end() - std::ranges::lower_bound(
                                           works, (median + turn.work) / 2));
  }
}

/// Alike blocks end in no fixed order, so a multiprocessor does not always get
/// the same one of each round, with the same alignment or the same edge.
static uint64_t rotate(uint64_t block, uint64_t blocks,
                       unsigned multiprocessors) {
  uint64_t round = block / multiprocessors;
  uint64_t first = round * multiprocessors;
  return first + (block - first + round) %
                     std::min<uint64_t>(multiprocessors, blocks - first);
}

/// The hand of the first multiprocessor, where all get their equal part.
static Deal dealEvenly(std::span<const Turn> sample, uint64_t blocks,
                       unsigned multiprocessors, unsigned resident) {
  bool isAlike = isEven(sample);
  double mean = sumWork(sample) / sample.size();
  uint64_t count = alignTo(blocks, multiprocessors) / multiprocessors;
  uint64_t most = kMostWaves * resident;
  uint64_t skipped = count > most ? (count - most) / resident * resident : 0;
  Hand hand{.work = mean * count};
  for (uint64_t i = 0; i < count - skipped; ++i) {
    uint64_t block = (i < most - resident ? i : i + skipped) * multiprocessors;
    Turn turn = isAlike ? Turn{rotate(block, blocks, multiprocessors), mean}
                        : sample[i % sample.size()];
    turn.peers = std::min<uint64_t>(multiprocessors, blocks - block);
    hand.turns.push_back(turn);
  }
  return {{std::move(hand)}, mean * blocks};
}

/// A block that was not weighed is played by one that was.
static std::vector<Turn> fillGrid(std::span<const Turn> sample,
                                  uint64_t blocks) {
  std::vector<Turn> grid(blocks);
  for (const Turn &turn : sample)
    grid[turn.block] = turn;
  // The nearest that was weighed suits a grid whose work changes slowly, and
  // is as good as any other for the rest.
  Turn last = sample[0];
  for (Turn &turn : grid)
    last = turn = turn.work == 0 ? last : turn;
  return grid;
}

static Deal dealInOrder(std::span<const Turn> grid, unsigned multiprocessors,
                        unsigned resident) {
  using Slot = std::pair<double, unsigned>;
  std::priority_queue<Slot, std::vector<Slot>, std::greater<>> slots;
  for (unsigned slot = 0; slot < multiprocessors * resident; ++slot)
    slots.emplace(0, slot);
  Deal dealt{std::vector<Hand>(std::min<size_t>(multiprocessors, grid.size()))};
  for (const Turn &turn : grid) {
    auto [time, slot] = slots.top();
    slots.pop();
    slots.emplace(time + turn.work, slot);
    Hand &hand = dealt.hands[slot % multiprocessors];
    hand.turns.push_back(turn);
    hand.work += turn.work;
    hand.end = std::max(hand.end, time + turn.work);
    dealt.work += turn.work;
  }
  // While a hand is at some point of its work, so are all that have as much.
  for (Hand &hand : dealt.hands) {
    double done = 0;
    for (Turn &turn : hand.turns) {
      turn.peers = 0;
      for (const Hand &other : dealt.hands)
        turn.peers += std::clamp(
            (other.work - done) / (turn.work * (1 - turn.tail)), 0.0, 1.0);
      done += turn.work;
    }
  }
  return dealt;
}

Deal timing::deal(std::span<const Turn> sample, uint64_t blocks,
                  unsigned multiprocessors, unsigned resident,
                  bool isExhaustive) {
  bool isVast = blocks > kMostWaves * multiprocessors * resident;
  bool isAlike = isEven(sample);
  if (!isExhaustive && (isVast || isAlike))
    return dealEvenly(sample, blocks, multiprocessors, resident);
  std::vector<Turn> grid = fillGrid(sample, blocks);
  for (uint64_t block = 0; isAlike && block < blocks; ++block)
    grid[block].block = rotate(block, blocks, multiprocessors);
  Deal dealt = dealInOrder(grid, multiprocessors, resident);
  if (isExhaustive)
    return dealt;
  std::vector<Hand> &hands = dealt.hands;
  auto chosen = hands.begin();
  for (auto measure : {&Hand::work, &Hand::end, &Hand::work, &Hand::end})
    if (chosen != hands.end()) {
      std::iter_swap(
          chosen, std::ranges::max_element(chosen, hands.end(), {}, measure));
      ++chosen;
    }
  hands.erase(chosen, hands.end());
  return dealt;
}

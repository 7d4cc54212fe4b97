//===- Dealing.h - Deals a grid's blocks to the multiprocessors -----------===//

#ifndef ACCY_SIMULATOR_TIMING_DEALING_H
#define ACCY_SIMULATOR_TIMING_DEALING_H

#include "Prober.h"

namespace accy::sim::timing {

/// A block's turn on a multiprocessor.
struct Turn {
  uint64_t block = 0;
  double work = 0;
  /// How many multiprocessors are at work meanwhile, and share the memory.
  double peers = 1;
  /// The part of its work that it does beyond what most blocks do, as the last
  /// to count itself does, and how many multiprocessors are at work then.
  double tail = 0;
  double tailPeers = 1;
};

inline double sumWork(std::span<const Turn> turns) {
  double work = 0;
  for (const Turn &turn : turns)
    work += turn.work;
  return work;
}

/// What one multiprocessor gets.
struct Hand {
  /// In order. Of a vast grid, those in the middle are left out.
  std::vector<Turn> turns;
  /// Also of those that are left out.
  double work = 0;
  /// When its last block would end, if blocks did not slow each other.
  double end = 0;
};

struct Deal {
  std::vector<Hand> hands;
  /// Of the whole grid.
  double work = 0;
};

/// The work of a sample of blocks, or of all.
std::vector<Turn> weigh(Prober &prober, uint64_t blocks, bool readsIndices,
                        bool isExhaustive);

bool isEven(std::span<const Turn> turns);

/// Gives their tails to the blocks that do more than the median of `grid`.
void markTails(std::span<Turn> grid, unsigned multiprocessors);

/// Each block goes to the multiprocessor that first has room. Unless
/// `isExhaustive`, only the hands that are likeliest to end last are given, the
/// largest first.
Deal deal(std::span<const Turn> sample, uint64_t blocks,
          unsigned multiprocessors, unsigned resident, bool isExhaustive);

} // namespace accy::sim::timing

#endif // ACCY_SIMULATOR_TIMING_DEALING_H

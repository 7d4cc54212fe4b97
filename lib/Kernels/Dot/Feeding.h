//===- Feeding.h - How a dot's operands reach the tensor cores ------------===//

#ifndef ACCY_LIB_KERNELS_DOT_FEEDING_H
#define ACCY_LIB_KERNELS_DOT_FEEDING_H

#include "Dot.h"
#include "DotTypes.h"

#include "Accy/Dialect/Tile/TileOps.h"

namespace accy {

/// What the cost model, the rules and the generator must agree on.
struct Feeding {
  /// Needs the schedule's tiles, threads and warpgroups.
  Feeding(const DotShape &shape, const DotTypes &types,
          const Schedule &schedule);
  /// Takes another depth of a trip.
  void setDepth(int64_t depth);

  struct Operand {
    /// Those that one trip reads of each line in memory.
    int64_t countLineBytes(int64_t depth) const {
      return (isCopied && !isAlongK ? extent : depth) * bits * shared / 8;
    }

    bool isLeft;
    /// Its rows or columns in a block's tile.
    int64_t extent;
    /// Whether a copy takes it, or else it passes through registers.
    bool isCopied = false;
    /// Those of an element in the ring, which differ if it is converted later.
    int64_t bits;
    /// The neighbours along K that a thread can load at once, up to a word of
    /// them. 0 if it is loaded across K.
    int64_t neighbours = 0;
    /// The rows or columns that are in the unit that a thread loads.
    int64_t lines = 1;
    /// The lines of the operand that are packed in one of memory.
    int64_t shared = 1;
    /// Whether it is packed, and whether its lines in the ring run along K.
    bool isPacked = false, isAlongK = false;
  };
  /// The left one, the right one, and then the twin's.
  llvm::SmallVector<Operand, 3> operands;
  int64_t stageBytes = 0;
  /// Whether each line of a packed operand is whole vectors in the ring.
  bool hasWholeRows = true;
  /// The neighbours along K that each thread takes, or 0 for those of the
  /// instruction. The order within a sum is free, so a thread may as well take
  /// all that are packed in the word that it loads.
  int64_t neighbours = 0;
  /// Likewise the neighbouring rows and columns that each thread takes, which
  /// are in another order in its sums too.
  tile::Point spread{1, 1};

private:
  int64_t wideBits, deepWarps;
  bool mayReorder;
};

} // namespace accy

#endif // ACCY_LIB_KERNELS_DOT_FEEDING_H

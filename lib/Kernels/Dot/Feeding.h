//===- Feeding.h - How a dot's operands reach the tensor cores ------------===//

#ifndef ACCY_LIB_KERNELS_DOT_FEEDING_H
#define ACCY_LIB_KERNELS_DOT_FEEDING_H

#include "Dot.h"
#include "DotTypes.h"

namespace accy {

/// What the cost model, the rules and the generator must agree on.
struct Feeding {
  /// Needs the schedule's tiles, threads and warpgroups.
  Feeding(const DotShape &shape, const DotTypes &types,
          const Schedule &schedule);
  /// Takes another depth of a trip.
  void setDepth(int64_t depth);

  struct Operand {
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

private:
  int64_t wideBits, deepWarps;
  bool mayReorder;
};

} // namespace accy

#endif // ACCY_LIB_KERNELS_DOT_FEEDING_H

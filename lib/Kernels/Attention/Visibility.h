//===- Visibility.h - The range that a block has to stream ----------------===//

#ifndef ACCY_LIB_KERNELS_ATTENTION_VISIBILITY_H
#define ACCY_LIB_KERNELS_ATTENTION_VISIBILITY_H

#include "Attention.h"
#include "Masks.h"

namespace accy {

/// Causal masks, windows and lengths are all limits on the streamed position,
/// as a function of the held one and of data.
class Visibility {
public:
  Visibility(const AttentionShape &shape, bool fastMath, IndexSpace &space,
             const Index &batch);

  /// Outside [begin, end), a tile of held positions sees nothing. Inside
  /// [wholeBegin, wholeEnd), all of it meets all the limits.
  struct Range {
    Index begin, end, wholeBegin, wholeEnd;
  };
  /// `space` must be the kernel's.
  Range emit(Kernel &kernel, const Index &first, int64_t count) const;
  /// The length of that range, with no limit that data sets.
  int64_t estimate(int64_t first, int64_t count) const;

  bool hasLimits() const { return !decided.empty(); }
  bool readsData() const;

  /// The conditions behind the limits, and their values within them.
  llvm::SmallVector<std::pair<mlir::Value, bool>> decided;

private:
  struct Limits {
    /// The least and the greatest visible position.
    llvm::SmallVector<Sum, 2> firsts, lasts;
  };
  bool addLimits(const Condition &condition, const Index &variable,
                 Limits &limits) const;
  std::pair<Index, Index> emitBounds(Kernel &kernel, const Sum &sum,
                                     const Index &variable, int64_t extent,
                                     const Index &first, int64_t count,
                                     Index &isWild) const;

  const AttentionShape &shape;
  IndexSpace &space;
  Index row, key, held;
  Limits limits;
  /// A row sees some key if none of these is negative. Where one may not, a
  /// finite fill gives every key a weight.
  llvm::SmallVector<Sum> slacks;
  /// Those that are yet to have the number of keys of a call added.
  llvm::SmallVector<Sum> slacksToEnd;
};

} // namespace accy

#endif // ACCY_LIB_KERNELS_ATTENTION_VISIBILITY_H

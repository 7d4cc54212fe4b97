//===- Masks.h - The conditions under which a key is hidden ---------------===//

#ifndef ACCY_LIB_KERNELS_ATTENTION_MASKS_H
#define ACCY_LIB_KERNELS_ATTENTION_MASKS_H

#include "Spans.h"

namespace accy {

/// An integer as an index, plus multiples of elements that are read at run
/// time.
struct Sum {
  struct Term {
    Element element;
    /// 0 if it is read only to see that nothing overflows.
    int64_t factor;
  };
  Index affine;
  llvm::SmallVector<Term, 1> data;
  /// Whether the program does arithmetic on that data, which may overflow.
  bool mayWrap = false;

  Sum operator+(const Sum &other) const;
  Sum operator*(int64_t factor) const;
  Sum operator-(const Sum &other) const { return *this + other * -1; }
  bool readsAlong(const IndexSpace &space, const Index &variable) const;
};

/// Indices and data within this bound cannot overflow in a Sum.
constexpr int64_t kSumBound = int64_t{1} << 26;

/// A tensor of i1, one of whose values makes the score very low.
struct Condition {
  Element element;
  bool whenVisible;
  /// The score under the other value.
  Span hidden;
  /// Whether a key that it hides has no weight, whatever the inputs.
  bool weighsNothing;
  /// The key is visible if and only if none of these is negative. Empty if the
  /// condition is not of that form.
  llvm::SmallVector<Sum, 2> excesses;
};

/// What the mask of an op says about the score at one position.
class Masks {
public:
  Masks(const AttentionView &view, bool fastMath, IndexSpace &space,
        const Index &position);

  /// The span of the score if all these conditions leave it visible.
  Span getVisibleScore(llvm::ArrayRef<const Condition *> conditions) const;
  /// Whether a hidden score has no weight beside a visible one.
  static bool isFarBelow(Span hidden, Span visible);

  llvm::SmallVector<Condition, 2> conditions;

private:
  const AttentionView &view;
  bool fastMath;
};

/// Whether a row's maximum may be a finite fill, which is so large that a
/// logsumexp would round the sum away.
bool mayFillWholeRow(const AttentionView &view);

} // namespace accy

#endif // ACCY_LIB_KERNELS_ATTENTION_MASKS_H

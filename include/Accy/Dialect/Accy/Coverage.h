//===- Coverage.h - The part of a tensor that a call uses -----------------===//
//
// A symbolic program's tensors have the shapes that its bounds need, and a call
// uses a part of each. With b up to 16 and s up to 2048, a tensor of b x s x
// 128 has the coverage
//
//   b of 16, s of 2048, 128
//
// An element is covered if each coordinate is below its size. The runs need not
// be dimensions, so a reshape to 32768 x 128 has the same coverage. A buffer
// holds only the covered elements, densely and in order.
//
//===----------------------------------------------------------------------===//

#ifndef ACCY_DIALECT_ACCY_COVERAGE_H
#define ACCY_DIALECT_ACCY_COVERAGE_H

#include "Accy/Dialect/Accy/Size.h"

namespace accy {

class Coverage {
public:
  struct Run {
    int64_t extent;
    Size size;

    bool isWhole() const { return size == extent; }
    bool operator==(const Run &) const = default;
  };

  /// All of so many elements.
  Coverage(int64_t extent = 1) : Coverage(extent, extent) {}
  /// The first `size` of them.
  Coverage(int64_t extent, const Size &size) { append({extent, size}); }
  /// The first of `parts` changes most slowly.
  static Coverage join(llvm::ArrayRef<Coverage> parts);

  /// Outermost first. Whole runs are never neighbours, and the divisor of a
  /// size is moved to the whole run after it.
  llvm::ArrayRef<Run> getRuns() const { return runs; }
  int64_t getExtent() const;
  /// How many elements are covered.
  Size count() const;
  int64_t countTypical() const {
    return std::max<int64_t>(count().getTypical(), 1);
  }
  /// That of the smallest call that is not empty.
  int64_t countLeast() const {
    return std::max({count().getLeast(), count().getDivisor(), int64_t{1}});
  }
  bool isWhole() const {
    return runs.empty() || (runs.size() == 1 && runs[0].isWhole());
  }
  /// Whether the covered elements are the first ones.
  bool isPrefix() const;
  /// The extent of the last run if that is whole, and else 1.
  int64_t getAlignment() const {
    return !runs.empty() && runs.back().isWhole() ? runs.back().extent : 1;
  }
  /// How many of the first elements hold all that are covered.
  Size getEnd() const;

  /// That of `position / stride % extent`. Like the rest below, it may cover
  /// more than it has to.
  Coverage project(int64_t stride, int64_t extent) const;
  /// That of each dimension.
  llvm::SmallVector<Coverage, 2> split(llvm::ArrayRef<int64_t> shape) const;
  /// Both must have one extent.
  Coverage unite(const Coverage &other) const;

  Coverage substitute(llvm::function_ref<Size(const Symbol &)> replace) const;

  bool operator==(const Coverage &) const = default;
  friend llvm::hash_code hash_value(const Coverage &coverage); // NOLINT

private:
  void append(Run run);

  llvm::SmallVector<Run, 2> runs;
};

using Coverages = llvm::SmallVector<Coverage, 2>;

} // namespace accy

#endif // ACCY_DIALECT_ACCY_COVERAGE_H

//===- BoundedBuilder.h - Builds on tensors that are at their bounds ------===//
//
// What lies outside a dimension's coverage is unspecified. Most ops cannot move
// it inside, and need nothing more than operands whose coverages agree.
//
//===----------------------------------------------------------------------===//

#ifndef ACCY_LIB_TRANSFORMS_SYMBOLIC_BOUNDEDBUILDER_H
#define ACCY_LIB_TRANSFORMS_SYMBOLIC_BOUNDEDBUILDER_H

#include "Accy/Dialect/Accy/Symbolic.h"
#include "Accy/Dialect/Accy/TensorBuilder.h"

#include <map>

namespace accy::symbolic {

/// The number of an argument, and of one of its dimensions.
using Origin = std::pair<unsigned, unsigned>;

struct Dimension {
  Coverage coverage;
  /// Whether all elements along it are equal, so that any coverage suits it.
  bool isUniform = false;
  /// Set if it has this coverage only since an argument does. A buffer is
  /// dense, so the argument could have any other of the same size.
  std::optional<Origin> origin = std::nullopt;

  Size getSize() const { return coverage.count(); }
  bool isStatic() const { return coverage.isWhole(); }
};
using Dimensions = llvm::SmallVector<Dimension, 1>;

struct Bounded {
  mlir::Value value;
  Dimensions dims;
};

/// A run for each factor of the size, as a reshape that joins them would give.
Coverage coverFactors(const Size &size);
/// The first elements of the same extent.
Coverage coverPrefix(const Size &size);
llvm::SmallVector<int64_t> getExtents(llvm::ArrayRef<Dimension> dims);
Coverages getCoverages(llvm::ArrayRef<Dimension> dims);

class BoundedBuilder : public mlir::ImplicitLocOpBuilder {
public:
  using ImplicitLocOpBuilder::ImplicitLocOpBuilder;

  TensorBuilder tensors() { return {*this, getLoc()}; }
  /// The vector of `start + i * step`.
  mlir::Value count(int64_t extent, const Size &start = 0, int64_t step = 1);
  /// Whether the coordinate along `dim` is from `begin` up to `end`.
  mlir::Value isBetween(llvm::ArrayRef<Dimension> dims, int64_t dim,
                        const Size &begin, const Size &end);
  mlir::Value isCovered(llvm::ArrayRef<Dimension> dims, int64_t dim);

  // Each of these changes one dimension.
  /// Cuts it or pads it to another extent, which it enters at `start`.
  void resize(Bounded &tensor, int64_t dim, const Coverage &to,
              int64_t start = 0);
  /// Element i becomes element `indices[i]`.
  void take(Bounded &tensor, int64_t dim, mlir::Value indices,
            const Coverage &to);
  /// Element i becomes element `start + i * step`, where there is one.
  void shift(Bounded &tensor, int64_t dim, const Size &start,
             const Coverage &to, int64_t step = 1);
  /// The same elements, under another coverage.
  void rearrange(Bounded &tensor, int64_t dim, const Coverage &to);
  void makePrefix(Bounded &tensor, int64_t dim);
  /// Puts a scalar outside its coverage.
  void fillOutside(Bounded &tensor, int64_t dim, mlir::Value scalar);

  /// The same for a dimension whose size only has to be that of `to`.
  mlir::LogicalResult conform(Bounded &tensor, int64_t dim, const Coverage &to);
  using Side = std::pair<Bounded *, int64_t>;
  /// Gives all the dimensions one coverage.
  mlir::FailureOr<Dimension> agree(llvm::ArrayRef<Side> sides);
  /// The same for each dimension of tensors of one rank.
  mlir::FailureOr<Dimensions> agreeAll(llvm::MutableArrayRef<Bounded> tensors);

  /// Leaves a call to show that `size` is not negative, unless that is known.
  void require(const Size &size, const llvm::Twine &message);

  Requirements requirements;
  /// The coverages of arguments that would have saved a `rearrange`.
  std::map<Origin, Coverage> wishes;
};

} // namespace accy::symbolic

#endif // ACCY_LIB_TRANSFORMS_SYMBOLIC_BOUNDEDBUILDER_H

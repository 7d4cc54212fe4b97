//===- Nest.h - A structured op of linalg, as plain data ------------------===//
//
// Linalg's headers take long to compile, so only LinalgOps.cpp includes them.
//
//===----------------------------------------------------------------------===//

#ifndef ACCY_LIB_CONVERSION_LINALGTOACCY_NEST_H
#define ACCY_LIB_CONVERSION_LINALGTOACCY_NEST_H

#include "Raiser.h"

namespace accy::raising {

/// What the loops of a product do, by upstream's inference.
struct Roles {
  /// In both operands and the result: a dot's batch, or a convolution's groups.
  Dims shared;
  /// In one operand and the result, but for the places of a window.
  Dims left, right;
  /// In both operands, but for the taps of a window.
  Dims contracted;
};

/// The maps are those of the two operands and the result.
std::optional<Roles> inferContraction(llvm::ArrayRef<mlir::AffineMap> maps);

struct Nest {
  mlir::Operation *op;
  mlir::Block *body;
  /// Of each loop.
  Sizes extents;
  llvm::SmallVector<bool> isParallel;
  RaisedValues inputs;
  Values outputs;
  llvm::SmallVector<mlir::AffineMap> inputMaps, outputMaps;
  /// The result of each `linalg.index`, and its loop.
  llvm::SmallVector<std::pair<mlir::Value, int64_t>> indices;
  std::optional<Roles> convolution;

  /// The element of each output, for those ops whose body takes it.
  mlir::ValueRange getAccumulators() const {
    return body->getArguments().drop_front(inputs.size());
  }
  /// Binds the body's inputs and indices, for this index of each loop.
  mlir::LogicalResult bindInputs(Raiser &raiser,
                                 llvm::ArrayRef<Raised> point) const;
};

Results raiseNest(Raiser &raiser, const Nest &nest);

/// Rewrites the body, so that more of its outputs have one op as their update.
void normalizeUpdates(const Nest &nest);
/// Of an associative op.
mlir::TypedAttr getNeutral(mlir::Operation *update);

/// Nothing if a body is not known to give the same in any grouping of its
/// trips. The space is that of the nest.
std::optional<Results> raiseReduction(Raiser &raiser, const Nest &nest);

/// Sums `term` over all loops but the `kept`, if it is a product that a dot or
/// a convolution computes.
std::optional<Raised> raiseProduct(Raiser &raiser, const Nest &nest,
                                   mlir::Value term, const Dims &kept);

/// Combines `term` over all loops but the `kept`, if it is a tap of a window.
std::optional<Raised> raisePool(Raiser &raiser, const Nest &nest,
                                mlir::Value term, const Dims &kept,
                                mlir::Value init, Combiner combiner);

/// The loops that are not `kept`, and that have trips or that a term has.
Dims getReducedLoops(const Space &space, llvm::ArrayRef<Raised> terms,
                     const Dims &kept);

} // namespace accy::raising

#endif // ACCY_LIB_CONVERSION_LINALGTOACCY_NEST_H

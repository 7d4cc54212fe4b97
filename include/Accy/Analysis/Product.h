//===- Product.h - A dot_general as a batch of matrix products ------------===//

#ifndef ACCY_ANALYSIS_PRODUCT_H
#define ACCY_ANALYSIS_PRODUCT_H

#include "Accy/Analysis/Indexing.h"
#include "Accy/Dialect/Accy/Coverage.h"

namespace accy {

/// `batch` products of a `rows` x `depth` and a `depth` x `columns` matrix.
/// If `swapped`, the op's rhs is the left matrix, and the result is transposed.
struct Product {
  explicit Product(DotGeneralOp op = {}, bool swapped = false);

  DotGeneralOp op;
  bool swapped;
  mlir::Value left, right;
  int64_t batch = 1, rows = 1, columns = 1, depth = 1;
  /// What a call needs of each of those. Of the depth, the rest takes no part.
  struct Covered {
    Coverage batch, rows, columns, depth;
  } covered;

  Element getLeft(IndexSpace &space, const Index &batch, const Index &row,
                  const Index &k) const;
  Element getRight(IndexSpace &space, const Index &batch, const Index &k,
                   const Index &column) const;
  Element getResult(IndexSpace &space, const Index &batch, const Index &row,
                    const Index &column) const;
  /// The batch, row and column of a position in the result.
  std::array<Index, 3> locate(IndexSpace &space, const Index &position) const;
  double countFlops() const;

  /// The dimensions of one operand. Contracted ones are in the same order on
  /// both sides.
  struct Side {
    llvm::SmallVector<int64_t> batch, free, contracted;
  } leftSide, rightSide;
};

} // namespace accy

#endif // ACCY_ANALYSIS_PRODUCT_H

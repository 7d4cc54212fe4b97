//===- OperandPath.h - From an operand back to what a copy can take -------===//
//
// An operand needs no registers on its way to shared memory if each element
// comes from one element of one input. On the path back to that may stand:
//
//   views                      which only change the address
//   padding with zeros         which a copy fills in. It goes with views alone
//   gathers, dynamic slices    whose starts are the same along a row, or along
//                              a column: each line then has one address
//   a widening of bytes        with scales and zero points for each row, column
//                              or tensor. It is done on the fragments.
//
// A dot may also take f32 weights that it narrows, and quantized ones of any
// other form (see Packing.h).
//
//===----------------------------------------------------------------------===//

#ifndef ACCY_LIB_KERNELS_OPERANDPATH_H
#define ACCY_LIB_KERNELS_OPERANDPATH_H

#include "DataPositions.h"

#include "Accy/Arch/Arch.h"

namespace accy {

class OperandPath {
public:
  using Locator = llvm::function_ref<Element(const Index &, const Index &)>;
  /// For a matrix of `shape` that is multiplied in `type`, with K along
  /// `contracted`, and whose fragments each of `readers` loads. Nothing if it
  /// is best computed element by element.
  static std::optional<OperandPath> find(IndexSpace &space, tile::Point shape,
                                         int contracted, Locator locate,
                                         mlir::Type type, const Arch &arch,
                                         RowSplit readers,
                                         bool unpacks = false);

  /// An element is padding unless this coordinate is below the extent.
  struct Guard {
    Index coordinate;
    int64_t extent;
  };
  using Guards = llvm::SmallVector<Guard>;

  /// The position in `source` of a place in the matrix of its elements.
  Index follow(IndexSpace &space, Locator locate, const Index &row,
               const Index &column, IndexReader read,
               Guards *guards = nullptr) const;

  /// Whether the operand is 0 where the source is, as where a copy fills in.
  bool keepsZero() const {
    return !isQuantized &&
           llvm::none_of(steps, llvm::IsaPred<AddOp, SubOp, MulOp>);
  }

  mlir::Value source;
  /// Whether the operand is computed from the source's elements.
  bool widens = false;
  /// The rows and the columns of the operand that share one of those.
  tile::Point packing{1, 1};
  /// The dimension along which a copy runs.
  int minor = 1;
  /// The dimension along which the starts of windows change, if they do.
  std::optional<int> lookedUp;
  /// The bytes of each copy. Only a plain view, or packed elements, may have 0.
  int64_t copyBytes = 0;

private:
  bool unpack(IndexSpace &space, tile::Point shape, Locator locate);
  bool trace(IndexSpace &space, Element element, const Index &row,
             const Index &column, IndexReader read);

  llvm::SmallVector<mlir::Operation *> steps;
  /// In place of those, the position of the word at two variables.
  bool isQuantized = false;
  Index word;
  std::array<Index, 2> wordPlace;
};

} // namespace accy

#endif // ACCY_LIB_KERNELS_OPERANDPATH_H

//===- WorkShape.h - What a work's body asks of its kernel ----------------===//

#ifndef ACCY_ANALYSIS_WORKSHAPE_H
#define ACCY_ANALYSIS_WORKSHAPE_H

#include "Accy/Analysis/Patterns.h"
#include "Accy/Analysis/Reductions.h"
#include "Accy/Analysis/Transposes.h"

#include <variant>

namespace accy {

/// The most pointers that fit a kernel's parameters.
constexpr size_t kMostKernelArguments = 500;
/// The most results of reductions that share threads, and in a whole kernel.
constexpr size_t kMostReductions = 8, kMostReductionsOfWork = 32;
/// The most positions at which a work computes one value for each element.
constexpr size_t kMostReadsOfValue = 64;

/// All outputs have `size` elements.
struct ElementwiseShape {
  int64_t size;
};

/// An output, or an operand of the concatenate that an output is.
struct Leaf {
  mlir::Value tensor;
  unsigned output;
  ConcatenateOp concatenate = {};
  int64_t start = 0;

  Index getOutputPosition(IndexSpace &space, const Index &position) const;
};

struct ReductionShape {
  /// Leaves of `size` elements whose reductions share their threads.
  struct Section {
    llvm::SmallVector<Leaf> leaves;
    int64_t size, length, chunkSize, chunks;
    Grain grain;
    /// The narrowest element that it reads.
    int64_t elementBytes;
    /// How far apart the results of neighbouring columns are.
    int64_t stride = 1;
  };
  llvm::SmallVector<Section, 1> sections;
  /// The reduce of a work that combines it into its destination.
  ReduceOp accumulated = {};
};

/// Each reduction of a level needs only those of earlier levels.
using ReductionLevels = llvm::SmallVector<llvm::SmallVector<ReduceOp>>;

/// Each output has an element for each line, or for each place on each line.
struct RowShape {
  /// That of the outputs. A reduction may have the same lines in another.
  LineLayout layout;
  ReductionLevels levels;
  Grain grain;
};

struct ScanShape {
  Lines lines;
  bool reverse;
  Grain grain;
};

/// An op that updates the work's destinations in place.
struct UpdateShape {
  mlir::Operation *op;
  /// The tensors whose elements the threads take.
  mlir::ValueRange updates;
};

struct FfnShape {
  Ffn ffn;
  /// The reductions over the rows of the input: a norm.
  ReductionLevels levels;
};

using WorkShape =
    std::variant<ElementwiseShape, TransposeShape, ReductionShape, RowShape,
                 ScanShape, UpdateShape, Product, FfnShape, Attention>;

/// Fails, with a diagnostic, if the work's kind has no kernel for its body. In
/// particular no block of a launch may need what another block computes.
mlir::FailureOr<WorkShape> analyzeWork(WorkOp work);

/// The narrowest element among the tensors of at least `size` elements that a
/// work reads or writes, or the widest element if there is none.
int64_t getNarrowestElementBytes(WorkOp work, int64_t size);

} // namespace accy

#endif // ACCY_ANALYSIS_WORKSHAPE_H

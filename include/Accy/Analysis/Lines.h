//===- Lines.h - Reductions and scans as lines of elements ----------------===//

#ifndef ACCY_ANALYSIS_LINES_H
#define ACCY_ANALYSIS_LINES_H

#include "Accy/Analysis/Indexing.h"
#include "Accy/Dialect/Accy/Coverage.h"

namespace accy {

/// The ways in which the elements of lines are neighbours in memory. Both hold
/// if some tensors are transposed and others are not.
struct Grain {
  bool along = false, across = false;

  bool operator==(const Grain &) const = default;
  Grain operator|(Grain other) const {
    return {along || other.along, across || other.across};
  }
};

/// How the positions of a tensor divide into `count` lines of `length`. Tensors
/// of different shapes have equal layouts if they divide alike.
struct LineLayout {
  LineLayout() = default;
  LineLayout(llvm::ArrayRef<int64_t> shape, llvm::ArrayRef<int64_t> along);
  /// Lines that are runs of positions.
  static LineLayout getRows(int64_t count, int64_t length) {
    return {{count, length}, {1}};
  }

  int64_t count = 1, length = 1;
  /// The joined dimensions, last first. They go across lines and along them in
  /// turn, and only the first, which goes across, may be 1.
  llvm::SmallVector<int64_t, 4> runs{1};

  bool operator==(const LineLayout &) const = default;
  bool areRows() const { return *this == getRows(count, length); }
  int64_t countElements() const { return count * length; }
  /// How many neighbouring positions belong to different lines.
  int64_t getInner() const { return runs[0]; }
  /// The extents of the last dimensions along the lines, and across them.
  int64_t getRunAlong() const { return length > 1 ? runs[1] : 1; }
  int64_t getRunAcross() const {
    return getInner() > 1 || count == 1 ? getInner() : runs[2];
  }

  Index getPosition(IndexSpace &space, const Index &line,
                    const Index &place) const;
  Index getLine(IndexSpace &space, const Index &position) const;
  Index getPlace(IndexSpace &space, const Index &position) const;

  /// The layout of the same lines in which the variable `position` is on
  /// `line`: this one, or one that moves the lines' dimensions elsewhere.
  std::optional<LineLayout> match(IndexSpace &space, const Index &position,
                                  const Index &line) const;

  /// The lines, and the places on them, that a tensor's coverage has.
  std::pair<Coverage, Coverage> split(const Coverage &coverage) const;

  /// That of a tensor in memory.
  Grain getGrain() const { return {getInner() == 1, getInner() > 1}; }
  /// That of the inputs which a tensor of a work's body reads, taking lines
  /// that are `step` apart for neighbours.
  Grain findInputGrain(mlir::Value tensor, int64_t step = 1) const;
};

/// A reduce, a scan or one of their chunked forms, as lines of elements. A
/// line is cut into `chunks` of `chunkSize`.
struct Lines : LineLayout {
  explicit Lines(mlir::Operation *op);

  mlir::Operation *op;
  mlir::ValueRange inputs;
  llvm::SmallVector<int64_t> along, across;
  int64_t chunkSize, chunks;
  /// The places that take part. Chunks count only these.
  Coverage within;

  /// That for each of `along`.
  Coverages splitWithin() const;
  /// The chunks that have any such place, if they are this long.
  Coverage coverChunks(int64_t size) const;

  const LineLayout &getLayout() const { return *this; }
  mlir::Region &getCombiner() const { return op->getRegion(0); }
  /// That of all inputs, or the layout's if they do not say.
  Grain findGrain(int64_t step = 1) const;
};

/// The value that the combiner leaves its other operand alone with, as an
/// attribute of the element type. Null unless the combiner is one op that is
/// known to commute.
mlir::TypedAttr getIdentity(mlir::Region &combiner);

/// Whether hardware atomics give the combiner's result, as the math mode wants.
bool hasNativeAtomic(mlir::Region &combiner, bool fastMath);

} // namespace accy

#endif // ACCY_ANALYSIS_LINES_H

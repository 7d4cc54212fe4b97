//===- Sort.h - Stable sorts of lines -------------------------------------===//
//
// A block sorts a line that it can hold with a bitonic network. A longer line
// is sorted in chunks, and each further launch merges pairs of those.
//
//===----------------------------------------------------------------------===//

#ifndef ACCY_LIB_KERNELS_SORT_SORT_H
#define ACCY_LIB_KERNELS_SORT_SORT_H

#include "Accy/Dialect/Accy/Coverage.h"
#include "Accy/Kernels/Kind.h"

namespace accy {

/// An accy.sort, or an accy.sort_chunks.
struct SortShape final : WorkShape {
  explicit SortShape(mlir::Operation *op);

  mlir::Region &getComparator() const { return op->getRegion(0); }
  /// The most places that one chunk has.
  int64_t getSpan() const { return std::min(chunkSize, longest); }

  mlir::Operation *op;
  int64_t dimension, chunkSize;
  /// How many of a line's first elements take part, and the bound of that.
  Size length, chunks;
  int64_t longest;
  /// Those of the inputs, and of the results, which a limit makes shorter.
  LineLayout lines, kept;
  bool merges = false;
  /// The lines that a call needs.
  Coverage covered;

  bool checkSchedule(ScheduleChecker &check) const override;
  Candidates listCandidates(WorkOp work, Target target) const override;
  Steering getSteering(const Schedule &schedule) const override;
  void split(Splitter &splitter) const override;
  Size countUsefulParts(const Schedule &schedule) const override {
    return length.ceilDiv(schedule.lanes * schedule.unroll);
  }
  void describe(KernelDescription &description) const override;
  void emit(Kernel &kernel) const override;
};

void emitNetwork(Kernel &kernel, const SortShape &shape);
void emitMerge(Kernel &kernel, const SortShape &shape);
/// The shared memory through which a network's threads exchange.
int64_t countExchangedBytes(const SortShape &shape, const Schedule &schedule);

/// Whether it only says if the first input, an unsigned *key*, is less.
bool comparesKeys(mlir::Region &comparator);

/// Gives a sort keys where it can, and makes a top-k look at few candidates.
void prepareSort(SortOp sort, DecisionLog &log);

} // namespace accy

#endif // ACCY_LIB_KERNELS_SORT_SORT_H

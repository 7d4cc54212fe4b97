//===- Schedule.h - The choices that make a work's kernel -----------------===//

#ifndef ACCY_DIALECT_ACCY_SCHEDULE_H
#define ACCY_DIALECT_ACCY_SCHEDULE_H

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/Operation.h"
#include "llvm/Support/Error.h"

namespace accy {

/// Changes only if a field comes to mean another thing. Stored IR and tuning
/// files hold it.
constexpr int64_t kScheduleVersion = 2;

/// The choices that make a work's kernel. A kind leaves at 0 what it lacks.
struct Schedule {
  /// Reads the dictionary that stands for a schedule in the IR. The error names
  /// a field that does not exist, or that has no value of its type.
  static llvm::Expected<Schedule> parse(mlir::Attribute attribute);
  /// That of a verified work or kernel, if it has one.
  static std::optional<Schedule> find(mlir::Operation *op);

  int64_t threads = 0;
  /// Elements in one access, and accesses that a thread has in flight.
  int64_t vector = 0, unroll = 0;
  /// The threads that share one line of a reduction or a scan.
  int64_t lanes = 0;
  /// The parts that a line, K or the keys are cut into, for a block each.
  int64_t splits = 0;
  /// Whether the parts meet in their own launch, rather than in a second one.
  bool atomic = false;
  /// A block's tile, its depth for one trip, and the warps side by side in it.
  int64_t tileM = 0, tileN = 0, tileK = 0, warpsN = 0;
  int64_t stages = 0, chunkBytes = 0;
  /// Whether the left operand stays in registers for the whole loop.
  bool residentA = false;
  /// Whether each trip does two slices.
  bool pair = false;
  /// Whether the threads are warpgroups, fed by one more that only copies.
  bool warpgroups = false;
  /// Whether products run during attention's softmax, or a dot's epilogue.
  bool overlap = false;
  /// Whether a dot's tile is of the transposed product, so that warpgroups can
  /// widen its weights in their registers.
  bool swap = false;
  /// If the blocks take all the tiles in turn: how many there are on the
  /// target's typical GPU. The kernel is right with any number.
  int64_t persistent = 0;

  bool operator==(const Schedule &) const = default;
  /// The fields that are not 0, by their names in the IR.
  llvm::SmallVector<std::pair<llvm::StringRef, int64_t>> getFields() const;
  mlir::DictionaryAttr getAttribute(mlir::MLIRContext *context) const;
};

} // namespace accy

#endif // ACCY_DIALECT_ACCY_SCHEDULE_H

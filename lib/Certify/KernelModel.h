//===- KernelModel.h - What a kernel computes, as terms -------------------===//

#ifndef ACCY_CERTIFY_KERNELMODEL_H
#define ACCY_CERTIFY_KERNELMODEL_H

#include "Accy/Dialect/Accy/Symbolic.h"
#include "Inequalities.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"

namespace accy::certify {

/// A block of the kernel runs once for each value of `counters` that meets
/// `guards`.
struct Scope {
  SmallVector<AtomId> counters;
  Constraints guards;
};

/// Whenever its scope runs, [value, value + span) must lie in [begin, end).
struct Claim {
  enum Kind : uint8_t { Access, Overflow, Unreachable };

  Kind kind;
  mlir::Location location;
  const Scope *scope;
  Term value, span, begin, end;
  /// What an access counts, the width that must not overflow, or what must not
  /// be reached.
  std::string unit;
};

/// A digit of an offset, which is under its size.
struct Coordinate {
  Term value, size;
};
/// Innermost first.
using Coordinates = SmallVector<Coordinate, 0>;

/// `span` elements from `offset`, in row-major order.
struct Store {
  const Scope *scope;
  Term offset;
  int64_t span;
  /// In a kernel that takes sizes, if they are known.
  Coordinates coordinates = {};
};

struct Argument {
  /// In elements, if it is a buffer of a static size.
  std::optional<Integer> size;
  bool isRead = false, isReadOnly = false;
  std::vector<Store> stores;
  /// If not empty, how it is written apart from `stores`.
  llvm::StringRef otherWrites;
};

/// An op whose accesses the model does not hold.
struct Obstacle {
  mlir::Location location;
  std::string reason;
};

struct KernelModel {
  Terms terms;
  std::array<Term, 3> block, thread;
  std::deque<Scope> scopes;
  size_t accessCount = 0;
  /// In program order, and without those that ranges alone prove. Everything
  /// else in the model takes for granted that nothing overflows.
  std::vector<Claim> claims;
  std::vector<Argument> arguments;
  std::optional<Obstacle> obstacle;
  /// Those that stand for symbols and their products, and what all calls meet.
  std::map<AtomId, Size> sizeVariables;
  Constraints sizeFacts;
};

/// No call has one of the `requirements` negative.
void buildModel(mlir::gpu::GPUFuncOp kernel, ArrayRef<Size> requirements,
                KernelModel &model, Budget &budget);

} // namespace accy::certify

#endif // ACCY_CERTIFY_KERNELMODEL_H

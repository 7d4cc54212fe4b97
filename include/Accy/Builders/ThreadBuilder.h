//===- ThreadBuilder.h - Builds the code of one GPU thread ----------------===//

#ifndef ACCY_BUILDERS_THREADBUILDER_H
#define ACCY_BUILDERS_THREADBUILDER_H

#include "Accy/Analysis/Indexing.h"
#include "Accy/Dialect/Accy/Coverage.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/IR/Builders.h"

namespace accy {

using Values = llvm::SmallVector<mlir::Value>;

/// Builds inside a gpu.func, with indices kept symbolic until they are used.
/// Index arithmetic is shared and hoisted as it is built, conditions that the
/// ranges decide vanish, and neighbouring accesses become vectors. If an index
/// may not fit 32 bits, the kernel's `accy.index_bits` becomes 64.
///
/// Sharing assumes that the insertion point only moves forward, and that
/// nothing built is erased while the builder lives.
class ThreadBuilder : public mlir::ImplicitLocOpBuilder {
public:
  explicit ThreadBuilder(mlir::gpu::GPUFuncOp kernel);

  IndexSpace space;

  mlir::gpu::GPUFuncOp getKernel() const { return kernel; }
  Index getThread();
  Index getBlock();
  Index getBlockCount();

  /// What is known of an `index` value, from the ops that compute it.
  Index analyze(mlir::Value value);
  /// What `op` computes from `operands`, if it is affine in them.
  std::optional<Index> interpret(mlir::Operation *op,
                                 llvm::ArrayRef<Index> operands);
  /// Declares the range of a value that `analyze` cannot see through.
  Index assume(mlir::Value value, Interval range);
  mlir::Value materialize(const Index &index);
  mlir::Value getConstant(mlir::TypedAttr attribute);
  mlir::Value getZero(mlir::Type type) {
    return getConstant(getZeroAttr(type));
  }
  mlir::Value getBool(bool value) { return getConstant(getBoolAttr(value)); }
  /// Whether a value built earlier can be used here.
  bool isVisible(mlir::Value value) const;

  /// A binary op without effects, placed outside all regions that it can leave.
  template <typename Op>
  mlir::Value share(mlir::Value lhs, mlir::Value rhs) {
    return share(Op::getOperationName(), lhs, rhs,
                 [&] { return Op::create(*this, lhs, rhs); });
  }
  /// The same for whatever `build` computes from the two, under a lasting name.
  mlir::Value share(llvm::StringRef name, mlir::Value lhs, mlir::Value rhs,
                    llvm::function_ref<mlir::Value()> build);

  mlir::Value isLess(const Index &lhs, const Index &rhs);
  /// Whether `index` is in [0, extent).
  mlir::Value isWithin(const Index &index, int64_t extent) {
    mlir::Value notNegative = isLess(-1, index);
    return both(notNegative, isLess(index, extent));
  }
  mlir::Value both(mlir::Value lhs, mlir::Value rhs);
  mlir::Value select(mlir::Value condition, mlir::Value onTrue,
                     mlir::Value onFalse);
  Index min(const Index &lhs, const Index &rhs);
  Index max(const Index &lhs, const Index &rhs);
  /// The quotient of an index that is not negative by a positive one.
  Index divide(const Index &dividend, const Index &divisor);
  /// `index` where it is in [0, extent), and otherwise some index that is.
  /// The elements of an aligned vector stay neighbours.
  Index confine(const Index &index, int64_t extent);

  void ifThen(mlir::Value condition, llvm::function_ref<void()> body);
  Values ifThenElse(mlir::Value condition, llvm::function_ref<Values()> onTrue,
                    llvm::function_ref<Values()> onFalse);
  using LoopBody = llvm::function_ref<Values(Index, mlir::ValueRange)>;
  /// Runs `body` for each index in [begin, end). A single trip is inlined.
  Values forEach(const Index &begin, const Index &end, mlir::ValueRange initial,
                 LoopBody body);
  /// As above, but always as an scf.for.
  mlir::Operation *createLoop(const Index &begin, const Index &end,
                              mlir::ValueRange initial, LoopBody body,
                              const Index &step = 1);
  /// Passes a state through `body`, and again while its condition holds.
  Values
  doWhile(mlir::ValueRange initial,
          llvm::function_ref<std::pair<mlir::Value, Values>(Values)> body);

  /// Accesses elements of a rank-1 memref, in the widest aligned vectors.
  Values load(mlir::Value buffer, llvm::ArrayRef<Index> positions);
  void store(mlir::Value buffer, llvm::ArrayRef<Index> positions,
             mlir::ValueRange values);
  /// Stores each value where its condition holds.
  void store(mlir::Value buffer, llvm::ArrayRef<Index> positions,
             mlir::ValueRange values, mlir::ValueRange conditions);

  /// The value that lane `lane ^ mask` has.
  mlir::Value shuffle(mlir::Value value, int64_t mask);
  /// The same for an i32 on which the warp agrees.
  mlir::Value shuffle(mlir::Value value, mlir::Value mask);
  /// A view of shared memory at a byte offset. Grows `accy.shared_bytes`.
  mlir::Value viewShared(mlir::Type element, int64_t count, int64_t offset);
  /// A view of shared memory after all that the kernel has so far.
  mlir::Value allocateShared(mlir::Type element, int64_t count);

  // For the sizes of a call. With constants and whole coverages, each of these
  // is its plain namesake.

  /// A size that is not negative wherever it is used.
  Index getSize(const Size &size);
  /// Any size, as an `index` or an i64.
  mlir::Value getSizeValue(const Size &size, mlir::Type type);
  /// A size that the index is known to be below.
  Size getLimit(const Index &index) const;
  bool staysBelow(const Index &index, const Size &size) const;
  mlir::Value isBelow(const Index &index, const Size &size);
  Index multiply(const Index &index, const Size &size);
  /// These three may be used only where no size is 0: in a block, if the grid
  /// would then have none, or under a guard or in a loop that says so.
  Index confineBelow(const Index &index, const Size &size);
  Indices delinearize(Index number, llvm::ArrayRef<Size> sizes);
  /// The position of the covered element of this number, or else of the last.
  Index expand(const Coverage &coverage, const Index &dense);
  mlir::Value isCovered(const Coverage &coverage, const Index &position);

  /// Whole unless the buffer is an argument that follows the sizes of a call.
  Coverage getCoverage(mlir::Value buffer) const;
  struct Address {
    Index offset;
    /// Whether the offset may be accessed.
    mlir::Value isValid;
  };
  /// Where a buffer holds the element at a position. With `clamps`, one that is
  /// not covered stands for a covered one, unless there is none.
  Address locate(mlir::Value buffer, const Index &position, bool clamps);
  /// What is not covered loads as anything, and is not stored.
  Values loadCovered(mlir::Value buffer, llvm::ArrayRef<Index> positions);
  void storeCovered(mlir::Value buffer, llvm::ArrayRef<Index> positions,
                    mlir::ValueRange values, mlir::ValueRange conditions);

private:
  std::optional<Size> inferLimit(mlir::Value value);
  template <typename Op>
  mlir::Value getAtEntry();
  mlir::Value materializeAtom(unsigned atom);
  void noteRange(const Index &index);
  Interval inferRange(mlir::Value value);
  void loadWindow(mlir::Value buffer, const Index &first, int64_t width,
                  std::map<Index, mlir::Value> &loaded);

  mlir::gpu::GPUFuncOp kernel;
  llvm::DenseMap<mlir::Value, Index> analyzed;
  llvm::DenseMap<unsigned, mlir::Value> variables;
  llvm::DenseMap<mlir::Attribute, mlir::Value> constants;
  llvm::DenseMap<llvm::StringRef, mlir::Value> entryValues;
  llvm::DenseMap<std::tuple<llvm::StringRef, mlir::Value, mlir::Value>,
                 mlir::Value>
      shared;
  /// The elements already read from each buffer that the kernel never writes.
  llvm::DenseMap<mlir::Value, std::map<Index, mlir::Value>> readOnly;
  /// For the variables that are known to be below a size of the call.
  llvm::DenseMap<unsigned, Size> limits;
  /// For a quotient and a remainder, what was divided, and by what.
  std::map<std::pair<Index, Index>, std::pair<Index, Size>> dividends;
};

} // namespace accy

#endif // ACCY_BUILDERS_THREADBUILDER_H

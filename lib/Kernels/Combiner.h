//===- Combiner.h - Folds elements with a combiner region -----------------===//

#ifndef ACCY_LIB_KERNELS_COMBINER_H
#define ACCY_LIB_KERNELS_COMBINER_H

#include "Walk.h"

namespace accy {

/// A combiner with an identity. One that has none known gets a flag at the end
/// of its state that says whether the state holds anything, and keeps its
/// operands in order.
class Combiner {
public:
  Combiner(Kernel &kernel, mlir::Region &region)
      : kernel(&kernel), region(&region), identity(getIdentity(region)) {}

  bool commutes() const { return static_cast<bool>(identity); }
  Values getEmpty() const;
  /// The state of one element of each input, or the empty one.
  Values lift(Values elements, mlir::Value exists) const;
  /// The elements of a state that is not empty.
  Values unwrap(Values state) const;
  Values combine(mlir::ValueRange left, mlir::ValueRange right) const;

  /// The state of the thread whose number differs in bit `mask`, and the two
  /// combined in the threads' order.
  std::pair<Values, Values> exchange(mlir::ValueRange state,
                                     int64_t mask) const;
  mlir::Value isUpperThread(int64_t mask) const;
  Values select(mlir::Value condition, mlir::ValueRange onTrue,
                mlir::ValueRange onFalse) const;

private:
  Kernel *kernel;
  mlir::Region *region;
  mlir::TypedAttr identity;
};

/// A thread's place among the `lanes` that share one of `groups` of lines.
struct Team {
  /// For `columns`, neighbouring threads belong to neighbouring groups.
  Team(Kernel &kernel, const Index &block, int64_t lanes, const Size &groups,
       bool columns);

  Index lane, group;
  /// False for the teams that fill up the last block, and repeat its work.
  mlir::Value exists;
  /// How far apart the team's threads are.
  int64_t stride;
};

/// The running results of one reduction, for some of its lines.
struct Accumulator {
  Accumulator(Kernel &kernel, mlir::Operation *reduce)
      : shape(reduce), combiner(kernel, shape.getCombiner()) {}

  Lines shape;
  Combiner combiner;
  Indices lines;
  llvm::SmallVector<Values> states;

  void fold(Kernel &kernel, llvm::ArrayRef<Index> places,
            mlir::ValueRange wanted);
  /// Does the folds of `body` only where the condition holds.
  void foldIf(Kernel &kernel, mlir::Value condition,
              llvm::function_ref<void()> body);
  /// The results for line `number`, with the op's init values.
  Values finish(Kernel &kernel, size_t number) const;
};

/// Folds each thread's share, and then combines the `walk.lanes` threads that
/// are `stride` apart. All of them get the result. `pieces` are the walk's own.
void accumulate(Kernel &kernel, llvm::MutableArrayRef<Accumulator> accumulators,
                Walk walk, int64_t stride,
                llvm::MutableArrayRef<Piece> pieces = {});

/// Combines `value` into a buffer's element with the one atomic instruction
/// that `hasNativeAtomic` promises.
void emitNativeAtomic(ThreadBuilder &builder, mlir::Region &combiner,
                      mlir::Value buffer, const Index &position,
                      mlir::Value value);

} // namespace accy

#endif // ACCY_LIB_KERNELS_COMBINER_H

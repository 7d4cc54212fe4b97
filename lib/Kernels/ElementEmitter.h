//===- ElementEmitter.h - Computes elements of a work's tensors -----------===//

#ifndef ACCY_LIB_KERNELS_ELEMENTEMITTER_H
#define ACCY_LIB_KERNELS_ELEMENTEMITTER_H

#include "Accy/Builders/ThreadBuilder.h"

#include "llvm/ADT/SmallBitVector.h"

namespace accy {

/// The type that holds an element in memory: a signless scalar, and i8 for i1.
mlir::Type getStoredType(mlir::Type elementOrTensorType);

/// Emits the code for single elements of the tensors in a work's body, back to
/// the loads of its inputs. An element is computed once wherever its value is
/// visible. Asking for neighbours together lets their loads become vectors.
class ElementEmitter {
public:
  ElementEmitter(ThreadBuilder &builder, WorkOp work)
      : builder(builder), work(work) {}

  Values emit(mlir::Value tensor, llvm::ArrayRef<Index> positions);
  /// The elements that come from the `wanted` operands, and `others` for the
  /// rest.
  Values emitSomeOperands(ConcatenateOp concatenate,
                          const llvm::SmallBitVector &wanted,
                          llvm::ArrayRef<Index> positions,
                          mlir::ValueRange others);

  /// An element of an operand, and whether the result really is that element.
  /// If not, it is some element nearby.
  struct Source {
    Index position;
    mlir::Value isRead;
  };
  /// What a shape op's element at `position` reads of one of its operands.
  Source locate(mlir::OpOperand &operand, const Index &position);

  /// Gives the elements of a hero's result, which the generator computes.
  void bind(mlir::Value tensor, const Index &position, mlir::Value scalar) {
    known[tensor][position] = scalar;
  }
  /// For a tensor that the following code reads only at one position, or only
  /// within one aligned vector whose elements are `stride` apart.
  void bindEverywhere(mlir::Value tensor, mlir::ValueRange scalars,
                      int64_t stride = 1) {
    everywhere[tensor] = {scalars, stride};
  }

  /// Code under one condition, in several places.
  struct Branch {
    mlir::Value condition;
    /// The elements that it has computed so far.
    llvm::SmallVector<std::pair<Element, mlir::Value>, 0> kept = {};
  };
  /// What `body` gives if the branch is taken, and else `otherwise`. No element
  /// is computed again that an earlier body of the branch has.
  Values emitIn(Branch &branch, mlir::ValueRange otherwise,
                llvm::function_ref<Values()> body);

  /// The kernel's argument for an argument of the work's body.
  mlir::Value getBuffer(mlir::Value argument);
  mlir::Value getOutputBuffer(size_t output) {
    return getBuffer(work.getOutputArguments()[output]);
  }
  /// Between a scalar and the type that its buffer holds.
  mlir::Value toStored(mlir::Value scalar, mlir::Value buffer);
  mlir::Value fromStored(mlir::Value stored, mlir::Type scalarType);

  /// Stores each value where its condition holds.
  void store(size_t output, llvm::ArrayRef<Index> positions,
             mlir::ValueRange values, mlir::ValueRange conditions);
  /// Computes all these outputs, and only then stores them.
  void emitOutputs(llvm::ArrayRef<size_t> outputs,
                   llvm::ArrayRef<Index> positions,
                   mlir::ValueRange conditions);
  void emitOutputs(llvm::ArrayRef<Index> positions,
                   mlir::ValueRange conditions);

  /// An integer as an index, clamped to `range`.
  Index toIndex(mlir::Value value, bool isUnsigned, Interval range);
  /// The same for an element of a tensor.
  Index emitIndex(mlir::Value tensor, const Index &position, Interval range);
  /// The start of a gather's or a scatter's window along one operand dimension,
  /// for the `batch` coordinates of the indices.
  Index emitWindowStart(mlir::Value indices, int64_t indexVectorDimension,
                        Indices batch, int64_t component, Interval range);
  /// The position in `whole` of an element of a window at clamped `starts`.
  Index locateInWindow(const Index &position, llvm::ArrayRef<int64_t> window,
                       mlir::ValueRange starts, llvm::ArrayRef<int64_t> whole);

  /// Whether a concatenate computes all its operands, and selects one.
  bool avoidsBranches = false;

private:
  Values compute(mlir::Value tensor, llvm::ArrayRef<Index> positions);
  mlir::Value pickLane(mlir::ValueRange vector, const Index &position);
  using SomeElements = llvm::function_ref<Values(llvm::ArrayRef<size_t>)>;
  Values emitEither(mlir::ValueRange conditions, SomeElements onTrue,
                    SomeElements onFalse);
  Values emitJoined(mlir::Operation *op, llvm::ArrayRef<Index> positions);
  mlir::Value emitIota(IotaOp iota, const Index &position);
  Values emitShapeOp(mlir::Operation *op, llvm::ArrayRef<Index> positions);
  Values emitOperands(llvm::MutableArrayRef<mlir::OpOperand> operands,
                      const llvm::SmallBitVector &wanted,
                      llvm::ArrayRef<Index> positions, mlir::ValueRange others);
  Source locatePadded(PadOp pad, const Index &position);
  Source locatePart(mlir::Value part, mlir::Value whole,
                    llvm::ArrayRef<Index> starts, const Index &position);
  Index locateGathered(GatherOp gather, const Index &position);

  ThreadBuilder &builder;
  WorkOp work;
  llvm::DenseMap<mlir::Value, std::map<Index, mlir::Value>> known;
  llvm::DenseMap<mlir::Value, std::pair<Values, int64_t>> everywhere;
};

} // namespace accy

#endif // ACCY_LIB_KERNELS_ELEMENTEMITTER_H

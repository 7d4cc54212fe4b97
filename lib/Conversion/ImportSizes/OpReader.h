//===- OpReader.h - Reads an op that nothing has verified -----------------===//

#ifndef ACCY_LIB_CONVERSION_IMPORTSIZES_OPREADER_H
#define ACCY_LIB_CONVERSION_IMPORTSIZES_OPREADER_H

#include "Accy/Conversion/SizeTracker.h"

namespace accy {

/// What the op lacks is empty or 1, and its verifier then says what is wrong.
struct OpReader {
  OpReader(SizeTracker &sizes, mlir::Operation *op) : op(op) {
    for (mlir::Value operand : op->getOperands())
      operands.push_back(sizes.get(operand));
  }

  Sizes getSizes(size_t operand) const {
    return operand < operands.size() ? operands[operand] : Sizes();
  }
  Size getSize(size_t operand, int64_t dim) const {
    return operand < operands.size() && dim >= 0 &&
                   dim < std::ssize(operands[operand])
               ? operands[operand][dim]
               : 1;
  }
  llvm::ArrayRef<int64_t> getList(llvm::StringRef name) const {
    auto list = op->getAttrOfType<mlir::DenseI64ArrayAttr>(name);
    return list ? list.asArrayRef() : llvm::ArrayRef<int64_t>();
  }
  int64_t getEntry(llvm::StringRef name, size_t place, int64_t usual) const {
    llvm::ArrayRef<int64_t> list = getList(name);
    return place < list.size() ? list[place] : usual;
  }
  int64_t getInteger(llvm::StringRef name, int64_t usual) const {
    auto integer = op->getAttrOfType<mlir::IntegerAttr>(name);
    return integer ? integer.getInt() : usual;
  }
  /// The operands that share one shape, for the ops that have such.
  llvm::ArrayRef<Sizes> getAlike() const {
    return llvm::ArrayRef(operands).take_front(
        llvm::isa<ElementwiseOpInterface>(op) ? operands.size()
                                              : op->getNumResults());
  }

  mlir::Operation *op;
  llvm::SmallVector<Sizes, 2> operands;
};

} // namespace accy

#endif // ACCY_LIB_CONVERSION_IMPORTSIZES_OPREADER_H

//===- AccyOps.h - The accy dialect ---------------------------------------===//

#ifndef ACCY_DIALECT_ACCY_ACCYOPS_H
#define ACCY_DIALECT_ACCY_ACCYOPS_H

#include "Accy/Dialect/Accy/WindowAxis.h"

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/ControlFlowInterfaces.h"
#include "mlir/Interfaces/DestinationStyleOpInterface.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

namespace accy {

class Coverage;
class Size;

inline constexpr int64_t kMaxRank = 32;
inline constexpr int64_t kMaxElements = int64_t{1} << 40;

bool isSupportedElementType(mlir::Type type);

/// Whether `type` has a static shape within the limits, and supported elements.
bool isSupportedTensor(mlir::Type type);
bool isSupportedBuffer(mlir::Type type);

/// Fails, with a diagnostic that names the cause, unless `isSupportedTensor`.
mlir::LogicalResult checkTensorType(mlir::Location loc, mlir::Type type);

/// The tensor of i1 that has the shape of `tensorType`.
mlir::RankedTensorType getMaskType(mlir::Type tensorType);

/// The dimensions below `rank` that are in neither list, in order.
llvm::SmallVector<int64_t>
getOtherDimensions(int64_t rank, llvm::ArrayRef<int64_t> excluded,
                   llvm::ArrayRef<int64_t> more = {});

/// The type that holds an element in scalar code, which has no signedness. On
/// an fp8 scalar only extf, truncf, bitcast, select and constant are used.
mlir::Type getScalarType(mlir::Type elementOrTensorType);
mlir::TypedAttr getScalarAttr(mlir::Attribute element);

/// The scalar body of `accy.convert`, between two element types.
mlir::Value buildScalarConvert(mlir::OpBuilder &builder, mlir::Location loc,
                               mlir::Value scalar, mlir::Type from,
                               mlir::Type to);

/// Applies a combiner to scalars: the left operands, then the right ones.
llvm::SmallVector<mlir::Value> buildScalarRegion(mlir::OpBuilder &builder,
                                                 mlir::Region &combiner,
                                                 mlir::ValueRange operands);

/// Gives an empty combiner its block, for inputs of these tensor or element
/// types. The caller adds the ops and the yield.
mlir::Block &addCombinerBlock(mlir::Region &combiner, mlir::TypeRange inputs,
                              mlir::Location loc);

/// The op of a combiner that only yields `op(left, right)`, or null.
mlir::Operation *getSingleCombinerOp(mlir::Region &combiner);

namespace detail {
mlir::LogicalResult verifyByInference(mlir::Operation *op);
} // namespace detail

/// Verifies an op by inferring its result types, which checks its constraints.
template <typename ConcreteOp>
class VerifiedByInference
    : public mlir::OpTrait::TraitBase<ConcreteOp, VerifiedByInference> {
public:
  static mlir::LogicalResult verifyTrait(mlir::Operation *op) {
    return detail::verifyByInference(op);
  }
};

template <typename ConcreteOp>
class Hero : public mlir::OpTrait::TraitBase<ConcreteOp, Hero> {};

template <typename ConcreteOp>
class UpdatesOperands
    : public mlir::OpTrait::TraitBase<ConcreteOp, UpdatesOperands> {};

} // namespace accy

#include "Accy/Dialect/Accy/AccyDialect.h.inc"
#include "Accy/Dialect/Accy/AccyEnums.h.inc"
#include "Accy/Dialect/Accy/AccyInterfaces.h.inc"

#define GET_ATTRDEF_CLASSES
#include "Accy/Dialect/Accy/AccyAttrs.h.inc"

#define GET_OP_CLASSES
#include "Accy/Dialect/Accy/AccyOps.h.inc"

#endif // ACCY_DIALECT_ACCY_ACCYOPS_H

//===- WorkOps.cpp - Works, and the ops that reach their buffers ----------===//

#include "Accy/Dialect/Accy/AccyOps.h"
#include "Accy/Dialect/Accy/Schedule.h"
#include "Constraints.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMTypes.h"

using namespace mlir;
using namespace accy;

/// The tensor that a work's body sees for an operand.
static Type getBodyType(Value operand) {
  auto type = cast<ShapedType>(operand.getType());
  return RankedTensorType::get(type.getShape(), type.getElementType());
}

void WorkOp::build(OpBuilder &builder, OperationState &state, WorkKind kind,
                   ValueRange inputs, ValueRange outputs) {
  state.addOperands(inputs);
  state.addOperands(outputs);
  auto &properties = state.getOrAddProperties<Properties>();
  properties.kind = builder.getAttr<WorkKindAttr>(kind);
  properties.operandSegmentSizes = {static_cast<int32_t>(inputs.size()),
                                    static_cast<int32_t>(outputs.size())};
  for (Type type : outputs.getTypes())
    if (isa<TensorType>(type))
      state.addTypes(type);
  Block &body = state.addRegion()->emplaceBlock();
  for (Value operand : state.operands)
    body.addArgument(getBodyType(operand), state.location);
}

void WorkOp::getEffects(
    SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  size_t inputCount = getInputs().size();
  for (OpOperand &operand : (*this)->getOpOperands()) {
    if (!isa<MemRefType>(operand.get().getType()))
      continue;
    unsigned number = operand.getOperandNumber();
    bool isOutput = number >= inputCount;
    if (!isOutput || !getBody().getArgument(number).use_empty())
      effects.emplace_back(MemoryEffects::Read::get(), &operand);
    if (isOutput)
      effects.emplace_back(MemoryEffects::Write::get(), &operand);
  }
}

LogicalResult WorkOp::verify() {
  if (DictionaryAttr schedule = getScheduleAttr())
    if (llvm::Error error = Schedule::parse(schedule).takeError())
      return emitOpError("schedule ") << llvm::toString(std::move(error));
  Constraints check(*this);
  return success(
      check.require(!getOutputs().empty(), "must have an output") &&
      check.require(llvm::all_equal(llvm::map_range(getOperandTypes(),
                                                    llvm::IsaPred<TensorType>)),
                    "operands must be all tensors or all memrefs"));
}

LogicalResult WorkOp::verifyRegions() {
  Constraints check(*this);
  Block &body = getBody().front();
  auto types = llvm::map_to_vector(getOperands(), getBodyType);
  ArrayRef<Type> outputs = ArrayRef(types).take_back(getOutputs().size());
  if (!check.require(llvm::equal(body.getArgumentTypes(), types),
                     "body must take a tensor for each operand: ", types) ||
      !check.require(!body.empty() && isa<YieldOp>(body.back()) &&
                         llvm::equal(body.back().getOperandTypes(), outputs),
                     "body must yield a tensor for each output: ", outputs))
    return failure();
  for (Operation &op : body)
    if (op.getDialect() != (*this)->getDialect() ||
        isa<WorkOp, StorageOp, PointerOp, OptimizationBarrierOp>(op) ||
        !llvm::all_of(op.getResultTypes(), llvm::IsaPred<TensorType>))
      return op.emitOpError("is in a work, which holds only Accy's tensor ops");
  return success();
}

LogicalResult StorageOp::verify() {
  Constraints check(*this);
  MemRefType from = getBuffer().getType(), to = getType();
  unsigned width = std::max(from.getElementTypeBitWidth(), 8U);
  return success(check.require(to.getElementTypeBitWidth() == width,
                               "result elements must have ", width, " bits") &&
                 check.require(to.getDimSize(0) == from.getNumElements(),
                               "result must have ", from.getNumElements(),
                               " elements"));
}

static Type getPointerType(Value memref) {
  constexpr unsigned kGlobal = 1, kShared = 3;
  bool isShared = gpu::GPUDialect::hasWorkgroupMemoryAddressSpace(
      cast<MemRefType>(memref.getType()));
  return LLVM::LLVMPointerType::get(memref.getContext(),
                                    isShared ? kShared : kGlobal);
}

void PointerOp::build(OpBuilder &builder, OperationState &state, Value memref,
                      Value index, int64_t span) {
  build(builder, state, getPointerType(memref), memref, index, span);
}

LogicalResult PointerOp::verify() {
  // After lowering, a workgroup memref has its address space as a number.
  auto space =
      dyn_cast_if_present<IntegerAttr>(getMemref().getType().getMemorySpace());
  Type expected = space ? LLVM::LLVMPointerType::get(
                              getContext(), space.getValue().getLimitedValue())
                        : getPointerType(getMemref());
  return success(Constraints(*this).require(getType() == expected,
                                            "result must be ", expected));
}

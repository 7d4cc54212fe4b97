//===- Memory.cpp - Memory accesses through bare pointers -----------------===//

#include "Accy/Dialect/Accy/AccyOps.h"
#include "Patterns.h"

#include "mlir/Conversion/LLVMCommon/Pattern.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace accy;

Type accy::getPointerType(MemRefType type) {
  bool isShared = gpu::GPUDialect::hasWorkgroupMemoryAddressSpace(type);
  if (type.getRank() != 1 || !type.getLayout().isIdentity() ||
      !type.getElementType().isSignlessIntOrFloat() ||
      (type.getMemorySpace() && !isShared))
    return {};
  auto space =
      isShared ? NVVM::NVVMMemorySpace::Shared : NVVM::NVVMMemorySpace::Global;
  return LLVM::LLVMPointerType::get(type.getContext(),
                                    static_cast<unsigned>(space));
}

static unsigned getElementBytes(MemRefType type) {
  return llvm::divideCeil(type.getElementTypeBitWidth(), 8);
}

/// Sizes are parameters by now.
static bool isSize(Value value) {
  if (auto narrow = value.getDefiningOp<LLVM::TruncOp>())
    value = narrow.getArg();
  auto parameter = dyn_cast<BlockArgument>(value);
  return parameter && parameter.getOwner()->isEntryBlock() &&
         isa<LLVM::LLVMFuncOp>(parameter.getOwner()->getParentOp());
}

namespace {
/// An index as `rest + count * size`.
struct Rows {
  Value rest, size;
  int64_t count;
};
} // namespace

/// Takes the c out of a term `(row + c) size`. Neighbouring rows of a dynamic
/// length then share the address of the first.
static std::optional<Rows> peelRows(OpBuilder &b, Value index) {
  Operation *op = index.getDefiningOp();
  if (!isa_and_present<LLVM::AddOp, LLVM::MulOp>(op))
    return std::nullopt;
  auto with = [&](unsigned number, Value operand) {
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointAfter(op);
    Operation *copy = b.clone(*op);
    copy->setOperand(number, operand);
    return copy->getResult(0);
  };
  if (isa<LLVM::AddOp>(op)) {
    for (unsigned number : {0, 1})
      if (std::optional<Rows> rows = peelRows(b, op->getOperand(number)))
        return Rows{with(number, rows->rest), rows->size, rows->count};
    return std::nullopt;
  }
  Value lhs = op->getOperand(0), rhs = op->getOperand(1);
  APInt constant;
  if (auto row = lhs.getDefiningOp<LLVM::AddOp>();
      row && isSize(rhs) &&
      matchPattern(row.getRhs(), m_ConstantInt(&constant)) &&
      constant.isStrictlyPositive())
    return Rows{with(0, row.getLhs()), rhs, constant.getSExtValue()};
  std::optional<Rows> rows;
  if (matchPattern(rhs, m_ConstantInt(&constant)) && (rows = peelRows(b, lhs)))
    return Rows{with(0, rows->rest), rows->size,
                rows->count * constant.getSExtValue()};
  return std::nullopt;
}

/// Outside all loops.
static Value multiplySize(OpBuilder &b, Value size, int64_t count) {
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointAfterValue(size);
  return LLVM::MulOp::create(
      b, size.getLoc(), size,
      LLVM::ConstantOp::create(b, size.getLoc(), size.getType(), count));
}

/// Applies the constant terms of `index` last, so that they become the access's
/// immediate offset, and neighbouring accesses share their base register. The
/// address is not marked in bounds: a copy of no bytes may point anywhere.
static Value buildAddress(OpBuilder &b, Location loc, MemRefType type,
                          Value pointer, Value index) {
  constexpr int64_t kMaxOffset = 1 << 27;
  int64_t offset = 0;
  // Taking away a term that is not negative cannot make the rest overflow.
  auto takeConstant = [&](Value term) {
    APInt value;
    if (!matchPattern(term, m_ConstantInt(&value)) || value.isNegative() ||
        value.getSExtValue() > kMaxOffset - offset)
      return false;
    offset += value.getSExtValue();
    return true;
  };
  while (auto sum = index.getDefiningOp<LLVM::AddOp>()) {
    if (takeConstant(sum.getRhs()))
      index = sum.getLhs();
    else if (takeConstant(sum.getLhs()))
      index = sum.getRhs();
    else
      break;
  }

  Type element = b.getIntegerType(8 * getElementBytes(type));
  auto advance = [&](LLVM::GEPArg step) {
    pointer =
        LLVM::GEPOp::create(b, loc, pointer.getType(), element, pointer, step);
  };
  // A term from outside the loop is scaled by itself, and so only once.
  auto sum = index.getDefiningOp<LLVM::AddOp>();
  if (sum && gpu::GPUDialect::hasWorkgroupMemoryAddressSpace(type) &&
      sum.getLhs().getParentBlock() != sum->getBlock()) {
    advance(sum.getLhs());
    index = sum.getRhs();
  }
  if (std::optional<Rows> rows = peelRows(b, index)) {
    advance(rows->rest);
    advance(multiplySize(b, rows->size, rows->count));
  } else if (!takeConstant(index)) {
    advance(index);
  }
  if (offset != 0)
    advance(static_cast<int32_t>(offset));
  return pointer;
}

/// Narrow elements move as whole words, which LLVM never splits.
static Type getAccessType(Type type) {
  auto vector = dyn_cast<VectorType>(type);
  if (!vector || vector.getElementTypeBitWidth() >= 32 ||
      vector.getElementTypeBitWidth() < 8)
    return type;
  int64_t bits = vector.getNumElements() * vector.getElementTypeBitWidth();
  if (bits == 16 || bits == 32)
    return IntegerType::get(type.getContext(), bits);
  if (bits % 32 != 0)
    return type;
  return VectorType::get(bits / 32, IntegerType::get(type.getContext(), 32));
}

template <typename OpTy>
static unsigned getAlignment(OpTy op) {
  return op.getAlignment().value_or(getElementBytes(op.getMemRefType()));
}

namespace {

template <typename OpTy>
struct LoadLowering : ConvertOpToLLVMPattern<OpTy> {
  using ConvertOpToLLVMPattern<OpTy>::ConvertOpToLLVMPattern;

  LogicalResult
  matchAndRewrite(OpTy op, typename OpTy::Adaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    Location loc = op.getLoc();
    Type type = this->getTypeConverter()->convertType(op.getType());
    Value address =
        buildAddress(rewriter, loc, op.getMemRefType(),
                     adaptor.getOperands().front(), adaptor.getIndices()[0]);
    Value value = LLVM::LoadOp::create(rewriter, loc, getAccessType(type),
                                       address, getAlignment(op));
    if (value.getType() != type)
      value = LLVM::BitcastOp::create(rewriter, loc, type, value);
    rewriter.replaceOp(op, value);
    return success();
  }
};

template <typename OpTy>
struct StoreLowering : ConvertOpToLLVMPattern<OpTy> {
  using ConvertOpToLLVMPattern<OpTy>::ConvertOpToLLVMPattern;

  LogicalResult
  matchAndRewrite(OpTy op, typename OpTy::Adaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    Location loc = op.getLoc();
    Value value = adaptor.getOperands()[0];
    Value address =
        buildAddress(rewriter, loc, op.getMemRefType(),
                     adaptor.getOperands()[1], adaptor.getIndices()[0]);
    if (Type type = getAccessType(value.getType()); type != value.getType())
      value = LLVM::BitcastOp::create(rewriter, loc, type, value);
    rewriter.replaceOpWithNewOp<LLVM::StoreOp>(op, value, address,
                                               getAlignment(op));
    return success();
  }
};

struct PointerLowering : ConvertOpToLLVMPattern<PointerOp> {
  using ConvertOpToLLVMPattern::ConvertOpToLLVMPattern;

  LogicalResult
  matchAndRewrite(PointerOp op, OpAdaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    auto type = cast<MemRefType>(op->getOperand(0).getType());
    ValueRange operands = adaptor.getOperands();
    rewriter.replaceOp(op, buildAddress(rewriter, op.getLoc(), type,
                                        operands[0], operands[1]));
    return success();
  }
};

struct ViewLowering : ConvertOpToLLVMPattern<memref::ViewOp> {
  using ConvertOpToLLVMPattern::ConvertOpToLLVMPattern;

  LogicalResult
  matchAndRewrite(memref::ViewOp op, OpAdaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    if (!getPointerType(op.getType()))
      return failure();
    rewriter.replaceOp(
        op, buildAddress(rewriter, op.getLoc(), op.getSource().getType(),
                         adaptor.getSource(), adaptor.getByteShift()));
    return success();
  }
};

struct SharedMemoryLowering
    : ConvertOpToLLVMPattern<gpu::DynamicSharedMemoryOp> {
  using ConvertOpToLLVMPattern::ConvertOpToLLVMPattern;

  LogicalResult
  matchAndRewrite(gpu::DynamicSharedMemoryOp op, OpAdaptor,
                  ConversionPatternRewriter &rewriter) const override {
    rewriter.replaceOpWithNewOp<LLVM::AddressOfOp>(
        op, getPointerType(op.getType()), kSharedMemoryName);
    return success();
  }
};

} // namespace

void accy::populateMemoryPatterns(const LLVMTypeConverter &converter,
                                  RewritePatternSet &patterns) {
  // Upstream's patterns for vector accesses expect descriptors.
  patterns.add<LoadLowering<memref::LoadOp>, LoadLowering<vector::LoadOp>,
               StoreLowering<memref::StoreOp>, StoreLowering<vector::StoreOp>,
               PointerLowering, ViewLowering, SharedMemoryLowering>(
      converter, /*benefit=*/2);
}

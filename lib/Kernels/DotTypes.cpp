//===- DotTypes.cpp - The types and the unit of a product -----------------===//

#include "DotTypes.h"

#include "Accy/Dialect/Accy/TensorBuilder.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace accy;

/// The longest sum of products of bytes that cannot overflow 32 bits.
static constexpr int64_t kMostExactDepth = INT32_MAX / (255 * 255);
/// From here on, tensor cores keep as many bits of an fp8 sum as of any other.
static constexpr int kLeastWithLongFp8Sums = 120;

/// wgmma takes bytes only along K, so a producer would have to turn them all.
/// For few rows, it is faster to copy them as they are and widen them.
static bool streamsAcrossK(const Product &own) {
  Product product(own.op, own.swapped != (own.rows > own.columns));
  if (product.rows > kFewRows || product.columns <= kFewRows ||
      product.depth < 2)
    return false;
  IndexSpace space;
  auto locate = [&](int64_t k) {
    return skipViews(space, product.getRight(space, 0, k, 0)).position;
  };
  return locate(1) != locate(0) + 1;
}

DotTypes DotTypes::choose(const Product &product, Target target) {
  DotTypes types = chooseNarrowest(product, target);
  if (!types.left.isFloat(8) || target.gpu.hasFp8Mma ||
      !streamsAcrossK(product))
    return types;
  Type half = Float16Type::get(product.op->getContext());
  return {half, half, types.sums};
}

DotTypes DotTypes::chooseNarrowest(const Product &product, Target target) {
  DotGeneralOp op = product.op;
  Builder builder(op);
  Type left = getElementTypeOrSelf(product.left);
  Type right = getElementTypeOrSelf(product.right);
  Type result = getElementTypeOrSelf(op.getType());
  auto scalar = [](Type type, StringRef reason) {
    return DotTypes{type, type, type, false, reason};
  };

  if (result.isInteger()) {
    bool fits = !result.isInteger(64) || product.depth <= kMostExactDepth;
    if (left.isInteger(8) && right.isInteger(8) && !result.isInteger(1) && fits)
      return {left, right, builder.getI32Type()};
    return scalar(builder.getIntegerType(result.isInteger(64) ? 64 : 32),
                  "tensor cores take only 8-bit integers, into 32-bit sums");
  }
  if (left.isF64() || right.isF64() || result.isF64())
    return scalar(builder.getF64Type(), "f64 is summed with FMA instructions");

  Type f32 = builder.getF32Type();
  if (left.isFloat(8) && right.isFloat(8) &&
      (target.gpu.hasFp8Mma || accy::getArch(target.gpu).multipliesFp8))
    return {left, right, f32,
            !target.fastMath && target.gpu.capability < kLeastWithLongFp8Sums};
  // Both 16-bit types hold every value of 8 bits or fewer.
  for (Type half : {Type(builder.getF16Type()), Type(builder.getBF16Type())})
    if (llvm::all_of(ArrayRef{left, right}, [&](Type type) {
          return type == half || type.getIntOrFloatBitWidth() <= 8;
        }))
      return {half, half, f32};
  return choose(f32, op.getPrecision(), target);
}

DotTypes DotTypes::choose(Type type, Precision precision, Target target) {
  DotTypes types{type, type, Float32Type::get(type.getContext())};
  if (type.isF32() && precision == Precision::Highest)
    types.whyNotTensorCores = "the op asks for the highest precision";
  else if (type.isF32() && precision != Precision::Tf32 && !target.fastMath)
    types.whyNotTensorCores =
        "true f32 products need FMA instructions; precision = tf32 or "
        "--math=fast allows the tensor cores";
  return types;
}

double DotTypes::getFlopsPerSecond(const Gpu &gpu) const {
  return usesTensorCores()
             ? gpu.tensorFlopsPerSecond * 2 / static_cast<double>(getBytes())
             : gpu.scalarFlopsPerSecond;
}

Type accy::getTypeBeforeConversion(Value operand) {
  IndexSpace space;
  Value source = skipViews(space, {operand, 0}).tensor;
  auto convert = source.getDefiningOp<ConvertOp>();
  return getElementTypeOrSelf(convert ? convert.getOperand() : source);
}

void accy::dropConversion(OpOperand &operand) {
  SmallVector<Operation *> chain{operand.get().getDefiningOp()};
  while (isa<ViewOpInterface>(chain.back()))
    chain.push_back(chain.back()->getOperand(0).getDefiningOp());
  OpBuilder builder(operand.getOwner());
  Value narrow = chain.back()->getOperand(0);
  Type element = getElementTypeOrSelf(narrow);
  for (Operation *view : llvm::reverse(ArrayRef(chain).drop_back())) {
    Operation *clone = builder.clone(*view);
    clone->setOperand(0, narrow);
    narrow = clone->getResult(0);
    narrow.setType(getTensorType(narrow).clone(element));
  }
  operand.set(narrow);
  for (Operation *op : chain)
    if (op->use_empty())
      op->erase();
}

void accy::undoWidening(DotGeneralOp dot, bool mayRegroup, DecisionLog &log) {
  Type wide = getElementTypeOrSelf(dot.getType());
  Type left = getTypeBeforeConversion(dot.getLhs());
  Type right = getTypeBeforeConversion(dot.getRhs());
  bool isExact =
      wide.isInteger()
          ? left.isInteger(8) && right.isInteger(8) && getElementBytes(wide) > 1
          : mayRegroup && wide.isF32() && left.isFloat(16) && left == right;
  if (!isExact || getElementTypeOrSelf(dot.getLhs()) != wide ||
      getElementTypeOrSelf(dot.getRhs()) != wide)
    return;
  llvm::for_each(dot->getOpOperands(), dropConversion);
  log.add(dot, "tensor-cores", true,
          "its operands are multiplied as they were before they were widened");
}

void accy::undoWidening(DotGeneralOp dot, const Planning &planning) {
  undoWidening(
      dot, DotTypes::choose(Product(dot), planning.target).usesTensorCores(),
      planning.log);
}

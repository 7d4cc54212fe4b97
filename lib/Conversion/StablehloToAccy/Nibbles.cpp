//===- Nibbles.cpp - Rewrites 4-bit integers as bytes ---------------------===//
//
// Inside a program each is a byte of the same value. An op works on those, and
// its result is wrapped to four bits. Unpacking is made of the ops that users
// write for it, so a dot takes the packed bytes as it takes theirs.
//
//===----------------------------------------------------------------------===//

#include "Nibbles.h"

#include "SourceOp.h"

#include "Accy/Support/AttributeNames.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace accy;
using namespace accy::stablehlo;

/// A smaller constant is not worth unpacking.
static constexpr int64_t kLeastPackedConstant = 1024;

/// Ops whose results are among their operands' values, or as small.
static constexpr StringLiteral kClosedOps[] = {"broadcast",
                                               "broadcast_in_dim",
                                               "call",
                                               "case",
                                               "clamp",
                                               "composite",
                                               "concatenate",
                                               "constant",
                                               "dynamic_broadcast_in_dim",
                                               "dynamic_gather",
                                               "dynamic_pad",
                                               "dynamic_reshape",
                                               "dynamic_slice",
                                               "dynamic_update_slice",
                                               "gather",
                                               "get_tuple_element",
                                               "if",
                                               "map",
                                               "maximum",
                                               "minimum",
                                               "optimization_barrier",
                                               "pad",
                                               "real_dynamic_slice",
                                               "reduce",
                                               "reduce_window",
                                               "reshape",
                                               "reverse",
                                               "scatter",
                                               "select",
                                               "select_and_scatter",
                                               "slice",
                                               "sort",
                                               "top_k",
                                               "transpose",
                                               "while"};

static RankedTensorType widen(RankedTensorType type) {
  return type.clone(IntegerType::get(
      type.getContext(), 8,
      cast<IntegerType>(type.getElementType()).getSignedness()));
}

/// Other tensors of nibbles are left for the importer to refuse.
static bool holdsNibbles(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor && tensor.getElementType().isInteger(4) &&
         (!tensor.hasStaticShape() || isSupportedTensor(widen(tensor)));
}

static bool isDynamic(Type type) {
  auto tensor = dyn_cast<TensorType>(type);
  return tensor && !tensor.hasStaticShape();
}

static Type widenIfNibbles(Type type) {
  return holdsNibbles(type) ? widen(cast<RankedTensorType>(type)) : type;
}

static RankedTensorType getPackedType(RankedTensorType type) {
  return RankedTensorType::get(
      llvm::divideCeilSigned(type.getNumElements(), 2),
      IntegerType::get(type.getContext(), 8, IntegerType::Unsigned));
}

static Value keepLowBits(TensorBuilder b, Value bytes) {
  return b.make<AndOp>(bytes, b.integerLike(bytes, 15));
}

static Value extendSign(TensorBuilder b, Value bytes) {
  Value four = b.integerLike(bytes, 4);
  return b.make<ShiftRightArithmeticOp>(b.make<ShiftLeftOp>(bytes, four), four);
}

static Value wrap(TensorBuilder b, Value bytes) {
  return getElementTypeOrSelf(bytes).isUnsignedInteger() ? keepLowBits(b, bytes)
                                                         : extendSign(b, bytes);
}

/// From the bytes of any shape, with the first of each pair in the low bits.
static Value unpack(TensorBuilder b, Value packed, RankedTensorType wide) {
  int64_t pairs = getTensorType(packed).getNumElements();
  Value bytes = b.bitcast(b.reshape(packed, {pairs, 1}), wide.getElementType());
  Value low = wrap(b, bytes), four = b.integerLike(bytes, 4);
  Value high = wide.getElementType().isUnsignedInteger()
                   ? b.make<ShiftRightLogicalOp>(bytes, four)
                   : b.make<ShiftRightArithmeticOp>(bytes, four);
  Value all =
      b.reshape(b.make<ConcatenateOp>(ValueRange{low, high}, 1), 2 * pairs);
  if (int64_t count = wide.getNumElements(); count < 2 * pairs)
    all = b.make<SliceOp>(all, Integers{0}, Integers{count}, Integers{1});
  return b.reshape(all, wide.getShape());
}

static Value pack(TensorBuilder b, Value wide) {
  int64_t count = getTensorType(wide).getNumElements(),
          pairs = llvm::divideCeilSigned(count, 2);
  Value all = b.reshape(b.bits(wide), count);
  if (count < 2 * pairs) {
    Type byte = getElementTypeOrSelf(all);
    Value zero =
        b.splat(RankedTensorType::get({}, byte), IntegerAttr::get(byte, 0));
    all = b.make<PadOp>(all, zero, Integers{0}, Integers{1}, Integers{0});
  }
  all = b.reshape(all, {pairs, 2});
  auto take = [&](int64_t half) {
    return b.reshape(b.make<SliceOp>(all, Integers{0, half},
                                     Integers{pairs, half + 1}, Integers{1, 1}),
                     pairs);
  };
  Value low = keepLowBits(b, take(0)), high = take(1);
  return b.make<OrOp>(low, b.make<ShiftLeftOp>(high, b.integerLike(high, 4)));
}

namespace {
/// An op that had nibbles, and has bytes by now.
struct Widened {
  Operation *op;
  bool readsNibbles;
  /// For each result.
  SmallVector<bool, 1> givesNibbles;
};
} // namespace

/// Puts what `change` makes of the value in its place.
static void changeUses(Value value, function_ref<Value(Value)> change) {
  auto uses = llvm::to_vector(llvm::make_pointer_range(value.getUses()));
  Value changed = change(value);
  for (OpOperand *use : uses)
    use->set(changed);
}

/// Widens the `value` of a constant, a constant_like or a check.
static void widenValue(Operation *op) {
  Attribute value = op->getAttr("value");
  auto scalar = dyn_cast_if_present<IntegerAttr>(value);
  if (scalar && scalar.getType().isInteger(4))
    value = DenseElementsAttr::get(RankedTensorType::get({}, scalar.getType()),
                                   value);
  auto elements = dyn_cast_if_present<DenseIntElementsAttr>(value);
  if (!elements || !holdsNibbles(elements.getType()))
    return;
  Type byte = getElementTypeOrSelf(widenIfNibbles(elements.getType()));
  DenseElementsAttr bytes = elements.mapValues(byte, [&](const APInt &each) {
    return byte.isUnsignedInteger() ? each.zext(8) : each.sext(8);
  });
  op->setAttr("value", scalar ? bytes.getSplatValue<Attribute>() : bytes);
}

static void mendConstant(Operation *op, TensorBuilder b) {
  auto elements = op->getAttrOfType<DenseIntElementsAttr>("value");
  if (!elements ||
      widenIfNibbles(elements.getType()) != op->getResultTypes()[0])
    return;
  RankedTensorType type = getTensorType(op->getResult(0));
  if (elements.isSplat() || elements.size() < kLeastPackedConstant)
    return widenValue(op);
  RankedTensorType packed = getPackedType(type);
  SmallVector<uint8_t> bytes(packed.getNumElements());
  for (auto [number, value] : llvm::enumerate(elements))
    bytes[number / 2] |= value.getZExtValue() << 4 * (number % 2);
  op->setAttr("value", DenseElementsAttr::get(packed, ArrayRef(bytes)));
  op->getResult(0).setType(packed);
  changeUses(op->getResult(0),
             [&](Value value) { return unpack(b, value, type); });
}

/// Makes it a cast between bytes and the wider type.
static LogicalResult mendBitcast(const Widened &widened, OpBuilder &builder) {
  Operation *op = widened.op;
  TensorBuilder b(builder, op->getLoc());
  Value operand = op->getOperand(0), result = op->getResult(0);
  RankedTensorType nibbles =
                       getTensorType(widened.readsNibbles ? operand : result),
                   other =
                       getTensorType(widened.readsNibbles ? result : operand);
  int64_t bits = other.getElementTypeBitWidth();
  Integers shape(other.getShape());
  shape.push_back(bits / 4);
  if (bits < 8 || nibbles.getShape() != ArrayRef(shape))
    return op->emitOpError("must pair each element with a last dimension of "
                           "as many bits in 4-bit integers");
  shape.pop_back();
  if (bits > 8)
    shape.push_back(bits / 8);
  if (widened.readsNibbles) {
    builder.setInsertionPoint(op);
    op->setOperand(0, b.reshape(pack(b, operand), shape));
  } else {
    result.setType(getPackedType(nibbles).clone(shape));
    changeUses(result, [&](Value bytes) { return unpack(b, bytes, nibbles); });
  }
  return success();
}

static LogicalResult mend(const Widened &widened) {
  Operation *op = widened.op;
  StringRef name = op->getName().stripDialect();
  OpBuilder builder(op);
  TensorBuilder b(builder, op->getLoc());
  if (op->getName().getDialectNamespace() == "chlo")
    name.consume_front("broadcast_");
  if (name == "mulhi")
    return op->emitOpError("is not supported for 4-bit integers");
  // What wraps and packs them is built for static shapes.
  if ((name == "bitcast_convert" ||
       (llvm::is_contained(widened.givesNibbles, true) &&
        !llvm::is_contained(kClosedOps, name))) &&
      (llvm::any_of(op->getResultTypes(), isDynamic) ||
       llvm::any_of(op->getOperandTypes(), isDynamic)))
    return op->emitOpError(
        "is not supported for 4-bit integers of a dynamic shape");
  if (widened.readsNibbles && name == "shift_right_arithmetic")
    op->setOperand(0, extendSign(b, op->getOperand(0)));
  if (widened.readsNibbles &&
      llvm::is_contained(
          {"shift_right_logical", "popcnt", "count_leading_zeros"}, name))
    op->setOperand(0, keepLowBits(b, op->getOperand(0)));

  builder.setInsertionPointAfter(op);
  bool isUnary = op->getNumOperands() == 1 && op->getNumResults() == 1 &&
                 isSupportedTensor(op->getOperandTypes()[0]) &&
                 isSupportedTensor(op->getResultTypes()[0]);
  if (name == "constant" && op->getNumResults() == 1)
    mendConstant(op, b);
  else
    widenValue(op);
  if (name == "bitcast_convert" && isUnary &&
      widened.readsNibbles != widened.givesNibbles[0])
    return mendBitcast(widened, builder);
  if (llvm::is_contained(kClosedOps, name))
    return success();
  bool saturates = name == "convert" && isUnary &&
                   isa<FloatType>(getElementTypeOrSelf(op->getOperand(0)));
  auto narrow = [&](Value bytes) {
    if (name == "count_leading_zeros")
      return b.make<SubOp>(bytes, b.integerLike(bytes, 4));
    if (!saturates)
      return wrap(b, bytes);
    int64_t least = getElementTypeOrSelf(bytes).isUnsignedInteger() ? 0 : -8;
    Value raised = b.make<MaxOp>(bytes, b.integerLike(bytes, least));
    return b.make<MinOp>(raised, b.integerLike(bytes, least + 15));
  };
  for (auto [result, isNibbles] :
       llvm::zip_equal(op->getResults(), widened.givesNibbles))
    if (isNibbles)
      changeUses(result, narrow);
  return success();
}

static void packSignature(func::FuncOp entry, FunctionType declared) {
  Block &body = entry.front();
  auto builder = OpBuilder::atBlockBegin(&body);
  for (auto [argument, type] :
       llvm::zip_equal(body.getArguments(), declared.getInputs())) {
    if (!holdsNibbles(type))
      continue;
    RankedTensorType wide = getTensorType(argument);
    TensorBuilder b(builder, argument.getLoc());
    argument.setType(getPackedType(wide));
    changeUses(argument, [&](Value bytes) { return unpack(b, bytes, wide); });
  }
  SmallVector<Type> results(entry.getResultTypes());
  if (auto end = dyn_cast<func::ReturnOp>(body.back())) {
    builder.setInsertionPoint(end);
    for (auto [use, type] :
         llvm::zip_equal(end->getOpOperands(), declared.getResults()))
      if (holdsNibbles(type))
        use.set(pack({builder, end.getLoc()}, use.get()));
    results = llvm::to_vector(end.getOperandTypes());
  }
  entry.setFunctionType(
      builder.getFunctionType(body.getArgumentTypes(), results));
  entry->setAttr(kPackedAttrName, TypeAttr::get(declared));
}

LogicalResult stablehlo::widenNibbles(ModuleOp module, func::FuncOp entry) {
  FunctionType declared = entry.getFunctionType();
  for (Type type :
       llvm::concat<const Type>(declared.getInputs(), declared.getResults()))
    if (holdsNibbles(type) && isDynamic(type))
      return emitError(entry.getLoc(),
                       "4-bit arguments and results are packed, "
                       "and cannot have a dynamic shape");
  SmallVector<Widened> ops;
  SmallVector<Value> values;
  auto isNibbles = [](Value value) { return holdsNibbles(value.getType()); };
  module.walk([&](Block *block) {
    llvm::append_range(
        values, llvm::make_filter_range(block->getArguments(), isNibbles));
    for (Operation &op : *block) {
      if (llvm::none_of(op.getOperands(), isNibbles) &&
          llvm::none_of(op.getResults(), isNibbles))
        continue;
      ops.push_back({&op,
                     op.getNumOperands() > 0 && isNibbles(op.getOperand(0)),
                     llvm::map_to_vector<1>(op.getResults(), isNibbles)});
      llvm::append_range(values,
                         llvm::make_filter_range(op.getResults(), isNibbles));
    }
  });
  if (values.empty())
    return success();
  for (Value value : values)
    value.setType(widenIfNibbles(value.getType()));
  for (auto function : module.getOps<func::FuncOp>())
    function.setFunctionType(FunctionType::get(
        module.getContext(),
        llvm::map_to_vector(function.getArgumentTypes(), widenIfNibbles),
        llvm::map_to_vector(function.getResultTypes(), widenIfNibbles)));
  for (const Widened &widened : ops)
    if (failed(mend(widened)))
      return failure();
  if (entry.getFunctionType() != declared)
    packSignature(entry, declared);
  return success();
}

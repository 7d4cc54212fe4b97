//===- Raiser.cpp - Copies a function of upstream's ops into Accy ---------===//

#include "Raiser.h"

#include "Accy/Conversion/Frontend.h"
#include "Accy/Conversion/Importing.h"
#include "Accy/Support/Assertions.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace accy;
using namespace accy::raising;

bool raising::isUpstream(Operation *op) {
  return op->isRegistered() &&
         llvm::is_contained({"affine", "arith", "cf", "linalg", "math", "scf",
                             "tensor", "tosa"},
                            op->getName().getDialectNamespace());
}

LogicalResult raising::refuse(Operation *op) {
  return op->emitOpError("is not supported");
}

LogicalResult raising::checkOutermost(const Raiser &raiser, Operation *op) {
  if (raiser.extents.empty())
    return success();
  return op->emitOpError("is not supported in the body of a linalg op, or of "
                         "another that runs for each element");
}

/// Shapes are checked once they are known.
static LogicalResult checkTypes(Operation *op, TypeRange types) {
  for (Type type : types) {
    if (isa<BaseMemRefType, VectorType>(type))
      return op->emitOpError("has a value of type ")
             << type << ", but only tensors and scalars are supported";
    if (auto tensor = dyn_cast<RankedTensorType>(type);
        tensor && tensor.getEncoding())
      return checkTensorType(op->getLoc(), type);
    if (!isSupportedElementType(getElementType(type)))
      return op->emitOpError("has elements of type ")
             << getElementType(type) << ", which is not supported";
  }
  return success();
}

static Type getRaisedType(Type type) {
  if (type.isIntOrIndexOrFloat())
    return RankedTensorType::get({}, getElementType(type));
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor ? tensor.clone(getElementType(type)) : type;
}

OwningOpRef<func::FuncOp> Raiser::raise(func::FuncOp entry) {
  if (hasUnboundSizes(entry)) {
    entry.emitError("the attributes of symbols are for Accy's own ops; write a "
                    "dynamic size of linalg as ?");
    return nullptr;
  }
  OwningOpRef<func::FuncOp> function = entry.cloneWithoutRegions();
  Block *body = builder.createBlock(&function->getBody());
  RaisedValues arguments;
  for (BlockArgument argument : entry.getArguments()) {
    Type type = getRaisedType(argument.getType());
    const Sizes &shape = sizes.symbols.getArgument(argument.getArgNumber());
    if (auto tensor = dyn_cast<RankedTensorType>(type))
      type = tensor.clone(getTypicals(shape));
    // The import that follows packs 4-bit integers.
    if ((!getElementType(type).isInteger(4) || !areConstant(shape)) &&
        failed(checkTensorType(argument.getLoc(), type)))
      return nullptr;
    arguments.push_back({body->addArgument(type, argument.getLoc())});
    sizes.set(arguments.back().tensor, shape);
  }
  callees.insert(entry);
  Results results = raiseBlock(entry.front(), arguments);
  if (failed(results))
    return nullptr;
  loc = entry.front().back().getLoc();
  Values returned = llvm::map_to_vector(
      *results, [&](const Raised &result) { return spread(result, {}); });
  if (flag) {
    if (entry->hasAttr(kAssertionsAttrName)) {
      entry.emitError("a function with ")
          << kAssertionsAttrName << " cannot have more assertions";
      return nullptr;
    }
    returned.push_back(flag);
    (*function)->setAttr(kAssertionsAttrName,
                         builder.getArrayAttr(messages.getArrayRef()));
  }
  func::ReturnOp::create(builder, loc, returned);
  function->setType(builder.getFunctionType(body->getArgumentTypes(),
                                            ValueRange(returned).getTypes()));
  eraseUnused(*body);
  return function;
}

Results Raiser::raiseBlock(Block &block, ArrayRef<Raised> arguments) {
  Operation *owner = block.getParentOp();
  if (!block.getParent()->hasOneBlock())
    return owner->emitOpError("has several blocks, which is not supported; "
                              "use scf for branches");
  llvm::SaveAndRestore deeper(depth, depth + 1);
  if (depth > kMaxNesting)
    return owner->emitError("calls and regions nest past the limit of ")
           << kMaxNesting;
  bind(block.getArguments(), arguments);
  for (Operation &op : block.without_terminator())
    if (failed(raiseOp(&op)))
      return failure();
  if (!block.back().hasTrait<OpTrait::IsTerminator>() ||
      block.back().getNumSuccessors() > 0)
    return refuse(&block.back());
  return getAll(block.back().getOperands());
}

LogicalResult Raiser::raiseOp(Operation *op) {
  if (isUpstream(op) && op->getNumRegions() == 0 && isOpTriviallyDead(op))
    return success();
  if (++ops > kMaxOps)
    return op->emitError("with its calls inlined, the program is past the "
                         "limit of ")
           << kMaxOps << " ops";
  llvm::SaveAndRestore here(loc, op->getLoc());
  if (isUpstream(op) && (failed(checkTypes(op, op->getOperandTypes())) ||
                         failed(checkTypes(op, op->getResultTypes()))))
    return failure();
  Results results = dispatch(op);
  if (failed(results))
    return failure();
  for (auto [source, raised] : llvm::zip_equal(op->getResults(), *results)) {
    auto declared = dyn_cast<TensorType>(source.getType());
    if (!declared || !isUpstream(op))
      continue;
    if (!raised.isUniform())
      return op->emitOpError("gives a tensor that differs from one element of "
                             "a linalg op to the next, which is not supported");
    if (failed(checkTensorType(loc, raised.tensor.getType())) ||
        failed(sizes.tieDeclared(loc, getSizes(raised.tensor), declared)))
      return failure();
    if (failed(verifyCompatibleShape(declared, raised.tensor.getType())))
      return op->emitOpError("gives a ")
             << raised.tensor.getType() << ", which is no " << declared;
  }
  bind(op->getResults(), *results);
  return success();
}

Results Raiser::dispatch(Operation *op) {
  if (auto call = dyn_cast<func::CallOp>(op))
    return raiseCall(call);
  if (isa<cf::AssertOp>(op))
    return raiseAssertion(op);
  // TOSA's lowering takes the sign from unsigned integers so.
  if (isa<UnrealizedConversionCastOp>(op) && op->getNumOperands() == 1 &&
      op->getNumResults() == 1) {
    Type from = getElementType(op->getOperand(0).getType()),
         to = getElementType(op->getResult(0).getType());
    if (!from.isInteger() || !to.isInteger(from.getIntOrFloatBitWidth()) ||
        !isSupportedElementType(from) || !isSupportedElementType(to) ||
        failed(verifyCompatibleShape(op->getOperand(0).getType(),
                                     op->getResult(0).getType())))
      return refuse(op);
    return RaisedValues{map(get(op->getOperand(0)), [&](ValueRange x) {
      return tensors().bitcast(x[0], to);
    })};
  }
  if (!isUpstream(op))
    return copyForeign(op);
  auto *raise = llvm::StringSwitch<Results (*)(Raiser &, Operation *)>(
                    op->getName().getDialectNamespace())
                    .Cases({"arith", "math"}, raiseArithmetic)
                    .Case("affine", raiseAffine)
                    .Case("tensor", raiseTensorOp)
                    .Case("linalg", raiseLinalgOp)
                    .Case("scf", raiseControlFlow)
                    .Default(nullptr);
  if (!raise)
    return refuse(op);
  return raise(*this, op);
}

Results Raiser::raiseCall(func::CallOp call) {
  auto callee = functions.lookup<func::FuncOp>(call.getCallee());
  if (!callee || callee.isExternal())
    return call.emitOpError("must name a function that has a body");
  if (!callees.insert(callee).second)
    return callee.emitError("function ")
           << callee.getSymNameAttr()
           << " is recursive, which is not supported";
  Results results = raiseBlock(callee.front(), getAll(call.getOperands()));
  callees.erase(callee);
  return results;
}

Results Raiser::raiseAssertion(Operation *op) {
  auto assertion = cast<cf::AssertOp>(op);
  Raised holds = get(assertion.getArg());
  if (holds.getConstant().value_or(0) != 0)
    return RaisedValues();
  // One about sizes, which every call comes to, refuses the call at once.
  if (!mask && extents.empty() && !holds.getConstant() && getSize(holds) &&
      isa_and_present<func::FuncOp>(builder.getBlock()->getParentOp()))
    return failed(sizes.assume(loc, holds.tensor, assertion.getMsg()))
               ? Results()
               : RaisedValues();
  TensorBuilder b = tensors();
  Raised fails =
      map(holds, [&](ValueRange x) { return b.make<NotOp>(x.front()); });
  messages.insert(assertion.getMsgAttr());
  Value clear = getClearFlag();
  Value number = b.integerLike(
      clear, llvm::find(messages, assertion.getMsgAttr()) - messages.begin());
  noteFlag(b.make<SelectOp>(any(narrowMask(fails)), number, clear));
  return RaisedValues();
}

/// Accy's own ops and StableHLO's are left to the import that follows, as is
/// the refusal of any other.
Results Raiser::copyForeign(Operation *op) {
  auto isScalar = [](Type type) { return type.isIntOrIndexOrFloat(); };
  if (!extents.empty() || llvm::any_of(op->getResultTypes(), isScalar))
    return refuse(op);
  if (failed(sizes.symbols.checkUnnamed(op)))
    return failure();
  SetVector<Value> used(llvm::from_range, op->getOperands());
  getUsedValuesDefinedAbove(op->getRegions(), used);
  IRMapping mapping;
  for (Value source : used) {
    if (!values.contains(source))
      return op->emitOpError("uses a value before its definition");
    mapping.map(source, spread(get(source), {}));
  }
  auto isDynamic = [](Value value) {
    auto type = dyn_cast<TensorType>(value.getType());
    return type && !type.hasStaticShape();
  };
  if (llvm::any_of(op->getResults(), isDynamic) ||
      llvm::any_of(used, [&](Value source) {
        return !areConstant(getSizes(mapping.lookup(source)));
      }))
    return op->emitOpError("is not supported with a dynamic shape in a "
                           "program of linalg");
  return llvm::map_to_vector<2>(builder.clone(*op, mapping)->getResults(),
                                [](Value result) { return Raised{result}; });
}

void Raiser::bind(ValueRange sources, ArrayRef<Raised> raised) {
  for (auto [source, value] : llvm::zip_equal(sources, raised))
    values[source] = value;
}

RaisedValues Raiser::getAll(ValueRange sources) const {
  return llvm::map_to_vector<2>(sources,
                                [&](Value source) { return get(source); });
}

Raised Raiser::getMixed(OpFoldResult index) {
  if (auto constant = dyn_cast<Attribute>(index))
    return getIndex(cast<IntegerAttr>(constant).getInt());
  return get(cast<Value>(index));
}

LogicalResult Raiser::checkShape(Operation *op, ArrayRef<Size> shape) {
  for (const Size &size : shape) {
    if (size.isConstant() && size.getConstant() < 0)
      return op->emitOpError("has a negative size");
    if (!size.isConstant() &&
        failed(sizes.require(
            loc, size, "the size " + size.str() + " must not be negative")))
      return failure();
  }
  return checkTensorType(
      loc, RankedTensorType::get(getTypicals(shape), builder.getI1Type()));
}

FailureOr<Sizes> Raiser::evaluate(Operation *op, ArrayRef<OpFoldResult> given) {
  Sizes known;
  for (OpFoldResult each : given) {
    std::optional<Size> size = getSize(getMixed(each));
    if (!size)
      return op->emitOpError("has a dynamic size that does not follow from the "
                             "arguments' shapes");
    if (int64_t typical = getTypicals(*size)[0];
        typical > kMaxElements || typical < -kMaxElements)
      return op->emitOpError("has a size past the limit of 2^40");
    known.push_back(*size);
  }
  return known;
}

Raised Raiser::narrowMask(const Raised &condition) {
  if (!mask)
    return condition;
  return map({condition, *mask},
             [&](ValueRange x) { return tensors().make<AndOp>(x[0], x[1]); });
}

Value Raiser::getClearFlag() {
  return spread(getInteger(APInt::getSignedMaxValue(32)), {});
}

void Raiser::noteFlag(Value other) {
  if (other)
    flag = flag ? tensors().make<MinOp>(flag, other) : other;
}

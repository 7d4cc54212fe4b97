//===- BoundSizes.cpp - The accy-bound-sizes pass -------------------------===//

#include "Accy/Support/AttributeNames.h"
#include "Accy/Transforms/Symbolic.h"
#include "Bounder.h"

#include "mlir/IR/Verifier.h"

namespace accy {
#define GEN_PASS_DEF_BOUNDSIZESPASS
#include "Accy/Transforms/Symbolic.h.inc"
} // namespace accy

using namespace mlir;
using namespace accy;
using namespace accy::symbolic;

/// Granting an argument's wish may make another argument's.
static constexpr int kMostRounds = 6;

Size Source::getSize(int64_t dim) const {
  return shape ? (*shape)[dim]
               : getTensorType(op->getResult(0)).getDimSize(dim);
}

Size Source::getSize(int64_t dim, const Dimension &whole) const {
  Size size = getSize(dim);
  return !shape && size == whole.getSize().getTypical() ? whole.getSize()
                                                        : size;
}

Tensors Source::copy(ArrayRef<Dimensions> results) const {
  Operation *copied = builder.clone(*op);
  copied->setOperands(
      llvm::map_to_vector(operands, std::mem_fn(&Bounded::value)));
  copied->removeDiscardableAttr(kShapeAttrName);
  copied->removeDiscardableAttr(kStartsAttrName);
  Tensors tensors;
  for (auto [result, dims] : llvm::zip_equal(copied->getResults(), results)) {
    result.setType(getTensorType(result).clone(getExtents(dims)));
    tensors.push_back({result, dims});
  }
  return tensors;
}

LogicalResult Source::refuse(const Twine &what) const {
  return op->emitOpError("is not supported with a dynamic ") << what;
}

static Dimensions getStaticDimensions(Value tensor) {
  return llvm::map_to_vector<1>(getTensorType(tensor).getShape(),
                                [](int64_t size) { return Dimension{size}; });
}

/// What a region may change from trip to trip, or a branch may give.
static void forgetUniformity(MutableArrayRef<Bounded> tensors) {
  for (Bounded &tensor : tensors)
    for (Dimension &dim : tensor.dims)
      dim.isUniform = false;
}

namespace {
class Bounder {
public:
  Bounder(func::FuncOp source, const std::map<Origin, Coverage> &wishes)
      : builder(source.getLoc(), source.getContext()), source(source),
        granted(wishes) {}

  /// Null after an error.
  OwningOpRef<func::FuncOp> run();

  BoundedBuilder builder;
  Signature signature;

private:
  LogicalResult addArgument(BlockArgument argument, Block &body);
  LogicalResult keepMarks(func::FuncOp function);
  FailureOr<std::optional<Sizes>> readShape(Attribute attribute, Value tensor);
  Results boundBlock(Block &block);
  Results boundRegion(Region &from, Region &to, ArrayRef<Bounded> arguments,
                      ArrayRef<Bounded> like);
  Results boundControlFlow(Source &flow);
  Results boundOp(Operation *op);

  func::FuncOp source;
  const std::map<Origin, Coverage> &granted;
  DenseMap<Value, Bounded> bounded;
};
} // namespace

FailureOr<std::optional<Sizes>> Bounder::readShape(Attribute attribute,
                                                   Value tensor) {
  std::optional<Sizes> shape = readSizes(attribute);
  if (!shape)
    return shape;
  auto typical = llvm::map_to_vector(*shape, std::mem_fn(&Size::getTypical));
  if (ArrayRef(typical) != getTensorType(tensor).getShape())
    return builder.emitError()
           << kShapeAttrName << " is [" << typical
           << "] at the typical sizes, but the type is " << tensor.getType();
  for (const Size &size : *shape)
    builder.require(size, "the size " + size.str() + " must not be negative");
  return shape;
}

LogicalResult Bounder::addArgument(BlockArgument argument, Block &body) {
  unsigned number = argument.getArgNumber();
  builder.setLoc(argument.getLoc());
  auto shape = readShape(source.getArgAttr(number, kShapeAttrName), argument);
  if (failed(shape))
    return failure();
  Dimensions dims = getStaticDimensions(argument);
  for (auto [dim, size] : llvm::enumerate(shape->value_or(Sizes()))) {
    Origin origin{number, dim};
    auto wish = granted.find(origin);
    dims[dim] = wish == granted.end()
                    ? Dimension{coverFactors(size), false, origin}
                    : Dimension{wish->second};
  }
  Type type = getTensorType(argument).clone(getExtents(dims));
  if (failed(checkTensorType(argument.getLoc(), type)))
    return failure();
  Value tensor = body.addArgument(type, argument.getLoc());
  std::optional<Size> value =
      readSize(source.getArgAttr(number, kValueAttrName));
  if (value) {
    tensor = SizeOp::create(builder, type,
                            SizeAttr::get(builder.getContext(), *value));
    if (failed(verify(tensor.getDefiningOp())))
      return failure();
  }
  signature.arguments.push_back({getCoverages(dims), value});
  bounded[argument] = {tensor, dims};
  return success();
}

Results Bounder::boundRegion(Region &from, Region &to,
                             ArrayRef<Bounded> arguments,
                             ArrayRef<Bounded> like) {
  OpBuilder::InsertionGuard guard(builder);
  Block *block = builder.createBlock(&to);
  for (auto [old, given] : llvm::zip_equal(from.getArguments(), arguments))
    bounded[old] = {block->addArgument(given.value.getType(), old.getLoc()),
                    given.dims};
  Results yielded = boundBlock(from.front());
  if (failed(yielded))
    return failure();
  for (auto [tensor, model] : llvm::zip(*yielded, like))
    for (auto [dim, wanted] : llvm::enumerate(model.dims))
      if (failed(builder.conform(tensor, static_cast<int64_t>(dim),
                                 wanted.coverage)))
        return failure();
  YieldOp::create(builder,
                  llvm::map_to_vector(*yielded, std::mem_fn(&Bounded::value)));
  forgetUniformity(*yielded);
  return yielded;
}

Results Bounder::boundControlFlow(Source &flow) {
  auto loop = dyn_cast<LoopOp>(flow.op);
  MutableArrayRef<Bounded> taken =
      MutableArrayRef(flow.operands).drop_front(loop ? 0 : 1);
  forgetUniformity(taken);
  Tensors like(taken.take_back(loop ? loop.getNumResults() : 0));
  SmallVector<Value> operands =
      llvm::map_to_vector(flow.operands, std::mem_fn(&Bounded::value));
  Operation *copied = builder.insert(flow.op->cloneWithoutRegions());
  copied->setOperands(operands);
  for (auto [from, to] :
       llvm::zip(flow.op->getRegions(), copied->getRegions())) {
    if (from.empty())
      continue;
    bool isCondition = loop && &from == &loop.getCondition();
    Results yielded =
        boundRegion(from, to, taken, isCondition ? Tensors() : like);
    if (failed(yielded))
      return failure();
    if (!loop)
      like = *yielded;
  }
  for (auto [result, tensor] : llvm::zip_equal(copied->getResults(), like)) {
    result.setType(tensor.value.getType());
    tensor.value = result;
  }
  return like;
}

Results Bounder::boundOp(Operation *op) {
  if (op->hasAttr(kWithinAttrName) || op->hasAttr(kReadsAttrName) ||
      isa<WorkOp>(op) ||
      !llvm::all_of(op->getResultTypes(), llvm::IsaPred<RankedTensorType>))
    return op->emitOpError("cannot come before accy-bound-sizes");
  Source own{op, {}, builder, {}, readSizes(op->getAttr(kStartsAttrName))};
  for (Value operand : op->getOperands())
    own.operands.push_back(bounded.at(operand));
  if (op->getNumResults() > 0) {
    auto shape = readShape(op->getAttr(kShapeAttrName), op->getResult(0));
    if (failed(shape))
      return failure();
    own.shape = *shape;
  }
  if (own.starts && !isa<SliceOp, PadOp>(op))
    return op->emitOpError("cannot have ") << kStartsAttrName;
  if (isa<LoopOp, CaseOp>(op))
    return boundControlFlow(own);

  std::optional<Results> results;
  for (auto *family : {boundShapeOp, boundIndexingOp, boundHero})
    if (!results)
      results = family(own);
  if (!results) {
    for (const Bounded &operand : own.operands)
      for (const Dimension &dim : operand.dims)
        if (failed(own.requireStatic(dim, "size")))
          return failure();
    results =
        own.copy(llvm::map_to_vector(op->getResults(), getStaticDimensions));
  }
  if (failed(*results) || !own.shape)
    return *results;
  // Whatever follows from the operands must be what the op says.
  Bounded &first = (**results)[0];
  for (auto [dim, size] : llvm::enumerate(*own.shape))
    if (first.dims[dim].getSize() != size &&
        failed(builder.conform(first, static_cast<int64_t>(dim),
                               coverFactors(size))))
      return failure();
  return *results;
}

Results Bounder::boundBlock(Block &block) {
  for (Operation &op : block.without_terminator()) {
    builder.setLoc(op.getLoc());
    Results results = boundOp(&op);
    if (failed(results))
      return failure();
    for (auto [result, tensor] : llvm::zip_equal(op.getResults(), *results)) {
      if (!isSupportedTensor(tensor.value.getType()))
        return op.emitOpError("would give a ")
               << tensor.value.getType()
               << " at the bounds, which is past the limit of 2^40 elements";
      bounded[result] = tensor;
    }
  }
  builder.setLoc(block.back().getLoc());
  return llvm::map_to_vector<2>(block.back().getOperands(), [&](Value operand) {
    return bounded.at(operand);
  });
}

/// accy-bufferize goes by types, which no longer tell all sizes apart.
LogicalResult Bounder::keepMarks(func::FuncOp function) {
  for (auto [number, argument] : llvm::enumerate(signature.arguments)) {
    NamedAttrList marks(source.getArgAttrDict(number));
    marks.erase(kShapeAttrName);
    marks.erase(kValueAttrName);
    auto differs = [&, &argument = argument, number = number](size_t result) {
      return argument.value ||
             (function.getResultTypes()[result] ==
                  function.getArgumentTypes()[number] &&
              signature.results[result].dimensions != argument.dimensions);
    };
    size_t results = signature.results.size();
    if (auto held =
            dyn_cast_if_present<IntegerAttr>(marks.get(kHoldsResultAttrName))) {
      if (held.getValue().ult(results) && differs(held.getInt()))
        return emitError(function.getLoc(), "argument ")
               << number << " cannot hold result " << held.getInt()
               << ": their sizes may differ";
    } else if (llvm::any_of(llvm::seq(results), differs)) {
      marks.erase(kWritableAttrName);
      marks.erase(kDonatedAttrName);
    }
    function.setArgAttrs(number, marks);
  }
  return success();
}

OwningOpRef<func::FuncOp> Bounder::run() {
  OwningOpRef<func::FuncOp> function = source.cloneWithoutRegions();
  builder.requirements =
      readRequirements((*function)->removeAttr(kRequiresAttrName))
          .value_or(Requirements());
  Block *body = builder.createBlock(&function->getBody());
  for (BlockArgument argument : source.getArguments())
    if (failed(addArgument(argument, *body)))
      return nullptr;
  Results results = boundBlock(source.front());
  if (failed(results))
    return nullptr;
  auto end = func::ReturnOp::create(
      builder, llvm::map_to_vector(*results, std::mem_fn(&Bounded::value)));
  function->setFunctionType(
      builder.getFunctionType(body->getArgumentTypes(), end.getOperandTypes()));
  for (const Bounded &result : *results)
    signature.results.push_back({getCoverages(result.dims)});
  signature.requirements = builder.requirements;
  if (failed(keepMarks(*function)))
    return nullptr;
  return function;
}

/// The runtime knows a symbol by its name, and finds it in some argument.
static LogicalResult checkSymbols(func::FuncOp function) {
  llvm::StringMap<Symbol> given;
  auto collect = [](Attribute attribute) {
    SmallVector<Symbol> symbols;
    attribute.walk(
        [&](SizeAttr size) { symbols.append(size.getValue().getSymbols()); });
    return symbols;
  };
  for (const Symbol &symbol : collect(function.getArgAttrsAttr()))
    given.try_emplace(symbol.name, symbol);
  WalkResult result = function.walk([&](Operation *op) -> WalkResult {
    for (const Symbol &symbol : collect(op->getAttrDictionary())) {
      auto found = given.find(symbol.name);
      if (found == given.end())
        return emitError(op->getLoc(), "no argument gives the symbol '")
               << symbol.name << "'";
      if (found->second != symbol)
        return emitError(op->getLoc(), "two symbols have the name '")
               << symbol.name << "'";
    }
    return WalkResult::advance();
  });
  return failure(result.wasInterrupted());
}

static LogicalResult boundSizes(ModuleOp module) {
  if (!hasUnboundSizes(module)) {
    if (isSymbolic(module))
      return success();
    WalkResult result = module.walk([](Operation *op) -> WalkResult {
      if (!isa<SizeOp>(op) && !op->hasAttr(kShapeAttrName) &&
          !op->hasAttr(kStartsAttrName) && !op->hasAttr(kRequiresAttrName) &&
          !hasWithin(op))
        return WalkResult::advance();
      return op->emitOpError("has sizes, but no argument has a symbol");
    });
    return failure(result.wasInterrupted());
  }
  auto functions = module.getOps<func::FuncOp>();
  func::FuncOp source = *functions.begin();
  if (!llvm::hasSingleElement(functions) || !source.getBody().hasOneBlock() ||
      !llvm::all_of(source.getArgumentTypes(), isSupportedTensor))
    return emitError(module.getLoc(), "a symbolic program must be one function "
                                      "of one block, as the imports leave it");
  if (failed(checkSymbols(source)))
    return failure();
  std::map<Origin, Coverage> wishes;
  for (int round = 1;; ++round) {
    Bounder bounder(source, wishes);
    OwningOpRef<func::FuncOp> function = bounder.run();
    if (!function)
      return failure();
    if (!bounder.builder.wishes.empty() && round < kMostRounds) {
      wishes.merge(bounder.builder.wishes);
      continue;
    }
    source.erase();
    module.push_back(function.release());
    module->setAttr(kSignatureAttrName,
                    bounder.signature.getAttribute(module.getContext()));
    return verify(module);
  }
}

void accy::fixTypicalSizes(ModuleOp module) {
  module.walk([](Operation *op) {
    for (StringRef name : {kShapeAttrName, kStartsAttrName, kRequiresAttrName})
      op->removeDiscardableAttr(name);
    OpBuilder builder(op);
    TensorBuilder b(builder, op->getLoc());
    auto fix = [&](Value tensor, const Size &size) {
      tensor.replaceAllUsesWith(b.integerLike(tensor, size.getTypical()));
    };
    if (auto size = dyn_cast<SizeOp>(op)) {
      fix(size, size.getValue().getValue());
      size.erase();
    } else if (auto function = dyn_cast<func::FuncOp>(op)) {
      for (BlockArgument argument : function.getArguments()) {
        function.removeArgAttr(argument.getArgNumber(), kShapeAttrName);
        builder.setInsertionPointToStart(argument.getOwner());
        if (std::optional<Size> value = readSize(function.removeArgAttr(
                argument.getArgNumber(), kValueAttrName)))
          fix(argument, *value);
      }
    }
  });
}

namespace {
struct BoundSizesPass : accy::impl::BoundSizesPassBase<BoundSizesPass> {
  void runOnOperation() override {
    if (failed(boundSizes(getOperation())))
      signalPassFailure();
  }
};
} // namespace

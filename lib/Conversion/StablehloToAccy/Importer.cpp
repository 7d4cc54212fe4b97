//===- Importer.cpp - Copies a function into Accy, inlining as it goes ----===//

#include "Importer.h"

#include "Accy/Conversion/Importing.h"
#include "Accy/Support/Assertions.h"
#include "Accy/Support/AttributeNames.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace accy;
using namespace accy::stablehlo;

static StringRef getName(Operation *op) { return op->getName().getStringRef(); }

/// The name under which `op` is converted. A composite that names an op of
/// Accy becomes that op, whatever its decomposition.
static std::string getConvertedName(Operation *op) {
  if (getName(op) == "stablehlo.composite")
    if (auto name = op->getAttrOfType<StringAttr>("name");
        name && llvm::is_contained({"chlo.erf", "chlo.erfc", "chlo.ragged_dot",
                                    "chlo.scan", "chlo.tan", "chlo.top_k"},
                                   name.getValue()))
      return name.str();
  if (getName(op) == "stablehlo.custom_call")
    if (auto target = op->getAttrOfType<StringAttr>("call_target_name"))
      return "@" + target.str();
  return getName(op).str();
}

static LogicalResult refuse(Operation *op, StringRef name) {
  if (name.consume_front("@"))
    return op->emitOpError("to \"") << name.str() << "\" is not supported";
  return op->emitOpError(hlo::describeRefusal(name));
}

/// The branch that a constant index or predicate takes. JAX chooses between
/// platforms so, as in `jnp.diagonal`.
static Region *findTakenBranch(Operation *op, ValueRange operands) {
  bool isIf = getName(op) == "stablehlo.if";
  if ((!isIf && getName(op) != "stablehlo.case") || operands.size() != 1 ||
      op->getNumRegions() == 0)
    return nullptr;
  auto index = dyn_cast_if_present<IntegerAttr>(getSplatElement(operands[0]));
  if (!index)
    return nullptr;
  // An index out of range, negative too, means the last branch.
  APInt number = isIf ? ~index.getValue() : index.getValue();
  Region &branch =
      op->getRegion(number.getLimitedValue(op->getNumRegions() - 1));
  return branch.hasOneBlock() && branch.getNumArguments() == 0 ? &branch
                                                               : nullptr;
}

LogicalResult stablehlo::checkTypes(Location loc, TypeRange types) {
  for (Type type : types) {
    if (auto tensor = dyn_cast<RankedTensorType>(type);
        tensor && !tensor.hasStaticShape()) {
      Integers least(tensor.getShape());
      llvm::replace(least, ShapedType::kDynamic, int64_t{1});
      type = RankedTensorType::get(least, tensor.getElementType(),
                                   tensor.getEncoding());
    }
    if (failed(checkTensorType(loc, type)))
      return failure();
  }
  return success();
}

Importer::Importer(ModuleOp module, Symbols &symbols,
                   std::vector<Expectation> *expectations)
    : functions(module), sizes(symbols), builder(module.getContext(), &sizes),
      expectations(expectations) {
  for (auto *add :
       {addBitConverters, addChloConverters, addCombiningConverters,
        addControlConverters, addDotConverters, addDynamicConverters,
        addOrderConverters, addRaggedDotConverters, addRandomConverters,
        addScanConverters, addTensorConverters, addWindowConverters,
        addShorthandConverters})
    add(converters);
}

FailureOr<func::FuncOp> Importer::getCallee(Operation *op) {
  FlatSymbolRefAttr name;
  if (auto call = dyn_cast<func::CallOp>(op)) {
    name = call.getCalleeAttr();
  } else if (std::string kind = getConvertedName(op);
             kind == "stablehlo.composite") {
    name = op->getAttrOfType<FlatSymbolRefAttr>("decomposition");
  } else if (llvm::is_contained({"@ApproxTopK",
                                 "@stablehlo.dynamic_approx_top_k",
                                 "@stablehlo.dynamic_reduce_window"},
                                kind)) {
    auto called = op->getAttrOfType<ArrayAttr>("called_computations");
    if (called && called.size() == 1)
      name = dyn_cast<FlatSymbolRefAttr>(called[0]);
  } else {
    return func::FuncOp();
  }
  auto callee = name ? functions.lookup<func::FuncOp>(name.getAttr()) : nullptr;
  if (!callee || callee.isExternal())
    return op->emitOpError("must name a function that has a body");
  return callee;
}

/// Visits each function once, so that a program that would double at each level
/// of calls is refused before any of it is built.
FailureOr<Importer::Extent> Importer::measure(Region &region, int64_t depth) {
  Operation *owner = region.getParentOp();
  auto [known, isNew] = extents.try_emplace(&region);
  Extent extent = known->second.value_or(Extent());
  if (!isNew && !known->second)
    return owner->emitError("function ")
           << SymbolTable::getSymbolName(owner)
           << " is recursive, which is not supported";
  if (depth + extent.depth > kMaxNesting)
    return owner->emitError("calls and regions nest past the limit of ")
           << kMaxNesting;
  if (!isNew)
    return extent;
  for (Operation &op : region.getOps()) {
    FailureOr<func::FuncOp> callee = getCallee(&op);
    if (failed(callee))
      return failure();
    for (Region &inner :
         (*callee ? callee->getOperation() : &op)->getRegions()) {
      FailureOr<Extent> nested = measure(inner, depth + 1);
      if (failed(nested))
        return failure();
      extent.ops += nested->ops;
      extent.depth = std::max(extent.depth, nested->depth + 1);
    }
    if (++extent.ops > kMaxOps)
      return op.emitError("with its calls inlined, the program is past the "
                          "limit of ")
             << kMaxOps << " ops";
  }
  extents[&region] = extent;
  return extent;
}

/// The attributes that let a result take the argument's buffer, and its
/// symbols.
static DictionaryAttr importArgumentMarks(func::FuncOp entry, unsigned number) {
  Builder builder(entry);
  NamedAttrList marks;
  if (Attribute result = entry.getArgAttr(number, "tf.aliasing_output"))
    marks.set(kHoldsResultAttrName, result);
  if (Attribute donor = entry.getArgAttr(number, "jax.buffer_donor");
      donor && donor != builder.getBoolAttr(false))
    marks.set(kDonatedAttrName, builder.getUnitAttr());
  auto keep = [&](StringRef name) {
    if (Attribute mark = entry.getArgAttr(number, name))
      marks.set(name, mark);
  };
  llvm::for_each(kOverwritingAttrNames, keep);
  keep(kShapeAttrName);
  keep(kValueAttrName);
  for (StringRef name : {kShapeAttrName, kValueAttrName})
    if (Attribute sizes = entry.getArgAttr(number, name))
      marks.set(name, sizes);
  return marks.getDictionary(builder.getContext());
}

/// A kernel holds dozens of copies of a combiner in one block, on which LLVM's
/// time grows faster than their length.
static LogicalResult checkCombiners(func::FuncOp function) {
  static constexpr size_t kMaxCombinerOps = 1024, kOpsPerArgument = 8;
  WalkResult walk = function.walk([](YieldOp yield) -> WalkResult {
    Block *block = yield->getBlock();
    size_t limit =
        std::max(kMaxCombinerOps, kOpsPerArgument * block->getNumArguments());
    if (isa<WorkOp, LoopOp, CaseOp>(yield->getParentOp()) ||
        llvm::hasNItemsOrLess(*block, limit + 1))
      return WalkResult::advance();
    return emitError(yield->getParentOp()->getLoc())
           << "the combiner is past the limit of " << limit << " ops";
  });
  return failure(walk.wasInterrupted());
}

OwningOpRef<func::FuncOp> Importer::import(func::FuncOp entry) {
  if (failed(checkTypes(entry.getLoc(), entry.getArgumentTypes())) ||
      failed(measure(entry.getBody(), 0)))
    return nullptr;
  OwningOpRef<func::FuncOp> function = func::FuncOp::create(
      entry.getLoc(), entry.getName(), entry.getFunctionType());
  Block *body = function->addEntryBlock();
  for (auto [to, from] :
       llvm::zip(body->getArguments(), entry.getArguments())) {
    const Sizes &shape = sizes.symbols.getArgument(to.getArgNumber());
    to.setLoc(from.getLoc());
    to.setType(getTensorType(from).clone(getTypicals(shape)));
    sizes.set(to, shape);
    if (failed(checkTensorType(entry.getLoc(), to.getType())))
      return nullptr;
  }
  isAnnotated = hasUnboundSizes(entry);
  function->setAllArgAttrs(llvm::map_to_vector(
      llvm::seq(entry.getNumArguments()),
      [&](unsigned number) { return importArgumentMarks(entry, number); }));
  for (StringRef name :
       {kPackedAttrName, kAssertionsAttrName, kRequiresAttrName})
    if (Attribute kept = entry->getAttr(name))
      (*function)->setAttr(name, kept);
  builder.setInsertionPointToEnd(body);
  IRMapping values;
  Imported results = importBody(entry.getBody(), body->getArguments(), values);
  if (failed(results))
    return nullptr;
  Location end = entry.front().back().getLoc();
  if (failed(checkResults(end, *results, entry.getResultTypes(), [&] {
        emitError(end, "the function must return (")
            << entry.getResultTypes() << ")";
      })))
    return nullptr;
  auto returned = func::ReturnOp::create(builder, end, *results);
  function->setFunctionType(builder.getFunctionType(
      body->getArgumentTypes(), returned.getOperandTypes()));
  if (failed(eraseTuples(*body)) || failed(checkCombiners(*function)))
    return nullptr;
  returnChecked(*function);
  if (!requirements.empty())
    (*function)->setAttr(kRequiresAttrName,
                         builder.getArrayAttr(requirements.getArrayRef()));
  // Most of the arithmetic of shapes has become attributes.
  if (!sizes.symbols.empty())
    eraseUnused(*body);
  return function;
}

LogicalResult Importer::checkResults(Location loc, ValueRange results,
                                     TypeRange declared,
                                     function_ref<void()> complain) {
  bool fits = results.size() == declared.size();
  for (auto [result, type] : llvm::zip(results, declared)) {
    if (!sizes.symbols.empty() &&
        failed(sizes.tieDeclared(loc, sizes.get(result), type)))
      return failure();
    auto tensor = dyn_cast<RankedTensorType>(type);
    fits &= result.getType() == type ||
            (tensor && !tensor.getEncoding() &&
             getElementTypeOrSelf(result) == tensor.getElementType() &&
             succeeded(verifyCompatibleShape(result.getType(), type)));
  }
  if (!fits)
    complain();
  return success(fits);
}

Imported Importer::importBody(Region &region, ValueRange arguments,
                              IRMapping &values) {
  values.map(region.getArguments(), arguments);
  if (auto own =
          region.getParentOp()->getAttrOfType<ArrayAttr>(kRequiresAttrName))
    requirements.insert_range(own);
  for (Operation &op : region.front()) {
    Values operands;
    for (Value operand : op.getOperands())
      if (!operands.emplace_back(values.lookupOrNull(operand)))
        return op.emitOpError("uses a value before its definition");
    if (&op == &region.front().back() && (isa<func::ReturnOp, YieldOp>(op) ||
                                          getName(&op) == "stablehlo.return"))
      return operands;
    Imported results = importOp(&op, std::move(operands), values);
    if (failed(results))
      return failure();
    if (failed(checkResults(op.getLoc(), *results, op.getResultTypes(), [&] {
          op.emitOpError("results must be (")
              << ValueRange(*results).getTypes() << ")";
        })))
      return failure();
    values.map(op.getResults(), *results);
  }
  return region.getParentOp()->emitOpError("must end its region in a return");
}

Imported Importer::importCall(Operation *op, func::FuncOp callee,
                              ValueRange operands) {
  if (!llvm::equal(op->getOperandTypes(), callee.getArgumentTypes()))
    return op->emitOpError("operands must be (")
           << callee.getArgumentTypes() << ")";
  // JAX passes the value of each symbol, under its name.
  bool isOutOfDate = false;
  for (auto [number, operand] : llvm::enumerate(operands))
    if (auto name =
            callee.getArgAttrOfType<StringAttr>(number, "jax.global_constant");
        name && !name.empty() && !sizes.symbols.empty())
      if (std::optional<Size> value = sizes.evaluateScalar(operand))
        isOutOfDate |= sizes.symbols.name(name, *value);
  // The import starts again anyway, and the callee is most of the program.
  if (isOutOfDate)
    return failure();
  IRMapping frame;
  llvm::SaveAndRestore<LocationAttr> inside(callSite, op->getLoc());
  return importBody(callee.getBody(), operands, frame);
}

Imported Importer::importOp(Operation *op, Values operands, IRMapping &values) {
  // In JAX's own functions an op has only a name. Its call has the user's line.
  Location own = op->getLoc();
  llvm::scope_exit restore([&] { op->setLoc(own); });
  if (callSite && !own->findInstanceOf<FileLineColLoc>())
    op->setLoc(callSite);

  FailureOr<func::FuncOp> callee = getCallee(op);
  if (failed(callee))
    return failure();
  std::string name = getConvertedName(op);
  // A custom call uses its function as a region.
  if (*callee && !name.starts_with('@'))
    return importCall(op, *callee, operands);

  if (Region *branch = findTakenBranch(op, operands))
    return importBody(*branch, {}, values);

  if (name == "stablehlo.tuple" || name == "stablehlo.get_tuple_element")
    return importTuple(op, operands);

  auto converter = converters.find(name);
  bool isNative = isa_and_present<AccyDialect>(op->getDialect()) ||
                  isa<tensor::EmptyOp>(op);
  if (!isNative && converter == converters.end() && !isCheck(name))
    return refuse(op, name);
  if (failed(checkTypes(op->getLoc(), op->getResultTypes())) ||
      failed(checkTypes(op->getLoc(), ValueRange(operands).getTypes())))
    return failure();
  if (isNative)
    return importNative(op, values);
  // Its types would not say which of their sizes are just typical.
  if (isAnnotated && !isCheck(name))
    return op->emitOpError("is not supported in a function whose arguments "
                           "have the attributes of symbols");

  Operation *owner = *callee ? callee->getOperation() : op;
  auto importOwn = [&](unsigned number, RegionRole role,
                       ArrayRef<Sizes> arguments) {
    return importRegion(owner, number, role, values, arguments);
  };
  SourceOp source{op,     std::move(operands),           builder,  sizes,
                  bridge, place == RegionRole::Combiner, importOwn};
  if (isCheck(name))
    return importCheck(source, StringRef(name).ltrim('@'));
  Imported results = converter->second(source);
  // JAX wraps scalars in shape ops, which would hide constants and have no
  // place in a combiner.
  if (succeeded(results) && results->size() == 1 &&
      !llvm::is_contained(source.operands, results->front()))
    if (auto view = results->front().getDefiningOp<ViewOpInterface>())
      if (view->use_empty() &&
          view->getOperand(0).getType() == results->front().getType() &&
          getTensorType(results->front()).getRank() == 0) {
        results->front() = view->getOperand(0);
        view->erase();
      }
  return results;
}

Imported Importer::importNative(Operation *op, IRMapping &values) {
  for (Type type : op->getResultTypes())
    if (failed(checkTensorType(op->getLoc(), type)))
      return failure();
  if (failed(sizes.symbols.checkUnnamed(op)))
    return failure();
  if (!isa<LoopOp, CaseOp>(op))
    return Values(builder.clone(*op, values)->getResults());
  // Their regions may hold calls, and StableHLO.
  Operation *copy = builder.insert(op->cloneWithoutRegions(values));
  for (Region &region : op->getRegions()) {
    if (region.empty())
      continue;
    unsigned number = region.getRegionNumber();
    OwnedRegion imported = importRegion(op, number, RegionRole::Body, values);
    if (!imported)
      return failure();
    copy->getRegion(number).takeBody(*imported);
  }
  return Values(copy->getResults());
}

/// A tuple is a cast of its elements, until `eraseTuples`.
Imported Importer::importTuple(Operation *op, ValueRange operands) {
  if (getName(op) == "stablehlo.tuple")
    return Values(UnrealizedConversionCastOp::create(
                      builder, op->getLoc(), op->getResultTypes(), operands)
                      .getResults());
  auto tuple = operands.size() == 1
                   ? operands[0].getDefiningOp<UnrealizedConversionCastOp>()
                   : nullptr;
  int64_t index = hlo::readInteger(op->getAttr("index")).value_or(-1);
  if (!tuple || index < 0 || index >= tuple.getNumOperands())
    return op->emitOpError("needs a tuple, and the index of an element of it");
  return Values{tuple.getOperand(index)};
}

LogicalResult Importer::eraseTuples(Block &block) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block))) {
    if (!isa<UnrealizedConversionCastOp>(op))
      continue;
    if (!op.use_empty())
      return emitError(op.getLoc(), "a tuple is not supported as a result of "
                                    "the program or of a region");
    op.erase();
  }
  return success();
}

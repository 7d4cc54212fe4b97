//===- Builder.cpp - The C API that builds programs -----------------------===//

#include "Accy-c/Compiler.h"

#include "Accy/Conversion/Formulas.h"
#include "Accy/Conversion/Frontend.h"
#include "Accy/Dialect/Accy/AccyOps.h"
#include "Accy/Dialect/Accy/Symbolic.h"
#include "Accy/Support/AttributeNames.h"
#include "Accy/Support/SourceScanner.h"
#include "Compile.h"
#include "Handles.h"

#include "mlir/AsmParser/AsmParser.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/Verifier.h"

#include <deque>
#include <map>

using namespace mlir;
using namespace accy;

struct AccyBuilder {
  AccyBuilder() {
    context.loadDialect<AccyDialect, func::FuncDialect>();
    context.printOpOnDiagnostic(false);
    context.getDiagEngine().registerHandler([this](Diagnostic &diagnostic) {
      llvm::raw_string_ostream os(text);
      if (auto place = location->findInstanceOf<FileLineColLoc>();
          place && diagnostic.getLocation() == location)
        os << place.getFilename().getValue() << ":" << place.getLine() << ": ";
      os << "error: " << diagnostic << "\n";
    });
    open();
    function = *scopes[0].holder;
  }

  /// Starts a scope, which the next ops go into.
  void open() {
    scopes.push_back({func::FuncOp::create(UnknownLoc::get(&context), "main",
                                           FunctionType::get(&context, {}, {})),
                      values.size()});
    block = scopes.back().holder->addEntryBlock();
  }

  /// Runs one call of the API, whose diagnostics become its error.
  AccyError *attempt(function_ref<LogicalResult()> body) {
    text.clear();
    return succeeded(body()) ? nullptr : capi::makeError(text);
  }

  bool isInCombiner() { return scopes.size() > 1; }

  AccyValue add(Value value) {
    values.push_back(value);
    return values.size() - 1;
  }

  FailureOr<SmallVector<Value>> lookUp(const AccyValue *numbers, size_t count);
  AccyError *markArgument(AccyValue argument, StringRef name, Attribute value);
  LogicalResult checkLimits(std::string spelling) const;
  RankedTensorType parseTensorType(StringRef spelling);
  Attribute parse(StringRef spelling);
  LogicalResult addOp(const AccyOp &op, MutableArrayRef<AccyValue> results);
  LogicalResult addFormula(const AccyOp &op,
                           MutableArrayRef<AccyValue> results);
  LogicalResult addControlFlow(OperationState &state, const AccyOp &op,
                               MutableArrayRef<AccyValue> results);
  LogicalResult inferResults(Operation *op);
  LogicalResult finish(OwningOpRef<Operation *> made,
                       MutableArrayRef<AccyValue> results);

  MLIRContext context{MLIRContext::Threading::DISABLED};
  Location location = UnknownLoc::get(&context);
  bool hasLocations = false;
  std::map<size_t, std::string> resultNames;
  /// The function, or a region that is being built.
  struct Scope {
    OwningOpRef<func::FuncOp> holder;
    size_t firstValue;
    /// The regions that wait for its next op.
    std::vector<OwningOpRef<func::FuncOp>> regions = {};
  };
  std::deque<Scope> scopes;
  func::FuncOp function;
  /// That of the last scope.
  Block *block = nullptr;
  /// Those of a combiner become null when it ends.
  std::vector<Value> values;
  /// By the number of an argument.
  std::map<unsigned, NamedAttrList> argumentMarks;
  Requirements requirements;
  /// Diagnostics, or what the last call gave out.
  std::string text;
};

FailureOr<SmallVector<Value>> AccyBuilder::lookUp(const AccyValue *numbers,
                                                  size_t count) {
  SmallVector<Value> found;
  for (AccyValue number : ArrayRef(numbers, count)) {
    if (number >= values.size())
      return emitError(location, "this builder has no value ") << number;
    if (!values[number])
      return emitError(location, "a combiner's value is used outside it");
    if (values[number].getParentBlock() != block)
      return emitError(location, "a combiner uses a value from outside it");
    found.push_back(values[number]);
  }
  return found;
}

LogicalResult AccyBuilder::checkLimits(std::string spelling) const {
  if (auto fault = scanSource({spelling.data(), spelling.size()}))
    return emitError(location, fault->message);
  return success();
}

RankedTensorType AccyBuilder::parseTensorType(StringRef spelling) {
  if (failed(checkLimits(spelling.str())))
    return nullptr;
  Type type = parseType(spelling, &context);
  if (!type || failed(checkTensorType(location, type)))
    return nullptr;
  return cast<RankedTensorType>(type);
}

Attribute AccyBuilder::parse(StringRef spelling) {
  return failed(checkLimits(spelling.str()))
             ? nullptr
             : parseAttribute(spelling, &context);
}

LogicalResult AccyBuilder::inferResults(Operation *op) {
  auto inference = dyn_cast<InferTypeOpInterface>(op);
  if (!inference)
    return op->emitOpError("needs a result type");
  // Inference trusts the numbers of operands and the kinds of attributes. The
  // verifier checks those before it objects to the placeholder types.
  if (op->hasTrait<VerifiedByInference>() &&
      failed(op->getName().verifyInvariants(op)) &&
      !StringRef(text).contains("result must be"))
    return failure();
  text.clear();
  SmallVector<Type> types;
  if (failed(inference.inferReturnTypes(
          &context, location, op->getOperands(), op->getRawDictionaryAttrs(),
          op->getPropertiesStorage(), op->getRegions(), types)))
    return op->emitOpError("has too few operands");
  if (types.size() != op->getNumResults())
    return op->emitOpError("has ")
           << types.size() << " results, not " << op->getNumResults();
  for (auto [result, type] : llvm::zip(op->getResults(), types)) {
    if (failed(checkTensorType(location, type)))
      return failure();
    result.setType(type);
  }
  return success();
}

LogicalResult AccyBuilder::addFormula(const AccyOp &op,
                                      MutableArrayRef<AccyValue> results) {
  auto error = [&] { return emitError(location, "'") << op.name << "' "; };
  if (results.size() != 1 || op.resultType ||
      (op.attributes && StringRef(op.attributes) != "{}"))
    return error() << "has one result, and takes no type or attributes";
  FailureOr<SmallVector<Value>> operands = lookUp(op.operands, op.numOperands);
  if (failed(operands))
    return failure();
  auto end = OpBuilder::atBlockEnd(block);
  Value result = expandFormula({end, location}, op.name, *operands, error);
  if (result)
    results[0] = add(result);
  return success(result != nullptr);
}

LogicalResult AccyBuilder::addOp(const AccyOp &op,
                                 MutableArrayRef<AccyValue> results) {
  OperationState state(location, (Twine("accy.") + op.name).str());
  auto regions = std::exchange(scopes.back().regions, {});
  // A loop with a count has an empty condition.
  if (state.name.getStringRef() == LoopOp::getOperationName() &&
      regions.size() == 1)
    state.addRegion();
  for (OwningOpRef<func::FuncOp> &region : regions)
    state.addRegion()->takeBody(region->getBody());
  if (isFormula(op.name))
    return addFormula(op, results);
  if (!state.name.isRegistered())
    return emitError(location, "there is no op '") << op.name << "'";
  FailureOr<SmallVector<Value>> operands = lookUp(op.operands, op.numOperands);
  if (failed(operands))
    return failure();
  state.addOperands(*operands);
  if (op.attributes) {
    if (failed(checkLimits(op.attributes)))
      return failure();
    auto attributes = dyn_cast_if_present<DictionaryAttr>(
        parseAttribute(op.attributes, &context));
    bool hasStarts = llvm::is_contained(
        {SliceOp::getOperationName(), PadOp::getOperationName()},
        state.name.getStringRef());
    if (!attributes)
      return emitError(location, "the attributes are not a dictionary");
    for (NamedAttribute attribute : attributes)
      if (!llvm::is_contained(state.name.getAttributeNames(),
                              attribute.getName()) &&
          !(hasStarts && attribute.getName() == kStartsAttrName))
        return emitError(location)
               << "'" << state.name << "' has no " << attribute.getName();
    state.addAttributes(attributes.getValue());
  }
  if (llvm::is_contained(
          {LoopOp::getOperationName(), CaseOp::getOperationName()},
          state.name.getStringRef()))
    return addControlFlow(state, op, results);
  // A placeholder must be of a kind that the op's results may have.
  const char *placeholder = StringRef(op.name).starts_with("attention")
                                ? "tensor<f32>"
                                : "tensor<i1>";
  Type type = parseTensorType(op.resultType ? op.resultType : placeholder);
  if (!type)
    return failure();
  state.types.assign(results.size(), type);

  OwningOpRef<Operation *> made = OpBuilder::atBlockEnd(block).create(state);
  if (!op.resultType && failed(inferResults(*made)))
    return failure();
  return finish(std::move(made), results);
}

/// Its results are what its last region yields, and a loop carries its last
/// operands.
LogicalResult AccyBuilder::addControlFlow(OperationState &state,
                                          const AccyOp &op,
                                          MutableArrayRef<AccyValue> results) {
  if (state.regions.empty() || op.resultType)
    return emitError(location)
           << "'" << state.name << "' needs regions, and takes no result type";
  state.addTypes(state.regions.back()->front().back().getOperandTypes());
  if (state.types.size() != results.size())
    return emitError(location)
           << "'" << state.name << "' has " << state.types.size()
           << " results, not " << results.size();
  if (state.name.getStringRef() == LoopOp::getOperationName()) {
    auto all = static_cast<int32_t>(state.operands.size());
    int32_t carried = std::min(all, static_cast<int32_t>(results.size()));
    state.attributes.set(
        LoopOp::getOperandSegmentSizeAttr(),
        DenseI32ArrayAttr::get(&context, {all - carried, carried}));
  }
  return finish(OpBuilder::atBlockEnd(block).create(state), results);
}

LogicalResult AccyBuilder::finish(OwningOpRef<Operation *> made,
                                  MutableArrayRef<AccyValue> results) {
  if (failed(verify(*made)))
    return failure();
  for (auto [number, value] : llvm::zip(results, made.release()->getResults()))
    number = add(value);
  return success();
}

AccyBuilder *accyBuilderCreate() { return new AccyBuilder; }

void accyBuilderDestroy(AccyBuilder *builder) { delete builder; }

void accyBuilderSetLocation(AccyBuilder *builder, const char *file,
                            unsigned line, unsigned column) {
  builder->location = UnknownLoc::get(&builder->context);
  if (!file)
    return;
  builder->location =
      FileLineColLoc::get(&builder->context, file, line, column);
  builder->hasLocations = true;
}

void accyBuilderNameLocation(AccyBuilder *builder, const char *name) {
  builder->location =
      NameLoc::get(StringAttr::get(&builder->context, name), builder->location);
  builder->hasLocations = true;
}

AccyError *accyBuilderAddArgument(AccyBuilder *builder, const char *type,
                                  AccyValue *value) {
  return builder->attempt([&] {
    Type parsed = builder->parseTensorType(type);
    // A location's name would be taken for the argument's.
    Location place = builder->location;
    while (auto named = dyn_cast<NameLoc>(place))
      place = named.getChildLoc();
    if (parsed)
      *value = builder->add(builder->block->addArgument(parsed, place));
    return success(parsed != nullptr);
  });
}

AccyError *AccyBuilder::markArgument(AccyValue argument, StringRef name,
                                     Attribute value) {
  return attempt([&]() -> LogicalResult {
    if (isInCombiner())
      return emitError(location, "the combiner has not ended");
    auto found = lookUp(&argument, 1);
    if (failed(found))
      return failure();
    auto parameter = dyn_cast<BlockArgument>(found->front());
    if (!parameter)
      return emitError(location, "only an argument can be ")
             << (name == kNameAttrName ? "named" : "writable");
    NamedAttrList &marks = argumentMarks[parameter.getArgNumber()];
    if (Attribute other = marks.get(name); other && other != value)
      return emitError(location, "argument ")
             << parameter.getArgNumber()
             << (name == kNameAttrName ? " already has another name"
                                       : " already holds another result");
    marks.set(name, value);
    return success();
  });
}

AccyError *accyBuilderMakeWritable(AccyBuilder *builder, AccyValue argument) {
  return builder->markArgument(argument, kWritableAttrName,
                               UnitAttr::get(&builder->context));
}

AccyError *accyBuilderNameArgument(AccyBuilder *builder, AccyValue argument,
                                   const char *name) {
  return builder->markArgument(argument, kNameAttrName,
                               StringAttr::get(&builder->context, name));
}

void accyBuilderNameResult(AccyBuilder *builder, size_t result,
                           const char *name) {
  builder->resultNames[result] = name;
}

AccyError *accyBuilderAliasResult(AccyBuilder *builder, size_t result,
                                  AccyValue argument) {
  return builder->markArgument(
      argument, kHoldsResultAttrName,
      Builder(&builder->context)
          .getI64IntegerAttr(static_cast<int64_t>(result)));
}

AccyError *accyBuilderSetShape(AccyBuilder *builder, AccyValue value,
                               const char *sizes) {
  return builder->attempt([&]() -> LogicalResult {
    auto found = builder->lookUp(&value, 1);
    if (failed(found))
      return failure();
    Value tensor = found->front();
    Attribute attribute = builder->parse(sizes);
    std::optional<Sizes> shape = readSizes(attribute);
    if (!shape)
      return emitError(builder->location, "expected an array of sizes");
    auto typical = llvm::map_to_vector(*shape, std::mem_fn(&Size::getTypical));
    if (ArrayRef(typical) != cast<ShapedType>(tensor.getType()).getShape())
      return emitError(builder->location, "the typical sizes are [")
             << typical << "], but the type is " << tensor.getType();
    Operation *op = tensor.getDefiningOp();
    if (op ? isa<LoopOp, CaseOp>(op) || tensor != op->getResult(0)
           : builder->isInCombiner())
      return emitError(builder->location,
                       "the shape of this value follows from others");
    if (op)
      op->setDiscardableAttr(kShapeAttrName, attribute);
    else
      builder->argumentMarks[cast<BlockArgument>(tensor).getArgNumber()].set(
          kShapeAttrName, attribute);
    return success();
  });
}

AccyError *accyBuilderMakeScalar(AccyBuilder *builder, AccyValue argument,
                                 const char *symbol) {
  return builder->attempt([&]() -> LogicalResult {
    auto found = builder->lookUp(&argument, 1);
    if (failed(found))
      return failure();
    auto parameter = dyn_cast<BlockArgument>(found->front());
    auto type = cast<ShapedType>(found->front().getType());
    if (!parameter || builder->isInCombiner() || type.getRank() != 0 ||
        !type.getElementType().isInteger() ||
        type.getElementType().isInteger(1))
      return emitError(builder->location, "only the program's argument of one "
                                          "integer can be a scalar argument");
    Attribute attribute = builder->parse(symbol);
    if (!readSize(attribute).value_or(0).asSymbol())
      return emitError(builder->location, "expected one symbol");
    builder->argumentMarks[parameter.getArgNumber()].set(kValueAttrName,
                                                         attribute);
    return success();
  });
}

AccyError *accyBuilderRequire(AccyBuilder *builder, const char *size,
                              const char *message) {
  return builder->attempt([&]() -> LogicalResult {
    std::optional<Size> parsed = readSize(builder->parse(size));
    if (!parsed)
      return emitError(builder->location, "expected a size");
    if (parsed->getTypical() < 0)
      return emitError(builder->location,
                       "a requirement fails at the typical sizes: ")
             << message;
    if (!Size(0).isAtMost(*parsed))
      builder->requirements.push_back({*parsed, message});
    return success();
  });
}

AccyError *accyBuilderDeclarePacked(AccyBuilder *builder, const char *type) {
  return builder->attempt([&]() -> LogicalResult {
    builder->function->removeAttr(kPackedAttrName);
    if (!type)
      return success();
    if (failed(builder->checkLimits(type)))
      return failure();
    Type parsed = parseType(type, &builder->context);
    if (!isa_and_present<FunctionType>(parsed))
      return emitError(builder->location, "expected a function type");
    builder->function->setAttr(kPackedAttrName, TypeAttr::get(parsed));
    return success();
  });
}

AccyError *accyBuilderAddConstant(AccyBuilder *builder, const char *type,
                                  AccyBytes elements, AccyValue *value) {
  return builder->attempt([&]() -> LogicalResult {
    RankedTensorType parsed = builder->parseTensorType(type);
    if (!parsed)
      return failure();
    size_t width = llvm::divideCeil(parsed.getElementTypeBitWidth(), 8);
    size_t all = width * parsed.getNumElements();
    if (elements.size != width && elements.size != all)
      return emitError(builder->location)
             << parsed << " takes " << all << " bytes, or " << width
             << " to repeat, not " << elements.size;
    ArrayRef<char> bytes(elements.data, std::min(elements.size, all));
    DenseElementsAttr attribute =
        parsed.getElementType().isInteger(1)
            ? DenseElementsAttr::get(
                  parsed, SmallVector<bool>(bytes.begin(), bytes.end()))
            : DenseElementsAttr::getFromRawBuffer(parsed, bytes);
    auto end = OpBuilder::atBlockEnd(builder->block);
    *value =
        builder->add(ConstantOp::create(end, builder->location, attribute));
    return success();
  });
}

AccyError *accyBuilderAddOp(AccyBuilder *builder, AccyOp op, AccyValue *results,
                            size_t numResults) {
  return builder->attempt(
      [&] { return builder->addOp(op, {results, numResults}); });
}

AccyError *accyBuilderBeginRegion(AccyBuilder *builder) {
  return builder->attempt([&]() -> LogicalResult {
    if (std::ssize(builder->scopes) > kMaxNesting)
      return emitError(builder->location, "regions nest past the limit of ")
             << kMaxNesting;
    builder->open();
    return success();
  });
}

AccyError *accyBuilderBeginCombiner(AccyBuilder *builder) {
  builder->scopes.back().regions.clear();
  return accyBuilderBeginRegion(builder);
}

AccyError *accyBuilderEndCombiner(AccyBuilder *builder,
                                  const AccyValue *results, size_t numResults) {
  return builder->attempt([&]() -> LogicalResult {
    if (!builder->isInCombiner())
      return emitError(builder->location, "no combiner has begun");
    auto yielded = builder->lookUp(results, numResults);
    AccyBuilder::Scope ended = std::move(builder->scopes.back());
    builder->scopes.pop_back();
    AccyBuilder::Scope &outer = builder->scopes.back();
    auto end = OpBuilder::atBlockEnd(builder->block);
    if (succeeded(yielded) && numResults > 0) {
      YieldOp::create(end, builder->location, *yielded);
      outer.regions.push_back(std::move(ended.holder));
    } else {
      outer.regions.clear();
    }
    builder->block = &outer.holder->front();
    llvm::fill(llvm::drop_begin(builder->values, ended.firstValue), Value());
    return success(succeeded(yielded));
  });
}

const char *accyBuilderGetType(AccyBuilder *builder, AccyValue value) {
  if (value >= builder->values.size() || !builder->values[value])
    return nullptr;
  builder->text.clear();
  llvm::raw_string_ostream(builder->text) << builder->values[value].getType();
  return builder->text.c_str();
}

/// Shows `use` the function, while it returns these results.
static AccyError *withResults(AccyBuilder *builder, const AccyValue *results,
                              size_t numResults, function_ref<void()> use) {
  return builder->attempt([&]() -> LogicalResult {
    if (builder->isInCombiner())
      return emitError(builder->location, "the combiner has not ended");
    auto returned = builder->lookUp(results, numResults);
    if (failed(returned))
      return failure();
    auto end = OpBuilder::atBlockEnd(builder->block);
    OwningOpRef<func::ReturnOp> terminator =
        func::ReturnOp::create(end, builder->location, *returned);
    builder->function.setType(end.getFunctionType(
        builder->block->getArgumentTypes(), terminator->getOperandTypes()));
    SmallVector<DictionaryAttr> marks(builder->block->getNumArguments());
    for (auto &[number, list] : builder->argumentMarks)
      marks[number] = list.getDictionary(&builder->context);
    builder->function.setAllArgAttrs(marks);
    if (!builder->requirements.empty())
      builder->function->setAttr(
          kRequiresAttrName,
          getRequirementsAttr(&builder->context, builder->requirements));
    builder->function.removeResAttrsAttr();
    for (const auto &[number, name] : builder->resultNames) {
      if (name.empty())
        continue;
      if (number >= numResults)
        return emitError(builder->location, "there is no result ")
               << number << " to name";
      builder->function.setResultAttr(number, kNameAttrName,
                                      end.getStringAttr(name));
    }
    use();
    return success();
  });
}

AccyError *accyBuilderCompile(AccyBuilder *builder, const AccyValue *results,
                              size_t numResults, const AccyOption *options,
                              size_t numOptions, AccyArtifact **artifact) {
  OwningOpRef<ModuleOp> module =
      ModuleOp::create(UnknownLoc::get(&builder->context));
  if (AccyError *error = withResults(builder, results, numResults, [&] {
        module->push_back(builder->function.clone());
      }))
    return error;
  return capi::compileModule(
      builder->context, [&](llvm::SourceMgr &) { return std::move(module); },
      {options, numOptions}, artifact);
}

AccyError *accyBuilderPrint(AccyBuilder *builder, const AccyValue *results,
                            size_t numResults, AccyBytes *text) {
  return withResults(builder, results, numResults, [&] {
    llvm::raw_string_ostream os(builder->text);
    builder->function.print(
        os, OpPrintingFlags().assumeVerified().useLocalScope().enableDebugInfo(
                builder->hasLocations));
    os << "\n";
    *text = capi::wrap(builder->text);
  });
}

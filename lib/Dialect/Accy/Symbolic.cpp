//===- Symbolic.cpp - Sizes and coverages in the IR -----------------------===//

#include "Accy/Dialect/Accy/Symbolic.h"

#include "Accy/Dialect/Accy/AttentionView.h"
#include "Accy/Dialect/Accy/TensorBuilder.h"
#include "Accy/Support/AttributeNames.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/AttrTypeSubElements.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace accy;

Attribute accy::getSizeAttr(MLIRContext *context, const Size &size) {
  if (size.isConstant())
    return Builder(context).getI64IntegerAttr(size.getConstant());
  return SizeAttr::get(context, size);
}

template <typename Item, typename Write>
static ArrayAttr writeList(MLIRContext *context, ArrayRef<Item> items,
                           Write write) {
  return ArrayAttr::get(context, llvm::map_to_vector(items, [&](auto &item) {
                          return Attribute(write(context, item));
                        }));
}

template <typename List, typename Read>
static std::optional<List> readList(Attribute attribute, Read read) {
  auto array = dyn_cast_if_present<ArrayAttr>(attribute);
  if (!array)
    return std::nullopt;
  List list;
  for (Attribute element : array) {
    auto item = read(element);
    if (!item)
      return std::nullopt;
    list.push_back(std::move(*item));
  }
  return list;
}

ArrayAttr accy::getSizesAttr(MLIRContext *context, ArrayRef<Size> sizes) {
  return writeList(context, sizes, getSizeAttr);
}

ArrayAttr accy::getCoveragesAttr(MLIRContext *context,
                                 ArrayRef<Coverage> coverages) {
  return writeList(
      context, coverages, [](MLIRContext *own, const Coverage &coverage) {
        return coverage.isWhole() ? getSizeAttr(own, coverage.getExtent())
                                  : CoverageAttr::get(own, coverage);
      });
}

std::optional<Size> accy::readSize(Attribute attribute) {
  if (auto size = dyn_cast_if_present<SizeAttr>(attribute))
    return size.getValue();
  auto integer = dyn_cast_if_present<IntegerAttr>(attribute);
  if (!integer || !integer.getType().isSignlessIntOrIndex() ||
      !integer.getValue().isSignedIntN(63))
    return std::nullopt;
  return integer.getInt();
}

std::optional<Sizes> accy::readSizes(Attribute attribute) {
  return readList<Sizes>(attribute, readSize);
}

std::optional<Coverages> accy::readCoverages(Attribute attribute) {
  return readList<Coverages>(
      attribute, [](Attribute element) -> std::optional<Coverage> {
        if (auto coverage = dyn_cast<CoverageAttr>(element))
          return coverage.getValue();
        std::optional<Size> extent = readSize(element);
        if (!extent || !extent->isConstant() || extent->getConstant() < 0)
          return std::nullopt;
        return extent->getConstant();
      });
}

SmallVector<int64_t> accy::getCombinedExtents(Operation *hero) {
  auto pick = [&](ArrayRef<int64_t> dimensions) {
    return llvm::map_to_vector(dimensions, [&](int64_t dimension) {
      return getTensorType(hero->getOperand(0)).getDimSize(dimension);
    });
  };
  using Extents = SmallVector<int64_t>;
  return TypeSwitch<Operation *, Extents>(hero)
      .Case<ReduceOp, ReduceChunksOp>(
          [&](auto reduce) { return pick(reduce.getDimensions()); })
      .Case<ScanOp, ScanChunksOp, SortOp, SortChunksOp>(
          [&](auto op) { return pick(op.getDimension()); })
      .Case([&](DotGeneralOp dot) {
        return pick(dot.getLhsContractingDimensions());
      })
      .Case([](ConvolutionOp op) {
        return llvm::map_to_vector(
            op.getRhsDimensions().drop_front(), [&](int64_t dimension) {
              return getTensorType(op.getRhs()).getDimSize(dimension);
            });
      })
      .Case([&](AttentionOp) { return Extents{AttentionView(hero).keys}; })
      .Case([&](AttentionPartsOp op) {
        return Extents{AttentionView(hero).keys, op.getParts()};
      })
      .Case([&](AttentionGradOp) {
        AttentionView view(hero);
        return Extents{view.keys, view.queries};
      })
      .Default(Extents());
}

Coverages accy::getWithin(Operation *hero) {
  if (auto within = readCoverages(hero->getDiscardableAttr(kWithinAttrName)))
    return *within;
  return llvm::to_vector_of<Coverage>(getCombinedExtents(hero));
}

bool accy::hasWithin(Operation *hero) {
  return hero->getDiscardableAttr(kWithinAttrName) != nullptr;
}

OpOperand &accy::getReadOperand(Operation *op) {
  if (isa<ScatterOp>(op))
    return op->getOpOperands().back();
  return op->getOpOperand(isa<DynamicUpdateSliceOp, SelectOp>(op) ? 1 : 0);
}

void accy::setCoverages(Operation *op, StringRef name,
                        ArrayRef<Coverage> coverages) {
  if (llvm::all_of(coverages, std::mem_fn(&Coverage::isWhole)))
    op->removeDiscardableAttr(name);
  else
    op->setDiscardableAttr(name, getCoveragesAttr(op->getContext(), coverages));
}

void accy::substituteSymbols(Operation *op,
                             function_ref<Size(const Symbol &)> replace) {
  MLIRContext *context = op->getContext();
  AttrTypeReplacer replacer;
  replacer.addReplacement([&](SizeAttr size) {
    return SizeAttr::get(context, size.getValue().substitute(replace));
  });
  replacer.addReplacement([&](CoverageAttr coverage) {
    return CoverageAttr::get(context, coverage.getValue().substitute(replace));
  });
  replacer.recursivelyReplaceElementsIn(op);
}

ArrayAttr accy::getRequirementsAttr(MLIRContext *context,
                                    ArrayRef<Requirement> requirements) {
  return writeList(context, requirements,
                   [](MLIRContext *own, const Requirement &each) {
                     return Builder(own).getDictionaryAttr(
                         {{"size", getSizeAttr(own, each.size)},
                          {"message", StringAttr::get(own, each.message)}});
                   });
}

std::optional<Requirements> accy::readRequirements(Attribute attribute) {
  return readList<Requirements>(
      attribute, [](Attribute element) -> std::optional<Requirement> {
        auto fields = dyn_cast<DictionaryAttr>(element);
        if (!fields || fields.size() != 2)
          return std::nullopt;
        std::optional<Size> size = readSize(fields.get("size"));
        auto message = fields.getAs<StringAttr>("message");
        if (!size || !message)
          return std::nullopt;
        return Requirement{*size, message.str()};
      });
}

/// A tensor is the list of its dimensions, and a scalar argument its value.
std::optional<Signature> Signature::read(Attribute attribute) {
  auto fields = dyn_cast_if_present<DictionaryAttr>(attribute);
  if (!fields || fields.size() != 3)
    return std::nullopt;
  auto readTensors = [&](StringRef key) {
    return readList<SmallVector<Tensor, 0>>(
        fields.get(key), [](Attribute element) -> std::optional<Tensor> {
          if (auto value = dyn_cast<SizeAttr>(element))
            return Tensor{{}, value.getValue()};
          if (std::optional<Coverages> dimensions = readCoverages(element))
            return Tensor{*dimensions};
          return std::nullopt;
        });
  };
  auto arguments = readTensors("arguments"), results = readTensors("results");
  auto requirements = readRequirements(fields.get("requires"));
  if (!arguments || !results || !requirements)
    return std::nullopt;
  return Signature{*arguments, *results, *requirements};
}

Attribute Signature::getAttribute(MLIRContext *context) const {
  auto write = [](MLIRContext *own, const Tensor &tensor) -> Attribute {
    if (tensor.value)
      return SizeAttr::get(own, *tensor.value);
    return getCoveragesAttr(own, tensor.dimensions);
  };
  return Builder(context).getDictionaryAttr(
      {{"arguments", writeList<Tensor>(context, arguments, write)},
       {"results", writeList<Tensor>(context, results, write)},
       {"requires", getRequirementsAttr(context, requirements)}});
}

static Attribute findSignatureAttr(Operation *op) {
  while (op && !isa<ModuleOp>(op))
    op = op->getParentOp();
  return op ? op->getDiscardableAttr(kSignatureAttrName) : nullptr;
}

std::optional<Signature> Signature::find(Operation *op) {
  return read(findSignatureAttr(op));
}

Sizes Signature::Tensor::getSizes() const {
  if (value)
    return {*value};
  return llvm::map_to_vector(dimensions, std::mem_fn(&Coverage::count));
}

SmallVector<Symbol> Signature::getSymbols() const {
  SmallVector<Symbol> symbols;
  for (const Tensor &argument : arguments)
    for (const Size &size : argument.getSizes())
      for (const Symbol &symbol : size.getSymbols())
        if (!llvm::is_contained(symbols, symbol))
          symbols.push_back(symbol);
  return symbols;
}

bool accy::isSymbolic(Operation *op) {
  return findSignatureAttr(op) != nullptr;
}

bool accy::hasUnboundSizes(Operation *module) {
  auto visit = [](func::FuncOp function) {
    for (unsigned number : llvm::seq(function.getNumArguments()))
      if (function.getArgAttr(number, kShapeAttrName) ||
          function.getArgAttr(number, kValueAttrName))
        return WalkResult::interrupt();
    return WalkResult::skip();
  };
  return module->walk<WalkOrder::PreOrder>(visit).wasInterrupted();
}

LogicalResult SizeOp::verify() {
  auto tensor = dyn_cast<RankedTensorType>(getType());
  if (!getType().isIndex() && !getType().isSignlessInteger(64) &&
      (!tensor || !isSupportedTensor(tensor) || tensor.getRank() != 0 ||
       !tensor.getElementType().isInteger() ||
       tensor.getElementType().isInteger(1)))
    return emitOpError("must give a tensor of one integer, an index or an i64");
  return success();
}

//===- Fingerprint.cpp - Hashes of IR -------------------------------------===//

#include "Accy/Analysis/Fingerprint.h"

#include "Accy/Support/AttributeNames.h"

#include "mlir/IR/Matchers.h"
#include "mlir/IR/OperationSupport.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/SHA256.h"

using namespace mlir;

static std::string hash(StringRef text) {
  return llvm::toHex(llvm::SHA256::hash(llvm::arrayRefFromStringRef(text)),
                     /*LowerCase=*/true);
}

std::string accy::hashText(Operation *op) {
  std::string text;
  llvm::raw_string_ostream os(text);
  op->print(os, OpPrintingFlags().useLocalScope().assumeVerified());
  return hash(text);
}

namespace {
class CanonicalPrinter {
public:
  std::string text;

  void printRoot(Operation *op) {
    for (Value operand : op->getOperands())
      if (!printConstant(operand))
        printOnce(operand.getType());
    printDefinition(op);
  }

private:
  /// Spells a type or an attribute out the first time, and numbers it after.
  template <typename Uniqued>
  void printOnce(Uniqued uniqued) {
    if (!printNumber(uniqued.getAsOpaquePointer()))
      return;
    os << uniqued << ' ';
  }

  bool printNumber(const void *key) {
    auto [entry, isNew] = numbers.try_emplace(key, numbers.size());
    os << '%' << entry->second << ' ';
    return isNew;
  }

  bool printConstant(Value value) {
    Attribute constant;
    if (isa<ShapedType>(value.getType()) ||
        !matchPattern(value, m_Constant(&constant)))
      return false;
    printOnce(constant);
    return true;
  }

  void printValue(Value value) {
    if (!printConstant(value) && printNumber(value.getAsOpaquePointer()))
      printOnce(value.getType());
  }

  void printDefinition(Operation *op) {
    os << op->getName() << ' ';
    // Which launch a work shares, and when it runs, do not change its kernel.
    NamedAttrList attributes(op->getAttrDictionary());
    attributes.erase(accy::kJoinsNextAttrName);
    attributes.erase(accy::kWhenAttrName);
    printOnce(attributes.getDictionary(op->getContext()));
    for (Region &region : op->getRegions())
      for (Block &block : region)
        printBlock(block);
    for (Value result : op->getResults())
      printValue(result);
    os << '\n';
  }

  void printBlock(Block &block) {
    os << '{';
    for (Value argument : block.getArguments())
      printValue(argument);
    for (Operation &op : block) {
      if (op.hasTrait<OpTrait::ConstantLike>() &&
          !isa<ShapedType>(op.getResult(0).getType()))
        continue;
      for (Value operand : op.getOperands())
        printValue(operand);
      printDefinition(&op);
    }
    os << '}';
  }

  llvm::raw_string_ostream os{text};
  DenseMap<const void *, size_t> numbers;
};
} // namespace

std::string accy::hashCanonicalForm(Operation *op) {
  CanonicalPrinter printer;
  printer.printRoot(op);
  return hash(printer.text);
}

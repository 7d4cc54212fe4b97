//===- AccyDialect.cpp - The accy dialect and its generated code ----------===//

#include "Accy/Dialect/Accy/AccyOps.h"
#include "Accy/Dialect/Accy/Coverage.h"
#include "Combiner.h"
#include "Syntax.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/DialectImplementation.h"
#include "mlir/Transforms/InliningUtils.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace accy;

/// Adjusts the cost of an op on 32-bit elements to the op's own types.
static unsigned scaleCost(Operation *op, unsigned cost) {
  Type type = getElementTypeOrSelf(op->getOperands().back());
  unsigned width = type.getIntOrFloatBitWidth();
  if (width == 64)
    return cost * (isa<FloatType>(type) ? 4 : 2);
  constexpr unsigned kFp8RoundTrip = 12;
  return isa<FloatType>(type) && width == 8 ? cost + kFp8RoundTrip : cost;
}

#include "Accy/Dialect/Accy/AccyDialect.cpp.inc"
#include "Accy/Dialect/Accy/AccyEnums.cpp.inc"
#include "Accy/Dialect/Accy/AccyInterfaces.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "Accy/Dialect/Accy/AccyAttrs.cpp.inc"

#define GET_OP_CLASSES
#include "Accy/Dialect/Accy/AccyOps.cpp.inc"

namespace {
struct AlwaysInline : DialectInlinerInterface {
  using DialectInlinerInterface::DialectInlinerInterface;
  bool isLegalToInline(Operation *, Region *, bool, IRMapping &) const final {
    return true;
  }
};

/// A symbol is declared once, at the top of a module's text.
struct SymbolAliases : OpAsmDialectInterface {
  using OpAsmDialectInterface::OpAsmDialectInterface;
  AliasResult getAlias(Attribute attribute, raw_ostream &os) const final {
    auto size = dyn_cast<SizeAttr>(attribute);
    const Symbol *symbol = size ? size.getValue().asSymbol() : nullptr;
    if (!symbol)
      return AliasResult::NoAlias;
    // With a dot, it would be read as an attribute of a dialect.
    os << (llvm::all_of(symbol->name, llvm::isAlnum) ? symbol->name : "size");
    return AliasResult::FinalAlias;
  }
};
} // namespace

void AccyDialect::initialize() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "Accy/Dialect/Accy/AccyAttrs.cpp.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "Accy/Dialect/Accy/AccyOps.cpp.inc"
      >();
  addInterfaces<AlwaysInline, SymbolAliases>();
}

Operation *AccyDialect::materializeConstant(OpBuilder &builder, Attribute value,
                                            Type type, Location loc) {
  auto elements = dyn_cast<DenseIntOrFPElementsAttr>(value);
  if (!elements || elements.getType() != type || !isSupportedTensor(type))
    return nullptr;
  return ConstantOp::create(builder, loc, type, elements);
}

//===- ChloOps.cpp - The ops of CHLO and of the check dialect -------------===//

#include "Syntax.h"

#define GET_OP_CLASSES
#include "Accy/Dialect/Stablehlo/ChloOps.h.inc"
#define GET_OP_CLASSES
#include "Accy/Dialect/Stablehlo/CheckOps.h.inc"

using namespace mlir;
using accy::hlo::chlo::ScanOp;

#include "Accy/Dialect/Stablehlo/CheckDialect.cpp.inc"
#include "Accy/Dialect/Stablehlo/ChloDialect.cpp.inc"

#define GET_OP_CLASSES
#include "Accy/Dialect/Stablehlo/ChloOps.cpp.inc"
#define GET_OP_CLASSES
#include "Accy/Dialect/Stablehlo/CheckOps.cpp.inc"

void accy::hlo::chlo::ChloDialect::initialize() {
  allowUnknownOperations();
  allowUnknownTypes();
  addOwnAttributes();
  addOperations<
#define GET_OP_LIST
#include "Accy/Dialect/Stablehlo/ChloOps.cpp.inc"
      >();
}

void accy::hlo::check::CheckDialect::initialize() {
  allowUnknownOperations();
  addOperations<
#define GET_OP_LIST
#include "Accy/Dialect/Stablehlo/CheckOps.cpp.inc"
      >();
}

LogicalResult ScanOp::verify() {
  auto splits = [&](ArrayRef<int32_t> sizes, int64_t total) {
    return sizes.size() == 2 && sizes[0] >= 0 && sizes[1] >= 0 &&
           sizes[0] == total - sizes[1];
  };
  if (!splits(getOperandSegmentSizes(), getNumOperands()) ||
      !splits(getResultSegmentSizes(), getNumResults()) ||
      getOperandSegmentSizes()[1] != getResultSegmentSizes()[1])
    return emitOpError("needs segments with a carry for each initial value");
  return success();
}

/// `(%x) inits (%c) dimension=0 attributes {...} {...} : (t, u) -> (t, u)`
ParseResult ScanOp::parse(OpAsmParser &parser, OperationState &state) {
  SmallVector<OpAsmParser::UnresolvedOperand> operands, inits;
  Attribute dimension;
  FunctionType type;
  if (parser.parseOperandList(operands, AsmParser::Delimiter::Paren) ||
      parser.parseKeyword("inits") ||
      parser.parseOperandList(inits, AsmParser::Delimiter::Paren) ||
      parser.parseKeyword("dimension") || parser.parseEqual() ||
      parseInteger(parser, dimension) ||
      parser.parseOptionalAttrDictWithKeyword(state.attributes) ||
      parser.parseRegion(*state.addRegion()) || parser.parseColonType(type))
    return failure();
  operands.append(inits);
  auto split = [&, carries = static_cast<int32_t>(inits.size())](size_t total) {
    return parser.getBuilder().getDenseI32ArrayAttr(
        {static_cast<int32_t>(total) - carries, carries});
  };
  state.attributes.set("dimension", dimension);
  state.attributes.set("operandSegmentSizes", split(operands.size()));
  state.attributes.set("resultSegmentSizes", split(type.getNumResults()));
  state.addTypes(type.getResults());
  return parser.resolveOperands(operands, type.getInputs(), parser.getNameLoc(),
                                state.operands);
}

void ScanOp::print(OpAsmPrinter &printer) {
  int32_t carries = getOperandSegmentSizes()[1];
  printer << '(' << getOperands().drop_back(carries) << ") inits ("
          << getOperands().take_back(carries) << ") dimension=";
  printInteger(printer, *this, getDimension());
  printer.printOptionalAttrDictWithKeyword(
      (*this)->getAttrs(),
      {"dimension", "operandSegmentSizes", "resultSegmentSizes"});
  (printer << ' ').printRegion(getBody());
  (printer << " : ").printFunctionalType(*this);
}

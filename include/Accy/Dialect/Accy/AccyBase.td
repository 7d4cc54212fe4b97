//===- AccyBase.td - The accy dialect, its types and attributes -----------===//

#ifndef ACCY_DIALECT_ACCY_ACCYBASE_TD
#define ACCY_DIALECT_ACCY_ACCYBASE_TD

include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"

def Accy_Dialect : Dialect {
  let name = "accy";
  let cppNamespace = "::accy";
  let summary = "Tensor programs";
  let description = [{
    Ops work on builtin ranked tensors of static shape, and have the meanings
    and attribute names of their StableHLO namesakes. The element types are
    `i1`, `i8` to `i64` (signed), `ui8` to `ui64`, `f16`, `bf16`, `f32`, `f64`,
    `f8E4M3FN` and `f8E5M2`. In a program with [symbolic sizes](symbolic.md),
    attributes say how the shapes change from call to call.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect",
    "::mlir::math::MathDialect",
    "::mlir::LLVM::LLVMDialect"
  ];
  let hasConstantMaterializer = 1;
  let hasOperationAttrVerify = 1;
  let hasRegionArgAttrVerify = 1;
  let hasRegionResultAttrVerify = 1;
  let useDefaultAttributePrinterParser = 1;
}

class Accy_Op<string mnemonic, list<Trait> traits = []>
    : Op<Accy_Dialect, mnemonic, traits>;

// For ops whose `inferReturnTypes` also checks their constraints.
def Accy_VerifiedByInference : NativeOpTrait<"VerifiedByInference"> {
  let cppNamespace = "::accy";
}

// For ops that need many elements of an operand for one of a result.
def Accy_Hero : NativeOpTrait<"Hero"> { let cppNamespace = "::accy"; }

// For ops whose results are their leading operands with some elements changed.
def Accy_UpdatesOperands : NativeOpTrait<"UpdatesOperands"> {
  let cppNamespace = "::accy";
}

class Accy_TensorOf<Pred element, string summary>
    : Type<And<[CPred<"::accy::isSupportedTensor($_self)">,
                SubstLeaves<"$_self",
                  "::llvm::cast<::mlir::RankedTensorType>($_self).getElementType()",
                  element>]>,
           "tensor of " # summary # " (no dynamic size, within the limits)",
           "::mlir::RankedTensorType">;

def Accy_Tensor : Accy_TensorOf<TruePred, "a supported element type">;
def Accy_BoolTensor : Accy_TensorOf<I1.predicate, "i1">;
def Accy_FloatTensor : Accy_TensorOf<AnyFloat.predicate, "floats">;
def Accy_BitsTensor : Accy_TensorOf<AnyInteger.predicate, "integers or i1">;
def Accy_NumberTensor : Accy_TensorOf<Neg<I1.predicate>, "integers or floats">;
def Accy_IntegerTensor
    : Accy_TensorOf<And<[AnyInteger.predicate, Neg<I1.predicate>]>, "integers">;

// Like I64Attr, but its accessor is signed.
def Accy_I64Attr : TypedSignlessIntegerAttrBase<
    I64, "int64_t", "64-bit signless integer attribute"> {
  let convertFromStorage = "$_self.getInt()";
}

def Accy_DenseAttr : ElementsAttrBase<
    CPred<"::llvm::isa<::mlir::DenseIntOrFPElementsAttr>($_self)">,
    "dense elements attribute"> {
  let storageType = "::mlir::DenseElementsAttr";
  let returnType = "::mlir::DenseElementsAttr";
}

class Accy_Enum<string name, string summary, list<I32EnumCase> cases>
    : I32Enum<name, summary, cases> {
  let cppNamespace = "::accy";
}

def Accy_SizeAttr : AttrDef<Accy_Dialect, "Size"> {
  let mnemonic = "size";
  let summary = "an expression in symbols";
  let parameters = (ins AttrParameter<"::accy::Size", "",
                                      "const ::accy::Size &">:$value);
  let builders = [AttrBuilder<(ins "const ::accy::Size &":$value), [{
    return $_get($_ctxt, value);
  }]>];
  let skipDefaultBuilders = 1;
  let hasCustomAssemblyFormat = 1;
}

def Accy_CoverageAttr : AttrDef<Accy_Dialect, "Coverage"> {
  let mnemonic = "coverage";
  let summary = "the part of a tensor that a call uses";
  let parameters = (ins AttrParameter<"::accy::Coverage", "",
                                      "const ::accy::Coverage &">:$value);
  let builders = [AttrBuilder<(ins "const ::accy::Coverage &":$value), [{
    return $_get($_ctxt, value);
  }]>];
  let skipDefaultBuilders = 1;
  let hasCustomAssemblyFormat = 1;
}

def Accy_ComparisonDirection : Accy_Enum<
    "ComparisonDirection", "the relation that a comparison tests", [
  I32EnumCase<"EQ", 0, "eq">,
  I32EnumCase<"NE", 1, "ne">,
  I32EnumCase<"GE", 2, "ge">,
  I32EnumCase<"GT", 3, "gt">,
  I32EnumCase<"LE", 4, "le">,
  I32EnumCase<"LT", 5, "lt">
]>;
def Accy_ComparisonDirectionAttr
    : EnumAttr<Accy_Dialect, Accy_ComparisonDirection, "direction">;

def Accy_Precision : Accy_Enum<
    "Precision", "how a dot may round f32 operands", [
  I32EnumCase<"Default", 0, "default">,
  I32EnumCase<"Tf32", 1, "tf32">,
  I32EnumCase<"Highest", 2, "highest">
]>;
def Accy_PrecisionAttr : EnumAttr<Accy_Dialect, Accy_Precision, "precision">;

def Accy_WorkKind : Accy_Enum<"WorkKind", "the kernel that a work becomes", [
  I32EnumCase<"Elementwise", 0, "elementwise">,
  I32EnumCase<"Transpose", 1, "transpose">,
  I32EnumCase<"Reduction", 2, "reduction">,
  I32EnumCase<"RowPipeline", 3, "row_pipeline">,
  I32EnumCase<"Scan", 4, "scan">,
  I32EnumCase<"Scatter", 5, "scatter">,
  I32EnumCase<"DotGeneral", 6, "dot_general">,
  I32EnumCase<"Ffn", 7, "ffn">,
  I32EnumCase<"Attention", 8, "attention">,
  I32EnumCase<"Window", 9, "window">,
  I32EnumCase<"Sort", 10, "sort">,
  I32EnumCase<"Loop", 11, "loop">
]>;
def Accy_WorkKindAttr : EnumAttr<Accy_Dialect, Accy_WorkKind, "kind">;

#endif // ACCY_DIALECT_ACCY_ACCYBASE_TD

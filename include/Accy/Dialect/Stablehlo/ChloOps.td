//===- ChloOps.td - The ops of CHLO that Accy imports ---------------------===//

include "Accy/Dialect/Stablehlo/StablehloBase.td"
include "mlir/Interfaces/InferTypeOpInterface.td"

class Chlo_Op<string mnemonic, dag operands_, dag attributes_ = (ins),
              list<Trait> traits = []>
    : Hlo_Op<Chlo_Dialect, mnemonic, operands_, attributes_, traits>;

class Chlo_UnaryOp<string mnemonic> : Chlo_Op<mnemonic, Hlo_Unary> {
  let assemblyFormat = "$operand attr-dict `:` type($operand) `->` type($result)";
}

class Chlo_BinaryOp<string mnemonic> : Chlo_Op<mnemonic, Hlo_Binary> {
  let assemblyFormat = [{
    $lhs `,` $rhs attr-dict `:` type($lhs) `,` type($rhs) `->` type($result)
  }];
}

class Chlo_BroadcastOp<string mnemonic, dag attributes_ = (ins)>
    : Chlo_Op<mnemonic, Hlo_Binary, !con(attributes_,
              (ins OptionalAttr<Hlo_Integers>:$broadcast_dimensions))> {
  let assemblyFormat = "$lhs `,` $rhs" # functionType;
}

def Chlo_AcosOp : Chlo_UnaryOp<"acos">;
def Chlo_AcoshOp : Chlo_UnaryOp<"acosh">;
def Chlo_AsinOp : Chlo_UnaryOp<"asin">;
def Chlo_AsinhOp : Chlo_UnaryOp<"asinh">;
def Chlo_AtanOp : Chlo_UnaryOp<"atan">;
def Chlo_AtanhOp : Chlo_UnaryOp<"atanh">;
def Chlo_BesselI1eOp : Chlo_UnaryOp<"bessel_i1e">;
def Chlo_CoshOp : Chlo_UnaryOp<"cosh">;
def Chlo_DigammaOp : Chlo_UnaryOp<"digamma">;
def Chlo_ErfOp : Chlo_UnaryOp<"erf">;
def Chlo_ErfInvOp : Chlo_UnaryOp<"erf_inv">;
def Chlo_ErfcOp : Chlo_UnaryOp<"erfc">;
def Chlo_IsInfOp : Chlo_UnaryOp<"is_inf">;
def Chlo_IsNegInfOp : Chlo_UnaryOp<"is_neg_inf">;
def Chlo_IsPosInfOp : Chlo_UnaryOp<"is_pos_inf">;
def Chlo_LgammaOp : Chlo_UnaryOp<"lgamma">;
def Chlo_SinhOp : Chlo_UnaryOp<"sinh">;
def Chlo_SquareOp : Chlo_UnaryOp<"square">;
def Chlo_TanOp : Chlo_UnaryOp<"tan">;

def Chlo_MulhiOp : Chlo_BinaryOp<"mulhi">;
def Chlo_NextAfterOp : Chlo_BinaryOp<"next_after">;
def Chlo_PolygammaOp : Chlo_BinaryOp<"polygamma">;
def Chlo_ZetaOp : Chlo_BinaryOp<"zeta">;

def Chlo_BroadcastAddOp : Chlo_BroadcastOp<"broadcast_add">;
def Chlo_BroadcastAndOp : Chlo_BroadcastOp<"broadcast_and">;
def Chlo_BroadcastAtan2Op : Chlo_BroadcastOp<"broadcast_atan2">;
def Chlo_BroadcastDivideOp : Chlo_BroadcastOp<"broadcast_divide">;
def Chlo_BroadcastMaximumOp : Chlo_BroadcastOp<"broadcast_maximum">;
def Chlo_BroadcastMinimumOp : Chlo_BroadcastOp<"broadcast_minimum">;
def Chlo_BroadcastMultiplyOp : Chlo_BroadcastOp<"broadcast_multiply">;
def Chlo_BroadcastNextAfterOp : Chlo_BroadcastOp<"broadcast_next_after">;
def Chlo_BroadcastOrOp : Chlo_BroadcastOp<"broadcast_or">;
def Chlo_BroadcastPolygammaOp : Chlo_BroadcastOp<"broadcast_polygamma">;
def Chlo_BroadcastPowerOp : Chlo_BroadcastOp<"broadcast_power">;
def Chlo_BroadcastRemainderOp : Chlo_BroadcastOp<"broadcast_remainder">;
def Chlo_BroadcastShiftLeftOp : Chlo_BroadcastOp<"broadcast_shift_left">;
def Chlo_BroadcastShiftRightArithmeticOp : Chlo_BroadcastOp<"broadcast_shift_right_arithmetic">;
def Chlo_BroadcastShiftRightLogicalOp : Chlo_BroadcastOp<"broadcast_shift_right_logical">;
def Chlo_BroadcastSubtractOp : Chlo_BroadcastOp<"broadcast_subtract">;
def Chlo_BroadcastXorOp : Chlo_BroadcastOp<"broadcast_xor">;
def Chlo_BroadcastZetaOp : Chlo_BroadcastOp<"broadcast_zeta">;

def Chlo_BroadcastCompareOp : Chlo_BroadcastOp<"broadcast_compare",
    (ins Chlo_DirectionAttr:$comparison_direction,
         OptionalAttr<Chlo_OrderAttr>:$compare_type)>;

def Chlo_BroadcastSelectOp : Chlo_Op<"broadcast_select",
    (ins AnyType:$pred, AnyType:$on_true, AnyType:$on_false)> {
  let assemblyFormat = "operands" # functionType;
}

def Chlo_ConstantOp : Chlo_Op<"constant", (ins), (ins ElementsAttr:$value),
                              [AllTypesMatch<["value", "result"]>]> {
  let assemblyFormat = "attr-dict $value";
}

def Chlo_ConstantLikeOp : Chlo_Op<"constant_like", Hlo_Unary, (ins AnyAttr:$value)>;

def Chlo_RaggedDotOp : Chlo_Op<"ragged_dot",
    !con(Hlo_Binary, (ins AnyType:$group_sizes)),
    (ins Chlo_RaggedDotAttr:$ragged_dot_dimension_numbers,
         OptionalAttr<ArrayAttr>:$precision_config)>;

// The operands are inputs and initial values; the results, outputs and carries.
def Chlo_ScanOp : Chlo_Op<"scan", Hlo_Variadic,
    (ins Hlo_Integer:$dimension, OptionalAttr<Hlo_Integer>:$scan_dim_size,
         OptionalAttr<BoolAttr>:$is_reverse,
         OptionalAttr<BoolAttr>:$is_associative,
         DenseI32ArrayAttr:$operandSegmentSizes,
         DenseI32ArrayAttr:$resultSegmentSizes)> {
  let results = (outs Variadic<AnyType>:$outputs);
  let regions = (region SizedRegion<1>:$body);
  let hasCustomAssemblyFormat = 1;
  let hasVerifier = 1;
}

def Chlo_TopKOp : Chlo_Op<"top_k", Hlo_Unary, (ins Hlo_Integer:$k)> {
  let results = (outs AnyType:$values, AnyType:$indices);
  let assemblyFormat = [{
    `(` $operand `,` `k` `=` custom<Integer>($k) `)` attr-dict
    `:` type($operand) `->` `(` type($values) `,` type($indices) `)`
  }];
}

//===- StablehloOps.td - The ops of StableHLO that Accy imports -----------===//

include "Accy/Dialect/Stablehlo/StablehloBase.td"
include "mlir/Interfaces/InferTypeOpInterface.td"

class Stablehlo_Op<string mnemonic, dag operands_, dag attributes_ = (ins),
                   list<Trait> traits = []>
    : Hlo_Op<Stablehlo_Dialect, mnemonic, operands_, attributes_, traits>;

// An op with any number of results.
class Stablehlo_VariadicOp<string mnemonic, dag operands_,
                           dag attributes_ = (ins)>
    : Stablehlo_Op<mnemonic, operands_, attributes_> {
  let results = (outs Variadic<AnyType>:$outputs);
}

//===----------------------------------------------------------------------===//
// Elementwise ops
//===----------------------------------------------------------------------===//

class Stablehlo_UnaryOp<string mnemonic> : Stablehlo_Op<mnemonic, Hlo_Unary,
    (ins OptionalAttr<AnyAttr>:$result_accuracy)> {
  let assemblyFormat = "$operand" # sharedType;
}

class Stablehlo_BinaryOp<string mnemonic> : Stablehlo_Op<mnemonic, Hlo_Binary> {
  let assemblyFormat = [{
    $lhs `,` $rhs attr-dict
    `:` custom<SharedType>(type($result), type($lhs), type($rhs))
  }];
}

def Stablehlo_AbsOp : Stablehlo_UnaryOp<"abs">;
def Stablehlo_CbrtOp : Stablehlo_UnaryOp<"cbrt">;
def Stablehlo_CeilOp : Stablehlo_UnaryOp<"ceil">;
def Stablehlo_ConvertOp : Stablehlo_UnaryOp<"convert">;
def Stablehlo_CosineOp : Stablehlo_UnaryOp<"cosine">;
def Stablehlo_CountLeadingZerosOp : Stablehlo_UnaryOp<"count_leading_zeros">;
def Stablehlo_ExponentialOp : Stablehlo_UnaryOp<"exponential">;
def Stablehlo_ExponentialMinusOneOp : Stablehlo_UnaryOp<"exponential_minus_one">;
def Stablehlo_FloorOp : Stablehlo_UnaryOp<"floor">;
def Stablehlo_IsFiniteOp : Stablehlo_UnaryOp<"is_finite">;
def Stablehlo_LogOp : Stablehlo_UnaryOp<"log">;
def Stablehlo_LogPlusOneOp : Stablehlo_UnaryOp<"log_plus_one">;
def Stablehlo_LogisticOp : Stablehlo_UnaryOp<"logistic">;
def Stablehlo_NegateOp : Stablehlo_UnaryOp<"negate">;
def Stablehlo_NotOp : Stablehlo_UnaryOp<"not">;
def Stablehlo_PopcntOp : Stablehlo_UnaryOp<"popcnt">;
def Stablehlo_RoundNearestAfzOp : Stablehlo_UnaryOp<"round_nearest_afz">;
def Stablehlo_RoundNearestEvenOp : Stablehlo_UnaryOp<"round_nearest_even">;
def Stablehlo_RsqrtOp : Stablehlo_UnaryOp<"rsqrt">;
def Stablehlo_SignOp : Stablehlo_UnaryOp<"sign">;
def Stablehlo_SineOp : Stablehlo_UnaryOp<"sine">;
def Stablehlo_SqrtOp : Stablehlo_UnaryOp<"sqrt">;
def Stablehlo_TanOp : Stablehlo_UnaryOp<"tan">;
def Stablehlo_TanhOp : Stablehlo_UnaryOp<"tanh">;

def Stablehlo_AddOp : Stablehlo_BinaryOp<"add">;
def Stablehlo_AndOp : Stablehlo_BinaryOp<"and">;
def Stablehlo_Atan2Op : Stablehlo_BinaryOp<"atan2">;
def Stablehlo_DivideOp : Stablehlo_BinaryOp<"divide">;
def Stablehlo_MaximumOp : Stablehlo_BinaryOp<"maximum">;
def Stablehlo_MinimumOp : Stablehlo_BinaryOp<"minimum">;
def Stablehlo_MultiplyOp : Stablehlo_BinaryOp<"multiply">;
def Stablehlo_OrOp : Stablehlo_BinaryOp<"or">;
def Stablehlo_PowerOp : Stablehlo_BinaryOp<"power">;
def Stablehlo_RemainderOp : Stablehlo_BinaryOp<"remainder">;
def Stablehlo_ShiftLeftOp : Stablehlo_BinaryOp<"shift_left">;
def Stablehlo_ShiftRightArithmeticOp : Stablehlo_BinaryOp<"shift_right_arithmetic">;
def Stablehlo_ShiftRightLogicalOp : Stablehlo_BinaryOp<"shift_right_logical">;
def Stablehlo_SubtractOp : Stablehlo_BinaryOp<"subtract">;
def Stablehlo_XorOp : Stablehlo_BinaryOp<"xor">;

def Stablehlo_BitcastConvertOp : Stablehlo_Op<"bitcast_convert", Hlo_Unary> {
  let assemblyFormat = "operands" # functionType;
}

def Stablehlo_ClampOp : Stablehlo_Op<"clamp",
    (ins AnyType:$min, AnyType:$operand, AnyType:$max)> {
  let assemblyFormat = [{
    $min `,` $operand `,` $max attr-dict
    `:` custom<SharedType>(type($result), type($min), type($operand), type($max))
  }];
}

def Stablehlo_CompareOp : Stablehlo_Op<"compare", Hlo_Binary,
    (ins Stablehlo_DirectionAttr:$comparison_direction,
         OptionalAttr<Stablehlo_OrderAttr>:$compare_type)> {
  let assemblyFormat = [{
    `` $comparison_direction `,` $lhs `,` $rhs (`,` `` $compare_type^)?
  }] # functionType;
}

def Stablehlo_ReducePrecisionOp : Stablehlo_Op<"reduce_precision", Hlo_Unary,
    (ins Hlo_Integer:$exponent_bits, Hlo_Integer:$mantissa_bits)> {
  let assemblyFormat = [{
    $operand `,` `format` `=` custom<FloatFormat>($exponent_bits, $mantissa_bits)
  }] # sharedType;
  let hasVerifier = 1;
}

def Stablehlo_SelectOp : Stablehlo_Op<"select",
    (ins AnyType:$pred, AnyType:$on_true, AnyType:$on_false)> {
  let assemblyFormat = [{
    $pred `,` $on_true `,` $on_false attr-dict `:` custom<SelectType>(
        type($result), type($pred), type($on_true), type($on_false))
  }];
}

//===----------------------------------------------------------------------===//
// Shape ops
//===----------------------------------------------------------------------===//

class Stablehlo_ListOp<string mnemonic, string keyword, string name,
                       bit keepsType = false>
    : Stablehlo_Op<mnemonic, Hlo_Unary, !dag(ins, [Hlo_Integers], [name])> {
  let assemblyFormat = "$operand `,` `" # keyword # "` `=` custom<Integers>($" #
                       name # ")" # !if(keepsType, sharedType, functionType);
}

def Stablehlo_BroadcastOp
    : Stablehlo_ListOp<"broadcast", "sizes", "broadcast_sizes">;
def Stablehlo_BroadcastInDimOp
    : Stablehlo_ListOp<"broadcast_in_dim", "dims", "broadcast_dimensions">;
def Stablehlo_ReverseOp
    : Stablehlo_ListOp<"reverse", "dims", "dimensions", /*keepsType=*/true>;
def Stablehlo_TransposeOp : Stablehlo_ListOp<"transpose", "dims", "permutation">;

def Stablehlo_ConcatenateOp
    : Stablehlo_Op<"concatenate", Hlo_Variadic, (ins Hlo_Integer:$dimension)> {
  let assemblyFormat = [{
    custom<Leading>($inputs) `dim` `=` custom<Integer>($dimension)
  }] # functionType;
}

def Stablehlo_ConstantOp : Stablehlo_Op<"constant", (ins),
    (ins ElementsAttr:$value), [AllTypesMatch<["value", "result"]>]> {
  let assemblyFormat = "attr-dict $value";
}

def Stablehlo_DynamicSliceOp
    : Stablehlo_Op<"dynamic_slice", Hlo_Variadic, (ins Hlo_Integers:$slice_sizes)> {
  let assemblyFormat = [{
    custom<Leading>($inputs) `sizes` `=` custom<Integers>($slice_sizes)
  }] # functionType;
}

def Stablehlo_DynamicUpdateSliceOp
    : Stablehlo_Op<"dynamic_update_slice", Hlo_Variadic> {
  let assemblyFormat = "operands" # functionType;
}

def Stablehlo_GatherOp : Stablehlo_Op<"gather", Hlo_Binary,
    (ins Stablehlo_GatherAttr:$dimension_numbers, Hlo_Integers:$slice_sizes,
         OptionalAttr<AnyAttr>:$indices_are_sorted)>;

def Stablehlo_GetDimensionSizeOp
    : Stablehlo_Op<"get_dimension_size", Hlo_Unary, (ins Hlo_Integer:$dimension)> {
  let assemblyFormat =
      "$operand `,` `dim` `=` custom<Integer>($dimension)" # functionType;
}

def Stablehlo_IotaOp
    : Stablehlo_Op<"iota", (ins), (ins Hlo_Integer:$iota_dimension)> {
  let assemblyFormat =
      "`dim` `=` custom<Integer>($iota_dimension) attr-dict `:` type($result)";
}

def Stablehlo_PadOp : Stablehlo_Op<"pad",
    (ins AnyType:$operand, AnyType:$padding_value),
    (ins Hlo_Integers:$edge_padding_low, Hlo_Integers:$edge_padding_high,
         Hlo_Integers:$interior_padding)> {
  let assemblyFormat = [{
    $operand `,` $padding_value `,` `low` `=` custom<Integers>($edge_padding_low)
    `,` `high` `=` custom<Integers>($edge_padding_high)
    `,` `interior` `=` custom<Integers>($interior_padding)
  }] # functionType;
}

def Stablehlo_ReshapeOp : Stablehlo_Op<"reshape", Hlo_Unary> {
  let assemblyFormat = "operands" # functionType;
}

def Stablehlo_SliceOp : Stablehlo_Op<"slice", Hlo_Unary,
    (ins Hlo_Integers:$start_indices, Hlo_Integers:$limit_indices,
         Hlo_Integers:$strides)> {
  let assemblyFormat = [{
    $operand custom<Ranges>($start_indices, $limit_indices, $strides)
  }] # functionType;
  let hasVerifier = 1;
}

//===----------------------------------------------------------------------===//
// Ops that take sizes as operands
//===----------------------------------------------------------------------===//

defvar Stablehlo_Optional = OptionalAttr<Hlo_Integers>;

class Stablehlo_SizedOp<string mnemonic> : Stablehlo_Op<mnemonic, Hlo_Variadic> {
  let assemblyFormat = "operands" # functionType;
}

def Stablehlo_DynamicPadOp : Stablehlo_SizedOp<"dynamic_pad">;
def Stablehlo_DynamicReshapeOp : Stablehlo_SizedOp<"dynamic_reshape">;
def Stablehlo_RealDynamicSliceOp : Stablehlo_SizedOp<"real_dynamic_slice">;

def Stablehlo_DynamicBroadcastInDimOp
    : Stablehlo_Op<"dynamic_broadcast_in_dim", Hlo_Binary,
    (ins Hlo_Integers:$broadcast_dimensions,
         Stablehlo_Optional:$known_expanding_dimensions,
         Stablehlo_Optional:$known_nonexpanding_dimensions)> {
  let assemblyFormat = [{
    $lhs `,` $rhs `,` `dims` `=` custom<Integers>($broadcast_dimensions)
  }] # functionType;
}

def Stablehlo_DynamicConvOp : Stablehlo_Op<"dynamic_conv", Hlo_Variadic,
    (ins Stablehlo_ConvAttr:$dimension_numbers, Stablehlo_Optional:$window_strides,
         Stablehlo_Optional:$lhs_dilation, Stablehlo_Optional:$rhs_dilation,
         OptionalAttr<Hlo_Booleans>:$window_reversal,
         Hlo_Integer:$feature_group_count, Hlo_Integer:$batch_group_count,
         Stablehlo_Precisions:$precision_config)>;

def Stablehlo_DynamicGatherOp : Stablehlo_Op<"dynamic_gather", Hlo_Variadic,
    (ins Stablehlo_GatherAttr:$dimension_numbers,
         OptionalAttr<AnyAttr>:$indices_are_sorted)>;

def Stablehlo_DynamicIotaOp
    : Stablehlo_Op<"dynamic_iota", Hlo_Unary, (ins Hlo_Integer:$iota_dimension)> {
  let assemblyFormat =
      "$operand `,` `dim` `=` custom<Integer>($iota_dimension)" # functionType;
}

//===----------------------------------------------------------------------===//
// Products and norms
//===----------------------------------------------------------------------===//

def Stablehlo_ConvolutionOp : Stablehlo_Op<"convolution", Hlo_Binary,
    (ins Stablehlo_ConvAttr:$dimension_numbers, Stablehlo_Optional:$window_strides,
         Stablehlo_Optional:$padding, Stablehlo_Optional:$lhs_dilation,
         Stablehlo_Optional:$rhs_dilation,
         OptionalAttr<Hlo_Booleans>:$window_reversal,
         Hlo_Integer:$feature_group_count, Hlo_Integer:$batch_group_count,
         Stablehlo_Precisions:$precision_config)> {
  let assemblyFormat = [{
    `(` operands `)` `dim_numbers` `=` custom<Layouts>($dimension_numbers) `,`
    `window` `=` custom<Window>($window_strides, $padding, $lhs_dilation,
                                $rhs_dilation, $window_reversal)
  }] # functionType;
  let hasVerifier = 1;
}

def Stablehlo_DotOp
    : Stablehlo_Op<"dot", Hlo_Binary, (ins Stablehlo_Precisions:$precision_config)> {
  let assemblyFormat = [{
    $lhs `,` $rhs (`,` `precision` `=` custom<Precisions>($precision_config)^)?
  }] # functionType;
}

def Stablehlo_DotGeneralOp : Stablehlo_Op<"dot_general", Hlo_Binary,
    (ins Stablehlo_DotAttr:$dot_dimension_numbers,
         Stablehlo_Precisions:$precision_config,
         OptionalAttr<Stablehlo_DotAlgorithmAttr>:$algorithm)> {
  let assemblyFormat = [{
    $lhs `,` $rhs `,`
    custom<Product>($dot_dimension_numbers, $precision_config, $algorithm)
  }] # functionType;
}

class Stablehlo_NormOp<string mnemonic> : Stablehlo_VariadicOp<mnemonic,
    Hlo_Variadic, (ins F32Attr:$epsilon, Hlo_Integer:$feature_index)>;

def Stablehlo_BatchNormGradOp : Stablehlo_NormOp<"batch_norm_grad">;
def Stablehlo_BatchNormInferenceOp : Stablehlo_NormOp<"batch_norm_inference">;
def Stablehlo_BatchNormTrainingOp : Stablehlo_NormOp<"batch_norm_training">;

//===----------------------------------------------------------------------===//
// Ops with regions
//===----------------------------------------------------------------------===//

class Stablehlo_RegionOp<string mnemonic, dag attributes_ = (ins),
                         dag regions_ = (region SizedRegion<1>:$body)>
    : Stablehlo_VariadicOp<mnemonic, Hlo_Variadic, attributes_> {
  let regions = regions_;
}

def Stablehlo_CaseOp : Stablehlo_RegionOp<"case", (ins),
    (region VariadicRegion<SizedRegion<1>>:$branches)>;

def Stablehlo_IfOp : Stablehlo_RegionOp<"if", (ins),
    (region SizedRegion<1>:$true_branch, SizedRegion<1>:$false_branch)>;

def Stablehlo_MapOp : Stablehlo_RegionOp<"map", (ins Hlo_Integers:$dimensions)>;

def Stablehlo_ReduceOp
    : Stablehlo_RegionOp<"reduce", (ins Hlo_Integers:$dimensions)> {
  let hasCustomAssemblyFormat = 1;
  let hasVerifier = 1;
}

def Stablehlo_ReduceWindowOp : Stablehlo_RegionOp<"reduce_window",
    (ins Hlo_Integers:$window_dimensions, Stablehlo_Optional:$window_strides,
         Stablehlo_Optional:$base_dilations, Stablehlo_Optional:$window_dilations,
         Stablehlo_Optional:$padding)>;

def Stablehlo_ScatterOp : Stablehlo_RegionOp<"scatter",
    (ins Stablehlo_ScatterAttr:$scatter_dimension_numbers,
         OptionalAttr<AnyAttr>:$indices_are_sorted,
         OptionalAttr<AnyAttr>:$unique_indices)>;

def Stablehlo_SelectAndScatterOp : Stablehlo_RegionOp<"select_and_scatter",
    (ins Stablehlo_Optional:$window_dimensions,
         Stablehlo_Optional:$window_strides, Stablehlo_Optional:$padding),
    (region SizedRegion<1>:$select, SizedRegion<1>:$scatter)>;

def Stablehlo_SortOp : Stablehlo_RegionOp<"sort",
    (ins OptionalAttr<Hlo_Integer>:$dimension, OptionalAttr<BoolAttr>:$is_stable)>;

def Stablehlo_WhileOp : Stablehlo_RegionOp<"while", (ins),
    (region SizedRegion<1>:$cond, SizedRegion<1>:$body)> {
  let hasCustomAssemblyFormat = 1;
  let hasVerifier = 1;
}

// JAX also ends a function with it.
def Stablehlo_ReturnOp
    : Stablehlo_Op<"return", Hlo_Variadic, (ins), [Terminator]> {
  let results = (outs);
  let assemblyFormat = "$inputs attr-dict (`:` type($inputs)^)?";
}

//===----------------------------------------------------------------------===//
// Other ops
//===----------------------------------------------------------------------===//

def Stablehlo_CompositeOp : Stablehlo_VariadicOp<"composite", Hlo_Variadic,
    (ins OptionalAttr<StrAttr>:$name,
         OptionalAttr<DictionaryAttr>:$composite_attributes,
         OptionalAttr<FlatSymbolRefAttr>:$decomposition,
         OptionalAttr<AnyAttr>:$version)> {
  let regions = (region VariadicRegion<SizedRegion<1>>:$bodies);
  let assemblyFormat = "($name^)? $inputs (` ` `(` $bodies^ `)`)?" # functionType;
}

def Stablehlo_CustomCallOp : Stablehlo_VariadicOp<"custom_call", Hlo_Variadic,
    (ins StrAttr:$call_target_name, OptionalAttr<AnyAttr>:$has_side_effect,
         OptionalAttr<AnyAttr>:$backend_config, OptionalAttr<AnyAttr>:$api_version,
         OptionalAttr<AnyAttr>:$called_computations,
         OptionalAttr<AnyAttr>:$operand_layouts,
         OptionalAttr<AnyAttr>:$result_layouts,
         OptionalAttr<AnyAttr>:$output_operand_aliases)> {
  let assemblyFormat =
      "custom<Target>($call_target_name) `` `(` $inputs `)`" # functionType;
}

def Stablehlo_GetTupleElementOp
    : Stablehlo_Op<"get_tuple_element", Hlo_Unary, (ins I32Attr:$index)> {
  let assemblyFormat = "$operand `[` $index `]`" # functionType;
}

def Stablehlo_OptimizationBarrierOp
    : Stablehlo_VariadicOp<"optimization_barrier", Hlo_Variadic> {
  let hasCustomAssemblyFormat = 1;
  let hasVerifier = 1;
}

def Stablehlo_RngBitGeneratorOp : Stablehlo_Op<"rng_bit_generator", Hlo_Unary,
    (ins Stablehlo_GeneratorAttr:$rng_algorithm)> {
  let results = (outs AnyType:$output_state, AnyType:$output);
  let assemblyFormat =
      "$operand `,` `algorithm` `=` `` $rng_algorithm" # functionType;
}

def Stablehlo_TupleOp : Stablehlo_Op<"tuple", Hlo_Variadic> {
  let assemblyFormat =
      "$inputs attr-dict `:` custom<TupleType>(type($result), type($inputs))";
  let hasVerifier = 1;
}

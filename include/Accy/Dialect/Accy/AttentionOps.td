//===- AttentionOps.td - A softmax between two products -------------------===//

class Accy_AttentionBase<string mnemonic>
    : Accy_InferredOp<mnemonic, [Accy_Hero, IsolatedFromAbove]> {
  dag inputs = (ins Accy_FloatTensor:$queries, Accy_FloatTensor:$keys,
                    Accy_FloatTensor:$values);
  dag rest = (ins Variadic<Accy_Tensor>:$sides,
                  DefaultValuedAttr<Accy_PrecisionAttr,
                                    "::accy::Precision::Default">:$precision);
  string restFormat = [{
    (`with` `(` $sides^ `)`)? (`precision` `=` `` $precision^)?
    attr-dict-with-keyword `:` functional-type(operands, results) $body
  }];
  let regions = (region SizedRegion<1>:$body);
  let hasRegionVerifier = 1;
}

def Accy_AttentionOp : Accy_AttentionBase<"attention"> {
  let summary = "Weighs values by the softmax of scores of queries and keys";
  let description = [{
    `queries` is B x G x M x D, `keys` B x N x D and `values` B x N x E, all of
    one type: `f16`, `bf16` or `f32`. The G heads of a group share their keys.
    Each of the `sides`, such as a mask or a bias, is B x G x M x N. A side that
    is a broadcast, or is computed from smaller tensors, never reaches memory.

    The region holds elementwise ops on tensors of rank 0. It takes the `f32`
    product of a query and a key, then an element of each side. It yields the
    score, and optionally a factor for the weight, as dropout has; the factor
    must not depend on the product. Both are `f32`, as the results are:

    | Result | Shape | Is |
    | --- | --- | --- |
    | `output` | B x G x M x E | The sum over keys of `exp(score - maximum - log_sum) * factor * value` |
    | `maximum` | B x G x M | A row's greatest score, but no less than the least finite `f32` |
    | `log_sum` | B x G x M | The logarithm of its sum of `exp(score - maximum)` |

    A row's logsumexp is `maximum + log_sum`. The two are apart because that sum
    rounds `log_sum` away under a mask such as -1e30. Weights may be rounded to
    the type of the values. A row whose scores are all -inf gives NaN, or zeros
    with `zero_empty_rows`. With no keys the output is zeros. `precision` is as in
    `accy.dot_general`.

    ```mlir
    %r:3 = accy.attention %q, %k, %k with(%mask)
        : (tensor<1x2x8x16xf16>, tensor<1x8x16xf16>, tensor<1x8x16xf16>, tensor<1x2x8x8xi1>)
        -> (tensor<1x2x8x16xf32>, tensor<1x2x8xf32>, tensor<1x2x8xf32>) {
    ^bb0(%product: tensor<f32>, %visible: tensor<i1>):
      %hidden = accy.constant dense<0xFF800000> : tensor<f32>
      %score = accy.select %visible, %product, %hidden : tensor<f32>
      accy.yield %score : tensor<f32>
    }
    ```
  }];
  let arguments = !con(inputs, rest, (ins UnitAttr:$zero_empty_rows));
  let results = (outs Accy_FloatTensor:$output, Accy_FloatTensor:$maximum,
                      Accy_FloatTensor:$log_sum);
  let assemblyFormat = [{
    $queries `,` $keys `,` $values (`zero_empty_rows` $zero_empty_rows^)?
  }] # restFormat;
}

def Accy_AttentionGradOp : Accy_AttentionBase<"attention_grad"> {
  let summary = "The gradients of `accy.attention`";
  let description = [{
    The operands are those of `accy.attention`, and four more. `output_grad` is
    B x G x M x E, of the type of the values. `maximum` and `log_sum` are that
    op's results; a logsumexp and zeros serve too. `delta` is each row's sum of
    `output_grad * output`, less the gradient of its logsumexp, and is finite.

    With `p = exp(score - maximum - max(log_sum, 0))`, a score's gradient is
    `p * (factor * (output_grad . value) - delta)`. The region takes the product,
    that gradient and the sides. It yields the score, the gradient of the
    product, and optionally the factor. The score and the factor must not depend
    on the score's gradient, and the product's gradient must be 0 where that is.

    The results are the `f32` gradients of the queries, keys, values and scores.
    One that nothing uses is not computed.

    ```mlir
    %r:4 = accy.attention_grad %q, %k, %k, %dout rows(%max, %log_sum, %delta)
        : (tensor<1x2x8x16xf16>, tensor<1x8x16xf16>, tensor<1x8x16xf16>, tensor<1x2x8x16xf16>,
           tensor<1x2x8xf32>, tensor<1x2x8xf32>, tensor<1x2x8xf32>)
        -> (tensor<1x2x8x16xf32>, tensor<1x8x16xf32>, tensor<1x8x16xf32>, tensor<1x2x8x8xf32>) {
    ^bb0(%product: tensor<f32>, %grad: tensor<f32>):
      accy.yield %product, %grad : tensor<f32>, tensor<f32>
    }
    ```
  }];
  let arguments = !con(inputs,
      (ins Accy_FloatTensor:$output_grad, Accy_FloatTensor:$maximum,
           Accy_FloatTensor:$log_sum, Accy_FloatTensor:$delta), rest);
  let results = (outs Accy_FloatTensor:$queries_grad, Accy_FloatTensor:$keys_grad,
                      Accy_FloatTensor:$values_grad, Accy_FloatTensor:$scores_grad);
  let assemblyFormat = [{
    $queries `,` $keys `,` $values `,` $output_grad
    `rows` `(` $maximum `,` $log_sum `,` $delta `)`
  }] # restFormat;
}

def Accy_AttentionPartsOp : Accy_AttentionBase<"attention_parts"> {
  let summary = "The first stage of attention whose keys are split";
  let description = [{
    Deals each row's keys to `parts` parts, in any way. For each part it gives
    the sum of `exp(score - maximum) * factor * value`, the `maximum` as
    `accy.attention` has it, and the sum of `exp(score - maximum)`. Each result
    has one more dimension than that op's, the first, for the parts.

    ```mlir
    %r:3 = accy.attention_parts %q, %k, %k parts = 4
        : (tensor<1x2x8x16xf16>, tensor<1x64x16xf16>, tensor<1x64x16xf16>)
        -> (tensor<4x1x2x8x16xf32>, tensor<4x1x2x8xf32>, tensor<4x1x2x8xf32>) {
    ^bb0(%product: tensor<f32>):
      accy.yield %product : tensor<f32>
    }
    ```
  }];
  let arguments = !con(inputs, rest, (ins Accy_I64Attr:$parts));
  let results = (outs Accy_FloatTensor:$output, Accy_FloatTensor:$maximum,
                      Accy_FloatTensor:$sum);
  let assemblyFormat = [{
    $queries `,` $keys `,` $values `parts` `=` $parts
  }] # restFormat;
}

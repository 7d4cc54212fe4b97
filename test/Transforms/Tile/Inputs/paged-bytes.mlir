// A product whose weights are int8, in pages of 16 steps of K.
func.func @main(%x: tensor<16x65536xbf16>, %pool: tensor<40x16x32xi8>, %pages: tensor<4096x1xi32>)
    -> tensor<16x32xf32> {
  %picked = "stablehlo.gather"(%pool, %pages) {
    dimension_numbers = #stablehlo.gather<offset_dims = [1, 2], collapsed_slice_dims = [0],
                                          start_index_map = [0], index_vector_dim = 1>,
    slice_sizes = array<i64: 1, 16, 32>
  } : (tensor<40x16x32xi8>, tensor<4096x1xi32>) -> tensor<4096x16x32xi8>
  %bytes = "stablehlo.reshape"(%picked) : (tensor<4096x16x32xi8>) -> tensor<65536x32xi8>
  %weights = "stablehlo.convert"(%bytes) : (tensor<65536x32xi8>) -> tensor<65536x32xbf16>
  %y = "stablehlo.dot_general"(%x, %weights) {
    dot_dimension_numbers = #stablehlo.dot<lhs_contracting_dimensions = [1],
                                           rhs_contracting_dimensions = [0]>
  } : (tensor<16x65536xbf16>, tensor<65536x32xbf16>) -> tensor<16x32xf32>
  return %y : tensor<16x32xf32>
}

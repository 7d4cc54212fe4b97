// Each op prints as it is written here, also after generic form or bytecode.
// RUN: accy-opt %s | FileCheck %s
// RUN: accy-opt %s --mlir-print-op-generic | accy-opt | FileCheck %s
// RUN: accy-opt %s --mlir-print-debuginfo | accy-opt | FileCheck %s
// RUN: accy-opt %s --emit-bytecode | accy-opt | FileCheck %s

!m = tensor<4x4xf32>
!s = tensor<f32>
!image = tensor<1x4x4x2xf32>

// CHECK-LABEL: @elementwise
func.func @elementwise(%x: !m, %s: !s, %p: tensor<i1>) {
  // CHECK-NEXT: stablehlo.add %arg0, %arg0 {note = 1 : i64} : tensor<4x4xf32>
  %0 = stablehlo.add %x, %x {note = 1} : !m
  // CHECK-NEXT: stablehlo.convert %arg1 : (tensor<f32>) -> tensor<i8>
  %1 = stablehlo.convert %s : (!s) -> tensor<i8>
  // CHECK-NEXT: stablehlo.compare GT, %arg1, %arg1, TOTALORDER : (tensor<f32>, tensor<f32>) -> tensor<i1>
  %2 = stablehlo.compare GT, %s, %s, TOTALORDER : (!s, !s) -> tensor<i1>
  // CHECK-NEXT: stablehlo.select %arg2, %arg0, %arg0 : tensor<i1>, tensor<4x4xf32>
  %3 = stablehlo.select %p, %x, %x : (tensor<i1>, !m, !m) -> !m
  // CHECK-NEXT: stablehlo.reduce_precision %arg0, format = e5m2 : tensor<4x4xf32>
  %4 = stablehlo.reduce_precision %x, format = e5m2 : !m
  // CHECK-NEXT: chlo.zeta %arg1, %arg1 : tensor<f32>, tensor<f32> -> tensor<f32>
  %5 = chlo.zeta %s, %s : !s, !s -> !s
  // CHECK-NEXT: stablehlo.tanh %arg1 {result_accuracy = #stablehlo.result_accuracy<ulps = 2>}
  %6 = stablehlo.tanh %s {result_accuracy = #stablehlo.result_accuracy<ulps = 2>} : !s
  return
}

// CHECK-LABEL: @shapes
func.func @shapes(%x: !m, %s: !s) {
  // CHECK-NEXT: stablehlo.slice %arg0 [0:4, 1:4:2] :
  %0 = stablehlo.slice %x [0:4, 1:4:2] : (!m) -> tensor<4x2xf32>
  // CHECK-NEXT: stablehlo.dynamic_slice %arg1, sizes = [] :
  %1 = stablehlo.dynamic_slice %s, , sizes = [] : (!s) -> !s
  // CHECK-NEXT: stablehlo.concatenate %arg0, %arg0, dim = 1 :
  %2 = stablehlo.concatenate %x, %x, dim = 1 : (!m, !m) -> tensor<4x8xf32>
  // CHECK-NEXT: stablehlo.pad %arg0, %arg1, low = [0, -1], high = [0, 1], interior = [0, 0] :
  %3 = stablehlo.pad %x, %s, low = [0, -1], high = [0, 1], interior = [0, 0] : (!m, !s) -> !m
  // CHECK-NEXT: stablehlo.transpose %arg0, dims = [1, 0] :
  %4 = "stablehlo.transpose"(%x) {permutation = dense<[1, 0]> : tensor<2xi64>} : (!m) -> !m
  // CHECK-NEXT: %[[PAIR:.*]] = stablehlo.tuple %arg0, %arg1 : tuple<tensor<4x4xf32>, tensor<f32>>
  %5 = stablehlo.tuple %x, %s : tuple<!m, !s>
  // CHECK-NEXT: stablehlo.get_tuple_element %[[PAIR]][1] :
  %6 = stablehlo.get_tuple_element %5[1] : (tuple<!m, !s>) -> !s
  return
}

// CHECK-LABEL: @products
func.func @products(%x: !m, %image: !image) {
  // CHECK-NEXT: batching_dims = [0] x [0], contracting_dims = [1] x [1], precision = [HIGH, DEFAULT] :
  %0 = stablehlo.dot_general %x, %x, batching_dims = [0] x [0], contracting_dims = [1] x [1],
      precision = [HIGH, DEFAULT] : (!m, !m) -> tensor<4xf32>
  // CHECK-NEXT: contracting_dims = [1] x [0], algorithm = <lhs_precision_type = tf32,
  %1 = "stablehlo.dot_general"(%x, %x) {
      dot_dimension_numbers = #stablehlo.dot<rhs_contracting_dimensions = [0], lhs_contracting_dimensions = [1],>,
      algorithm = #stablehlo.dot_algorithm<lhs_precision_type = tf32, rhs_precision_type = tf32>} : (!m, !m) -> !m
  // CHECK-NEXT: stablehlo.convolution(%arg1, %arg1) dim_numbers = [b, 1, 0, f]x[o, 0, 1, i]->[b, 0, 1, f],
  // CHECK-SAME: window = {stride = [2, 1], pad = {{\[}}[0, 1], [-1, 1]], reverse = [true, false]}
  %2 = stablehlo.convolution(%image, %image) dim_numbers = [b, 1, 0, f]x[o, 0, 1, i]->[b, 0, 1, f],
      window = {pad = [[0, 1], [-1, 1]], stride = [2, 1], reverse = [1, 0]}
      {batch_group_count = 1, feature_group_count = 1} : (!image, !image) -> tensor<1x1x1x1xf32>
  // CHECK-NEXT: dim_numbers = [f, b]x[i, o]->[b, f], window = {}
  %3 = "stablehlo.convolution"(%x, %x) {batch_group_count = 1, feature_group_count = 1,
      dimension_numbers = #stablehlo.conv<raw input_batch_dimension = 1,
          kernel_output_feature_dimension = 1, output_feature_dimension = 1>} : (!m, !m) -> !m
  return
}

// CHECK-LABEL: @regions
func.func @regions(%x: !m, %s: !s, %p: tensor<i1>) {
  // CHECK-NEXT: stablehlo.reduce(%arg0 init: %arg1) applies stablehlo.maximum across dimensions = [0, 1] :
  %0 = stablehlo.reduce(%x init: %s) applies stablehlo.maximum across dimensions = [0, 1] : (!m, !s) -> !s
  // CHECK-NEXT: stablehlo.reduce(%arg0 init: %arg1), (%arg0 init: %arg1) across dimensions = [0, 1] :
  // CHECK-NEXT: reducer(%[[A:.*]]: tensor<f32>, %{{.*}}: tensor<f32>) (%{{.*}}: tensor<f32>, %[[D:.*]]: tensor<f32>) {
  // CHECK-NEXT: stablehlo.return %[[A]], %[[D]] :
  %1:2 = stablehlo.reduce(%x init: %s), (%x init: %s) across dimensions = [0, 1] : (!m, !m, !s, !s) -> (!s, !s)
      reducer(%a: !s, %c: !s) (%b: !s, %d: !s) {
    stablehlo.return %a, %d : !s, !s
  }
  // CHECK: stablehlo.while(%[[CARRIED:.*]] = %arg1) : tensor<f32> attributes {note}
  // CHECK: } do {
  // CHECK-NEXT: stablehlo.return %[[CARRIED]] :
  %2 = stablehlo.while(%carried = %s) : !s attributes {note} cond {
    stablehlo.return %p : tensor<i1>
  } do {
    stablehlo.return %carried : !s
  }
  return
}

// CHECK: "sdy.mesh"() {mesh = #sdy.mesh<["x"=1]>, sym_name = "mesh"}
sdy.mesh @mesh = <["x"=1]>

// CHECK-LABEL: @others
func.func @others(%s: !s) {
  // CHECK-NEXT: stablehlo.custom_call @check.expect_eq(%arg0, %arg0) {has_side_effect = true} :
  stablehlo.custom_call @check.expect_eq(%s, %s) {has_side_effect = true} : (!s, !s) -> ()
  // CHECK-NEXT: check.expect_close %arg0, %arg0, max_ulp_difference = 3 :
  check.expect_close %s, %s, max_ulp_difference = 3 : !s, !s
  // CHECK-NEXT: stablehlo.composite "a.b" %arg0 {decomposition = @others} :
  stablehlo.composite "a.b" %s {decomposition = @others} : (!s) -> ()
  // CHECK-NEXT: stablehlo.optimization_barrier()
  stablehlo.optimization_barrier()
  // CHECK-NEXT: {sharding = #sdy.sharding<@mesh, [{"x":(1)2, ?}p1], replicated={"y"}>}
  %0 = sdy.sharding_constraint %s <@mesh, [{"x":(1)2, ?}p1], replicated={"y"}> : !s
  // CHECK-NEXT: "stablehlo.unheard_of"() <{kind = #stablehlo<kind NEW>}> : () -> !stablehlo.token
  %1 = "stablehlo.unheard_of"() <{kind = #stablehlo<kind NEW>}> : () -> !stablehlo.token
  // CHECK-NEXT: stablehlo.add %arg0, %arg0 : tensor<f32>
  %2 = "stablehlo.add"(%s, %s) <{unheard_of = 1}> : (!s, !s) -> !s
  return
}

// CHECK-LABEL: @scan
func.func @scan(%x: tensor<4xf32>, %s: !s) {
  // CHECK-NEXT: chlo.scan(%arg0) inits (%arg1) dimension=0 attributes {is_reverse = true} {
  %0:2 = chlo.scan(%x) inits (%s) dimension=0 attributes {is_reverse = true} {
  ^bb0(%a: !s, %c: !s):
    stablehlo.return %c, %a : !s, !s
  // CHECK: } : (tensor<4xf32>, tensor<f32>) -> (tensor<4xf32>, tensor<f32>)
  } : (tensor<4xf32>, !s) -> (tensor<4xf32>, !s)
  return
}

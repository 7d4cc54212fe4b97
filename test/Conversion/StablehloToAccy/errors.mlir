// RUN: accy-opt %s --convert-stablehlo-to-accy --split-input-file --verify-diagnostics

func.func @main(%x: tensor<4xf32>) {
  // expected-error @below {{to "lapack_sgetrf" is not supported}}
  %0 = "stablehlo.custom_call"(%x) <{call_target_name = "lapack_sgetrf"}> : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @main(%x: tensor<4xf32>) {
  // expected-error @below {{element type 'i2' is not supported}}
  %0 = "stablehlo.convert"(%x) : (tensor<4xf32>) -> tensor<4xi2>
  return
}

// -----

func.func @main(%x: tensor<4xf32>) {
  // expected-error @below {{gives no valid size to its dynamic dimension 0}}
  %0 = "stablehlo.reshape"(%x) : (tensor<4xf32>) -> tensor<?xf32>
  return
}

// -----

func.func @main(%x: tensor<4xf32>) {
  // expected-error @below {{expected 2 operands}}
  %0 = "stablehlo.add"(%x) : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @main(%x: tensor<4xf32>) {
  // expected-error @below {{dimension -1 is outside}}
  %0 = "stablehlo.reverse"(%x) <{dimensions = array<i64: -1>}> : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @main(%x: tensor<4xf32>, %s: tensor<f32>) {
  // expected-error @below {{uses a value from outside}}
  %0 = "stablehlo.reduce"(%x, %s) <{dimensions = array<i64: 0>}> ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    "stablehlo.return"(%s) : (tensor<f32>) -> ()
  }) : (tensor<4xf32>, tensor<f32>) -> tensor<f32>
  return
}

// -----

// expected-error @below {{function "main" is recursive}}
func.func @main() {
  call @other() : () -> ()
  return
}
func.func private @other() {
  call @main() : () -> ()
  return
}

// -----

// expected-error @below {{2 public functions and no @main}}
module {
  func.func @a() { return }
  func.func @b() { return }
}

// -----

func.func @main(%x: tensor<4xf32>, %s: tensor<f32>) {
  // expected-error @below {{'stablehlo.real' op is not supported: Accy has no complex numbers}}
  %0 = "stablehlo.real"(%x) : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @main(%x: tensor<4xf32>, %s: tensor<f32>) {
  // expected-error @below {{needs 1 entries in 'window_strides', not 0}}
  %0 = "stablehlo.reduce_window"(%x, %s) <{window_dimensions = array<i64: 2>, window_strides = array<i64>}> ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    stablehlo.return %a : tensor<f32>
  }) : (tensor<4xf32>, tensor<f32>) -> tensor<4xf32>
  return
}

// -----

func.func @main(%x: tensor<4xf32>, %s: tensor<f32>) {
  // expected-error @below {{window_dimensions must be positive}}
  %0 = "stablehlo.reduce_window"(%x, %s) <{window_dimensions = array<i64: 0>}> ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    stablehlo.return %a : tensor<f32>
  }) : (tensor<4xf32>, tensor<f32>) -> tensor<4xf32>
  return
}

// -----

func.func @main(%x: tensor<4xf32>, %s: tensor<f32>) {
  // expected-error @below {{needs 1 pairs in 'padding'}}
  %0 = "stablehlo.reduce_window"(%x, %s) <{window_dimensions = array<i64: 2>, padding = dense<0> : tensor<2x2xi64>}> ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    stablehlo.return %a : tensor<f32>
  }) : (tensor<4xf32>, tensor<f32>) -> tensor<4xf32>
  return
}

// -----

func.func @main(%x: tensor<4xf32>, %s: tensor<f32>) {
  // expected-error @below {{needs a comparator that takes ('tensor<f32>', 'tensor<f32>')}}
  %0 = "stablehlo.sort"(%x) ({
  ^bb0(%a: tensor<f32>):
    stablehlo.return %a : tensor<f32>
  }) : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @main(%x: tensor<4xf32>, %s: tensor<f32>) {
  // expected-error @below {{comparator must yield one tensor<i1>}}
  %0 = "stablehlo.sort"(%x) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    stablehlo.return %a : tensor<f32>
  }) : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @main(%x: tensor<4xf32>, %s: tensor<f32>) {
  // expected-error @below {{limit must be from 0 to 4}}
  %0:2 = chlo.top_k(%x, k = 5) : tensor<4xf32> -> (tensor<5xf32>, tensor<5xi32>)
  return
}

// -----

func.func @main(%x: tensor<4xf32>, %s: tensor<f32>) {
  // expected-error @below {{the condition must yield ('tensor<i1>')}}
  %0 = stablehlo.while(%a = %s) : tensor<f32> cond {
    stablehlo.return %a : tensor<f32>
  } do {
    stablehlo.return %a : tensor<f32>
  }
  return
}

// -----

func.func @main(%x: tensor<4xf32>, %s: tensor<f32>) {
  // expected-error @below {{needs one operand of type 'tensor<i32>'}}
  "stablehlo.case"(%s) ({ stablehlo.return }) : (tensor<f32>) -> ()
  return
}

// -----

func.func @main(%x: tensor<4xf32>, %s: tensor<f32>) {
  // expected-error @below {{needs one ragged dimension}}
  %0 = "chlo.ragged_dot"(%x, %x, %x) {ragged_dot_dimension_numbers = #chlo.ragged_dot<lhs_ragged_dimensions = [1]>}
      : (tensor<4xf32>, tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @main(%x: tensor<4xf32>, %s: tensor<f32>) {
  // expected-error @below {{needs a state of 2 ui64}}
  %0:2 = stablehlo.rng_bit_generator %x, algorithm = PHILOX : (tensor<4xf32>) -> (tensor<4xf32>, tensor<4xui32>)
  return
}

// -----

func.func @main(%x: tensor<4xf32>) -> tuple<tensor<4xf32>> {
  // expected-error @below {{a tuple is not supported as a result}}
  %0 = stablehlo.tuple %x : tuple<tensor<4xf32>>
  return %0 : tuple<tensor<4xf32>>
}

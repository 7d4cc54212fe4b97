// RUN: accy-opt %s --convert-stablehlo-to-accy=bound=0.0=64 --split-input-file --verify-diagnostics --mlir-print-local-scope | FileCheck %s

// One bound serves the dimensions that an op ties together.
// CHECK-LABEL: func.func @tied
// CHECK-SAME: tensor<64xf32> {accy.shape = [[[N:.*]]]}, %{{.*}}: tensor<64xf32> {accy.shape = [[[N]]]}
func.func @tied(%x: tensor<?xf32>, %y: tensor<?xf32>) -> tensor<?xf32> {
  %0 = stablehlo.add %x, %y : tensor<?xf32>
  return %0 : tensor<?xf32>
}

// -----

// CHECK-LABEL: func.func @halved
// CHECK-SAME: divisor = 2
// CHECK-NEXT: accy.reshape {{.*}} -> tensor<32x2xf32>
func.func @halved(%x: tensor<?xf32>) -> tensor<?x2xf32> {
  %two = stablehlo.constant dense<2> : tensor<1xi32>
  %n = stablehlo.get_dimension_size %x, dim = 0 : (tensor<?xf32>) -> tensor<i32>
  %list = stablehlo.reshape %n : (tensor<i32>) -> tensor<1xi32>
  %half = stablehlo.divide %list, %two : tensor<1xi32>
  %shape = stablehlo.concatenate %half, %two, dim = 0 : (tensor<1xi32>, tensor<1xi32>) -> tensor<2xi32>
  %0 = stablehlo.dynamic_reshape %x, %shape : (tensor<?xf32>, tensor<2xi32>) -> tensor<?x2xf32>
  return %0 : tensor<?x2xf32>
}

// -----

// expected-error @below {{argument 1 has a dynamic shape, and its dimension 0 needs a bound: give --bound=1.0=N}}
func.func @main(%x: tensor<?xf32>, %y: tensor<?xf32>) {
  return
}

// -----

// expected-error @below {{--bound=0.0=64: dimension 0 of argument 0 is not dynamic}}
func.func @main(%x: tensor<4xf32>) {
  return
}

// -----

func.func @main(%x: tensor<?xf32>, %n: tensor<1xi32>) {
  // expected-error @below {{takes its dynamic shape from data}}
  %0 = stablehlo.dynamic_iota %n, dim = 0 : (tensor<1xi32>) -> tensor<?xi32>
  return
}

// -----

func.func @main(%x: tensor<?xf32>) {
  // expected-error @below {{no dynamic sizes within the bounds suit the program: a slice up to 65}}
  %0 = stablehlo.slice %x [0:65] : (tensor<?xf32>) -> tensor<65xf32>
  return
}

// -----

func.func @main(%x: tensor<?xf32>, %more: tensor<i1>) {
  // expected-error @below {{no dynamic sizes within the bounds suit the program: arg0_dim0 + 1 must equal arg0_dim0}}
  %0 = stablehlo.while(%y = %x) : tensor<?xf32> cond {
    stablehlo.return %more : tensor<i1>
  } do {
    %one = stablehlo.constant dense<1.0> : tensor<1xf32>
    %1 = stablehlo.concatenate %y, %one, dim = 0 : (tensor<?xf32>, tensor<1xf32>) -> tensor<?xf32>
    stablehlo.return %1 : tensor<?xf32>
  }
  return
}

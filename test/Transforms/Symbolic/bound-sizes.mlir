// RUN: accy-opt %s --accy-bound-sizes --split-input-file --verify-diagnostics | FileCheck %s

#b = #accy.size<symbol("b", bound = 16, typical = 2)>
#s = #accy.size<symbol("s", bound = 64, typical = 3)>
// CHECK: results = {{\[\[}}#accy.coverage<#b of 16>]]
// CHECK: func.func @main(%{{.*}}: tensor<16x64xf32>) -> tensor<16xf32>
// CHECK: accy.reduce {{.*}} {accy.within = [#accy.coverage<#s of 64>]}
func.func @main(%x: tensor<2x3xf32> {accy.shape = [#b, #s]}) -> tensor<2xf32> {
  %zero = accy.constant dense<0.0> : tensor<f32>
  %sums = accy.reduce %x init %zero dims = [1] : tensor<2x3xf32> -> tensor<2xf32> with add
  return %sums : tensor<2xf32>
}

// -----

#n = #accy.size<symbol("n", bound = 8, typical = 3)>
// expected-error @+1 {{accy.shape is [3] at the typical sizes, but the type is 'tensor<4xf32>'}}
func.func @main(%x: tensor<4xf32> {accy.shape = [#n]}) -> tensor<4xf32> {
  return %x : tensor<4xf32>
}

// -----

#n = #accy.size<symbol("n", bound = 8)>
#m = #accy.size<symbol("m", bound = 8)>
func.func @main(%x: tensor<8xf32> {accy.shape = [#n]}) -> tensor<8xi32> {
  // expected-error @+1 {{no argument gives the symbol 'm'}}
  %r = accy.iota dim = 0 {accy.shape = [#m]} : tensor<8xi32>
  return %r : tensor<8xi32>
}

// -----

#n = #accy.size<symbol("n", bound = 8)>
func.func @main(%x: tensor<8xf32> {accy.shape = [#n]}, %y: tensor<8xf32>) -> tensor<8xf32> {
  // expected-error @+1 {{static}}
  %r = accy.add %x, %y : tensor<8xf32>
  return %r : tensor<8xf32>
}

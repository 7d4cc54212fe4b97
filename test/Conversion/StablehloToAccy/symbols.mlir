// RUN: accy-opt %s --convert-stablehlo-to-accy | FileCheck %s
// RUN: accy-check %s --target=sm_80 | FileCheck %s --check-prefix=AGREES

// Accy's own symbols pass through, and so do the requirements of a callee.
// CHECK: func.func @main(%{{.*}}: tensor<9xi32> {accy.shape = [#n]}, %{{.*}}: tensor<i32> {accy.value = #k})
// CHECK-SAME: accy.requires = [{message = "k is past n"
// CHECK-NEXT: accy.broadcast_in_dim {{.*}}accy.shape = [#n]
// AGREES: result 0 is identical
#n = #accy.size<symbol("n", bound = 64, typical = 9)>
#k = #accy.size<symbol("k", bound = 64, typical = 5)>
func.func @main(%x: tensor<9xi32> {accy.shape = [#n]}, %k: tensor<i32> {accy.value = #k}) -> tensor<9xi32> {
  %0 = call @add(%x, %k) : (tensor<9xi32>, tensor<i32>) -> tensor<9xi32>
  return %0 : tensor<9xi32>
}

func.func private @add(%x: tensor<9xi32>, %k: tensor<i32>) -> tensor<9xi32>
    attributes {accy.requires = [{size = #accy.size<#n - #k>, message = "k is past n"}]} {
  %0 = accy.broadcast_in_dim %k dims = [] {accy.shape = [#n]} : tensor<i32> -> tensor<9xi32>
  %1 = accy.add %x, %0 : tensor<9xi32>
  return %1 : tensor<9xi32>
}

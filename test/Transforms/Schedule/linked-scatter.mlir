// RUN: accy-opt %s --accy-schedule | FileCheck %s
// RUN: accy-check %s --target=sm_80 --entry=too_wide_for_an_atomic
// RUN: accy-check %s --target=sm_80 --entry=stages --whole-numbers
// RUN: accy-check %s --target=sm_80 --entry=stages
// RUN: accy-check %s --target=sm_80 --entry=list_that_loops --whole-numbers

!x = tensor<40xf64>
!at = tensor<30xi32>
!new = tensor<30xf64>
!one = tensor<f64>

// CHECK-LABEL: @too_wide_for_an_atomic
// CHECK: %[[LINKS:.*]] = accy.work scatter
// CHECK: accy.link_updates
// CHECK: accy.work scatter ins(%[[LINKS]]
// CHECK: accy.fold_updates
func.func @too_wide_for_an_atomic(%x: !x, %y: !x, %at: !at, %u: !new, %v: !new) -> (!x, !x) {
  %r:2 = accy.scatter %x, %y[%at] updates %u, %v inserted_window_dims = [0]
      scatter_dims_to_operand_dims = [0] index_vector_dim = 1
      : (!x, !x, !at, !new, !new) -> (!x, !x) with (%a: !one, %b: !one, %c: !one, %d: !one) {
    %first = accy.max %b, %c : !one
    %second = accy.min %a, %d : !one
    accy.yield %first, %second : !one, !one
  }
  return %r#0, %r#1 : !x, !x
}

// CHECK-LABEL: @stages
func.func @stages(%x: tensor<2x2xf64>, %new: tensor<2x4xf64>) -> tensor<2x2xf64> {
  %ends = accy.constant dense<-1> : tensor<12xi64>
  %targets = accy.constant dense<[[3, 0, 3, 4], [-1, 3, 2, 0]]> : tensor<2x4xi8>
  %links = accy.link_updates %ends[%targets] : tensor<12xi64>, tensor<2x4xi8>
  %r = accy.fold_updates %x[%links] updates %new
      : (tensor<2x2xf64>, tensor<12xi64>, tensor<2x4xf64>) -> tensor<2x2xf64> with add
  return %r : tensor<2x2xf64>
}

func.func @list_that_loops(%x: tensor<2xf64>, %new: tensor<3xf64>) -> tensor<2xf64> {
  %links = accy.constant dense<[1, 7, 1, 0, 2]> : tensor<5xi32>
  %r = accy.fold_updates %x[%links] updates %new
      : (tensor<2xf64>, tensor<5xi32>, tensor<3xf64>) -> tensor<2xf64> with add
  return %r : tensor<2xf64>
}

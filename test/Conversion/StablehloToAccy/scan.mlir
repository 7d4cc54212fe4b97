// RUN: accy-opt %s --convert-stablehlo-to-accy --split-input-file --verify-diagnostics | FileCheck %s

!m = tensor<4x5xi32>
!v = tensor<4xi32>

// The carry becomes the left operand, and splats become scalars.
// CHECK-LABEL: func.func @saturating
// CHECK: accy.scan %arg0 dim = 1 reverse
// CHECK-SAME: (%[[CARRY:.*]]: tensor<i32>, %[[X:.*]]: tensor<i32>)
// CHECK-NEXT: accy.add %[[X]], %[[CARRY]]
// CHECK-NEXT: accy.constant dense<99> : tensor<i32>
// CHECK-NOT: accy.loop
func.func @saturating(%x: !m, %first: !v) -> !m {
  %most = stablehlo.constant dense<99> : tensor<i32>
  %r:2 = chlo.scan(%x) inits (%first) dimension=1 attributes {is_associative = true, is_reverse = true} {
  ^bb0(%a: !v, %c: !v):
    %0 = stablehlo.add %a, %c : !v
    %1 = stablehlo.broadcast_in_dim %most, dims = [] : (tensor<i32>) -> !v
    %2 = stablehlo.minimum %0, %1 : !v
    stablehlo.return %2, %2 : !v, !v
  } : (!m, !v) -> (!m, !v)
  return %r#0 : !m
}

// -----

!m = tensor<4x5xi32>
!v = tensor<4xi32>

// As jax.export writes it.
// CHECK-LABEL: func.func @exported
// CHECK: accy.scan %arg0 dim = 1 : tensor<4x5xi32> with add
func.func @exported(%x: !m, %first: !v) -> !m {
  %r:2 = stablehlo.composite "chlo.scan" %x, %first ({
  ^bb0(%a: !v, %c: !v):
    %0 = stablehlo.add %a, %c : !v
    stablehlo.return %0, %0 : !v, !v
  }) {composite_attributes = {dimension = 1, is_associative = true, operandSegmentSizes = array<i32: 1, 1>}}
      : (!m, !v) -> (!m, !v)
  return %r#0 : !m
}

// -----

!v = tensor<4xi32>
!s = tensor<i32>
func.func @main(%x: !v, %first: !s) {
  // expected-error @below {{dimension 1 is not one of}}
  %r:2 = chlo.scan(%x) inits (%first) dimension=1 {
  ^bb0(%a: !s, %c: !s):
    stablehlo.return %a, %c : !s, !s
  } : (!v, !s) -> (!v, !s)
  return
}

// -----

!v = tensor<4xi32>
!s = tensor<i32>
func.func @main(%x: !v, %first: !s) {
  // expected-error @below {{needs inputs and outputs of length 4}}
  %r:2 = chlo.scan(%x) inits (%first) dimension=0 {
  ^bb0(%a: !s, %c: !s):
    stablehlo.return %a, %c : !s, !s
  } : (!v, !s) -> (tensor<5xi32>, !s)
  return
}

// -----

!v = tensor<4xi32>
!s = tensor<i32>
func.func @main(%x: !v, %first: !s) {
  // expected-error @below {{must end its results with its initial values' types}}
  %r:2 = chlo.scan(%x) inits (%first) dimension=0 {
  ^bb0(%a: !s, %c: !s):
    stablehlo.return %a, %c : !s, !s
  } : (!v, !s) -> (!v, !v)
  return
}

// -----

!v = tensor<4xi32>
!s = tensor<i32>
func.func @main(%x: !v, %first: !s) {
  // expected-error @below {{needs a body from}}
  %r:2 = chlo.scan(%x) inits (%first) dimension=0 {
  ^bb0(%a: !s, %c: !s):
    stablehlo.return %a : !s
  } : (!v, !s) -> (!v, !s)
  return
}

// -----

!v = tensor<4xi32>
!s = tensor<i32>
func.func @main(%x: !v, %first: !s) {
  // expected-error @below {{needs an input, an output or a 'scan_dim_size'}}
  %r = chlo.scan() inits (%first) dimension=0 {
  ^bb0(%a: !s, %c: !s):
    stablehlo.return %c : !s
  } : (!s) -> !s
  return
}

// -----

!v = tensor<4xi32>
!s = tensor<i32>
func.func @main(%x: !v, %first: !s) {
  // expected-error @below {{needs segments with a carry for each initial value}}
  chlo.scan(%x) inits (%first) dimension=0 {
  ^bb0(%a: !s, %c: !s):
    stablehlo.return %c : !s
  } : (!v, !s) -> ()
  return
}

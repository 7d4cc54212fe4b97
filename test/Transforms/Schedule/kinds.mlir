// RUN: accy-opt %s --accy-schedule | FileCheck %s --implicit-check-not="= accy.work"

!x = tensor<64x96xf32>
!rows = tensor<64xf32>

// CHECK: module attributes {accy.math = "precise", {{.*}}accy.target = "sm_80"}

// Shape ops fuse, and results that read the same input share a kernel.
// CHECK-LABEL: @elementwise
// CHECK: accy.work elementwise {{.*}} schedule {threads = 256 : i64, unroll = 1 : i64, vector = 4 : i64, version = {{[0-9]+}} : i64}
// CHECK: accy.yield %{{.*}}, %{{.*}}
func.func @elementwise(%x: !x, %y: !rows) -> (!x, !x) {
  %wide = accy.broadcast_in_dim %y dims = [0] : !rows -> !x
  %sum = accy.add %x, %wide : !x
  %power = accy.exp %x : !x
  return %sum, %power : !x, !x
}

// RUN: accy-check %s --target=sm_80 --entry=transpose --no-bank-conflicts
// CHECK-LABEL: @transpose
// CHECK: accy.work transpose
func.func @transpose(%x: !x) -> tensor<96x64xf32> {
  %size = accy.abs %x : !x
  %r = accy.transpose %size dims = [1, 0] : !x -> tensor<96x64xf32>
  return %r : tensor<96x64xf32>
}

// RUN: accy-check %s --target=sm_80 --entry=joined_transpose --no-bank-conflicts
// CHECK-LABEL: @joined_transpose
// CHECK: accy.work transpose
func.func @joined_transpose(%x: !x, %y: tensor<96x64xf32>) -> tensor<96x128xf32> {
  %turned = accy.transpose %x dims = [1, 0] : !x -> tensor<96x64xf32>
  %r = accy.concatenate %y, %turned dim = 1
      : tensor<96x64xf32>, tensor<96x64xf32> -> tensor<96x128xf32>
  return %r : tensor<96x128xf32>
}

// RUN: accy-check %s --target=sm_80 --entry=siblings --whole-numbers
// CHECK-LABEL: @siblings
// CHECK: accy.work reduction
// CHECK-COUNT-2: accy.reduce
// CHECK: accy.concatenate
func.func @siblings(%x: !x) -> tensor<160xf32> {
  %zero = accy.constant dense<0.0> : tensor<f32>
  %rows = accy.reduce %x init %zero dims = [1] : !x -> !rows with add
  %columns = accy.reduce %x init %zero dims = [0] : !x -> tensor<96xf32> with max
  %r = accy.concatenate %rows, %columns dim = 0 : !rows, tensor<96xf32> -> tensor<160xf32>
  return %r : tensor<160xf32>
}

// RUN: accy-check %s --target=sm_80 --entry=rows --no-bank-conflicts
// CHECK-LABEL: @rows
// CHECK: accy.work row_pipeline
func.func @rows(%x: !x) -> !x {
  %zero = accy.constant dense<0.0> : tensor<f32>
  %power = accy.exp %x : !x
  %sum = accy.reduce %power init %zero dims = [1] : !x -> !rows with add
  %wide = accy.broadcast_in_dim %sum dims = [0] : !rows -> !x
  %r = accy.div %power, %wide : !x
  return %r : !x
}

// RUN: accy-check %s --target=sm_80 --entry=columns --no-bank-conflicts
// CHECK-LABEL: @columns
// CHECK: accy.work row_pipeline
func.func @columns(%x: !x) -> !x {
  %zero = accy.constant dense<0.0> : tensor<f32>
  %sum = accy.reduce %x init %zero dims = [0] : !x -> tensor<96xf32> with add
  %wide = accy.broadcast_in_dim %sum dims = [1] : tensor<96xf32> -> !x
  %r = accy.sub %x, %wide : !x
  return %r : !x
}

// CHECK-LABEL: @scan
// CHECK: accy.work scan
// CHECK: accy.abs
// CHECK: accy.scan
// CHECK: accy.sqrt
func.func @scan(%x: !x) -> !x {
  %size = accy.abs %x : !x
  %sums = accy.scan %size dim = 1 : !x with add
  %r = accy.sqrt %sums : !x
  return %r : !x
}

// Every element reads what all blocks scatter, so the kernel ends there.
// CHECK-LABEL: @scatter
// CHECK: accy.work scatter {{.*}} outs(%arg0
// CHECK: accy.work elementwise
func.func @scatter(%x: !rows, %at: tensor<5xi32>, %new: tensor<5xf32>) -> !rows {
  %sums = accy.scatter %x[%at] updates %new inserted_window_dims = [0]
      scatter_dims_to_operand_dims = [0] index_vector_dim = 1
      : (!rows, tensor<5xi32>, tensor<5xf32>) -> !rows with add
  %r = accy.neg %sums : !rows
  return %r : !rows
}

// The prologue, the epilogue and the views on both sides cost no kernel.
// RUN: accy-check %s --target=sm_80 --entry=dot --whole-numbers --no-bank-conflicts
// CHECK-LABEL: @dot
// CHECK: accy.work dot_general
func.func @dot(%x: tensor<64x96xf16>, %w: tensor<40x96xi8>) -> tensor<32x64xf32> {
  %wide = accy.convert %w : tensor<40x96xi8> -> tensor<40x96xf16>
  %y = accy.dot_general %x, %wide contract = [1] x [1]
      : tensor<64x96xf16>, tensor<40x96xf16> -> tensor<64x40xf32>
  %part = accy.slice %y [0:64, 8:40] : tensor<64x40xf32> -> tensor<64x32xf32>
  %size = accy.abs %part : tensor<64x32xf32>
  %r = accy.transpose %size dims = [1, 0] : tensor<64x32xf32> -> tensor<32x64xf32>
  return %r : tensor<32x64xf32>
}

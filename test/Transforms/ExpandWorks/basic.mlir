// RUN: accy-opt %s --accy-schedule | FileCheck %s --check-prefix=BEFORE
// RUN: accy-opt %s --accy-schedule --accy-expand-works | FileCheck %s --implicit-check-not="= accy.work"
// RUN: not accy-opt %s --accy-schedule --accy-bufferize --accy-kernelize 2>&1 | FileCheck %s --check-prefix=ORDER
// ORDER: error: the work takes several launches; run accy-expand-works first

// Precise float sums keep one order, so they take no atomics.
// RUN: accy-check %s --target=sm_80 --entry=two_stages --whole-numbers
// BEFORE: accy.work reduction {{.*}} schedule {lanes = {{.*}} splits =
// CHECK-LABEL: @two_stages
// CHECK: accy.work reduction
// CHECK: accy.abs
// CHECK: accy.reduce_chunks
// CHECK: accy.work reduction
// CHECK: accy.reduce %
// CHECK: accy.neg
func.func @two_stages(%x: tensor<300001xf32>) -> tensor<f32> {
  %one = accy.constant dense<1.0> : tensor<f32>
  %size = accy.abs %x : tensor<300001xf32>
  %sum = accy.reduce %size init %one dims = [0] : tensor<300001xf32> -> tensor<f32> with add
  %r = accy.neg %sum : tensor<f32>
  return %r : tensor<f32>
}

// RUN: accy-check %s --target=sm_80 --entry=scan
// BEFORE: accy.work scan {{.*}} splits =
// CHECK-LABEL: @scan
// CHECK: accy.work reduction
// CHECK: accy.work scan
// CHECK: accy.work scan
// CHECK: accy.scan_chunks {{.*}} reverse
func.func @scan(%x: tensor<50001xi32>) -> tensor<50001xi32> {
  %r = accy.scan %x dim = 0 reverse : tensor<50001xi32> with add
  return %r : tensor<50001xi32>
}

// The counters are cleared first, and the parts of K stay in f32.
// RUN: accy-check %s --target=sm_80 --entry=split_k --whole-numbers
// BEFORE: accy.work dot_general {{.*}} schedule {atomic = 1 : i64, splits =
// CHECK-LABEL: @split_k
// CHECK: accy.work elementwise
// CHECK: accy.work dot_general {{.*}} outs(%{{.*}}8x24xf16>, {{.*}}xf32>, {{.*}}xi32>)
// CHECK: accy.abs
func.func @split_k(%x: tensor<8x8192xf16>, %w: tensor<8192x24xf16>) -> tensor<8x24xf16> {
  %y = accy.dot_general %x, %w contract = [1] x [0]
      : tensor<8x8192xf16>, tensor<8192x24xf16> -> tensor<8x24xf16>
  %r = accy.abs %y : tensor<8x24xf16>
  return %r : tensor<8x24xf16>
}

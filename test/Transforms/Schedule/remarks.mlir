// RUN: rm -rf %t
// RUN: accy-compile %s --target=sm_80 --remarks -o %t 2> %t.remarks
// RUN: FileCheck %s --input-file=%t.remarks
// RUN: FileCheck %s --input-file=%t/report.json --check-prefix=REPORT

!half = tensor<64x64xf16>
!full = tensor<64x64xf32>

func.func @main(%x: !half, %y: !full) -> (!half, !half, !full, !full) {
  %hidden = accy.dot_general %x, %x contract = [1] x [0] : !half, !half -> !half
  // CHECK-DAG: remarks.mlir:[[@LINE+2]]:{{.*}}the hidden tensor is also used outside the FFN
  // REPORT-DAG: the hidden tensor is also used outside the FFN
  %out = accy.dot_general %hidden, %x contract = [1] x [0] : !half, !half -> !half

  // CHECK-DAG: remarks.mlir:[[@LINE+2]]:{{.*}}true f32 products need FMA instructions
  // REPORT-DAG: true f32 products need FMA instructions
  %exact = accy.dot_general %y, %y contract = [1] x [0] : !full, !full -> !full

  %zero = accy.constant dense<0.0> : tensor<f32>
  // CHECK-DAG: remarks.mlir:[[@LINE+2]]:{{.*}}its readers would depend on what other blocks compute
  // REPORT-DAG: its readers would depend on what other blocks compute
  %sums = accy.reduce %y init %zero dims = [0] : !full -> tensor<64xf32> with add
  %rows = accy.broadcast_in_dim %sums dims = [0] : tensor<64xf32> -> !full
  %columns = accy.broadcast_in_dim %sums dims = [1] : tensor<64xf32> -> !full
  // CHECK-DAG: remarks.mlir:[[@LINE+1]]:{{.*}}3 ops run as one elementwise kernel
  %shares = accy.div %rows, %columns : !full
  return %hidden, %out, %exact, %shares : !half, !half, !full, !full
}

// RUN: accy-compile %s --target=sm_80 --explain | awk '$2 ~ /^[0-9]+$/ {print $2}' | sort | uniq -c | FileCheck %s

// Of a work's variants, a call of the typical sizes launches one.
// CHECK: {{[0-9]+}} 0
// CHECK-NEXT: {{^ *}}1 1

#n = #accy.size<symbol("n", bound = 1024, typical = 64)>
func.func @main(%x: tensor<8x64xf32> {accy.shape = [8, #n]}) -> tensor<8x64xf32> {
  %0 = accy.scan %x dim = 1 : tensor<8x64xf32> with add
  return %0 : tensor<8x64xf32>
}

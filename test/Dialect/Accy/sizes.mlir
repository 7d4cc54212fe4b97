// RUN: accy-opt %s --split-input-file --verify-diagnostics | FileCheck %s

// Each size has one form.
// CHECK-DAG: #b = #accy.size<symbol("b", bound = 16, least = 1)>
// CHECK-DAG: #s = #accy.size<symbol("s", bound = 64, divisor = 8, typical = 16)>
#b = #accy.size<symbol("b", bound = 16, least = 1)>
#s = #accy.size<symbol("s", bound = 64, divisor = 8, typical = 16)>
func.func @forms() {
  // CHECK: accy.size #accy.size<#b * #s + #s>
  %0 = accy.size #accy.size<(#b + 1) * #s> -> tensor<i64>
  // CHECK: accy.size #s
  %1 = accy.size #accy.size<floordiv(#s * #b, #b) + mod(#s, 4)> -> tensor<i64>
  // CHECK: accy.size #accy.size<floordiv(#b + 2, 3)>
  %2 = accy.size #accy.size<0 - floordiv(0 - #b, 3)> -> tensor<i64>
  // CHECK: accy.size #accy.size<floordiv(#b + 3, 6)>
  %3 = accy.size #accy.size<floordiv(floordiv(#b + 1, 2) + 1, 3)> -> tensor<i64>
  // CHECK: accy.size #accy.size<#b * #s - #s>
  %4 = accy.size #accy.size<max((#b - 1) * #s, 0)> -> tensor<i64>
  return
}

// -----

// expected-error @+1 {{the bound 3 is less than 4}}
#n = #accy.size<symbol("n", bound = 3, least = 4)>

// -----

// expected-error @+1 {{the typical size 6 is no multiple of 4}}
#n = #accy.size<symbol("n", bound = 8, divisor = 4, typical = 6)>

// -----

// expected-error @+1 {{a symbol has no 'most'}}
#n = #accy.size<symbol("n", bound = 8, most = 4)>

// -----

#n = #accy.size<symbol("n", bound = 9)>
// expected-error @+1 {{a run needs an extent that holds its size}}
#c = #accy.coverage<#n of 8>

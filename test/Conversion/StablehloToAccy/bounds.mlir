// RUN: not accy-compile %s --target=sm_80 --emit=ptx --bound=0=8 2>&1 | FileCheck %s --check-prefix=FORM
// RUN: not accy-compile %s --target=sm_80 --emit=ptx --bound=0.2=8 2>&1 | FileCheck %s --check-prefix=PLACE
// RUN: not accy-compile %s --target=sm_80 --emit=ptx --bound=0.0=-8 2>&1 | FileCheck %s --check-prefix=SIGN
// RUN: not accy-compile %s --target=sm_80 --emit=ptx --bound=0.0=8:most=3 2>&1 | FileCheck %s --check-prefix=KEY
// RUN: not accy-compile %s --target=sm_80 --emit=ptx --bound=0.0=8:divisor=4:typical=6 2>&1 | FileCheck %s --check-prefix=TYPICAL
// RUN: accy-check %s --target=sm_80 --bound=0.0=100:typical=37
// RUN: not accy-opt %s --convert-linalg-to-accy=bound=0.0=8 --convert-accy-to-linalg 2>&1 | FileCheck %s --check-prefix=LINALG
// RUN: not accy-opt %s --convert-linalg-to-accy=bound=0.0=8 --accy-bound-sizes --convert-accy-to-linalg 2>&1 | FileCheck %s --check-prefix=LINALG

// What an import gives passes through another one whole.
// RUN: accy-opt %s --convert-stablehlo-to-accy=bound=0.0=8 -o %t
// RUN: accy-opt %t --convert-linalg-to-accy | diff - %t

// FORM: error: --bound=0=8: expected ARGUMENT.DIMENSION=BOUND
// PLACE: error: --bound=0.2=8: there is no dimension 2 of argument 0
// SIGN: error: --bound=0.0=-8: the bound must be a positive integer
// KEY: error: --bound=0.0=8:most=3: divisor=, least= and typical= may each follow
// TYPICAL: error: {{.*}} the typical size 6 is no multiple of 4
// LINALG: error: a program with dynamic sizes cannot be converted to linalg
func.func @main(%x: tensor<?x3xf32>) -> (tensor<?x3xf32>, tensor<i32>) {
  %0 = stablehlo.reverse %x, dims = [0] : tensor<?x3xf32>
  %n = stablehlo.get_dimension_size %x, dim = 0 : (tensor<?x3xf32>) -> tensor<i32>
  return %0, %n : tensor<?x3xf32>, tensor<i32>
}

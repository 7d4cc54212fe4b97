// RUN: rm -rf %t && mkdir %t
// RUN: accy-compile --version | FileCheck %s --check-prefix=VERSION
// VERSION: accy-compile {{[0-9.]+}}

// RUN: not accy-compile 2>&1 | FileCheck %s --check-prefix=PROGRAM
// PROGRAM: error: no program is given
// RUN: not accy-compile %s --nonsense 2>&1 | FileCheck %s --check-prefix=FLAG
// FLAG: '--nonsense'
// FLAG: error: invalid arguments
// RUN: not accy-compile %t/absent.mlir --target=sm_80 -o %t/out 2>&1 | FileCheck %s --check-prefix=FILE
// FILE: error: {{.*}}absent.mlir
// RUN: not accy-compile %s --target=sm_80 2>&1 | FileCheck %s --check-prefix=FOLDER
// FOLDER: error: name the artifact's folder with -o
// RUN: not accy-compile %s -o %t/out 2>&1 | FileCheck %s --check-prefix=NO-TARGET
// NO-TARGET: error: no target is given
// RUN: not accy-compile %s --target=sm_70 -o %t/out 2>&1 | FileCheck %s --check-prefix=TARGET
// RUN: not accy-opt %s --accy-to-ptx=target=sm_70 2>&1 | FileCheck %s --check-prefix=TARGET
// TARGET: error: unknown target 'sm_70'; the targets are sm_80,
// RUN: not accy-compile %s --target=sm_80 --pair-n64=on -o %t/out 2>&1 | FileCheck %s --check-prefix=CHOICE
// CHOICE: error: unknown value 'on' of pair-n64; the values are auto, off, require
// RUN: not accy-compile %s --target=sm_80 --stop-after=lunch -o %t/out 2>&1 | FileCheck %s --check-prefix=STAGE
// STAGE: error: unknown stage 'lunch'; the stages are import, bound-sizes, simplify,
// RUN: not test -e %t/out

// RUN: cp %s %t/program.mlir
// RUN: not accy-compile %t/program.mlir --target=sm_80 --emit=ptx -o %t/./program.mlir 2>&1 \
// RUN:   | FileCheck %s --check-prefix=SAME
// SAME: error: {{.*}}program.mlir: the output would replace the program
// RUN: diff %s %t/program.mlir

func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  return %x : tensor<4xf32>
}

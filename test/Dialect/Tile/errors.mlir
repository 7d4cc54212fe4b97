// RUN: accy-opt %s --split-input-file --verify-diagnostics

// expected-error @+1 {{a layout has 5 lane bits}}
#few = #accy_tile.layout<registers = [], lanes = [[0, 1]], warps = []>

// -----

// expected-error @+1 {{two bits have the same step}}
#twice = #accy_tile.layout<registers = [[0, 1]], lanes = [[0, 1], [0, 2], [0, 4], [0, 8], [0, 16]], warps = []>

// -----

// expected-error @+1 {{a step must be one bit of the row or the column}}
#diagonal = #accy_tile.layout<registers = [[1, 32]], lanes = [[0, 1], [0, 2], [0, 4], [0, 8], [0, 16]], warps = []>

// -----

// expected-error @+1 {{the steps leave holes in the atom}}
#holes = #accy_tile.layout<registers = [[2, 0]], lanes = [[0, 1], [0, 2], [0, 4], [0, 8], [0, 16]], warps = []>

// -----

// expected-error @+1 {{the highest bit of line 1 must be 128}}
#collides = #accy_tile.swizzle<minor = 1, width = 64, lines = [72, 80]>

// -----

// expected-error @+1 {{a matrix is a whole number of its swizzle's atoms}}
!ragged = !accy_tile.matrix<3x64xf16, #accy_tile.swizzle<minor = 1, width = 64, lines = [72]>>

// -----

// expected-error @+1 {{a ring has stages, each a multiple of 128 bytes}}
!odd = !accy_tile.ring<2, 100>

// -----

func.func @view(%buffer: memref<64xf16>) {
  // expected-error @+1 {{mixes elements of 'f32' and 'f16'}}
  %view = accy_tile.view %buffer by affine_map<(r, c) -> (r * 8 + c)> : memref<64xf16> -> <8x8xf32>
  return
}

// -----

func.func @slot(%ring: !accy_tile.ring<2, 256>, %chunk: index) {
  // expected-error @+1 {{must lie within a stage}}
  %slot = accy_tile.slot %ring[%chunk] at 128 : !accy_tile.ring<2, 256>
      -> <2x64xf16, #accy_tile.swizzle<minor = 1, width = 64>>
  return
}

// -----

func.func @role() {
  // expected-error @+1 {{needs 24 to 256 registers, in steps of 8}}
  accy_tile.role 128 from 0 registers 100 {
  ^bb0:
  }
  return
}

// -----

!split = tensor<1x64xf32, #accy_tile.layout<registers = [], lanes = [[0, 1], [0, 2], [0, 4], [0, 8], [0, 16]], warps = [[0, 32]]>>

func.func @reduce(%tile: !split) {
  // expected-error @+1 {{needs each row to lie within one warp}}
  %sums = accy_tile.reduce %tile : !split -> !split {
  ^bb0(%a: f32, %b: f32):
    accy_tile.yield %a : f32
  }
  return
}

// Each edit of a right kernel breaks one rule.
// DEFINE: %{ffn} = %S/../../Transforms/Tile/Inputs/ffn.mlir
// RUN: accy-opt %{ffn} | accy-opt --mlir-print-op-generic | accy-opt | FileCheck %s --check-prefix=RIGHT
// RIGHT: accy_tile.mma

// RUN: sed 's/scf.yield %%next, %%expanded/%%early = accy_tile.convert %%next : !sums -> !sums &/' %{ffn} \
// RUN:   | not accy-opt 2>&1 | FileCheck %s --check-prefix=EARLY
// EARLY: error: 'accy_tile.mma' op is used before an accy_tile.await

// RUN: sed 's/f16/i16/g; s/arith.truncf/arith.fptosi/; s/absf/absi/' %{ffn} | not accy-opt 2>&1 | FileCheck %s --check-prefix=TYPES
// TYPES: error: 'accy_tile.mma' op has element types that tensor cores lack

// RUN: sed 's/yield %%size : f16/yield %%sum : f32/' %{ffn} | not accy-opt 2>&1 | FileCheck %s --check-prefix=YIELD
// YIELD: error: 'accy_tile.map' op needs a region that yields 'f16'

// -----

func.func @misspelled_on_a_loop(%n: index) {
  // expected-error @+1 {{'accy_tile.stage' is no attribute of accy_tile}}
  scf.for %i = %n to %n step %n {} {accy_tile.stage = 3}
  return
}

// -----

func.func @no_stages(%n: index) {
  // expected-error @+1 {{'accy_tile.stages' must be an integer from 1 to 1024}}
  scf.for %i = %n to %n step %n {} {accy_tile.stages = 0}
  return
}

// -----

// expected-error @+1 {{'accy_tile.chunk_bytes' belongs on an scf.for}}
func.func private @misplaced() attributes {accy_tile.chunk_bytes = 128}

// -----

func.func @misspelled_on_an_op(%ring: !accy_tile.ring<2, 128>, %n: index) {
  // expected-error @+1 {{has no attribute "pendng"}}
  accy_tile.wait %ring[%n] {pendng = 1} : !accy_tile.ring<2, 128>
  return
}

// -----

func.func @lookup(%buffer: memref<64xf16>) {
  %view = accy_tile.view %buffer by affine_map<(r, c) -> (r * 8 + c)> : memref<64xf16> -> <8x8xf16>
  // expected-error @+1 {{needs a view whose lines are as long as its own}}
  %rows = accy_tile.lookup %view along 0 : <8x8xf16> -> <8x16xf16> {
  ^bb0(%row: index):
    accy_tile.yield %row : index
  }
  return
}

// -----

func.func @apply(%bytes: !accy_tile.matrix<8x8xi8>) {
  // expected-error @+1 {{needs a source of its own shape}}
  %wide = accy_tile.apply %bytes : <8x8xi8> -> <8x24xf16> {
  ^bb0(%row: index, %column: index, %byte: i8):
    %half = arith.sitofp %byte : i8 to f16
    accy_tile.yield %half : f16
  }
  return
}

// -----

func.func @apply_writes(%bytes: !accy_tile.matrix<8x8xi8>, %buffer: memref<8xi8>) {
  %same = accy_tile.apply %bytes : <8x8xi8> -> <8x8xi8> {
  ^bb0(%row: index, %column: index, %byte: i8):
    // expected-error @+1 {{may not write memory in an accy_tile.apply}}
    memref.store %byte, %buffer[%row] : memref<8xi8>
    accy_tile.yield %byte : i8
  }
  return
}

// -----

!shared = !accy_tile.matrix<8x8xf16, #accy_tile.swizzle<minor = 1, width = 8>>
func.func @limit_in_lines(%buffer: memref<64xf16>, %shared: !shared, %at: index) {
  %view = accy_tile.view %buffer by affine_map<(r, c) -> (r * 8 + c)> : memref<64xf16> -> <8x8xf16>
  %some = accy_tile.limit %view along 1 from %at to %at : <8x8xf16>
  // expected-error @+1 {{can limit and look up only whole lines of its destination}}
  accy_tile.copy %some[%at, %at] to %shared : <8x8xf16> -> !shared
  return
}

// -----

!shared = !accy_tile.matrix<8x8xf16, #accy_tile.swizzle<minor = 1, width = 8>>
func.func @limit_by_tma(%buffer: memref<64xf16>, %shared: !shared, %at: index) {
  %view = accy_tile.view %buffer by affine_map<(r, c) -> (r * 8 + c)> : memref<64xf16> -> <8x8xf16>
  %some = accy_tile.limit %view along 0 from %at to %at : <8x8xf16>
  // expected-error @+1 {{needs a view as its source}}
  accy_tile.copy %some[%at, %at] to %shared {tma} : <8x8xf16> -> !shared
  return
}

// -----

// The second warp has the second half of K on the left, but all of it on the right.
!a = tensor<16x32xf16, #accy_tile.layout<registers = [[0, 1], [8, 0], [0, 8]], lanes = [[0, 2], [0, 4], [1, 0], [2, 0], [4, 0]], warps = [[0, 16]]>>
!b = tensor<32x8xf16, #accy_tile.layout<registers = [[1, 0], [8, 0]], lanes = [[2, 0], [4, 0], [0, 1], [0, 2], [0, 4]], warps = [[0, 0]]>>
!c = tensor<32x8xf32, #accy_tile.layout<registers = [[0, 1], [8, 0]], lanes = [[0, 2], [0, 4], [1, 0], [2, 0], [4, 0]], warps = [[16, 0]]>>
func.func @parts(%a: !a, %b: !b, %c: !c) {
  // expected-error @+1 {{needs each warp to hold the rows and columns of its own sums}}
  %0 = accy_tile.mma %a, %b, %c : !a, !b -> !c
  return
}

// -----

// A thread has two neighbouring columns of the right operand, but the sums have the plain order.
!a = tensor<16x16xf16, #accy_tile.layout<registers = [[0, 1], [8, 0], [0, 8]], lanes = [[0, 2], [0, 4], [1, 0], [2, 0], [4, 0]], warps = []>>
!b = tensor<16x16xf16, #accy_tile.layout<registers = [[1, 0], [8, 0], [0, 1]], lanes = [[2, 0], [4, 0], [0, 2], [0, 4], [0, 8]], warps = []>>
!c = tensor<16x16xf32, #accy_tile.layout<registers = [[0, 1], [8, 0], [0, 8]], lanes = [[0, 2], [0, 4], [1, 0], [2, 0], [4, 0]], warps = []>>
!spread = tensor<16x16xf32, #accy_tile.layout<registers = [[0, 2], [8, 0], [0, 1]], lanes = [[0, 4], [0, 8], [1, 0], [2, 0], [4, 0]], warps = []>>
func.func @columns(%a: !a, %b: !b, %c: !c, %spread: !spread) {
  %0 = accy_tile.mma %a, %b, %spread : !a, !b -> !spread
  // expected-error @+1 {{needs fragments, or each thread to hold the rows and columns of its own sums}}
  %1 = accy_tile.mma %a, %b, %c : !a, !b -> !c
  return
}

// RUN: accy-compile %S/Inputs/dot.mlir --target=sm_90a --stop-after=stage-loads -o %t
// RUN: accy-opt %t --accy-split-roles | FileCheck %s

// CHECK:      accy.max_blocks = {{.*}} known_block_size = array<i32: 384, 1, 1>}
// CHECK:      accy_tile.role 128 from 256 registers 40 {
// CHECK:        %[[GRID:.*]] = gpu.grid_dim x
// CHECK:        scf.for {{.*}} step %[[GRID]]
// CHECK:          scf.for
// CHECK:            accy_tile.acquire
// CHECK-COUNT-2:    accy_tile.copy {{.*}} {tma}
// CHECK:            accy_tile.commit
// CHECK-NOT:    accy_tile.mma
// CHECK:      accy_tile.role 256 from 0 registers 232 {
// CHECK:        %[[GRID:.*]] = gpu.grid_dim x
// CHECK:        scf.for {{.*}} step %[[GRID]]
// CHECK:          scf.for
// CHECK-NOT:        accy_tile.copy
// CHECK-COUNT-4:    accy_tile.mma
// CHECK:            accy_tile.release {{.*}} {pending = 1 : i64}
// CHECK:          accy_tile.drain %[[STAGED:[^ ]*]]
// CHECK:          accy_tile.store %{{.*}}, %[[STAGED]]
// CHECK-NEXT:     accy_tile.copy_out %[[STAGED]]
// CHECK:        accy_tile.drain %[[STAGED]]

// With more tiles to read them, the rows of these two would be padded first.
// RUN: sed 's/512/516/g; s/4096/256/g' %S/Inputs/dot.mlir > %t.pitch
// RUN: accy-compile %t.pitch --target=sm_90a --stop-after=split-roles | FileCheck %s --check-prefix=PITCH
// PITCH: "an operand takes cp.async, since its pitch is not a multiple of 16 bytes"

// RUN: sed 's/512/513/g; s/4096/256/g' %S/Inputs/dot.mlir > %t.odd
// RUN: accy-compile %t.odd --target=sm_90a --stop-after=split-roles | FileCheck %s --check-prefix=ODD
// ODD: "an operand is copied through registers, since its rows do not start and end on whole words"

// RUN: sed 's/f16/i8/g' %S/Inputs/dot.mlir > %t.bytes
// RUN: accy-compile %t.bytes --target=sm_90a --stop-after=split-roles | FileCheck %s --check-prefix=BYTES
// BYTES: "an operand is copied through registers, since wgmma needs it K-major"

// RUN: sed 's/sm_90a/sm_80/' %t | not accy-opt --accy-split-roles 2>&1 | FileCheck %s --check-prefix=AMPERE
// AMPERE: error: roles need sm_90a

// Two warpgroups take turns, and neither meets the other at a barrier meanwhile.
// RUN: accy-compile %S/Inputs/wide-ffn.mlir --target=sm_90a --stop-after=insert-barriers | FileCheck %s --check-prefix=TURNS
// TURNS:      accy_tile.take_turn only 1
// TURNS-NOT:  gpu.barrier
// TURNS:        accy_tile.pass_turn
// TURNS-NEXT:   accy_tile.await
// TURNS:        accy_tile.map
// TURNS:        accy_tile.take_turn
// TURNS-NEXT:   accy_tile.mma
// TURNS-NOT:  gpu.barrier
// TURNS:      accy_tile.pass_turn only 0

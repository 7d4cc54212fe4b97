// RUN: accy-opt %s --split-input-file --verify-diagnostics

func.func @main(%x: tensor<4x8xf32>, %i: tensor<i32>) {
  // expected-error @below {{start_indices must have length 2, not 1}}
  %0 = accy.dynamic_slice %x[%i] sizes = [1, 1] : (tensor<4x8xf32>, tensor<i32>) -> tensor<1x1xf32>
  return
}

// -----

func.func @main(%x: tensor<4xf32>, %u: tensor<5xf32>, %i: tensor<i32>) {
  // expected-error @below {{5 must be between 0 and 4}}
  %0 = accy.dynamic_update_slice %x, %u[%i] : (tensor<4xf32>, tensor<5xf32>, tensor<i32>) -> tensor<4xf32>
  return
}

// -----

func.func @main(%x: tensor<4x8xf32>, %i: tensor<5xi32>) {
  // expected-error @below {{start_index_map must have length 1, not 2}}
  %0 = accy.gather %x[%i] offset_dims = [1] collapsed_slice_dims = [0] start_index_map = [0, 1]
      index_vector_dim = 1 slice_sizes = [1, 8] : tensor<4x8xf32>, tensor<5xi32> -> tensor<5x8xf32>
  return
}

// -----

func.func @main(%x: tensor<4x8xf32>, %i: tensor<5xi32>) {
  // expected-error @below {{slice_sizes must be 1 in collapsed}}
  %0 = accy.gather %x[%i] offset_dims = [1] collapsed_slice_dims = [0] start_index_map = [0]
      index_vector_dim = 1 slice_sizes = [2, 8] : tensor<4x8xf32>, tensor<5xi32> -> tensor<5x8xf32>
  return
}

// -----

func.func @main(%x: tensor<4x8xf32>, %i: tensor<5xi32>) {
  // expected-error @below {{must pair dimensions of equal size}}
  %0 = accy.gather %x[%i] collapsed_slice_dims = [1] operand_batching_dims = [0]
      start_indices_batching_dims = [0] start_index_map = [1] index_vector_dim = 1
      slice_sizes = [1, 1] : tensor<4x8xf32>, tensor<5xi32> -> tensor<5xf32>
  return
}

// -----

func.func @main(%x: tensor<4x8xf32>, %i: tensor<5xi32>) {
  // expected-error @below {{one window for each index vector}}
  %0 = accy.scatter %x[%i] updates %x update_window_dims = [1] inserted_window_dims = [0]
      scatter_dims_to_operand_dims = [0] index_vector_dim = 1
      : (tensor<4x8xf32>, tensor<5xi32>, tensor<4x8xf32>) -> tensor<4x8xf32> with add
  return
}

// -----

func.func @main(%x: tensor<4x8xf32>, %v: tensor<f16>) {
  // expected-error @below {{combiner must take ('tensor<f32>') twice}}
  %0 = accy.scan %x dim = 0 : tensor<4x8xf32> with (%a: tensor<f16>, %b: tensor<f16>) {
    accy.yield %a : tensor<f16>
  }
  return
}

// -----

func.func @main(%x: tensor<4x8xf32>) {
  %0 = accy.scan %x dim = 0 : tensor<4x8xf32> with (%a: tensor<f32>, %b: tensor<f32>) {
    // expected-error @below {{holds only elementwise ops}}
    %r = accy.reshape %a : tensor<f32> -> tensor<f32>
    accy.yield %r : tensor<f32>
  }
  return
}

// -----

func.func @main(%x: tensor<4x8xf32>) {
  // expected-error @below {{must name an elementwise op}}
  %0 = accy.scan %x dim = 0 : tensor<4x8xf32> with reshape
  return
}

// -----

func.func @main(%x: tensor<4x8xf32>) {
  // expected-error @below {{carries must be 'tensor<4x3xf32>'}}
  %0 = accy.scan_chunks %x carries %x dim = 1 chunk_size = 3 : (tensor<4x8xf32>, tensor<4x8xf32>) -> tensor<4x8xf32> with add
  return
}

// -----

func.func @main(%links: tensor<9xi8>, %targets: tensor<4xi32>) {
  // expected-error @below {{links must be i64, or i32 if that numbers the updates}}
  %0 = accy.link_updates %links[%targets] : tensor<9xi8>, tensor<4xi32>
  return
}

// -----

func.func @main(%x: tensor<4xf32>, %links: tensor<9xi32>) {
  // expected-error @below {{links must be a vector, with one for each element and each update}}
  %0 = accy.fold_updates %x[%links] updates %x : (tensor<4xf32>, tensor<9xi32>, tensor<4xf32>) -> tensor<4xf32> with add
  return
}

// -----

func.func @main(%x: tensor<4xf32>, %y: memref<4xf32>) {
  // expected-error @below {{all tensors or all memrefs}}
  accy.work elementwise ins(%x : tensor<4xf32>) outs(%y : memref<4xf32>) {
  ^bb0(%in: tensor<4xf32>, %out: tensor<4xf32>):
    accy.yield %in : tensor<4xf32>
  }
  return
}

// -----

func.func @main(%y: memref<4xf32>) {
  // expected-error @below {{must yield a tensor for each output}}
  accy.work elementwise outs(%y : memref<4xf32>) {
  ^bb0(%out: tensor<4xf32>):
    accy.yield
  }
  return
}

// -----

func.func @main(%y: memref<4xi1>) {
  // expected-error @below {{must have 8 bits}}
  %0 = accy.storage %y : memref<4xi1> to memref<4xi1>
  return
}

// -----

func.func @main(%y: memref<4xf32>, %i: index) {
  // expected-error @below {{result must be '!llvm.ptr<1>'}}
  %0 = accy.pointer %y[%i] span 1 : memref<4xf32> -> !llvm.ptr<3>
  return
}

accy_add_mlir_library(AccyGpuToNVVM
  Atomics.cpp
  GpuToNVVM.cpp
  Launches.cpp
  Memory.cpp
  Sizes.cpp
  TensorMaps.cpp
  Threads.cpp

  LINK
  AccyBuilders
  AccyDialect
  AccySupport
  AccyTileDialect
)

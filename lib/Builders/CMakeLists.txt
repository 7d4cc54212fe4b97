accy_add_mlir_library(AccyBuilders
  Barriers.cpp
  KernelChecks.cpp
  Matrices.cpp
  RingChecks.cpp
  ThreadBuilder.cpp
  ThreadMemory.cpp
  ThreadSizes.cpp
  TileLoops.cpp

  LINK
  AccyAnalysis
  AccyTileDialect
)

accy_add_mlir_library(AccySymbolic
  Arena.cpp
  BoundHeroes.cpp
  BoundIndexingOps.cpp
  BoundShapeOps.cpp
  BoundSizes.cpp
  BoundedBuilder.cpp
  CoverWorks.cpp
  FitSizes.cpp
  Narrowing.cpp
  SplitCalls.cpp
  Variants.cpp
  VariantPlanner.cpp

  LINK
  AccyBufferize
  AccyKernels
)

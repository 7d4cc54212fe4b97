accy_add_mlir_library(AccyAnalysis
  Demand.cpp
  Fingerprint.cpp
  IndexSpace.cpp
  Indexing.cpp
  Launches.cpp
  Lines.cpp
  Product.cpp
  Registers.cpp
  SizeMask.cpp
  Strides.cpp

  LINK
  AccyDialect
)

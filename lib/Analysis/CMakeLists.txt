accy_add_mlir_library(AccyAnalysis
  CoverWorks.cpp
  Demand.cpp
  Fingerprint.cpp
  IndexSpace.cpp
  Indexing.cpp
  Lines.cpp
  Product.cpp
  Registers.cpp
  SizeMask.cpp
  Strides.cpp

  LINK
  AccyDialect
)

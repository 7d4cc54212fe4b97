accy_add_mlir_library(AccyImportSizes
  Facts.cpp
  Rounds.cpp
  SizeTracker.cpp
  SizeValues.cpp
  SizedBuilder.cpp
  Ties.cpp
  Typicals.cpp

  LINK
  AccyDialect
)

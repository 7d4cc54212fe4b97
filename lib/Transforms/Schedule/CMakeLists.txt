accy_add_mlir_library(AccySchedule
  ExpandWorks.cpp
  Schedule.cpp
  Tuning.cpp

  LINK
  AccyPrepare
  AccySymbolic
)

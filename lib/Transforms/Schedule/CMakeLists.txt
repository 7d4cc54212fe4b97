accy_add_mlir_library(AccySchedule
  ExpandWorks.cpp
  Fusion.cpp
  GroupDots.cpp
  GroupHeroes.cpp
  GroupProducers.cpp
  LateDivision.cpp
  LinkScatters.cpp
  NarrowDots.cpp
  PackScatters.cpp
  Prepare.cpp
  Schedule.cpp
  Triangles.cpp
  Tuning.cpp

  LINK
  AccyAnalysis
)

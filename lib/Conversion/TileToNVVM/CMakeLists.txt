# Each generation builds on the first, and the pass asks the generations.
accy_add_mlir_library(AccyTileLowering
  EarlyLoads.cpp
  LowerFragments.cpp
  LowerGlobal.cpp
  LowerMemory.cpp
  LowerOddRows.cpp
  LowerScalars.cpp
  TileLowering.cpp

  LINK
  AccyBuilders
)

accy_add_mlir_library(AccyTileToNVVM LowerTiles.cpp LINK AccyArch)

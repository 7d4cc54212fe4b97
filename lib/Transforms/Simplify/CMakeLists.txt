accy_add_mlir_library(AccySimplify
  CombinerRules.cpp
  ControlRules.cpp
  ElementwiseRules.cpp
  EmptyRules.cpp
  ShapeRules.cpp
  Simplify.cpp
  Trips.cpp

  LINK
  AccyDialect
)

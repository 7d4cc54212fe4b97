target_sources(AccyKernels PRIVATE
  Emitter.cpp
  Ffn.cpp
  Match.cpp
  Schedules.cpp
  Separate.cpp
)

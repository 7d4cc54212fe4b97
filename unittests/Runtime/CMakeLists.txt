accy_add_unittest(AccyRuntimeTests ArtifactTest.cpp ExecutableTest.cpp NpyTest.cpp PlanTest.cpp
                  SimulatedDriverTest.cpp StepsTest.cpp LINK AccySimulatedDriver)
accy_add_unittest(AccySizesTests SizesTest.cpp LINK AccyRuntimeC)
target_compile_definitions(AccySizesTests PRIVATE
                           ACCY_BY_HAND="${PROJECT_SOURCE_DIR}/test/artifacts/by_hand")
accy_add_unittest(AccyGraphTests GraphTest.cpp LINK AccySimulatedDriver)

# The Python tests put this folder on LD_LIBRARY_PATH.
add_library(AccyFakeCuda MODULE FakeCuda.cpp)
accy_configure_target(AccyFakeCuda)
target_include_directories(AccyFakeCuda PRIVATE ${PROJECT_SOURCE_DIR}/lib/Runtime)
target_link_libraries(AccyFakeCuda PRIVATE AccySimulatedDriver)
set_target_properties(AccyFakeCuda PROPERTIES OUTPUT_NAME cuda SUFFIX .so.1
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/unittests/fake-cuda)

# The same for benchmarks/host_time.py.
add_library(AccyIdleCuda MODULE ${PROJECT_SOURCE_DIR}/benchmarks/IdleCuda.cpp)
accy_configure_target(AccyIdleCuda)
target_link_libraries(AccyIdleCuda PRIVATE AccyRuntime)
set_target_properties(AccyIdleCuda PROPERTIES OUTPUT_NAME cuda SUFFIX .so.1
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/unittests/idle-cuda)

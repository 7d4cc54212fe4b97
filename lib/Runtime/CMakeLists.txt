find_package(nlohmann_json 3.11 REQUIRED)

accy_add_library(AccyNpy File.cpp Npy.cpp)

accy_add_library(AccyArtifact Artifact.cpp ArtifactFiles.cpp Builds.cpp ExpressionTable.cpp
                 LaunchTable.cpp ParsePlan.cpp Plan.cpp PrintPlan.cpp SignatureTable.cpp Sizes.cpp
                 Steps.cpp Symbols.cpp LINK AccyNpy)
target_link_libraries(AccyArtifact PRIVATE nlohmann_json::nlohmann_json)

accy_add_library(AccyRuntime Device.cpp Driver.cpp Executable.cpp Graph.cpp Invocation.cpp
                 Launch.cpp LINK AccyArtifact ${CMAKE_DL_LIBS})
target_include_directories(AccyRuntime SYSTEM PUBLIC $<BUILD_INTERFACE:${ACCY_CUDA_INCLUDE_DIR}>)

accy_add_library(AccySimulatedDriver Profile.cpp SimulatedContext.cpp SimulatedDriver.cpp
                 SimulatedProcess.cpp SimulatedStreams.cpp
                 LINK AccyRuntime AccySimulator)

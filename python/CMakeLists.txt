find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module
             ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

set(package ${CMAKE_CURRENT_BINARY_DIR}/accy)
# STABLE_ABI takes effect only in a wheel, and from Python 3.12 on.
nanobind_add_module(_native STABLE_ABI NOMINSIZE NB_STATIC NB_SUPPRESS_WARNINGS NB_DOMAIN accy
                    native/Arrays.cpp native/Call.cpp native/Compiler.cpp native/Gpu.cpp
                    native/Module.cpp native/Pool.cpp native/Program.cpp native/Runtime.cpp
                    native/Signature.cpp native/Simulation.cpp native/Xla.cpp)
accy_configure_target(_native)
target_include_directories(_native PRIVATE ${PROJECT_SOURCE_DIR}/lib)
target_link_libraries(_native PRIVATE ${ACCY_STATIC_UPSTREAM} AccyCompilerC)
# Only the module's entry shows, so that this LLVM meets no other in a process.
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/native/exports.map)
if(ACCY_STATIC_UPSTREAM)
  target_link_options(_native PRIVATE -Wl,--version-script=${exports}
                      -static-libstdc++ -static-libgcc)
endif()
set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})

if(SKBUILD)
  include(Wheel.cmake)
  return()
endif()

# This build folder is a place to import from, with links to the sources.
file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/accy accy/*)
list(REMOVE_ITEM sources __pycache__)
file(MAKE_DIRECTORY ${package})
foreach(source IN LISTS sources)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/accy/${source} ${package}/${source} SYMBOLIC)
endforeach()
file(CONFIGURE OUTPUT accy.dist-info/METADATA
     CONTENT "Metadata-Version: 2.1\nName: accy\nVersion: ${PROJECT_VERSION}\n")
file(CONFIGURE OUTPUT accy.dist-info/entry_points.txt
     CONTENT "[torch_dynamo_backends]\naccy = accy.torch:backend\n")

# A test builds this itself, against the jaxlib that it runs with. Only clang-tidy needs the target.
add_library(AccyXlaCaller OBJECT EXCLUDE_FROM_ALL
            ${PROJECT_SOURCE_DIR}/test/python/api/xla_caller.cpp)
target_include_directories(AccyXlaCaller SYSTEM PRIVATE ${Python_SITEARCH}/jaxlib/include)

cmake_minimum_required(VERSION 3.22)
project(plait VERSION 0.1.0 DESCRIPTION "A small tensor runtime for CPU and CUDA" LANGUAGES CXX)

set(PLAIT_CUDA AUTO CACHE STRING "Build the CUDA backend: AUTO (if nvcc is found), ON or OFF")
set_property(CACHE PLAIT_CUDA PROPERTY STRINGS AUTO ON OFF)
option(PLAIT_CUDA_SIMULATOR "For tests: run the CUDA backend on the CPU, whatever PLAIT_CUDA says" OFF)
option(PLAIT_BUILD_MODELS "Build plait::models" ${PROJECT_IS_TOP_LEVEL})
option(PLAIT_BUILD_ONNX "Build plait::onnx" ${PROJECT_IS_TOP_LEVEL})
include(CMakeDependentOption)
cmake_dependent_option(PLAIT_BUILD_C "Build plait::c, the C interface" ${PROJECT_IS_TOP_LEVEL}
  "PLAIT_BUILD_MODELS;PLAIT_BUILD_ONNX" OFF)
option(PLAIT_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(PLAIT_BUILD_BENCH "Build the benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(PLAIT_BUILD_TOOLS "Build the plait command" ${PROJECT_IS_TOP_LEVEL})
option(PLAIT_BUILD_PYTHON "Build the Python package, in python/ of the build folder" OFF)
option(PLAIT_BUILD_FUZZ "Build the fuzzer; the fuzz preset has the flags for it" OFF)
option(PLAIT_WERROR "Treat compiler warnings as errors" OFF)

if(PROJECT_IS_TOP_LEVEL)
  if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "The kind of build" FORCE)
  endif()
  set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
endif()
set(CMAKE_CXX_EXTENSIONS OFF)

include(GNUInstallDirs)

find_package(Threads REQUIRED)
find_package(hwy 1.0.3 CONFIG QUIET)
if(NOT hwy_FOUND)
  message(FATAL_ERROR "plait needs Highway 1.0.3 or later. Install it with one of:\n"
    "  apt install libhwy-dev\n"
    "  dnf install highway-devel\n"
    "  conda install -c conda-forge libhwy")
endif()

# A source belongs to the target of its folder, so adding one touches no list.
function(plait_glob variable)
  file(GLOB_RECURSE found CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${ARGN})
  set(${variable} ${found} PARENT_SCOPE)
endfunction()

include(cuda/toolkit.cmake)

# For every target of the project's own, and none of its users'.
add_compile_options(
  "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wpedantic>"
  "$<$<AND:$<COMPILE_LANGUAGE:CXX>,$<BOOL:${PLAIT_WERROR}>>:-Werror>"
  # g++ 12 reports an impossible overlap in `"text" + std::string` (GCC bug 105329).
  "$<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-restrict>")

# Core and the CPU backend are objects of their own, so that tests can link them with a simulated
# GPU, and can reach what a shared library hides.
add_library(plait_host OBJECT)
add_library(plait $<TARGET_OBJECTS:plait_host>)
add_library(plait::plait ALIAS plait)
foreach(target plait_host plait)
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_include_directories(${target}
    PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/core/include>
           $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>
    PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(${target} PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
  set_target_properties(${target} PROPERTIES
    POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
endforeach()
# Only the objects, which need Highway's headers: nothing links its library.
target_link_libraries(plait_host PRIVATE hwy::hwy)
target_precompile_headers(plait_host PRIVATE <plait/tensor.h> <algorithm> <cmath> <mutex> <vector>)
target_compile_options(plait_host PRIVATE
  # Results must not depend on a parent project's -ffast-math, or on whether the machine has FMA.
  -fno-fast-math -ffp-contract=off
  # Lets loops with comparisons and roots vectorise, and the library's own calls inline.
  -fno-trapping-math -fno-math-errno -fno-semantic-interposition)
if(BUILD_SHARED_LIBS AND CMAKE_SYSTEM_NAME STREQUAL Linux)
  # The pool's threads outlive a dlclose, so the code must stay too.
  target_link_options(plait PRIVATE LINKER:-z,nodelete)
endif()

# Gives an installed library its version, and exports no more than its headers declare.
function(plait_library target)
  set_target_properties(${target} PROPERTIES
    VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
    POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON
    DEFINE_SYMBOL "")  # so that a shared build has the static one's objects, to ccache too
  if(BUILD_SHARED_LIBS AND CMAKE_SYSTEM_NAME STREQUAL Linux)
    set(exports ${PROJECT_SOURCE_DIR}/core/exports.map)
    target_link_options(${target} PRIVATE "LINKER:--version-script=${exports}")
    set_target_properties(${target} PROPERTIES LINK_DEPENDS ${exports})
  endif()
endfunction()
plait_library(plait)

add_subdirectory(core)
add_subdirectory(cpu)
add_subdirectory(cuda)
if(PLAIT_BUILD_MODELS)
  add_subdirectory(core/models)
endif()
if(PLAIT_BUILD_ONNX)
  add_subdirectory(core/onnx)
endif()
if(PLAIT_BUILD_C)
  add_subdirectory(core/c)
endif()

if(PLAIT_BUILD_TOOLS)
  add_subdirectory(tools/cli)
  if(NOT SKBUILD)  # a wheel has the command alone
    add_subdirectory(tools/examples)
  endif()
endif()
if(PLAIT_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(PLAIT_BUILD_TESTS OR PLAIT_BUILD_FUZZ)
  add_subdirectory(tests/fuzz)
endif()
if(PLAIT_BUILD_BENCH)
  add_subdirectory(bench)
endif()

if(PLAIT_BUILD_PYTHON)
  add_subdirectory(tools/python)
endif()

add_subdirectory(core/package)
if(PROJECT_IS_TOP_LEVEL)  # a parent project has its own say in CPack
  include(core/package/deb.cmake)
endif()

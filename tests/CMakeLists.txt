find_package(GTest REQUIRED)

# The suite is a set of objects, so that it can be linked to the library or to a simulated GPU.
plait_glob(sources support/*.cpp api/*.cpp core/*.cpp)
list(FILTER sources EXCLUDE REGEX "^(core/(c|models|onnx)/|api/(models|onnx)_)")
add_library(plait_suite OBJECT ${sources} cuda/runtime/availability_test.cpp)

file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/docs/*.md)
set(manual ${CMAKE_CURRENT_BINARY_DIR}/manual_test.cpp)
set(models_manual ${CMAKE_CURRENT_BINARY_DIR}/models_manual_test.cpp)
set(onnx_manual ${CMAKE_CURRENT_BINARY_DIR}/onnx_manual_test.cpp)
add_custom_command(OUTPUT ${manual} ${models_manual} ${onnx_manual}
  DEPENDS ${pages} manual/extract.cmake ../tools/examples/cuda_kernel.cu
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -DOUTPUT=${manual} -DMODELS_OUTPUT=${models_manual}
    -DONNX_OUTPUT=${onnx_manual} -P ${CMAKE_CURRENT_SOURCE_DIR}/manual/extract.cmake VERBATIM)
target_sources(plait_suite PRIVATE ${manual})
# An example may leave a result unused, or show OpenMP.
set_source_files_properties(${manual} ${models_manual} ${onnx_manual} PROPERTIES
  COMPILE_OPTIONS "-Wno-unused-variable;-Wno-unused-but-set-variable;-Wno-unknown-pragmas")

if(NOT BUILD_SHARED_LIBS)  # these reach into the library
  plait_glob(sources cpu/*.cpp)
  target_sources(plait_suite PRIVATE ${sources})
endif()
target_compile_features(plait_suite PUBLIC cxx_std_20)
target_include_directories(plait_suite PUBLIC ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/core/include)
target_link_libraries(plait_suite PUBLIC GTest::gtest_main hwy::hwy Threads::Threads)
set_source_files_properties(support/reference.cpp PROPERTIES
  COMPILE_DEFINITIONS PLAIT_TEST_DATA="${CMAKE_CURRENT_SOURCE_DIR}/data")
# Optimising assertions takes far longer than running them. The naive loops in support/ do gain.
target_compile_options(plait_suite PRIVATE -O0)
set_source_files_properties(support/nn_reference.cpp support/quantize_reference.cpp support/reference.cpp
  support/view_check.cpp PROPERTIES COMPILE_OPTIONS -O1 SKIP_PRECOMPILE_HEADERS ON)

# Parsing these takes half of a test's time.
target_precompile_headers(plait_suite PRIVATE <gtest/gtest.h> <plait/plait.h> <filesystem> <fstream>
  <random> <thread>)

# Compiles another target of tests as the suite is.
function(plait_like_suite target)
  target_compile_options(${target} PRIVATE -O0)
  target_precompile_headers(${target} REUSE_FROM plait_suite)
  target_link_libraries(${target} PRIVATE GTest::gtest hwy::hwy)  # for the same macros
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE OFF)
endfunction()

# The tests of an adapter skip if the other library's headers are not here.
find_path(PLAIT_EIGEN_HEADERS Eigen/Core PATH_SUFFIXES eigen3)
find_path(PLAIT_CCCL_HEADERS cuda/std/mdspan PATHS ENV CUDA_PATH /usr/local/cuda
  PATH_SUFFIXES include/cccl include)
foreach(headers PLAIT_EIGEN_HEADERS PLAIT_CCCL_HEADERS)
  if(${headers})
    set_property(SOURCE core/interop/adapter_test.cpp api/runtime_api_test.cpp ${manual}
      APPEND PROPERTY COMPILE_OPTIONS -isystem${${headers}})
  endif()
endforeach()

add_executable(plait_tests)
target_link_libraries(plait_tests PRIVATE plait_suite plait::plait)
if(PLAIT_BUILD_MODELS)  # apart from the suite, which is also linked without this library
  plait_glob(sources core/models/*.cpp api/models_*.cpp)
  add_library(plait_models_suite OBJECT ${sources} ${models_manual})
  target_include_directories(plait_models_suite PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(plait_models_suite PUBLIC plait::models)
  plait_like_suite(plait_models_suite)
  target_link_libraries(plait_tests PRIVATE plait_models_suite)
endif()
if(PLAIT_BUILD_ONNX)
  plait_glob(sources core/onnx/*.cpp api/onnx_*.cpp)
  add_library(plait_onnx_suite OBJECT ${sources} ${onnx_manual})
  target_include_directories(plait_onnx_suite PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(plait_onnx_suite PUBLIC plait::onnx)
  set_source_files_properties(core/onnx/operators_test.cpp PROPERTIES
    COMPILE_DEFINITIONS PLAIT_DOCS="${PROJECT_SOURCE_DIR}/docs")
  plait_like_suite(plait_onnx_suite)
  target_link_libraries(plait_tests PRIVATE plait_onnx_suite)
endif()
if(PLAIT_BUILD_TOOLS)  # these run the built command, so they stay out of the simulated suite
  plait_glob(sources tools/cli/*.cpp)
  if(NOT PLAIT_BUILD_MODELS)
    list(FILTER sources EXCLUDE REGEX /model)
  endif()
  if(NOT PLAIT_BUILD_ONNX)
    list(FILTER sources EXCLUDE REGEX /onnx)
  endif()
  add_library(plait_cli_suite OBJECT ${sources})
  target_include_directories(plait_cli_suite PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(plait_cli_suite PRIVATE plait::plait)
  set(command $<TARGET_FILE:plait_cli>)
  if(CMAKE_CROSSCOMPILING_EMULATOR)  # which does not follow a program through exec
    list(JOIN CMAKE_CROSSCOMPILING_EMULATOR " " emulator)
    file(GENERATE OUTPUT emulated-plait CONTENT "#!/bin/sh\nexec ${emulator} '${command}' \"$@\"\n"
      FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE)
    set(command ${CMAKE_CURRENT_BINARY_DIR}/emulated-plait)
  endif()
  target_compile_definitions(plait_cli_suite PRIVATE PLAIT_CLI_PATH="${command}")
  plait_like_suite(plait_cli_suite)
  target_link_libraries(plait_tests PRIVATE plait_cli_suite)
  add_dependencies(plait_tests plait_cli)
endif()
add_test(NAME plait_tests COMMAND plait_tests --gtest_brief=1)

# Apart, so that the tsan preset has little to build.
add_executable(plait_thread_tests threads/concurrency_test.cpp)
target_link_libraries(plait_thread_tests PRIVATE plait::plait GTest::gtest_main Threads::Threads)
target_compile_options(plait_thread_tests PRIVATE -O0)
add_test(NAME plait_thread_tests COMMAND plait_thread_tests --gtest_brief=1)
add_dependencies(plait_tests plait_thread_tests)  # ctest runs it wherever it runs that

if(PLAIT_BUILD_C)
  add_subdirectory(core/c)
endif()
if(NOT plait_cuda_mode STREQUAL none)
  add_subdirectory(cuda)
endif()
if(plait_cuda_mode STREQUAL simulator)
  add_subdirectory(cuda_sim)
endif()

# Decides how the CUDA backend is built, and sets plait_cuda_mode to none, nvcc or simulator.
# The top-level folder includes it, because CMake enables a language from there down.

set(plait_cuda_mode none)
string(TOUPPER "${PLAIT_CUDA}" cuda_wanted)
set(oldest_cuda 12.0) # the first with C++20

if(PLAIT_CUDA_SIMULATOR)
  find_package(CUDAToolkit ${oldest_cuda} REQUIRED) # for its headers
  set(plait_cuda_mode simulator)
elseif(cuda_wanted)
  if(cuda_wanted STREQUAL AUTO)
    include(CheckLanguage)
    check_language(CUDA)
    if(CMAKE_CUDA_COMPILER)
      find_package(CUDAToolkit ${oldest_cuda} QUIET)
    endif()
  else()
    find_package(CUDAToolkit ${oldest_cuda} REQUIRED)
  endif()
  if(CUDAToolkit_FOUND AND (CMAKE_CUDA_COMPILER OR NOT cuda_wanted STREQUAL AUTO))
    if(NOT CMAKE_CUDA_COMPILER AND NOT DEFINED ENV{CUDACXX})
      set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE})
    endif()
    if(NOT CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
      # Turing, Ampere and Ada, Hopper; the driver compiles the last one's PTX for anything newer.
      set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 90)
    endif()
    enable_language(CUDA)
    if(NOT CMAKE_CUDA20_STANDARD_COMPILE_OPTION) # CMake knows it from 3.25.2
      set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
      set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
    endif()
    set(CMAKE_CUDA_STANDARD 20)
    set(CMAKE_CUDA_RUNTIME_LIBRARY None) # plait links CUDA::cudart_static itself
    set(plait_cuda_mode nvcc)
  endif()
endif()
message(STATUS "plait: CUDA backend: ${plait_cuda_mode}")

# Adds an object library of host code that may call the CUDA runtime, and of .cu files.
function(plait_add_cuda_objects target)
  add_library(${target} OBJECT ${ARGN})
  target_compile_features(${target} PRIVATE cxx_std_20)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/core/include)
  target_include_directories(${target} SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON
    CXX_VISIBILITY_PRESET hidden CUDA_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
  if(plait_cuda_mode STREQUAL simulator)
    list(FILTER ARGN INCLUDE REGEX "\\.cu$")
    target_compile_definitions(${target} PRIVATE PLAIT_CUDA_SIMULATOR)
    set_source_files_properties(${ARGN} PROPERTIES LANGUAGE CXX COMPILE_OPTIONS
      "-include;${PROJECT_SOURCE_DIR}/tests/cuda_sim/device_language.h;-fno-strict-aliasing;-ffp-contract=off;-Wno-unknown-pragmas;$<$<CXX_COMPILER_ID:Clang>:-Wno-pass-failed>")
  else()
    target_compile_options(${target} PRIVATE
      # Subnormals must survive a parent project's --use_fast_math.
      "$<$<COMPILE_LANG_AND_ID:CUDA,NVIDIA>:--ftz=false>"
      "$<$<AND:$<COMPILE_LANG_AND_ID:CUDA,NVIDIA>,$<BOOL:${PLAIT_WERROR}>>:--Werror=all-warnings;-Xptxas=--warn-on-spills,--warn-on-local-memory-usage,--warning-as-error>")
  endif()
endfunction()

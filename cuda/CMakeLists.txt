if(plait_cuda_mode STREQUAL none)
  target_sources(plait PRIVATE runtime/unavailable.cpp)
  return()
endif()

plait_glob(sources *.cpp)
list(REMOVE_ITEM sources runtime/unavailable.cpp)
plait_add_cuda_objects(plait_cuda ${sources})
# Apart, so that the simulator's race checker can compile them a second time.
plait_glob(kernels *.cu)
plait_add_cuda_objects(plait_cuda_kernels ${kernels})
target_sources(plait PRIVATE $<TARGET_OBJECTS:plait_cuda> $<TARGET_OBJECTS:plait_cuda_kernels>)
set_target_properties(plait PROPERTIES LINKER_LANGUAGE CXX)

if(plait_cuda_mode STREQUAL nvcc)
  # The formulas say where they fuse a product, and so give the CPU's bits.
  list(FILTER kernels INCLUDE REGEX "^ops/|^matmul/(linear|few_rows|factors)")
  set_source_files_properties(${kernels} PROPERTIES COMPILE_OPTIONS --fmad=false)
  # CUDA's float64 sine keeps a table on the stack, for huge angles.
  set_property(SOURCE ops/single_elements.cu APPEND PROPERTY COMPILE_OPTIONS -Xptxas=--disable-warnings)
  # Static, so that programs start on a machine with no CUDA at all.
  target_link_libraries(plait PRIVATE CUDA::cudart_static)
else()
  if(NOT PLAIT_BUILD_TESTS OR BUILD_SHARED_LIBS)
    message(FATAL_ERROR "The CUDA simulator is part of the tests of a static build; use the cuda-sim preset")
  endif()
  target_link_libraries(plait PRIVATE $<BUILD_INTERFACE:plait_cuda_simulator>)
  install(CODE "message(FATAL_ERROR \"A build with the CUDA simulator is only for tests\")")
endif()

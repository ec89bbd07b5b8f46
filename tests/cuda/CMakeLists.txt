# Tests that need CUDA's headers. They run on a GPU and in the simulator, and skip with neither.
plait_add_cuda_objects(plait_cuda_suite copy/fast_cast_test.cpp memory/allocator_test.cpp
  nn/attention_test.cpp runtime/graph_test.cpp runtime/stream_test.cpp)
if(NOT BUILD_SHARED_LIBS) # it reaches into the library
  target_sources(plait_cuda_suite PRIVATE copy/kernel_test.cpp matmul/linear_test.cpp)
endif()
plait_like_suite(plait_cuda_suite)
plait_add_cuda_objects(plait_test_kernels test_kernels.cu)
target_link_libraries(plait_tests PRIVATE plait_cuda_suite plait_test_kernels)

if(plait_cuda_mode STREQUAL nvcc)
  target_link_libraries(plait_tests PRIVATE CUDA::cudart_static)
  add_executable(plait_cuda_kernel_example ${PROJECT_SOURCE_DIR}/tools/examples/cuda_kernel.cu)
  target_link_libraries(plait_cuda_kernel_example PRIVATE plait::plait CUDA::cudart_static)
  add_test(NAME plait_cuda_kernel_example COMMAND plait_cuda_kernel_example)
endif()

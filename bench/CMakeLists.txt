find_package(benchmark REQUIRED)
find_package(Eigen3 CONFIG REQUIRED)

add_library(plait_workloads STATIC workload.cpp)
target_include_directories(plait_workloads PUBLIC ${PROJECT_SOURCE_DIR})
target_compile_definitions(plait_workloads PUBLIC PLAIT_BENCH_DATA="${CMAKE_CURRENT_SOURCE_DIR}")
target_link_libraries(plait_workloads PUBLIC plait::plait)

if(NOT plait_cuda_mode STREQUAL none)
  plait_add_cuda_objects(plait_cuda_bench_objects cuda.cpp)
  target_link_libraries(plait_cuda_bench_objects PRIVATE plait_workloads benchmark::benchmark)
  add_executable(plait_cuda_bench)
  target_link_libraries(plait_cuda_bench PRIVATE plait_cuda_bench_objects plait_workloads benchmark::benchmark)
endif()
if(plait_cuda_mode STREQUAL simulator) # which builds the above only to rehearse tools/gpu-check
  return()
elseif(plait_cuda_mode STREQUAL nvcc)
  target_link_libraries(plait_cuda_bench PRIVATE CUDA::cudart_static)
endif()

add_executable(plait_bench calls.cpp eigen_shuffle.cpp layouts.cpp memory_baseline.cpp throughput.cpp)
target_link_libraries(plait_bench PRIVATE plait_workloads benchmark::benchmark Eigen3::Eigen Threads::Threads)
# A short loop that happens to straddle two lines of code runs at half speed, whatever it does.
set_source_files_properties(calls.cpp PROPERTIES COMPILE_OPTIONS -falign-loops=32)

add_executable(plait_read_bandwidth read_bandwidth.cpp)
target_link_libraries(plait_read_bandwidth PRIVATE plait::plait)

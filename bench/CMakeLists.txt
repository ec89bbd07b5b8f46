find_package(benchmark REQUIRED)
find_package(Eigen3 CONFIG REQUIRED)

add_library(plait_workloads STATIC workload.cpp)
target_include_directories(plait_workloads PUBLIC ${PROJECT_SOURCE_DIR})
target_compile_definitions(plait_workloads PUBLIC PLAIT_BENCH_DATA="${CMAKE_CURRENT_SOURCE_DIR}")
target_link_libraries(plait_workloads PUBLIC plait::plait)

if(NOT plait_cuda_mode STREQUAL none)
  plait_add_cuda_objects(plait_cuda_bench_objects cuda.cpp cuda_model.cpp cuda_ops.cpp)
  target_link_libraries(plait_cuda_bench_objects PRIVATE plait_workloads benchmark::benchmark)
  add_executable(plait_cuda_bench)
  target_link_libraries(plait_cuda_bench PRIVATE plait_cuda_bench_objects plait_workloads benchmark::benchmark)
endif()
if(plait_cuda_mode STREQUAL simulator) # which builds the above only to rehearse tools/gpu-check
  return()
elseif(plait_cuda_mode STREQUAL nvcc)
  target_link_libraries(plait_cuda_bench PRIVATE CUDA::cudart_static)
endif()

add_executable(plait_bench calls.cpp eigen_shuffle.cpp hptt_transpose.cpp layouts.cpp memory_baseline.cpp
  throughput.cpp)
target_link_libraries(plait_bench PRIVATE plait_workloads benchmark::benchmark Eigen3::Eigen Threads::Threads)
# No distribution packages HPTT, so it is a contender only for those who have built it.
find_path(HPTT_INCLUDE_DIR hptt.h HINTS ${HPTT_ROOT}/include)
find_library(HPTT_LIBRARY hptt HINTS ${HPTT_ROOT}/lib)
if(HPTT_INCLUDE_DIR AND HPTT_LIBRARY)
  find_package(OpenMP REQUIRED)
  set_source_files_properties(hptt_transpose.cpp PROPERTIES COMPILE_DEFINITIONS PLAIT_HAS_HPTT)
  target_include_directories(plait_bench SYSTEM PRIVATE ${HPTT_INCLUDE_DIR})
  target_link_libraries(plait_bench PRIVATE ${HPTT_LIBRARY} OpenMP::OpenMP_CXX)
endif()
# A short loop that happens to straddle two lines of code runs at half speed, whatever it does.
set_source_files_properties(calls.cpp PROPERTIES COMPILE_OPTIONS -falign-loops=32)

add_executable(plait_read_bandwidth read_bandwidth.cpp)
target_link_libraries(plait_read_bandwidth PRIVATE plait::plait)

find_package(Boost 1.69 CONFIG REQUIRED COMPONENTS context)

# Linked in place of the CUDA runtime. It is the checker, not what is checked, and runs at every
# load and store, so it is built for speed.
plait_add_cuda_objects(plait_simulator_objects
  cublas.cpp devices.cpp grid.cpp memory.cpp race_checker.cpp streams.cpp traffic.cpp)
target_link_libraries(plait_simulator_objects PRIVATE Boost::headers)
set_source_files_properties(cublas.cpp grid.cpp race_checker.cpp traffic.cpp PROPERTIES COMPILE_OPTIONS "-O2;-fno-sanitize=all")
add_library(plait_cuda_simulator STATIC $<TARGET_OBJECTS:plait_simulator_objects>)
target_link_libraries(plait_cuda_simulator PRIVATE Boost::context)

plait_add_cuda_objects(plait_simulator_suite backend_test.cpp simulator_test.cpp)
plait_like_suite(plait_simulator_suite)
plait_add_cuda_objects(plait_sample_kernels sample_kernels.cu)
target_link_libraries(plait_tests PRIVATE plait_simulator_suite plait_sample_kernels)

# The same tests again, with only the kernels compiled anew: every access calls the race checker.
set(kernel_files)
foreach(target plait_cuda_kernels plait_test_kernels plait_sample_kernels)
  get_target_property(sources ${target} SOURCES)
  get_target_property(folder ${target} SOURCE_DIR)
  list(TRANSFORM sources PREPEND ${folder}/)
  list(APPEND kernel_files ${sources})
endforeach()
plait_add_cuda_objects(plait_traced_kernels ${kernel_files})
target_compile_options(plait_traced_kernels PRIVATE -O1 -fno-sanitize=all -fsanitize=thread
  -fno-tree-sra --param=tsan-instrument-func-entry-exit=0)
set_target_properties(plait_traced_kernels PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

add_executable(plait_race_tests)
target_link_libraries(plait_race_tests PRIVATE plait_suite plait_cuda_suite plait_simulator_suite
  plait_host plait_cuda plait_traced_kernels plait_cuda_simulator)
if(PLAIT_BUILD_MODELS)  # as objects, since the library would bring the other kernels with it
  include(${PROJECT_SOURCE_DIR}/core/models/dependencies.cmake)
  target_sources(plait_race_tests PRIVATE $<TARGET_OBJECTS:plait_models> $<TARGET_OBJECTS:plait_models_suite>)
  plait_add_cuda_objects(plait_simulator_models_suite decoding_test.cpp)
  target_include_directories(plait_simulator_models_suite PRIVATE ${PROJECT_SOURCE_DIR}/core/models/include)
  plait_like_suite(plait_simulator_models_suite)
  target_link_libraries(plait_tests PRIVATE plait_simulator_models_suite)
  target_link_libraries(plait_race_tests PRIVATE plait_simulator_models_suite plait::pcre2-8 plait::utf8proc)
endif()
if(PLAIT_BUILD_ONNX)
  target_sources(plait_race_tests PRIVATE $<TARGET_OBJECTS:plait_onnx> $<TARGET_OBJECTS:plait_onnx_suite>)
endif()
foreach(shard 0 1)  # the simulator runs on one thread
  add_test(NAME plait_race_tests_${shard} COMMAND plait_race_tests --gtest_brief=1 --gtest_filter=*/cuda:Cuda*:Simulator.*)
  # plait_tests runs in the opposite order.
  set_tests_properties(plait_race_tests_${shard} PROPERTIES
    ENVIRONMENT "PLAIT_SIM_ORDER=newest;GTEST_TOTAL_SHARDS=2;GTEST_SHARD_INDEX=${shard}")
endforeach()
add_test(NAME plait_eager_tests COMMAND plait_race_tests --gtest_brief=1
  --gtest_filter=CudaStreams.*:CudaLifetime.*:CudaGraph*:Cuda*Allocator.*)
set_tests_properties(plait_eager_tests PROPERTIES ENVIRONMENT PLAIT_SIM_ORDER=eager)
# With the least of everything, so that small tensors take several chunks and tiles.
add_test(NAME plait_tuned_tests COMMAND plait_race_tests --gtest_brief=1
  --gtest_filter=CudaProducts.*:CudaAttention.*:CudaGraph.*:On/Weights.LinearFuses*/cuda)
set_tests_properties(plait_tuned_tests PROPERTIES ENVIRONMENT
  "PLAIT_CUDA_CACHE=0;PLAIT_CUDA_PRODUCT_WARPS=3;PLAIT_CUDA_PRODUCT_BYTES=1;PLAIT_CUDA_ATTENTION_BLOCKS=1;PLAIT_CUDA_TILE_KIB=1")

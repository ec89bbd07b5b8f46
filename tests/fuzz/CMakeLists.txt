find_package(nlohmann_json 3.10 CONFIG REQUIRED)

add_library(plait_fuzz_targets OBJECT dlpack.cpp gguf.cpp names.cpp npy.cpp safetensors.cpp
  target.cpp view_model.cpp views.cpp)
target_include_directories(plait_fuzz_targets PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(plait_fuzz_targets PUBLIC plait::plait PRIVATE nlohmann_json::nlohmann_json)
if(PLAIT_BUILD_MODELS)
  target_sources(plait_fuzz_targets PRIVATE chat_template.cpp tokenizer.cpp)
  target_link_libraries(plait_fuzz_targets PUBLIC plait::models)
  set_property(SOURCE libfuzzer.cpp replay_test.cpp APPEND PROPERTY COMPILE_DEFINITIONS PLAIT_WITH_MODELS)
endif()
if(PLAIT_BUILD_ONNX)
  target_sources(plait_fuzz_targets PRIVATE onnx.cpp)
  target_link_libraries(plait_fuzz_targets PUBLIC plait::onnx)
  set_property(SOURCE libfuzzer.cpp replay_test.cpp APPEND PROPERTY COMPILE_DEFINITIONS PLAIT_WITH_ONNX)
endif()
set_source_files_properties(libfuzzer.cpp replay_test.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON)

if(PLAIT_BUILD_FUZZ)
  add_executable(plait_fuzz libfuzzer.cpp ../support/reference.cpp ../support/view_check.cpp)
  target_compile_definitions(plait_fuzz PRIVATE PLAIT_TEST_DATA="${PROJECT_SOURCE_DIR}/tests/data")
  target_link_libraries(plait_fuzz PRIVATE plait_fuzz_targets)
  target_link_options(plait_fuzz PRIVATE -fsanitize=fuzzer)
  # Only the library's branches guide the search, and count as its coverage.
  foreach(target plait_fuzz plait_fuzz_targets)
    target_compile_options(${target} PRIVATE -fno-sanitize=fuzzer-no-link)
  endforeach()
  # These see only what core has checked, and instrumenting them takes as long as all the rest.
  file(GLOB unreached ${PROJECT_SOURCE_DIR}/cpu/nn/*.cpp ${PROJECT_SOURCE_DIR}/cpu/matmul/*.cpp
    ${PROJECT_SOURCE_DIR}/cpu/quant/*.cpp)
  set_property(SOURCE ${unreached} TARGET_DIRECTORY plait_host APPEND
    PROPERTY COMPILE_OPTIONS -fno-sanitize=all -O0)
  set_property(SOURCE ${unreached} TARGET_DIRECTORY plait_host PROPERTY SKIP_PRECOMPILE_HEADERS ON)
else()
  # The tests replay the seeds, so that the targets stay in step with the library.
  target_sources(plait_fuzz_targets PRIVATE libfuzzer.cpp replay_test.cpp)
  find_package(GTest REQUIRED)
  plait_like_suite(plait_fuzz_targets)
  target_sources(plait_tests PRIVATE $<TARGET_OBJECTS:plait_fuzz_targets>)
endif()

enable_language(C)
set(CMAKE_C_STANDARD 99)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_FLAGS_DEBUG ${CMAKE_CXX_FLAGS_DEBUG})  # the presets' sanitizers
add_compile_options(-O0
  "$<$<COMPILE_LANGUAGE:C>:-Wall;-Wextra;-Wstrict-prototypes;-pedantic-errors>"
  "$<$<AND:$<COMPILE_LANGUAGE:C>,$<BOOL:${PLAIT_WERROR}>>:-Werror>")

# The programs run in this folder. tests/peers/test_c.py reads it too.
set(models ${CMAKE_CURRENT_BINARY_DIR}/models)
add_executable(plait_c_make_models make_models.cpp)
target_include_directories(plait_c_make_models PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(plait_c_make_models PRIVATE plait::models)
add_custom_command(OUTPUT ${models}/graph.onnx COMMAND plait_c_make_models ${models} DEPENDS plait_c_make_models)
add_custom_target(plait_c_models DEPENDS ${models}/graph.onnx)

# plait_c_test(NAME LIBRARY SOURCE...)
function(plait_c_test name library)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE ${library} Threads::Threads)
  add_dependencies(${name} plait_c_models)
  add_dependencies(plait_tests ${name})  # ctest runs it wherever it runs that
endfunction()

plait_glob(sources *.c)
plait_c_test(plait_c_tests plait::c ${sources} ../../api/c_api_test.c)
add_test(NAME plait_c_tests COMMAND plait_c_tests WORKING_DIRECTORY ${models})

# This one shows that the static library links.
plait_c_test(plait_c_exception_tests $<IF:$<BOOL:${BUILD_SHARED_LIBS}>,plait::c,plait::c_static> exceptions_test.cpp)
target_link_libraries(plait_c_exception_tests PRIVATE GTest::gtest_main)
target_compile_features(plait_c_exception_tests PRIVATE cxx_std_20)
add_test(NAME plait_c_exception_tests COMMAND plait_c_exception_tests --gtest_brief=1 WORKING_DIRECTORY ${models})

set(page ${PROJECT_SOURCE_DIR}/docs/c.md)
set(script ${PROJECT_SOURCE_DIR}/tests/manual/c_program.cmake)
add_custom_command(OUTPUT manual.c DEPENDS ${page} ${script}
  COMMAND ${CMAKE_COMMAND} -DPAGE=${page} -DSOURCE=manual.c -P ${script} VERBATIM)
plait_c_test(plait_c_manual plait::c manual.c)
add_test(NAME plait_c_manual WORKING_DIRECTORY ${models}
  COMMAND ${CMAKE_COMMAND} -DPAGE=${page} -DPROGRAM=$<TARGET_FILE:plait_c_manual> -P ${script})

add_test(NAME plait_c_exports COMMAND ${CMAKE_COMMAND} -DLIBRARY=$<TARGET_FILE:plait_c> -DNM=${CMAKE_NM}
  -DOBJDUMP=${CMAKE_OBJDUMP} -P ${PROJECT_SOURCE_DIR}/tests/api/c_exports.cmake)

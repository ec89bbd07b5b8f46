find_package(CLI11 2.1 CONFIG REQUIRED)

add_executable(plait_cli
  bench.cpp
  convert.cpp
  diff.cpp
  errors.cpp
  explain.cpp
  info.cpp
  inspect.cpp
  main.cpp
  progress.cpp
  statistics.cpp
  text.cpp
  values.cpp
  view_step.cpp
)
target_link_libraries(plait_cli PRIVATE plait::plait CLI11::CLI11)
if(PLAIT_BUILD_MODELS)
  target_sources(plait_cli PRIVATE
    bench_model.cpp embed.cpp generate.cpp model_input.cpp model_options.cpp perplexity.cpp)
  target_link_libraries(plait_cli PRIVATE plait::models)
  target_compile_definitions(plait_cli PRIVATE PLAIT_HAS_MODELS)
endif()
if(PLAIT_BUILD_ONNX)
  target_sources(plait_cli PRIVATE inspect_graph.cpp run_graph.cpp)
  target_link_libraries(plait_cli PRIVATE plait::onnx)
  target_compile_definitions(plait_cli PRIVATE PLAIT_HAS_ONNX)
endif()
target_include_directories(plait_cli PRIVATE ${PROJECT_SOURCE_DIR})
set_target_properties(plait_cli PROPERTIES OUTPUT_NAME plait)
# Optimising the argument parser would take most of the command's build time, and gain nothing.
set_source_files_properties(main.cpp model_options.cpp PROPERTIES COMPILE_OPTIONS -O0)

if(BUILD_SHARED_LIBS)
  file(RELATIVE_PATH to_libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  set_target_properties(plait_cli PROPERTIES INSTALL_RPATH "$ORIGIN/${to_libraries}")
endif()
install(TARGETS plait_cli)

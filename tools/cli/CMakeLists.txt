find_package(CLI11 2.1 CONFIG QUIET)
if(NOT CLI11_FOUND)
  message(FATAL_ERROR "The plait command needs CLI11. Leave it out with -DPLAIT_BUILD_TOOLS=OFF, or "
    "install it with one of:\n"
    "  apt install libcli11-dev\n"
    "  dnf install cli11-devel\n"
    "  conda install -c conda-forge cli11")
endif()

# Objects, since the Python module holds them too.
add_library(plait_commands OBJECT
  bench.cpp
  command_line.cpp
  convert.cpp
  diff.cpp
  errors.cpp
  explain.cpp
  info.cpp
  inspect.cpp
  progress.cpp
  statistics.cpp
  text.cpp
  values.cpp
  view_step.cpp
)
target_link_libraries(plait_commands PUBLIC plait::plait PRIVATE CLI11::CLI11)
if(PLAIT_BUILD_MODELS)
  target_sources(plait_commands PRIVATE
    bench_model.cpp embed.cpp generate.cpp model_input.cpp model_options.cpp perplexity.cpp)
  target_link_libraries(plait_commands PRIVATE plait::models)
  target_compile_definitions(plait_commands PRIVATE PLAIT_HAS_MODELS)
endif()
if(PLAIT_BUILD_ONNX)
  target_sources(plait_commands PRIVATE inspect_graph.cpp run_graph.cpp)
  target_link_libraries(plait_commands PRIVATE plait::onnx)
  target_compile_definitions(plait_commands PRIVATE PLAIT_HAS_ONNX)
endif()
target_include_directories(plait_commands PRIVATE ${PROJECT_SOURCE_DIR})
set_target_properties(plait_commands PROPERTIES
  POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
# Optimising the argument parser would take most of the command's build time, and gain nothing.
set_source_files_properties(command_line.cpp model_options.cpp PROPERTIES COMPILE_OPTIONS -O0)

add_executable(plait_cli program.cpp)
target_link_libraries(plait_cli PRIVATE plait_commands)
target_include_directories(plait_cli PRIVATE ${PROJECT_SOURCE_DIR})
set_target_properties(plait_cli PROPERTIES OUTPUT_NAME plait)
if(BUILD_SHARED_LIBS)
  file(RELATIVE_PATH to_libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  set_target_properties(plait_cli PROPERTIES INSTALL_RPATH "$ORIGIN/${to_libraries}")
endif()
install(TARGETS plait_cli)

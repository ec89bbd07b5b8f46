find_package(CLI11 2.1 CONFIG REQUIRED)
find_package(nlohmann_json 3.10 CONFIG REQUIRED)

# The models see only plait's public headers. They name no library, so that the tests can link them
# to a simulated GPU too.
add_library(plait_examples STATIC decoder.cpp gguf_names.cpp model_folder.cpp)
target_compile_features(plait_examples PUBLIC cxx_std_20)
target_include_directories(plait_examples PUBLIC ${PROJECT_SOURCE_DIR}/core/include)
target_link_libraries(plait_examples PUBLIC nlohmann_json::nlohmann_json)

add_library(plait_command_line OBJECT command_line.cpp)
target_link_libraries(plait_command_line PRIVATE plait_examples CLI11::CLI11)
# Optimising the parsers would take most of the build time, and gain nothing.
set_source_files_properties(command_line.cpp gguf_names.cpp model_folder.cpp PROPERTIES COMPILE_OPTIONS -O0)

foreach(program generate embed)
  add_executable(plait-${program} ${program}.cpp)
  target_link_libraries(plait-${program} PRIVATE plait_command_line plait_examples plait::plait)
  if(BUILD_SHARED_LIBS)
    file(RELATIVE_PATH to_libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
    set_target_properties(plait-${program} PROPERTIES INSTALL_RPATH "$ORIGIN/${to_libraries}")
  endif()
  install(TARGETS plait-${program})
endforeach()

target_link_libraries(plait-embed PRIVATE plait::models)

# It looks for plait-generate beside itself.
file(GENERATE OUTPUT $<TARGET_FILE_DIR:plait-generate>/plait-prompt INPUT prompt.py USE_SOURCE_PERMISSIONS)
install(PROGRAMS prompt.py TYPE BIN RENAME plait-prompt)

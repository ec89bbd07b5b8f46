if(PLAIT_BUILD_ONNX)
  find_package(nlohmann_json 3.10 CONFIG REQUIRED)
  add_executable(plait-speak speak.cpp)
  target_link_libraries(plait-speak PRIVATE plait::onnx nlohmann_json::nlohmann_json)
  target_compile_options(plait-speak PRIVATE -O0)
endif()
if(NOT PLAIT_BUILD_MODELS)
  return()
endif()

find_package(CLI11 2.1 CONFIG REQUIRED)

add_library(plait_command_line OBJECT command_line.cpp)
target_link_libraries(plait_command_line PUBLIC plait::models PRIVATE CLI11::CLI11)
# Optimising the parser would take most of the build time, and gain nothing.
set_source_files_properties(command_line.cpp PROPERTIES COMPILE_OPTIONS -O0)

foreach(program generate embed)
  add_executable(plait-${program} ${program}.cpp)
  target_link_libraries(plait-${program} PRIVATE plait_command_line)
  if(BUILD_SHARED_LIBS)
    file(RELATIVE_PATH to_libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
    set_target_properties(plait-${program} PROPERTIES INSTALL_RPATH "$ORIGIN/${to_libraries}")
  endif()
  install(TARGETS plait-${program})
endforeach()

# It looks for plait beside itself.
file(GENERATE OUTPUT $<TARGET_FILE_DIR:plait-generate>/plait-prompt INPUT prompt.py USE_SOURCE_PERMISSIONS)
install(PROGRAMS prompt.py TYPE BIN RENAME plait-prompt)

plait_glob(sources src/*.cpp)
add_library(plait_c_objects OBJECT ${sources})
set_target_properties(plait_c_objects PROPERTIES
  POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
# The checkout's root is not on the path, so plait's private headers are out of reach.
target_include_directories(plait_c_objects PRIVATE include src)
target_link_libraries(plait_c_objects PRIVATE plait::models plait::onnx)
target_compile_options(plait_c_objects PRIVATE -fno-fast-math $<$<CONFIG:Release>:-Os>)

function(plait_c_library name kind)
  add_library(plait_${name} ${kind} $<TARGET_OBJECTS:plait_c_objects>)
  add_library(plait::${name} ALIAS plait_${name})
  set_target_properties(plait_${name} PROPERTIES EXPORT_NAME ${name} OUTPUT_NAME plait_c)
  target_include_directories(plait_${name} PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
    $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  target_link_libraries(plait_${name} PRIVATE plait::models plait::onnx Threads::Threads)
endfunction()

# Shared in any build, since other languages load it. In a static build it holds the rest of plait.
plait_c_library(c SHARED)
# The soname is the ABI's, which outlasts plait's own versions.
set_target_properties(plait_c PROPERTIES SOVERSION 1 VERSION 1.${PROJECT_VERSION} INSTALL_RPATH $ORIGIN)
if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
  # The pool's threads outlive a dlclose, so the code must stay too.
  target_link_options(plait_c PRIVATE LINKER:--version-script=${exports} LINKER:-z,nodelete)
  set_target_properties(plait_c PROPERTIES LINK_DEPENDS ${exports})
endif()

if(NOT BUILD_SHARED_LIBS)
  plait_c_library(c_static STATIC)
endif()

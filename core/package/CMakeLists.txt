# Installs the libraries with their headers, a CMake package and pkg-config's files. Nothing there
# names the prefix, so an installation may be moved.

include(CMakePackageConfigHelpers)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/plait)
set(pkgconfig_dir ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig)
cmake_path(RELATIVE_PATH CMAKE_INSTALL_PREFIX BASE_DIRECTORY ${pkgconfig_dir} OUTPUT_VARIABLE to_prefix)
cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_INCLUDEDIR BASE_DIRECTORY ${pkgconfig_dir}
  OUTPUT_VARIABLE to_headers)

# Installs `target` and what else TARGETS names. STATIC_LIBS are what an archive leaves for a program to link.
function(install_library target)
  cmake_parse_arguments(arg "" "HEADERS;DESCRIPTION;CFLAGS" "TARGETS;LIBS;STATIC_LIBS" ${ARGN})
  string(REPLACE _ - name ${target})
  install(TARGETS ${target} ${arg_TARGETS} EXPORT ${name}-targets)
  install(EXPORT ${name}-targets NAMESPACE plait:: DESTINATION ${package_dir})
  install(DIRECTORY ${arg_HEADERS}/plait TYPE INCLUDE)

  # Beside a shared library goes an archive of the same objects, for programs that link with -static.
  if(BUILD_SHARED_LIBS AND PROJECT_IS_TOP_LEVEL)
    get_target_property(objects ${target} SOURCES)
    list(FILTER objects INCLUDE REGEX TARGET_OBJECTS)
    add_library(${target}_archive STATIC $<TARGET_OBJECTS:${target}> ${objects})
    set_target_properties(${target}_archive PROPERTIES OUTPUT_NAME ${target} LINKER_LANGUAGE CXX)
    install(TARGETS ${target}_archive)
  endif()

  get_target_property(type ${target} TYPE)
  if(type STREQUAL STATIC_LIBRARY)  # which is then linked without --static too
    list(APPEND arg_LIBS ${arg_STATIC_LIBS})
    set(arg_STATIC_LIBS "")
  endif()
  list(JOIN arg_LIBS " " arg_LIBS)
  list(JOIN arg_STATIC_LIBS " " arg_STATIC_LIBS)
  configure_file(plait.pc.in ${name}.pc @ONLY)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()

# Sets `flags` to what links these files, and `folders` to where they are.
function(link_flags flags folders)
  foreach(file ${ARGN})
    cmake_path(GET file PARENT_PATH folder)
    list(APPEND all_folders ${folder})
    if(NOT folder IN_LIST CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES)
      list(APPEND all_flags -L${folder})
    endif()
    cmake_path(GET file STEM stem)
    string(REGEX REPLACE ^lib -l flag ${stem})
    list(APPEND all_flags ${flag})
  endforeach()
  set(${flags} ${all_flags} PARENT_SCOPE)
  set(${folders} ${all_folders} PARENT_SCOPE)
endfunction()

# The .pc files do not require one another, or plait-c's would hand -std=c++20 to a C compiler.
set(under_plait -pthread -ldl)
if(plait_cuda_mode STREQUAL nvcc)
  get_target_property(cuda_runtime CUDA::cudart_static LOCATION)
  link_flags(cuda_flags unused ${cuda_runtime})
  list(PREPEND under_plait ${cuda_flags} -lrt)
endif()
install_library(plait HEADERS ../include DESCRIPTION ${PROJECT_DESCRIPTION}
  CFLAGS -std=c++20 LIBS -lplait STATIC_LIBS ${under_plait})

set(components "")
if(PLAIT_BUILD_MODELS)
  link_flags(under_models models_folders ${PLAIT_pcre2-8_LIBRARY} ${PLAIT_utf8proc_LIBRARY})
  install_library(plait_models HEADERS ../models/include
    DESCRIPTION "Tokenizers, language models and embedders on plait"
    CFLAGS -std=c++20 LIBS -lplait_models -lplait STATIC_LIBS ${under_models} ${under_plait})
  install(FILES ../models/dependencies.cmake DESTINATION ${package_dir}
    RENAME plait-models-dependencies.cmake)
  string(APPEND components " models")
endif()
if(PLAIT_BUILD_ONNX)
  install_library(plait_onnx HEADERS ../onnx/include
    DESCRIPTION "ONNX models on plait"
    CFLAGS -std=c++20 LIBS -lplait_onnx -lplait STATIC_LIBS ${under_plait})
  string(APPEND components " onnx")
endif()
if(PLAIT_BUILD_C)
  set(cxx_runtime ${CMAKE_CXX_IMPLICIT_LINK_LIBRARIES})
  list(FILTER cxx_runtime INCLUDE REGEX "c\\+\\+|^m$")
  list(TRANSFORM cxx_runtime PREPEND -l)
  if(NOT BUILD_SHARED_LIBS)
    set(archive plait_c_static)
  endif()
  install_library(plait_c TARGETS ${archive} HEADERS ../c/include
    DESCRIPTION "The C interface of plait" LIBS -lplait_c
    STATIC_LIBS -lplait_models -lplait_onnx -lplait ${under_models} ${under_plait} ${cxx_runtime})
  string(APPEND components " c")
endif()

get_target_property(PLAIT_LIBRARY_TYPE plait TYPE)
configure_package_config_file(plait-config.cmake.in plait-config.cmake INSTALL_DESTINATION ${package_dir})
write_basic_package_version_file(plait-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/plait-config.cmake
  ${CMAKE_CURRENT_BINARY_DIR}/plait-config-version.cmake DESTINATION ${package_dir})

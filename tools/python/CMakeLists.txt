# Builds the whole package in python/ of the build folder, from where PYTHONPATH can import it and
# the `python` component installs it.

find_package(Python 3.11 COMPONENTS Interpreter Development.Module)
if(NOT Python_FOUND)
  message(FATAL_ERROR "The Python package needs Python 3.11 or later with its headers: "
    "apt install python3-dev, or name another with -DPython_EXECUTABLE=..")
endif()
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_package(nanobind 3.1 CONFIG QUIET)
if(NOT nanobind_FOUND)
  message(FATAL_ERROR "The Python package needs nanobind 3: ${Python_EXECUTABLE} -m pip install nanobind")
endif()

set(package ${PROJECT_BINARY_DIR}/python/plait)

set_directory_properties(PROPERTIES COMPILE_OPTIONS "")  # our warnings are not for nanobind's sources
nanobind_add_module(plait_extension NB_DOMAIN plait NB_SUPPRESS_WARNINGS PROTECT_STACK
  arguments.cpp
  borrow.cpp
  dlpack.cpp
  elementwise.cpp
  errors.cpp
  factories.cpp
  files.cpp
  functional.cpp
  gathering.cpp
  generate.cpp
  gguf_metadata.cpp
  indexing.cpp
  module.cpp
  nn.cpp
  operations.cpp
  pickling.cpp
  quantize.cpp
  reductions.cpp
  runtime.cpp
  sparse.cpp
  streams.cpp
  tensor.cpp
  values.cpp
  vocabulary.cpp
  weight.cpp
)
get_directory_property(warnings DIRECTORY ${PROJECT_SOURCE_DIR} COMPILE_OPTIONS)
target_compile_options(plait_extension PRIVATE ${warnings})
target_include_directories(plait_extension PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(plait_extension PRIVATE plait::plait)
target_precompile_headers(plait_extension PRIVATE binding.h)
set(modules _core cu functional io nn)
if(PLAIT_BUILD_MODELS)
  include(${PROJECT_SOURCE_DIR}/core/models/dependencies.cmake)
  target_sources(plait_extension PRIVATE chat_template.cpp encoders.cpp language_model.cpp models.cpp)
  target_link_libraries(plait_extension PRIVATE plait::models)
  set_property(SOURCE module.cpp APPEND PROPERTY COMPILE_DEFINITIONS PLAIT_WITH_MODELS)
  list(APPEND modules models)
endif()
if(PLAIT_BUILD_ONNX)
  target_sources(plait_extension PRIVATE onnx.cpp)
  target_link_libraries(plait_extension PRIVATE plait::onnx)
  set_property(SOURCE module.cpp APPEND PROPERTY COMPILE_DEFINITIONS PLAIT_WITH_ONNX)
  list(APPEND modules onnx)
endif()
if(PLAIT_BUILD_TOOLS)
  target_sources(plait_extension PRIVATE command.cpp $<TARGET_OBJECTS:plait_commands>)
  set_property(SOURCE module.cpp APPEND PROPERTY COMPILE_DEFINITIONS PLAIT_WITH_COMMAND)
endif()
set_source_files_properties(module.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  target_sources(plait_extension PRIVATE thread_exit.cpp)
  target_link_options(plait_extension PRIVATE
    LINKER:--wrap=__gxx_personality_v0  # for thread_exit.cpp
    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map
    # A RUNPATH would hide conda's libstdc++, and the system's older one breaks `import torch`.
    LINKER:--disable-new-dtags)
endif()
set_target_properties(plait_extension PROPERTIES
  OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package} INSTALL_RPATH $ORIGIN)

foreach(file __init__.py __main__.py _origins.py py.typed typing.py)
  configure_file(plait/${file} ${package}/${file} COPYONLY)
endforeach()

# The stubs are generated from the bindings, so the two cannot disagree.
list(TRANSFORM modules REPLACE .+ ${package}/\\0.pyi OUTPUT_VARIABLE stubs)
add_custom_command(OUTPUT ${stubs}
  COMMAND ${Python_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/write_stubs.py ${package} ${modules}
  DEPENDS plait_extension write_stubs.py VERBATIM)
add_custom_target(plait_python ALL DEPENDS ${stubs})

install(TARGETS plait_extension LIBRARY DESTINATION plait COMPONENT python EXCLUDE_FROM_ALL)
install(DIRECTORY plait/ DESTINATION plait COMPONENT python EXCLUDE_FROM_ALL PATTERN __pycache__ EXCLUDE)
install(FILES ${stubs} DESTINATION plait COMPONENT python EXCLUDE_FROM_ALL)

# The wheel carries copies of these libraries, so that it works on machines that have none. A copy gets
# a name of its own: the loader keeps one library per soname, and would give plait another package's
# version, or that package plait's.
function(carry_in_wheel target copy)
  get_target_property(file ${target} LOCATION)
  if(NOT SKBUILD OR NOT file MATCHES "\\.so(\\.[0-9]+)*$")
    return()
  endif()
  cmake_path(GET Python_EXECUTABLE PARENT_PATH python_programs)
  find_program(PLAIT_PATCHELF patchelf HINTS ${python_programs} NO_CACHE REQUIRED)
  execute_process(COMMAND ${PLAIT_PATCHELF} --print-soname ${file}
    OUTPUT_VARIABLE soname OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  file(REAL_PATH ${file} file)
  install(FILES ${file} DESTINATION plait RENAME ${copy} COMPONENT python EXCLUDE_FROM_ALL)
  install(CODE "
    foreach(change \"--set-soname;${copy};${copy}\"
        \"--replace-needed;${soname};${copy};$<TARGET_FILE_NAME:plait_extension>\")
      execute_process(COMMAND \"${PLAIT_PATCHELF}\" \${change}
        WORKING_DIRECTORY \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/plait\" COMMAND_ERROR_IS_FATAL ANY)
    endforeach()" COMPONENT python EXCLUDE_FROM_ALL)
endfunction()

if(PLAIT_BUILD_MODELS)
  carry_in_wheel(plait::pcre2-8 libpcre2-plait.so)
  carry_in_wheel(plait::utf8proc libutf8proc-plait.so)
endif()

# A program of someone else's. It takes plait from a folder, from a git URL, or else as installed.
cmake_minimum_required(VERSION 3.22)
project(plait_user LANGUAGES C CXX)

foreach(component ${COMPONENTS})
  string(TOUPPER ${component} name)
  set(PLAIT_BUILD_${name} ON)
  list(APPEND asked plait_${component})
endforeach()

if(PLAIT_FOLDER)
  add_subdirectory(${PLAIT_FOLDER} plait)
elseif(PLAIT_URL)
  include(FetchContent)
  # Built where a checkout's own builds are, only so that ccache finds their objects.
  FetchContent_Declare(plait GIT_REPOSITORY ${PLAIT_URL} GIT_TAG ${PLAIT_COMMIT}
    SOURCE_DIR ${PROJECT_BINARY_DIR}/plait BINARY_DIR ${PROJECT_BINARY_DIR}/plait/build/fetched
    PATCH_COMMAND ${CMAKE_COMMAND} -E make_directory build/fetched)
  FetchContent_MakeAvailable(plait)
else()
  find_package(plait 0.1 REQUIRED ${COMPONENTS})
endif()
foreach(target plait_models plait_onnx plait_c plait_cli plait_tests plait_bench)
  if(TARGET ${target} AND NOT target IN_LIST asked)
    message(FATAL_ERROR "plait brought ${target} into a project that did not ask for it")
  endif()
endforeach()

# Headers of imported targets count as the system's, which would hide their warnings.
set(CMAKE_NO_SYSTEM_FROM_IMPORTED ON)
add_compile_options(-Wall -Wextra -Werror)

add_executable(user user.cpp)
target_link_libraries(user PRIVATE plait::plait)

# A plugin, which needs a static plait to be position-independent. It includes every public header
# but the adapters, which need another library's.
get_target_property(folder plait::plait INTERFACE_INCLUDE_DIRECTORIES)
string(REGEX REPLACE "^\\$<BUILD_INTERFACE:([^>]*)>.*" "\\1" folder "${folder}")
file(GLOB_RECURSE includes RELATIVE ${folder} ${folder}/plait/*.h)
list(FILTER includes EXCLUDE REGEX "/(eigen|mdspan)\\.h$")
list(TRANSFORM includes REPLACE ".+" "#include <\\0>\n")
list(JOIN includes "" includes)
file(CONFIGURE OUTPUT plugin.cpp
  CONTENT "${includes}plait::Tensor make() { return plait::zeros({2, 3}).clone(); }\n")
add_library(plugin MODULE ${PROJECT_BINARY_DIR}/plugin.cpp)
target_link_libraries(plugin PRIVATE plait::plait)
target_link_options(plugin PRIVATE LINKER:--no-undefined)

enable_testing()
add_test(NAME user COMMAND user)
set_tests_properties(user PROPERTIES PASS_REGULAR_EXPRESSION
  "^..10, 11, 12, 13.,\n .20, 21, 22, 23.,\n .30, 31, 32, 33.. f16.3, 4.\n$")

foreach(component ${COMPONENTS})
  file(GLOB source ${component}_user.c*)
  add_executable(${component}_user ${source})
  target_link_libraries(${component}_user PRIVATE plait::${component})
  target_include_directories(${component}_user PRIVATE ../..)  # for the tiny model
  add_test(NAME ${component}_user COMMAND ${component}_user)
  if(NOT component STREQUAL onnx)
    set_tests_properties(${component}_user PROPERTIES PASS_REGULAR_EXPRESSION "^, two, thré\n$")
  endif()
endforeach()

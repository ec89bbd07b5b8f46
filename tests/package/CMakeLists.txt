# A program of someone else's. It takes plait from a folder, from a git URL, or else as installed.
cmake_minimum_required(VERSION 3.22)
project(plait_user LANGUAGES CXX)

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
  find_package(plait 0.1 REQUIRED)
endif()
foreach(unasked plait_models plait_onnx plait_cli plait_tests plait_bench)
  if(TARGET ${unasked})
    message(FATAL_ERROR "plait brought ${unasked} into a project that wants only the library")
  endif()
endforeach()

# Headers of imported targets count as the system's, which would hide their warnings.
set(CMAKE_NO_SYSTEM_FROM_IMPORTED ON)
add_compile_options(-Wall -Wextra -Werror)
link_libraries(plait::plait)

add_executable(user user.cpp)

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
target_link_options(plugin PRIVATE LINKER:--no-undefined)

enable_testing()
add_test(NAME user COMMAND user)
set_tests_properties(user PROPERTIES PASS_REGULAR_EXPRESSION
  "^..10, 11, 12, 13.,\n .20, 21, 22, 23.,\n .30, 31, 32, 33.. f16.3, 4.\n$")

if(WITH_MODELS)
  find_package(plait 0.1 REQUIRED COMPONENTS models)
  add_executable(models_user models_user.cpp)
  target_link_libraries(models_user PRIVATE plait::models)
  add_test(NAME models_user COMMAND models_user)
endif()

if(WITH_ONNX)
  find_package(plait 0.1 REQUIRED COMPONENTS onnx)
  add_executable(onnx_user onnx_user.cpp)
  target_link_libraries(onnx_user PRIVATE plait::onnx)
  add_test(NAME onnx_user COMMAND onnx_user)
endif()

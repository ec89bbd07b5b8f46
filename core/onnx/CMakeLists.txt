find_path(PLAIT_PROTOZERO_HEADERS protozero/pbf_reader.hpp)
if(NOT PLAIT_PROTOZERO_HEADERS)
  message(FATAL_ERROR "plait::onnx needs protozero. Leave it out with -DPLAIT_BUILD_ONNX=OFF, or "
    "install it with one of:\n"
    "  apt install libprotozero-dev\n"
    "  dnf install protozero-devel\n"
    "  conda install -c conda-forge protozero")
endif()

plait_glob(sources src/*.cpp)
add_library(plait_onnx ${sources})
add_library(plait::onnx ALIAS plait_onnx)
plait_library(plait_onnx)
set_target_properties(plait_onnx PROPERTIES EXPORT_NAME onnx INSTALL_RPATH $ORIGIN)
# The checkout's root is not on the path, so plait's private headers are out of reach.
target_include_directories(plait_onnx
  PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> PRIVATE src)
target_include_directories(plait_onnx SYSTEM PRIVATE ${PLAIT_PROTOZERO_HEADERS})
target_link_libraries(plait_onnx PUBLIC plait::plait)
# The loops are plait's, but for those over boxes, so size matters more here than speed.
target_compile_options(plait_onnx PRIVATE
  -fno-fast-math -ffp-contract=off -fno-semantic-interposition $<$<CONFIG:Release>:-Os>)
set_source_files_properties(src/operators/detection.cpp PROPERTIES
  COMPILE_OPTIONS $<$<CONFIG:Release>:-O2> SKIP_PRECOMPILE_HEADERS ON)
target_precompile_headers(plait_onnx PRIVATE <plait/functional.h> <plait/message.h> <algorithm> <any>
  <cmath> <filesystem> <functional> <map> <numeric> <unordered_map>)

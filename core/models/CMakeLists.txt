include(dependencies.cmake)
find_path(PLAIT_PCRE2_HEADERS pcre2.h)
find_path(PLAIT_UTF8PROC_HEADERS utf8proc.h)
find_package(nlohmann_json 3.10 CONFIG QUIET)
if(plait_models_missing OR NOT PLAIT_PCRE2_HEADERS OR NOT PLAIT_UTF8PROC_HEADERS OR NOT nlohmann_json_FOUND)
  message(FATAL_ERROR "plait::models needs PCRE2, utf8proc and nlohmann-json. Leave it out with "
    "-DPLAIT_BUILD_MODELS=OFF, or install them with one of:\n"
    "  apt install libpcre2-dev libutf8proc-dev nlohmann-json3-dev\n"
    "  dnf install pcre2-devel utf8proc-devel json-devel\n"
    "  conda install -c conda-forge pcre2 libutf8proc nlohmann_json")
endif()

plait_glob(sources src/*.cpp)
add_library(plait_models ${sources})
add_library(plait::models ALIAS plait_models)
plait_library(plait_models)
set_target_properties(plait_models PROPERTIES EXPORT_NAME models INSTALL_RPATH $ORIGIN)
# The checkout's root is not on the path, so plait's private headers are out of reach.
target_include_directories(plait_models
  PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> PRIVATE src)
target_include_directories(plait_models SYSTEM PRIVATE ${PLAIT_PCRE2_HEADERS} ${PLAIT_UTF8PROC_HEADERS})
target_link_libraries(plait_models PUBLIC plait::plait
  PRIVATE plait::pcre2-8 plait::utf8proc $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
target_compile_options(plait_models PRIVATE -fno-fast-math -fno-semantic-interposition)
target_precompile_headers(plait_models PRIVATE <plait/message.h> <algorithm> <filesystem> <functional>
  <map> <memory> <optional> <span> <vector>)
# A rendering takes microseconds beside a model's milliseconds, so its size matters more.
plait_glob(interpreter src/template/*.cpp src/chat_template.cpp src/json_value.cpp)
set_source_files_properties(${interpreter} PROPERTIES
  COMPILE_OPTIONS $<$<CONFIG:Release>:-Os> SKIP_PRECOMPILE_HEADERS ON)

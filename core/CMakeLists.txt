plait_glob(sources src/*.cpp)
target_sources(plait_host PRIVATE ${sources})
set_source_files_properties(src/base/version.cpp TARGET_DIRECTORY plait_host
  PROPERTIES COMPILE_DEFINITIONS PLAIT_VERSION="${PROJECT_VERSION}")

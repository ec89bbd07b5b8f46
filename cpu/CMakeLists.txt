plait_glob(sources *.cpp)
target_sources(plait_host PRIVATE ${sources})

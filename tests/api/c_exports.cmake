# cmake -DLIBRARY=FILE -DNM=nm -DOBJDUMP=objdump -P c_exports.cmake: libplait_c has its soname, and
# exports the functions that c_api_test.c pins, and nothing else.
cmake_minimum_required(VERSION 3.22)

file(READ ${CMAKE_CURRENT_LIST_DIR}/c_api_test.c pins)
string(REGEX MATCHALL "plait_[a-z0-9_]+\\(" pinned "${pins}")
list(TRANSFORM pinned REPLACE "\\(" "")
execute_process(COMMAND ${NM} --dynamic --defined-only ${LIBRARY} OUTPUT_VARIABLE table)
string(REGEX MATCHALL "[^ \n]+\n" exported "${table}")
list(TRANSFORM exported STRIP)

set(missing ${pinned})
list(REMOVE_ITEM missing ${exported})
list(REMOVE_ITEM exported ${pinned})
if(missing OR exported)
  message(FATAL_ERROR "pinned, but not exported: ${missing}\nexported, but not pinned: ${exported}")
endif()

execute_process(COMMAND ${OBJDUMP} -p ${LIBRARY} OUTPUT_VARIABLE headers)
if(NOT headers MATCHES "SONAME +libplait_c\\.so\\.1\n")
  message(FATAL_ERROR "the soname is not libplait_c.so.1")
endif()

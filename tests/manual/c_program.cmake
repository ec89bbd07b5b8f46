# cmake -DPAGE=FILE -DSOURCE=FILE -P c_program.cmake: writes the page's C blocks as one program.
# cmake -DPAGE=FILE -DPROGRAM=FILE -P c_program.cmake: fails unless that prints the page's output blocks.
cmake_minimum_required(VERSION 3.22)

function(read_blocks mark result)
  file(READ ${PAGE} rest)
  set(blocks "")
  while(rest MATCHES "\n```${mark}\n([^`]*)```(.*)")
    string(APPEND blocks "${CMAKE_MATCH_1}")
    set(rest "${CMAKE_MATCH_2}")
  endwhile()
  set(${result} "${blocks}" PARENT_SCOPE)
endfunction()

if(SOURCE)
  read_blocks(c code)
  file(WRITE ${SOURCE} "${code}")
else()
  read_blocks(output shown)
  execute_process(COMMAND ${PROGRAM} OUTPUT_VARIABLE printed COMMAND_ERROR_IS_FATAL ANY)
  if(NOT printed STREQUAL shown)
    message(FATAL_ERROR "${PAGE} shows:\n${shown}but its program prints:\n${printed}")
  endif()
endif()

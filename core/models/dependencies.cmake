# Finds the libraries under plait::models, for its build and for a program that links it statically.
# Debian gives neither a CMake package. What is not found is listed in `plait_models_missing`.
set(plait_models_missing "")
foreach(plait_name pcre2-8 utf8proc)
  find_library(PLAIT_${plait_name}_LIBRARY ${plait_name} HINTS ${plait_models_hints})
  if(NOT PLAIT_${plait_name}_LIBRARY)
    list(APPEND plait_models_missing ${plait_name})
  elseif(NOT TARGET plait::${plait_name})
    add_library(plait::${plait_name} UNKNOWN IMPORTED)
    set_target_properties(plait::${plait_name} PROPERTIES IMPORTED_LOCATION ${PLAIT_${plait_name}_LIBRARY})
  endif()
endforeach()

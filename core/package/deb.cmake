# `cpack` makes one .deb of all that `cmake --install` installs.

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "The plait command, and the libraries with their headers.")
if(NOT CPACK_PACKAGE_CONTACT)  # a .deb must have the field
  set(CPACK_PACKAGE_CONTACT unspecified)
endif()
# Whatever the builder's umask.
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE
  GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)

set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY >=)
# What the archives leave for a program to link.
set(CPACK_DEBIAN_PACKAGE_DEPENDS libstdc++-dev)
if(PLAIT_BUILD_MODELS)
  string(APPEND CPACK_DEBIAN_PACKAGE_DEPENDS ", libpcre2-dev, libutf8proc-dev")
  set(CPACK_DEBIAN_PACKAGE_SUGGESTS python3)  # for plait-prompt
endif()

include(CPack)

# What is installed beside the binaries, and the tarball and deb that cpack makes of it all.
set(documents share/doc/cudatrace)
install(FILES LICENSE NOTICES.md DESTINATION ${documents})
install(FILES docs/log.schema.json DESTINATION share/cudatrace)

# The notices of the versions that were linked, which on Debian and Ubuntu come with each package.
foreach(package nlohmann-json3-dev robin-map-dev libcli11-dev libzstd-dev liblz4-dev zlib1g-dev
                liblzma-dev libbz2-dev libdw-dev libstdc++6)
  file(REAL_PATH /usr/share/doc/${package}/copyright notice)
  string(REGEX REPLACE "-dev$" "" name ${package})
  install(FILES ${notice} DESTINATION ${documents}/licenses RENAME ${name}.txt OPTIONAL)
endforeach()
foreach(source libunwind fmtlib)
  install(FILES "${CUDATRACE_DEPS}/../sources/${source}/debian/copyright" DESTINATION ${documents}/licenses
          RENAME ${source}.txt OPTIONAL)
endforeach()
foreach(licence LGPL-3 GPL-3)
  install(FILES /usr/share/common-licenses/${licence} DESTINATION ${documents}/licenses RENAME ${licence}.txt
          OPTIONAL)
endforeach()

# The loader finds a bare LD_PRELOAD=libcudatrace.so in /usr/local/lib only through its cache.
install(CODE [[
  if("$ENV{DESTDIR}" STREQUAL "" AND CMAKE_INSTALL_PREFIX MATCHES "^/usr(/local)?/?$")
    execute_process(COMMAND /sbin/ldconfig)
  endif()
]])

set(CPACK_GENERATOR TGZ DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Finds the cause of CUDA errors in unmodified programs")
set(CPACK_PACKAGE_DESCRIPTION "A preload library that turns a misleading CUDA error into its cause, the line of
your own code and a fix, and a command that checks builds and machines.")
set(CPACK_PACKAGE_FILE_NAME cudatrace-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_MAINTAINER "the cudatrace authors")
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
# scripts/package sets CPACK_DEBIAN_PACKAGE_DEPENDS, from what the binaries need.
include(CPack)

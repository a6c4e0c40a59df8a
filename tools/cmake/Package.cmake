# `cpack` in the build folder makes a tarball and, where Debian's tools are, a .deb.

set(CPACK_GENERATOR TGZ)
find_program(RINGFOLD_SHLIBDEPS dpkg-shlibdeps)
if(RINGFOLD_SHLIBDEPS)
  list(APPEND CPACK_GENERATOR DEB)
endif()
set(CPACK_SOURCE_GENERATOR "")
set(CPACK_PACKAGE_VENDOR "The ringfold developers")
set(CPACK_PACKAGE_CONTACT "The ringfold developers")
set(CPACK_PACKAGE_DESCRIPTION "All-reduce and its relatives for C and C++, a drop-in for MPI's
collectives, and the ringfold command.")
set(CPACK_PACKAGE_FILE_NAME ringfold-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
set(CPACK_STRIP_FILES ON)

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# CPack can write these itself, but then warns of every module.
set(control ${PROJECT_BINARY_DIR}/debian)
file(WRITE ${control}/shlibs "libringfold 0 ringfold (>= ${PROJECT_VERSION})\n"
                             "libringfold_train 0 ringfold (>= ${PROJECT_VERSION})\n")
file(WRITE ${control}/triggers "activate-noawait ldconfig\n")
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${control}/shlibs ${control}/triggers)
# These are loaded on demand.
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "dataset-fashion-mnist, libopenblas0-serial, libucx0, openmpi-bin")

include(CPack)

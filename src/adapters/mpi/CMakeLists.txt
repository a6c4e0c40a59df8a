# libringfold_mpi.so: MPI's collectives over ringfold's public API. The front, which programs load,
# needs only libc. At the first MPI call it loads the body, a module that does the work.

# A sanitizer's runtime cannot be loaded that late.
if(NOT TARGET ringfold_transport_mpi OR RINGFOLD_SANITIZE OR CMAKE_CXX_FLAGS MATCHES -fsanitize)
  return()
endif()

# ringfold_add_mpi_drop_in(target directory headers...): both parts, for the MPI with these headers.
# The body is the target <target>_body.
function(ringfold_add_mpi_drop_in target directory)
  set(here ${CMAKE_CURRENT_FUNCTION_LIST_DIR})
  file(GLOB front CONFIGURE_DEPENDS ${here}/front/*.cpp)
  file(GLOB body CONFIGURE_DEPENDS ${here}/*.cpp)
  add_library(${target} SHARED ${front})
  add_library(${target}_body MODULE ${body})
  add_dependencies(${target} ${target}_body)
  foreach(part ${target} ${target}_body)
    target_include_directories(${part} PRIVATE ${PROJECT_SOURCE_DIR}/src)
    target_include_directories(${part} SYSTEM PRIVATE ${ARGN})
    target_compile_definitions(${part} PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
    target_compile_options(${part} PRIVATE -fno-plt)
    target_link_libraries(${part} PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
    # Neither is linked to MPI, and MPI keeps pointers to their code.
    target_link_options(${part} PRIVATE LINKER:--no-undefined LINKER:-z,nodelete)
  endforeach()

  # Whatever the build's flags, it must call nothing in libstdc++.
  target_compile_options(${target} PRIVATE -fno-exceptions -O2 -U_GLIBCXX_ASSERTIONS -U_GLIBCXX_DEBUG)
  target_link_options(${target} PRIVATE -nodefaultlibs LINKER:--version-script=${here}/front/exports.map)
  target_link_libraries(${target} PRIVATE c gcc)
  set_target_properties(
    ${target} PROPERTIES OUTPUT_NAME ringfold_mpi LIBRARY_OUTPUT_DIRECTORY ${directory}
                         CXX_VISIBILITY_PRESET default LINK_DEPENDS ${here}/front/exports.map)

  target_link_libraries(${target}_body PRIVATE ringfold::ringfold)
  target_link_options(${target}_body PRIVATE LINKER:--version-script=${PROJECT_SOURCE_DIR}/tools/cmake/module.map)
  # As in libringfold: vector loads of fields that were just stored one by one would stall.
  target_compile_options(${target}_body PRIVATE -fno-tree-slp-vectorize)
  set_target_properties(
    ${target}_body PROPERTIES OUTPUT_NAME ringfold_mpi_body BUILD_RPATH_USE_ORIGIN ON
                              LIBRARY_OUTPUT_DIRECTORY ${directory}/ringfold)
endfunction()

find_package(MPI QUIET COMPONENTS C)
ringfold_add_mpi_drop_in(ringfold_mpi $<TARGET_FILE_DIR:ringfold> ${MPI_C_INCLUDE_DIRS})
set_target_properties(ringfold_mpi_body PROPERTIES INSTALL_RPATH "$ORIGIN/..;${CMAKE_INSTALL_RPATH}"
                                                   BUILD_WITH_INSTALL_RPATH ON)
install(TARGETS ringfold_mpi LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
install(TARGETS ringfold_mpi_body LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/ringfold)

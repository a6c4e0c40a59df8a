if(RINGFOLD_MPI)
  find_package(MPI 3.0 QUIET COMPONENTS C)
endif()
if(NOT RINGFOLD_MPI OR NOT MPI_C_FOUND)
  ringfold_summarize(MPI OFF "needs RINGFOLD_MPI and an MPI (libopenmpi-dev)")
  return()
endif()

# The module is not linked to MPI. It uses the one that the process has, or else loads this one.
set(library ${MPI_C_LIBRARIES})
list(FILTER library INCLUDE REGEX "/libmpi(ch|_[a-z]+)?\\.so[.0-9]*$")
if(NOT library)
  ringfold_summarize(MPI OFF "needs an MPI that is a shared library")
  return()
endif()
list(GET library 0 library)
file(REAL_PATH ${library} library)
string(REGEX REPLACE "(\\.so\\.[0-9]+)[.0-9]*$" "\\1" library ${library})
ringfold_summarize(MPI ON "${library}")

ringfold_add_transport(mpi SOURCES buffer.cpp exchange.cpp library.cpp link.cpp module.cpp post.cpp
                                   posts.cpp transport.cpp
                       USES ringfold_bootstrap)
target_include_directories(ringfold_transport_mpi SYSTEM PRIVATE ${MPI_C_INCLUDE_DIRS})
target_compile_definitions(ringfold_transport_mpi PRIVATE RINGFOLD_MPI_LIBRARY="${library}"
                                                          OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)

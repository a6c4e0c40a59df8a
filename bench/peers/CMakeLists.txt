# The programs that bench/beside-peers times. It builds the first for the other MPIs itself.
add_library(contender_common OBJECT contender.cpp workload.cpp)
target_compile_options(contender_common PUBLIC -O3)
target_link_libraries(contender_common PUBLIC MPI::MPI_CXX)

add_custom_target(beside_peers)
add_dependencies(beside_peers ringfold_mpi ringfold_transport_mpi draw_charts)

function(add_contender name)
  add_executable(${name}_contender ${name}_library.cpp)
  target_link_libraries(${name}_contender PRIVATE contender_common ${ARGN})
  add_dependencies(beside_peers ${name}_contender)
endfunction()

add_contender(mpi)
add_contender(bare)
add_contender(ringfold ringfold::ringfold)

find_library(RINGFOLD_GLOO gloo)
if(RINGFOLD_GLOO)
  add_contender(gloo ${RINGFOLD_GLOO})
endif()

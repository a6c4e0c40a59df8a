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

# It fails on a wrong result, or if the drop-in passed a call on. The times are not judged.
if(RINGFOLD_BUILD_TESTS AND RINGFOLD_GLOO AND PROJECT_BINARY_DIR STREQUAL ${PROJECT_SOURCE_DIR}/build)
  add_test(NAME "bench: beside-peers runs every collective"
           COMMAND ${PROJECT_SOURCE_DIR}/bench/beside-peers --no-build --rounds 1 --sizes 8,100K
                   --peers openmpi4,gloo --plot ${CMAKE_CURRENT_BINARY_DIR}/ratios.svg --collectives
                   all_reduce,reduce_scatter,all_gather,broadcast,all_to_all,all_reduce_bf16)
  set_tests_properties("bench: beside-peers runs every collective" PROPERTIES LABELS mpi TIMEOUT 900)
endif()

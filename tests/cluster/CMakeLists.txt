if(RINGFOLD_SANITIZE)
  return()
endif()

add_executable(metered_ringfold metered_ringfold.cpp meter.cpp)
target_include_directories(metered_ringfold PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(metered_ringfold PRIVATE ringfold::ringfold fmt::fmt)

# cluster_test(name hosts rate case [argument...]): see check_cluster.
function(cluster_test name)
  add_test(NAME "cluster: ${name}" COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check_cluster
                                           $<TARGET_FILE:metered_ringfold> ${ARGN})
  set_tests_properties("cluster: ${name}" PROPERTIES LABELS netns TIMEOUT 900
                                                     SKIP_REGULAR_EXPRESSION "SKIPPED:")
endfunction()

set(networks tcp)
set(mixes auto)
if(TARGET ringfold_transport_ucx)
  list(APPEND networks ucx)
  list(APPEND mixes shm,ucx)
endif()

cluster_test("the kernel's counters hold every frame's headers" 3 100mbit counters)
foreach(network ${networks})
  foreach(hosts 2 3 8)
    cluster_test("${hosts} hosts keep to the bound over ${network}" ${hosts} 100mbit
                 bound ${network} 1 by-host)
  endforeach()
  cluster_test("an unreachable data address is an error on every rank, over ${network}" 3 unlimited
               unreachable ${network})
endforeach()
foreach(order by-host in-turn)
  cluster_test("4 hosts of 4 ranks, numbered ${order}, keep to the hosts' bound" 4 100mbit
               bound auto 4 ${order})
endforeach()
cluster_test("mpirun makes one job across hosts with no setting" 3 unlimited mpirun)
cluster_test("a container bridge with one address on both hosts is not used" 2 unlimited
             container_bridge ${mixes})
cluster_test("a host's name may map to 127.0.1.1 or to nothing" 2 unlimited host_names)
cluster_test("ranks may come by IPv4 and IPv6, and the family can be forced" 2 unlimited dual_stack)
cluster_test("one host name does not mean shared memory or processes" 2 unlimited same_name)

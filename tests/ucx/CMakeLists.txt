if(NOT TARGET ringfold_transport_ucx)
  return()
endif()

ringfold_add_test(ucx LABEL ucx
  SOURCES handshake_test.cpp host_test.cpp jam_test.cpp memory_test.cpp unproved_test.cpp
          ../transports/harness.cpp ../transports/cuts.cpp ../transports/letters.cpp
          ../transports/subjects.cpp ../../transports/ucx/library.cpp
          ../../transports/ucx/worker.cpp
  USES ringfold_shm ringfold_tcp)
target_include_directories(ucx_test SYSTEM PRIVATE ${RINGFOLD_UCX_INCLUDE_DIR})
add_dependencies(ucx_test ringfold_transport_ucx)
set_source_files_properties(host_test.cpp jam_test.cpp memory_test.cpp unproved_test.cpp
  PROPERTIES COMPILE_DEFINITIONS UCX_MODULE_FOLDER="$<TARGET_FILE_DIR:ringfold_transport_ucx>")

# Runs the cases of `program` that `filter` selects on ucx, with UCX's tcp on loopback.
function(ringfold_test_on_ucx name program filter)
  add_test(NAME "ucx: ${name}" COMMAND ${program} --filenames-as-tags "${filter}")
  set(variables TEST_TRANSPORT=ucx RINGFOLD_MODULE_PATH=$<TARGET_FILE_DIR:ringfold_transport_ucx>
                UCX_TLS=tcp ${ARGN})
  set_tests_properties("ucx: ${name}" PROPERTIES LABELS ucx TIMEOUT 900 ENVIRONMENT "${variables}"
                                                 FAIL_REGULAR_EXPRESSION "No test cases matched")
endfunction()

# What an RDMA device turns on: payloads that move straight from lent memory to their landing.
set(rendezvous UCX_RNDV_THRESH=16k)

if(RINGFOLD_SANITIZE)
  set(sample "[#delivery_test],[#ending_test],[#lazy_test]")
  ringfold_test_on_ucx("conformance, a sample" transports_test "${sample}" ${rendezvous})
  ringfold_test_on_ucx("collectives, a sample" collectives_test
                       "a failure in one group*,requests may be dropped*" ${rendezvous})
  return()
endif()

# UCX does not make its own sockets close-on-exec. host_test.cpp has the other half of that case.
set(conformance "~[long]~[#shm_test]~[#tcp_test]~\"descriptors are close-on-exec*\"")
set(largest_mesh "\"a mesh of 128*\"")
set(arithmetic "\"reproducible mode equals*\"")
ringfold_test_on_ucx("conformance" transports_test "${conformance}~${largest_mesh}")
ringfold_test_on_ucx("conformance by rendezvous" transports_test "${conformance}~[#connect_test]"
                     ${rendezvous})
ringfold_test_on_ucx("collectives" collectives_test
                     "~[long]~[unsanitized]~[#messages_test]~[#groups_test]~${arithmetic}")
ringfold_test_on_ucx("groups and messages by rendezvous" collectives_test
                     "[#messages_test]~[long],[#groups_test]~[long]" ${rendezvous})
ringfold_test_on_ucx("a mesh of 128" transports_test "${largest_mesh}")
ringfold_test_on_ucx("the slowest collectives" collectives_test "[unsanitized],${arithmetic}")
set_tests_properties("ucx: a mesh of 128" "ucx: the slowest collectives" PROPERTIES LABELS "ucx;long")

if(NOT RINGFOLD_BUILD_TOOLS)
  return()
endif()

# The loader stops at a file of the right name, so an empty one hides the real library.
file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/without/libucp.so.0 "")
add_test(NAME "ucx: a missing library is an error that says what to install"
         COMMAND ringfold_cli bench all_reduce --ranks 2 -b 8 -e 8 --transport ucx)
set_tests_properties(
  "ucx: a missing library is an error that says what to install"
  PROPERTIES LABELS ucx TIMEOUT 900 ENVIRONMENT LD_LIBRARY_PATH=${CMAKE_CURRENT_BINARY_DIR}/without
             PASS_REGULAR_EXPRESSION "UCX cannot be loaded.*install UCX 1.13 or later")

# The command checks the results, and a forced ucx leaves device buffers no way but the proxy.
if(TARGET ringfold_cli_simulated)
  add_test(NAME "ucx: device buffers on the simulator cross it through the proxy"
           COMMAND ringfold_cli_simulated bench all_reduce --device cuda --transport ucx --ranks 3
                   -b 96 -e 1536K -f 128 -n 2 -w 0 --nccl off)
  set(variables RINGFOLD_MODULE_PATH=$<TARGET_FILE_DIR:ringfold_cuda_simulated> RINGFOLD_IFNAME=lo
                CUDASIM=multiprocessors=4,devices=3 UCX_TLS=tcp ${rendezvous})
  set_tests_properties("ucx: device buffers on the simulator cross it through the proxy"
                       PROPERTIES LABELS ucx TIMEOUT 900 ENVIRONMENT "${variables}")
endif()

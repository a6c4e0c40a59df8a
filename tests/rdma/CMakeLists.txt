# UCX's verbs path, on Soft-RoCE in an emulated machine.
if(NOT TARGET ringfold_transport_ucx OR RINGFOLD_SANITIZE)
  return()
endif()

add_executable(rdma_all_reduce all_reduce.cpp)
target_link_libraries(rdma_all_reduce PRIVATE ringfold::ringfold ringfold_test_support)
set_target_properties(rdma_all_reduce PROPERTIES RUNTIME_OUTPUT_DIRECTORY
                                                 ${PROJECT_BINARY_DIR}/tests/bin)

add_test(NAME "rdma: ring and tree run over rc_verbs on Soft-RoCE"
         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/in_guest ${CMAKE_CURRENT_BINARY_DIR}/guest
                 --share ${CMAKE_CURRENT_SOURCE_DIR} --share ${PROJECT_BINARY_DIR}
                 ${CMAKE_CURRENT_SOURCE_DIR}/check_verbs ${PROJECT_BINARY_DIR})
set_tests_properties("rdma: ring and tree run over rc_verbs on Soft-RoCE"
                     PROPERTIES LABELS rdma TIMEOUT 900 SKIP_RETURN_CODE 77 PROCESSORS 2)

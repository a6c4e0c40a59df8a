add_subdirectory(${PROJECT_SOURCE_DIR}/docs/examples built)

add_test(NAME "examples: they print what the manual says"
         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check_examples $<TARGET_FILE:ringfold_cli>
                 $<TARGET_FILE_DIR:example_sum_c>)
if(NOT RINGFOLD_SANITIZE)
  add_test(NAME "examples: they build against an installed tree that was moved"
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check_install ${PROJECT_BINARY_DIR})
endif()

add_subdirectory(${PROJECT_SOURCE_DIR}/docs/examples/transport transport)
set(conformance "examples: a transport of one's own passes the conformance suite")
add_test(NAME ${conformance} COMMAND transports_test --filenames-as-tags
                                     "~[long]~[unsanitized]~[#shm_test]~[#tcp_test]")
set_tests_properties(
  ${conformance} PROPERTIES TIMEOUT 900 ENVIRONMENT
  "TEST_TRANSPORT=unix;RINGFOLD_MODULE_PATH=${CMAKE_CURRENT_BINARY_DIR}/transport")

if(RINGFOLD_SANITIZE)
  return()
endif()

add_executable(two_jobs two_jobs.cpp)
target_link_libraries(two_jobs PRIVATE ringfold::ringfold)
set_target_properties(two_jobs PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

foreach(launcher openmpi mpich torchrun slurm)
  set(name "launchers: ${launcher} starts a job with no further settings")
  add_test(NAME ${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check_launcher ${launcher}
                                $<TARGET_FILE:ringfold_cli> $<TARGET_FILE:two_jobs>
                                ${PROJECT_BINARY_DIR})
  set_tests_properties(${name} PROPERTIES LABELS netns TIMEOUT 900
                                          SKIP_REGULAR_EXPRESSION "SKIPPED:")
endforeach()

add_library(bootstrap_unloaded_module MODULE unloaded_module.cpp)
target_link_libraries(bootstrap_unloaded_module PRIVATE ringfold_bootstrap)
set_target_properties(bootstrap_unloaded_module PROPERTIES LIBRARY_OUTPUT_DIRECTORY
                                                           ${CMAKE_CURRENT_BINARY_DIR})
# An exported symbol of the standard library's templates could pin the module in memory.
target_link_options(bootstrap_unloaded_module PRIVATE LINKER:--exclude-libs,ALL)

ringfold_add_test(
  bootstrap
  SOURCES context_test.cpp environment_test.cpp exchange_test.cpp hosts_test.cpp jobs.cpp
          rendezvous_test.cpp store_test.cpp
  USES ringfold_bootstrap ringfold::ringfold ${CMAKE_DL_LIBS})
add_dependencies(bootstrap_test bootstrap_unloaded_module)
set_source_files_properties(
  rendezvous_test.cpp PROPERTIES COMPILE_DEFINITIONS
                                 UNLOADED_MODULE="$<TARGET_FILE:bootstrap_unloaded_module>")

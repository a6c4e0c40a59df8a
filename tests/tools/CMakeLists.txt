find_package(nlohmann_json REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
ringfold_add_test(tools SOURCES ${sources} USES ringfold_commands nlohmann_json::nlohmann_json)
add_dependencies(tools_test ringfold_cli)
set_source_files_properties(shell.cpp PROPERTIES COMPILE_DEFINITIONS
                            RINGFOLD_BIN_DIR="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}")

add_library(serial_blas MODULE doubles/serial_blas.cpp)
set_target_properties(serial_blas PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_dependencies(tools_test serial_blas)
set_source_files_properties(mlp_test.cpp PROPERTIES COMPILE_DEFINITIONS
                            SERIAL_BLAS="$<TARGET_FILE:serial_blas>")

find_program(python python3 NO_CACHE)
if(python)
  add_test(NAME "tools: the mean beside the peers ends at 25 MiB"
           COMMAND ${CMAKE_COMMAND} -E env PYTHONPATH=${PROJECT_SOURCE_DIR}/bench
                   ${python} -B ${CMAKE_CURRENT_SOURCE_DIR}/peers_report.py)
endif()

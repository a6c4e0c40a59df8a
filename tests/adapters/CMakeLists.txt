ringfold_add_test(adapters SOURCES abi_test.cpp USES ringfold::ringfold)
target_compile_definitions(adapters_test PRIVATE NM="${CMAKE_NM}" LIBRARY="$<TARGET_FILE:ringfold>")

add_executable(c_program_test c_program_test.c c_ranks.c)
set_target_properties(
  c_program_test PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF
                            RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
target_compile_options(c_program_test PRIVATE -pedantic-errors)
target_compile_definitions(c_program_test PRIVATE _DEFAULT_SOURCE)
target_link_libraries(c_program_test PRIVATE ringfold::ringfold)
foreach(case environment unique_id store requests errors handles struct_sizes refusal_order)
  add_test(NAME "adapters: C ${case}" COMMAND c_program_test ${case})
  set_tests_properties("adapters: C ${case}" PROPERTIES TIMEOUT 300)
endforeach()

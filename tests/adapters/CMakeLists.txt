ringfold_add_test(adapters SOURCES abi_test.cpp USES ringfold::ringfold)

# add_c_test(name CASE...): a C99 program whose argument names the case to run.
function(add_c_test name)
  add_executable(${name}_test ${name}_test.c c_ranks.c)
  set_target_properties(
    ${name}_test PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF
                            RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  target_compile_options(${name}_test PRIVATE -pedantic-errors)
  target_compile_definitions(${name}_test PRIVATE _DEFAULT_SOURCE)
  target_link_libraries(${name}_test PRIVATE ringfold::ringfold)
  foreach(case ${ARGN})
    add_test(NAME "adapters: C ${case}" COMMAND ${name}_test ${case})
    set_tests_properties("adapters: C ${case}" PROPERTIES TIMEOUT 300)
  endforeach()
endfunction()

add_c_test(c_program environment unique_id store requests errors handles struct_sizes refusal_order
           skipped_call)
add_c_test(c_calls blocking started reductions messages groups memory refusals hosts shrinking
           recorder)

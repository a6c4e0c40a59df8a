if(NOT TARGET ringfold_nccl)
  return()
endif()

# LD_LIBRARY_PATH often leads to NVIDIA's libnccl.so.2, and only the older kind of path beats it.
add_link_options(LINKER:--disable-new-dtags)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)

function(add_c_program name source)
  add_executable(${name} ${source})
  set_target_properties(${name} PROPERTIES C_EXTENSIONS OFF RUNTIME_OUTPUT_DIRECTORY
                                                            ${PROJECT_BINARY_DIR}/tests/bin)
  target_compile_options(${name} PRIVATE -pedantic-errors)
  target_compile_definitions(${name} PRIVATE _DEFAULT_SOURCE)
  target_link_libraries(${name} PRIVATE ${ARGN})
endfunction()

# The library that is shipped, as far as it goes without a device.
ringfold_add_test(nccl_exports SOURCES exports_test.cpp)
add_dependencies(nccl_exports_test ringfold_nccl)
target_compile_definitions(
  nccl_exports_test PRIVATE NM="${CMAKE_NM}" LIBRARY="$<TARGET_FILE:ringfold_nccl>"
                            HEADER="${RINGFOLD_NCCL_INCLUDE_DIR}/nccl.h")
add_c_program(nccl_no_device_test no_device_test.c ringfold_nccl)
add_test(NAME "nccl: a C program without a device gets a clean error" COMMAND nccl_no_device_test)

add_library(nccl_cases OBJECT calls_test.cpp cluster.cpp groups_test.cpp lifetime_test.cpp
                              refusals_test.cpp)
ringfold_compile_quickly(nccl_cases)
target_link_libraries(nccl_cases PRIVATE ringfold_nccl_header ringfold_test_support ringfold_catch)

# add_nccl_tests(suffix label adapter runtime module): the same tests, on one CUDA runtime.
function(add_nccl_tests suffix label adapter runtime module)
  set(environment nccl_environment${suffix})
  add_library(${environment} OBJECT environment.c)
  ringfold_add_test(nccl${suffix} USES nccl_cases ${environment} ${adapter} ${runtime}
                    LABEL ${label})
  add_c_program(nccl_trainer${suffix}_test trainer_test.c ${environment} ${adapter} ${runtime} m)
  add_dependencies(nccl${suffix}_test ${module})
  add_dependencies(nccl_trainer${suffix}_test ${module})
  foreach(case processes one_thread dead_worker)
    set(name "nccl${suffix}: C trainer, ${case}")
    add_test(NAME ${name} COMMAND nccl_trainer${suffix}_test ${case})
    set_tests_properties(${name} PROPERTIES TIMEOUT 300 LABELS ${label} SKIP_REGULAR_EXPRESSION
                                            "SKIPPED:")
  endforeach()
endfunction()

ringfold_add_nccl(ringfold_nccl_simulated ringfold_cudasim ${PROJECT_BINARY_DIR}/tests/simulated)
add_nccl_tests("" cuda-sim ringfold_nccl_simulated ringfold_cudasim ringfold_cuda_simulated)
target_sources(nccl_test PRIVATE contexts_test.cpp)
target_compile_definitions(nccl_environment
                           PRIVATE MODULE_PATH="$<TARGET_FILE_DIR:ringfold_cuda_simulated>")
if(NOT RINGFOLD_SANITIZE)
  set(name "nccl: every case again, with all ranks on one device")
  add_test(NAME ${name} COMMAND nccl_test)
  set_tests_properties(${name} PROPERTIES TIMEOUT 300 LABELS cuda-sim ENVIRONMENT CUDASIM=devices=1)
endif()
if(TARGET ringfold_cuda)
  add_nccl_tests(_gpu gpu ringfold_nccl CUDA::cudart_static ringfold_cuda)
endif()

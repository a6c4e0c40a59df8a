if(NOT RINGFOLD_BUILD_TOOLS)
  return()
endif()
find_package(nlohmann_json REQUIRED)
set(simulated_bin ${PROJECT_BINARY_DIR}/tests/simulated/bin)

# The command's own objects, over the simulator.
add_executable(ringfold_cli_simulated ${PROJECT_SOURCE_DIR}/tools/ringfold/main.cpp)
target_link_libraries(ringfold_cli_simulated PRIVATE ringfold_commands ringfold_cudasim)
set_target_properties(ringfold_cli_simulated PROPERTIES OUTPUT_NAME ringfold
                                                        RUNTIME_OUTPUT_DIRECTORY ${simulated_bin})

# What a build without the toolkit has instead, so that it is compiled and linted here too.
add_library(ringfold_cuda_absent OBJECT ${PROJECT_SOURCE_DIR}/tools/ringfold/bench/cuda_absent.cpp)
target_link_libraries(ringfold_cuda_absent PRIVATE ringfold_commands)

add_library(ringfold_idle_nccl SHARED idle_nccl.cpp)
set_target_properties(ringfold_idle_nccl PROPERTIES OUTPUT_NAME nccl SOVERSION 2
                                                    CXX_VISIBILITY_PRESET default)
set_target_properties(ringfold_idle_nccl PROPERTIES LIBRARY_OUTPUT_DIRECTORY
                                                    ${CMAKE_CURRENT_BINARY_DIR}/idle)

ringfold_add_part(ringfold_simulated_shell SOURCES ${PROJECT_SOURCE_DIR}/tests/tools/shell.cpp
                  USES ringfold_base)
target_compile_definitions(ringfold_simulated_shell PRIVATE RINGFOLD_BIN_DIR="${simulated_bin}")

ringfold_add_test(cuda_bench SOURCES bench_test.cpp
                  USES ringfold_simulated_shell nlohmann_json::nlohmann_json LABEL cuda-sim)
add_dependencies(cuda_bench_test ringfold_cli_simulated ringfold_cuda_simulated ringfold_idle_nccl)
target_compile_definitions(cuda_bench_test PRIVATE
  MODULE_DIR="$<TARGET_FILE_DIR:ringfold_cuda_simulated>"
  IDLE_NCCL_DIR="$<TARGET_FILE_DIR:ringfold_idle_nccl>")
if(TARGET ringfold_nccl_simulated)
  add_dependencies(cuda_bench_test ringfold_nccl_simulated)
  target_compile_definitions(cuda_bench_test PRIVATE
                             ADAPTER_DIR="$<TARGET_FILE_DIR:ringfold_nccl_simulated>")
endif()

# A sanitizer would have nothing to look at in these.
if(NOT RINGFOLD_SANITIZE)
  ringfold_add_test(bundle_run SOURCES run_test.cpp USES ringfold_simulated_shell)
  target_compile_definitions(bundle_run_test PRIVATE
    RUN_SCRIPT="${PROJECT_SOURCE_DIR}/tools/gpu-bundle-run" FAKES="${CMAKE_CURRENT_SOURCE_DIR}/fakes")
  if(RINGFOLD_BUILD_BENCHMARKS AND TARGET ringfold_cuda AND TARGET ringfold_nccl)
    add_test(NAME "bundle: the real one is small, and runs after a move up to the missing GPU"
             COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check_bundle ${PROJECT_BINARY_DIR})
  endif()
endif()

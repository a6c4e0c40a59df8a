ringfold_add_part(ringfold_store_kernel_sim SOURCES "")
ringfold_simulate_kernels(ringfold_store_kernel_sim
                          ${PROJECT_SOURCE_DIR}/transports/cuda_ipc/store_kernel.cu)

# ringfold_simulated_module(target kernels directory [file.cpp ...]): directory/libringfold_cuda.so
# over the simulator. A file takes the place of the host source whose functions it defines.
function(ringfold_simulated_module target kernels directory)
  ringfold_link_cuda_module(${target} ${directory} ringfold_store_kernel_sim ${kernels}
                            ringfold_cudasim)
  target_sources(${target} PRIVATE ${ARGN})
endfunction()

ringfold_simulated_module(ringfold_cuda_simulated ringfold_cuda_kernels_sim
                          ${PROJECT_BINARY_DIR}/tests/simulated)

ringfold_add_test(cuda_ipc LABEL cuda-sim
  SOURCES failure_test.cpp harness.cpp loaded_test.cpp paths_test.cpp shape_test.cpp
          teardown_test.cpp
  USES ringfold ringfold_cuda_host ringfold_store_kernel_sim ringfold_cuda_kernels_sim
       ringfold_cudasim)
add_dependencies(cuda_ipc_test ringfold_cuda_simulated)
target_compile_definitions(cuda_ipc_test PRIVATE
  RINGFOLD_SIMULATED_MODULES="$<TARGET_FILE_DIR:ringfold_cuda_simulated>")

if(RINGFOLD_CUDA_KERNELS_REAL)
  ringfold_add_test(cuda_module SOURCES no_driver_test.cpp USES ringfold ${CMAKE_DL_LIBS})
  add_dependencies(cuda_module_test ringfold_cuda)
  target_compile_definitions(cuda_module_test PRIVATE
    RINGFOLD_CUDA_MODULE="$<TARGET_FILE:ringfold_cuda>")
endif()

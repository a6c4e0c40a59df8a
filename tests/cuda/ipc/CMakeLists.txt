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

if(TARGET ringfold_cuda_kernels_sim)
  ringfold_simulated_module(ringfold_cuda_simulated ringfold_cuda_kernels_sim
                            ${PROJECT_BINARY_DIR}/tests/simulated)
endif()

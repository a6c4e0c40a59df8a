# The product's kernels, for the simulator.
ringfold_add_part(ringfold_cuda_kernels_sim USES ringfold_cudasim)
ringfold_simulate_kernels(ringfold_cuda_kernels_sim
                          ${PROJECT_SOURCE_DIR}/cuda/kernels/interpreter.cu)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
ringfold_add_test(cuda_executor SOURCES ${sources} LABEL cuda-sim
                  USES ringfold_cuda_host ringfold_cuda_kernels_sim ringfold_plan)
target_link_options(cuda_executor_test PRIVATE LINKER:--wrap=cudaStreamWaitEvent)

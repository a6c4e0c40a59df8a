# The data mover alone. The same objects run on the simulator and, where there is one, on a GPU.

add_library(ringfold_job_kernel_simulated STATIC)
target_link_libraries(ringfold_job_kernel_simulated PRIVATE ringfold_base)
ringfold_simulate_kernels(ringfold_job_kernel_simulated job_kernel.cu)

add_library(cuda_kernels_cases OBJECT reduce_copy_test.cpp trial.cpp)
target_compile_options(cuda_kernels_cases PRIVATE -O1)
target_link_libraries(cuda_kernels_cases PUBLIC ringfold_cuda_host ringfold_reduce
                                                ringfold_test_support ringfold_catch)

ringfold_add_test(cuda_kernels SOURCES machine_simulated.cpp LABEL cuda-sim
                  USES cuda_kernels_cases ringfold_job_kernel_simulated ringfold_cudasim)

if(RINGFOLD_CUDA_KERNELS_REAL)
  ringfold_compile_kernels(ringfold_job_kernel job_kernel.cu)
  ringfold_add_test(cuda_kernels_gpu SOURCES machine_real.cpp LABEL gpu
                    USES cuda_kernels_cases ringfold_job_kernel)
endif()

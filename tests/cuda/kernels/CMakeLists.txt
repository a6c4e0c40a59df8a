# The data mover alone. The same objects run on the simulator and, where there is one, on a GPU.

add_library(ringfold_job_kernel_simulated STATIC)
target_link_libraries(ringfold_job_kernel_simulated PRIVATE ringfold_base)
ringfold_simulate_kernels(ringfold_job_kernel_simulated job_kernel.cu)

add_library(cuda_kernels_cases OBJECT reduce_copy_test.cpp trial.cpp)
ringfold_compile_quickly(cuda_kernels_cases)
target_link_libraries(cuda_kernels_cases PUBLIC ringfold_cuda_host ringfold_reduce
                                                ringfold_test_support ringfold_catch)

ringfold_add_test(cuda_kernels SOURCES machine_simulated.cpp LABEL cuda-sim
                  USES cuda_kernels_cases ringfold_job_kernel_simulated ringfold_cudasim)

if(NOT RINGFOLD_CUDA_KERNELS_REAL)
  return()
endif()

ringfold_compile_kernels(ringfold_job_kernel job_kernel.cu)
ringfold_add_test(cuda_kernels_gpu SOURCES machine_real.cpp LABEL gpu
                  USES cuda_kernels_cases ringfold_job_kernel)

# What nvcc made of the kernels that are shipped.

ringfold_compile_kernels(ringfold_planted_faults planted_faults.cu)
# Only for clang-tidy, which needs a C++ command for the file.
add_library(ringfold_planted_faults_linted STATIC EXCLUDE_FROM_ALL)
ringfold_simulate_kernels(ringfold_planted_faults_linted planted_faults.cu)

ringfold_add_test(cuda_build SOURCES compiled_code.cpp compiled_code_test.cpp LABEL cuda-build)
add_dependencies(cuda_build_test ringfold_cuda_kernels ringfold_planted_faults)
get_target_property(shipped ringfold_cuda_kernels RINGFOLD_KERNEL_OBJECTS)
get_target_property(planted ringfold_planted_faults RINGFOLD_KERNEL_OBJECTS)
list(JOIN shipped "," shipped)
list(JOIN RINGFOLD_CUDA_ARCHITECTURES ",sm_" machines)
set_property(SOURCE compiled_code_test.cpp PROPERTY COMPILE_DEFINITIONS
             RINGFOLD_SHIPPED_OBJECTS="${shipped}" RINGFOLD_PLANTED_OBJECT="${planted}"
             RINGFOLD_ARCHITECTURES="sm_${machines}")

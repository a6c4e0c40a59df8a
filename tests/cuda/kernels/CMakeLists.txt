if(RINGFOLD_CUDA_KERNELS_REAL)
  ringfold_compile_kernels(ringfold_job_kernel job_kernel.cu)
endif()

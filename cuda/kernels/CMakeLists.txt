if(RINGFOLD_CUDA_KERNELS_REAL)
  ringfold_compile_kernels(ringfold_cuda_kernels interpreter.cu)
endif()

// Stands for libcuda.so, and for an MPI that accepts its memory if TEST_GPU_AWARE is set.
#include <stdlib.h>

int MPIX_Query_cuda_support(void) { return getenv("TEST_GPU_AWARE") != NULL; }

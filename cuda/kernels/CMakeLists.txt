# The kernels, built by nvcc.

ringfold_add_test(cudasim SOURCES fixture.cpp graph_test.cpp kernel_test.cpp machine_test.cpp
                  memory_test.cpp ranks_test.cpp stream_test.cpp
                  USES ringfold_cudasim LABEL cuda-sim)
ringfold_simulate_kernels(cudasim_test kernels.cu)
foreach(variant 1 2)
  ringfold_simulate_kernels(cudasim_test variant.cu DEFINES VARIANT=${variant})
endforeach()

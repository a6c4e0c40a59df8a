# The tests are compiled once, and linked to the simulator and to the real runtime.
ringfold_add_part(
  ringfold_device_jobs
  SOURCES ../../api/checks.cpp ../../collectives/layouts.cpp ../../collectives/trial.cpp
          device_job.cpp device_trial.cpp gpu.cpp messages.cpp
  USES ringfold::ringfold ringfold_cuda_headers ringfold_test_support ringfold_catch)
ringfold_compile_quickly(ringfold_device_jobs)

add_library(ringfold_simulated_platform OBJECT simulated_platform.cpp)
target_link_libraries(ringfold_simulated_platform PUBLIC ringfold_device_jobs ringfold_cudasim)
target_compile_definitions(ringfold_simulated_platform PRIVATE
                           SIMULATED_MODULE_FOLDER="$<TARGET_FILE_DIR:ringfold_cuda_simulated>")

add_library(
  ringfold_device_cases OBJECT
  bad_input_test.cpp buffers_test.cpp c_abi_test.cpp failure_test.cpp graphs_test.cpp
  matrix_test.cpp mismatch_test.cpp numerics_test.cpp streams_test.cpp)
target_link_libraries(ringfold_device_cases PUBLIC ringfold_device_jobs)
ringfold_compile_quickly(ringfold_device_cases)

ringfold_add_test(cuda_collectives SOURCES hazards_test.cpp simulator_test.cpp LABEL cuda-sim
                  USES ringfold_device_cases ringfold_simulated_platform ${CMAKE_DL_LIBS})
add_dependencies(cuda_collectives_test ringfold_cuda_simulated)

if(TARGET ringfold_cuda)
  add_library(ringfold_real_platform OBJECT real_platform.cpp)
  target_link_libraries(ringfold_real_platform PUBLIC ringfold_device_jobs CUDA::cudart_static)
  ringfold_add_test(cuda_collectives_gpu LABEL gpu USES ringfold_device_cases ringfold_real_platform)
  add_dependencies(cuda_collectives_gpu_test ringfold_cuda)
endif()

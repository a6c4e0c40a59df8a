find_package(benchmark REQUIRED)

add_executable(link_bench link_bench.cpp)
target_link_libraries(link_bench PRIVATE ringfold_shm ringfold_tcp benchmark::benchmark)

add_executable(call_bench call_bench.cpp)
target_link_libraries(call_bench PRIVATE ringfold::ringfold benchmark::benchmark Threads::Threads)

add_executable(beside_build beside_build.cpp)
target_include_directories(beside_build PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(beside_build PRIVATE Threads::Threads ${CMAKE_DL_LIBS})

add_executable(footprint footprint.cpp ${PROJECT_SOURCE_DIR}/tests/guest/footprint.cpp)
target_include_directories(footprint PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(footprint PRIVATE ringfold::ringfold Threads::Threads)

if(RINGFOLD_BUILD_TESTS)
  add_executable(time_to_error time_to_error.cpp)
  target_link_libraries(time_to_error PRIVATE ringfold::ringfold ringfold_test_support)
endif()

set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI COMPONENTS CXX)
if(MPI_CXX_FOUND AND TARGET ringfold_mpi AND RINGFOLD_BUILD_TOOLS)
  add_subdirectory(peers)

  add_executable(metered_mpi metered_mpi.cpp ${PROJECT_SOURCE_DIR}/tests/cluster/meter.cpp)
  target_include_directories(metered_mpi PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(metered_mpi PRIVATE MPI::MPI_CXX fmt::fmt)
endif()

if(RINGFOLD_BUILD_TOOLS)
  add_executable(draw_charts draw_charts.cpp)
  target_link_libraries(draw_charts PRIVATE ringfold_commands)
endif()

add_executable(kernel_bench kernel_bench.cpp)
target_link_libraries(kernel_bench PRIVATE ringfold_reduce benchmark::benchmark)

if(RINGFOLD_CUDA_KERNELS_REAL)
  if(NOT TARGET ringfold_job_kernel)
    ringfold_compile_kernels(ringfold_job_kernel
                             ${PROJECT_SOURCE_DIR}/tests/cuda/kernels/job_kernel.cu)
  endif()
  add_executable(device_kernel_bench device_kernel_bench.cpp)
  target_link_libraries(device_kernel_bench PRIVATE ringfold_cuda_host ringfold_job_kernel
                                                    benchmark::benchmark)
endif()

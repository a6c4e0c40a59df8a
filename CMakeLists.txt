cmake_minimum_required(VERSION 3.22)
project(ringfold VERSION 0.1.0 LANGUAGES C CXX
        DESCRIPTION "Bandwidth-optimal collective communication")

option(RINGFOLD_BUILD_TOOLS "Build the ringfold command" ${PROJECT_IS_TOP_LEVEL})
option(RINGFOLD_BUILD_TESTS "Build the tests and the manual's examples" OFF)
option(RINGFOLD_BUILD_BENCHMARKS "Build bench/" OFF)
option(RINGFOLD_WERROR "Treat warnings as errors" OFF)
set(RINGFOLD_SANITIZE "" CACHE STRING "Value for -fsanitize=, such as address,undefined or thread")

include(GNUInstallDirs)
include(tools/cmake/Compile.cmake)

find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
include(tools/cmake/Cuda.cmake)

add_subdirectory(src)
add_subdirectory(transports)
add_subdirectory(src/adapters/mpi)
if(RINGFOLD_CUDA_FOUND)
  add_subdirectory(cuda)
endif()
include(tools/cmake/Install.cmake)
if(RINGFOLD_BUILD_TOOLS)
  add_subdirectory(tools/ringfold)
endif()

# All that is installed, and no tests.
add_custom_target(ringfold_product DEPENDS ringfold ringfold_train)
foreach(part cli cuda mpi nccl pmix transport_mpi transport_ucx)
  if(TARGET ringfold_${part})
    add_dependencies(ringfold_product ringfold_${part})
  endif()
endforeach()

if(RINGFOLD_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(RINGFOLD_BUILD_BENCHMARKS)
  add_subdirectory(bench)
endif()

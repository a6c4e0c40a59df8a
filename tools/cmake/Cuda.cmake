# Finds the CUDA toolkit. Without one, the CUDA module and its tests are left out.

option(RINGFOLD_CUDA "Build the CUDA module if there is a toolkit" ON)

set(RINGFOLD_CUDA_FOUND OFF)
if(RINGFOLD_CUDA)
  find_package(CUDAToolkit 12.8 QUIET)
  if(CUDAToolkit_FOUND AND CUDAToolkit_NVCC_EXECUTABLE)
    set(RINGFOLD_CUDA_FOUND ON)
  endif()
endif()
if(NOT RINGFOLD_CUDA_FOUND)
  message(STATUS "CUDA module: off (it needs RINGFOLD_CUDA and a toolkit of 12.8 or later)")
  return()
endif()
message(STATUS "CUDA module: on, with toolkit ${CUDAToolkit_VERSION}")

# The toolkit's headers, with no runtime: whatever uses them links that itself.
add_library(ringfold_cuda_headers INTERFACE)
foreach(directory ${CUDAToolkit_INCLUDE_DIRS})
  target_include_directories(ringfold_cuda_headers SYSTEM INTERFACE ${directory})
  if(EXISTS ${directory}/cccl)
    target_include_directories(ringfold_cuda_headers SYSTEM INTERFACE ${directory}/cccl)
  endif()
endforeach()

# Finds the CUDA toolkit. Without one, the CUDA module and its tests are left out.

set(RINGFOLD_CUDA_FOUND OFF)
if(RINGFOLD_CUDA)
  find_package(CUDAToolkit 12.8 QUIET)
  if(CUDAToolkit_FOUND AND CUDAToolkit_NVCC_EXECUTABLE)
    set(RINGFOLD_CUDA_FOUND ON)
  endif()
endif()
if(NOT RINGFOLD_CUDA_FOUND)
  ringfold_summarize(CUDA OFF "needs RINGFOLD_CUDA and a toolkit of 12.8 or later")
  return()
endif()
ringfold_summarize(CUDA ON "toolkit ${CUDAToolkit_VERSION}")

# The toolkit's headers, with no runtime: whatever uses them links that itself.
add_library(ringfold_cuda_headers INTERFACE)
foreach(directory ${CUDAToolkit_INCLUDE_DIRS})
  target_include_directories(ringfold_cuda_headers SYSTEM INTERFACE ${directory})
  if(EXISTS ${directory}/cccl)
    target_include_directories(ringfold_cuda_headers SYSTEM INTERFACE ${directory}/cccl)
  endif()
endforeach()

# Sanitizers cannot see into nvcc's code, so their builds run kernels only on the simulator.
if(RINGFOLD_SANITIZE)
  set(RINGFOLD_CUDA_KERNELS_REAL OFF)
else()
  set(RINGFOLD_CUDA_KERNELS_REAL ON)
endif()

set(RINGFOLD_CUDA_ARCHITECTURES "80;90;100"
    CACHE STRING "GPU architectures to build machine code for, oldest first; the first also as PTX")

# ringfold_compile_kernels(name file.cu ...): a static library built by nvcc, which brings the real
# runtime with it. Its property RINGFOLD_KERNEL_OBJECTS lists the objects. Beside each lies
# <object>.log, with the registers and the stack of every kernel.
#
# CMake's own CUDA language would put nvcc's commands into compile_commands.json, where clang-tidy
# cannot read them, and would pass it the options meant for the C++ compiler.
function(ringfold_compile_kernels name)
  list(GET RINGFOLD_CUDA_ARCHITECTURES 0 oldest)
  list(JOIN RINGFOLD_CUDA_ARCHITECTURES ",sm_" machines)
  set(flags
      -std=c++20 --expt-relaxed-constexpr -O2 -DNDEBUG -ccbin=${CMAKE_CXX_COMPILER}
      # One virtual architecture, so that the front end runs once.
      --gpu-architecture=compute_${oldest} --gpu-code=sm_${machines},compute_${oldest}
      # The CPU's bits.
      --fmad=false --ftz=false --prec-div=true
      # The tests read the PTX out of the very object that is shipped.
      --no-compress -Xptxas=-v
      -Xcompiler=-fPIC,-fvisibility=hidden,-fvisibility-inlines-hidden,-Wall,-Wextra
      -I${PROJECT_SOURCE_DIR}/include -I${PROJECT_SOURCE_DIR}/src -I${PROJECT_SOURCE_DIR})
  if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
    # After nvcc's front end, CUDA's headers no longer count as the system's.
    list(APPEND flags -Xcompiler=-Wno-unused-function)
  endif()
  if(RINGFOLD_WERROR)
    list(APPEND flags --Werror=all-warnings -Xcompiler=-Werror)
  endif()

  set(runner ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/RunNvcc.cmake)
  set(objects)
  foreach(source ${ARGN})
    cmake_path(ABSOLUTE_PATH source NORMALIZE)
    cmake_path(GET source FILENAME file)
    set(object ${CMAKE_CURRENT_BINARY_DIR}/${name}.${file}.o)
    set(command ${CMAKE_CXX_COMPILER_LAUNCHER} ${CUDAToolkit_NVCC_EXECUTABLE} ${flags}
                -MD -MF ${object}.d -c ${source} -o ${object})
    add_custom_command(OUTPUT ${object} ${object}.log
                       COMMAND ${CMAKE_COMMAND} "-DCOMMAND_LINE=${command}" -DLOG=${object}.log
                               -P ${runner}
                       DEPENDS ${source} ${runner} DEPFILE ${object}.d
                       COMMENT "Building ${file} with nvcc" VERBATIM)
    list(APPEND objects ${object})
  endforeach()

  add_library(${name} STATIC ${objects})
  set_target_properties(${name} PROPERTIES LINKER_LANGUAGE CXX RINGFOLD_KERNEL_OBJECTS "${objects}")
  target_link_libraries(${name} INTERFACE ringfold_cuda_headers CUDA::cudart_static)
endfunction()

# The host's side is built once, and linked to whichever runtime the kernels were built for.
set(transport ${PROJECT_SOURCE_DIR}/transports/cuda_ipc)
file(GLOB sources CONFIGURE_DEPENDS *.cpp runtime/*.cpp ${transport}/*.cpp)
list(FILTER sources EXCLUDE REGEX "/module\\.cpp$")
ringfold_add_part(ringfold_cuda_host SOURCES ${sources}
                  USES ringfold_base ringfold_shm ringfold_cuda_headers)

add_library(ringfold_cuda_entry OBJECT module.cpp)
target_link_libraries(ringfold_cuda_entry PUBLIC ringfold_cuda_host)
target_compile_definitions(ringfold_cuda_entry PRIVATE RINGFOLD_VERSION="${PROJECT_VERSION}")

add_subdirectory(kernels)

# ringfold_link_cuda_module(target directory library ...): directory/libringfold_cuda.so, from the
# host's side and libraries that bring the kernels and a runtime.
function(ringfold_link_cuda_module target directory)
  set(exports ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/exports.map)
  add_library(${target} MODULE)
  target_link_libraries(${target} PRIVATE ringfold_cuda_entry ringfold_cuda_host ${ARGN})
  # Graphs call back into it, and it keeps what ended groups could not yet free, so it must stay.
  target_link_options(${target} PRIVATE LINKER:--version-script=${exports} LINKER:-z,defs
                                        LINKER:-z,nodelete)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ringfold_cuda LINK_DEPENDS ${exports}
                                             LIBRARY_OUTPUT_DIRECTORY ${directory})
endfunction()

if(RINGFOLD_CUDA_KERNELS_REAL)
  ringfold_compile_kernels(ringfold_store_kernel ${transport}/store_kernel.cu)
  get_target_property(beside ringfold LIBRARY_OUTPUT_DIRECTORY)
  if(NOT beside)
    get_target_property(beside ringfold BINARY_DIR)
  endif()
  ringfold_link_cuda_module(ringfold_cuda ${beside}/ringfold ringfold_store_kernel
                            ringfold_cuda_kernels)
  install(TARGETS ringfold_cuda LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/ringfold)
endif()

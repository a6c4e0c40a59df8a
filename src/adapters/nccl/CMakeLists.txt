# libnccl.so.2: NCCL's C API over ringfold's public one, built against NVIDIA's own header.

if(NOT RINGFOLD_CUDA_FOUND)
  ringfold_summarize("NCCL's API" OFF "needs CUDA")
  return()
endif()
find_path(RINGFOLD_NCCL_INCLUDE_DIR nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS} DOC "Where nccl.h is")
set(version 0)
if(EXISTS ${RINGFOLD_NCCL_INCLUDE_DIR}/nccl.h)
  file(STRINGS ${RINGFOLD_NCCL_INCLUDE_DIR}/nccl.h line REGEX "^#define NCCL_VERSION_CODE ")
  string(REGEX MATCH "[0-9]+" version "${line}")
endif()
if(NOT version GREATER_EQUAL 22800)
  ringfold_summarize("NCCL's API" OFF "needs nccl.h 2.28 or later; set RINGFOLD_NCCL_INCLUDE_DIR")
  return()
endif()
ringfold_summarize("NCCL's API" ON "${RINGFOLD_NCCL_INCLUDE_DIR}/nccl.h")

add_library(ringfold_nccl_header INTERFACE)
target_include_directories(ringfold_nccl_header SYSTEM INTERFACE ${RINGFOLD_NCCL_INCLUDE_DIR})
target_link_libraries(ringfold_nccl_header INTERFACE ringfold_cuda_headers)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(ringfold_nccl_objects OBJECT ${sources})
target_link_libraries(ringfold_nccl_objects PUBLIC ringfold::ringfold ringfold_nccl_header
                                                   fmt::fmt Threads::Threads)
target_include_directories(ringfold_nccl_objects PRIVATE ${PROJECT_SOURCE_DIR})
# nccl.h marks nothing for export, so exports.map alone decides.
set_target_properties(ringfold_nccl_objects PROPERTIES CXX_VISIBILITY_PRESET default)

# ringfold_add_nccl(target runtime directory): the adapter, linked to one CUDA runtime.
function(ringfold_add_nccl target runtime directory)
  set(exports ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/exports.map)
  add_library(${target} SHARED)
  target_link_libraries(${target} PRIVATE ringfold_nccl_objects ${runtime}
                        INTERFACE ringfold_nccl_header)
  # A non-blocking start-up runs on a thread of its own, so the code must stay mapped.
  target_link_options(${target} PRIVATE LINKER:--version-script=${exports} LINKER:-z,nodelete)
  set_target_properties(
    ${target} PROPERTIES OUTPUT_NAME nccl SOVERSION 2 LIBRARY_OUTPUT_DIRECTORY ${directory}
                         LINK_DEPENDS ${exports} BUILD_RPATH_USE_ORIGIN ON)
endfunction()

# In a directory of its own, so that it replaces NVIDIA's library only for those who ask.
ringfold_add_nccl(ringfold_nccl CUDA::cudart_static ${PROJECT_BINARY_DIR}/lib/ringfold/nccl)
set_target_properties(ringfold_nccl PROPERTIES INSTALL_RPATH "$ORIGIN/../..;${CMAKE_INSTALL_RPATH}"
                                               BUILD_WITH_INSTALL_RPATH "${PROJECT_IS_TOP_LEVEL}")
install(TARGETS ringfold_nccl LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/ringfold/nccl)

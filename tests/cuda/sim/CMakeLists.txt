# A double of the CUDA runtime that runs kernels on the CPU. See README.md.

add_library(ringfold_cudasim SHARED
  api_copy.cpp api_device.cpp api_graph.cpp api_launch.cpp api_memory.cpp api_stream.cpp block.cpp
  description.cpp errors.cpp fiber.cpp lock.cpp memory.cpp process.cpp runtime.cpp scheduler.cpp)
set_target_properties(ringfold_cudasim PROPERTIES
  CXX_VISIBILITY_PRESET default
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/lib
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_include_directories(ringfold_cudasim PUBLIC ${PROJECT_SOURCE_DIR}
                                            PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(ringfold_cudasim PUBLIC ringfold_cuda_headers PRIVATE ringfold_base)
# sanitizers.hpp says why ThreadSanitizer is off.
target_compile_options(ringfold_cudasim PRIVATE -O1 -fno-sanitize=thread -fno-semantic-interposition)
# Its threads outlast a module that is unloaded.
target_link_options(ringfold_cudasim PRIVATE LINKER:-z,nodelete LINKER:-Bsymbolic-functions
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
if(NOT RINGFOLD_SANITIZE MATCHES undefined)
  target_compile_definitions(ringfold_cudasim PRIVATE RINGFOLD_SIM_REPORTS_ALIGNMENT)
endif()

# ringfold_simulate_kernels(target file.cu ... [DEFINES name=value ...]): compiles the files as C++
# into the target, which it links to the simulator. With DEFINES it may be called again for the same
# files, and the target must not be an object library. A directory that does this cannot also give
# those files to CMake's CUDA language.
function(ringfold_simulate_kernels target)
  cmake_parse_arguments(PARSE_ARGV 1 kernels "" "" "DEFINES")
  set(owner ${target})
  if(kernels_DEFINES)
    string(MAKE_C_IDENTIFIER "${target}_${kernels_DEFINES}" owner)
    if(NOT TARGET ${owner})
      add_library(${owner} OBJECT)
      target_include_directories(${owner} PRIVATE $<TARGET_PROPERTY:${target},INCLUDE_DIRECTORIES>)
      target_compile_options(${owner} PRIVATE $<TARGET_PROPERTY:${target},COMPILE_OPTIONS>)
      target_compile_definitions(${owner} PRIVATE $<TARGET_PROPERTY:${target},COMPILE_DEFINITIONS>
                                                  ${kernels_DEFINES})
      target_link_libraries(${owner} PRIVATE ringfold_cuda_headers)
      target_sources(${target} PRIVATE $<TARGET_OBJECTS:${owner}>)
    endif()
  endif()
  set(options -include ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/device_code.hpp -Wno-unknown-pragmas
              -fno-strict-aliasing)
  if(NOT RINGFOLD_SANITIZE MATCHES undefined)
    list(APPEND options -fsanitize=alignment -fno-sanitize-recover=alignment)
  endif()
  target_sources(${owner} PRIVATE ${kernels_UNPARSED_ARGUMENTS})
  set_source_files_properties(${kernels_UNPARSED_ARGUMENTS} TARGET_DIRECTORY ${owner}
                              PROPERTIES LANGUAGE CXX COMPILE_OPTIONS "${options}"
                                         SKIP_PRECOMPILE_HEADERS ON)
  target_link_libraries(${target} PRIVATE ringfold_cudasim)
endfunction()

add_subdirectory(self_test)

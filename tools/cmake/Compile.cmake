# Compiler settings shared by every target of the project.

if(PROJECT_IS_TOP_LEVEL)
  if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
  endif()
  find_program(RINGFOLD_CCACHE ccache)
  if(RINGFOLD_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
    set(CMAKE_C_COMPILER_LAUNCHER ${RINGFOLD_CCACHE})
    # Without this, ccache passes over whatever uses a precompiled header.
    set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_SLOPPINESS=pch_defines,time_macros ${RINGFOLD_CCACHE})
  endif()
  set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
  set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
endif()

set(CMAKE_C_STANDARD 99)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_C_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_C_FLAGS_SANITIZE "-O1 -g1 -fno-omit-frame-pointer")
set(CMAKE_CXX_FLAGS_SANITIZE "-O1 -g1 -fno-omit-frame-pointer -D_GLIBCXX_ASSERTIONS")

# A parent project may have no build type.
add_compile_options($<$<CONFIG:>:-O2>)
# A fused multiply-add would make the bits of a result depend on the instruction set, and a parent's
# -ffast-math would reorder sums.
add_compile_options(-fno-fast-math -ffp-contract=off -Wall -Wextra -Wshadow -Wno-missing-field-initializers)
add_link_options(-fno-fast-math)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  # GCC 12 sees an overlap in plain std::string concatenation.
  add_compile_options(-Wno-restrict)
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  # std::stable_sort of libstdc++ 12 calls what that library has deprecated itself.
  add_compile_options(-U__DEPRECATED)
endif()
if(RINGFOLD_WERROR)
  add_compile_options(-Werror)
endif()
if(RINGFOLD_SANITIZE)
  add_compile_options(-fsanitize=${RINGFOLD_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${RINGFOLD_SANITIZE})
endif()

# ringfold_add_part(name SOURCES ... [USES ...]): one internal layer, linked into libringfold.
function(ringfold_add_part name)
  cmake_parse_arguments(PARSE_ARGV 1 part "" "" "SOURCES;USES")
  add_library(${name} STATIC ${part_SOURCES})
  target_include_directories(${name} PUBLIC ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src
                                            ${PROJECT_SOURCE_DIR})
  target_link_libraries(${name} PUBLIC ${part_USES})
endfunction()

# ringfold_add_module(name SOURCES ... [USES ...]): lib/ringfold/libringfold_<name>.so, which the
# library loads on demand, as the target ringfold_<name>.
function(ringfold_add_module name)
  cmake_parse_arguments(PARSE_ARGV 1 module "" "" "SOURCES;USES")
  set(target ringfold_${name})
  add_library(${target} MODULE ${module_SOURCES})
  target_link_libraries(${target} PRIVATE ${module_USES} ringfold_base)
  target_link_options(${target} PRIVATE LINKER:--version-script=${PROJECT_SOURCE_DIR}/tools/cmake/module.map)
  set_target_properties(${target} PROPERTIES LIBRARY_OUTPUT_DIRECTORY
                                             $<TARGET_FILE_DIR:ringfold>/ringfold)
  install(TARGETS ${target} LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/ringfold)
endfunction()

# The module that RINGFOLD_TRANSPORT=name loads.
function(ringfold_add_transport name)
  ringfold_add_module(transport_${name} ${ARGN})
endfunction()

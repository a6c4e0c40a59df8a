find_package(Catch2 REQUIRED)
include(Catch)

if(Catch2_VERSION VERSION_LESS 3)
  add_library(ringfold_catch STATIC support/catch_main.cpp)
  target_link_libraries(ringfold_catch PUBLIC Catch2::Catch2)
  target_compile_options(ringfold_catch PRIVATE -O0)
else()
  add_library(ringfold_catch INTERFACE)
  target_link_libraries(ringfold_catch INTERFACE Catch2::Catch2WithMain)
endif()

# Test cases take far longer to compile than to run, and half of that is reading these headers.
add_library(ringfold_test_headers OBJECT support/precompiled.cpp)
target_link_libraries(ringfold_test_headers PRIVATE ringfold_catch)
target_compile_options(ringfold_test_headers PRIVATE -Og -fPIC)
target_precompile_headers(ringfold_test_headers PRIVATE support/precompiled.hpp)

function(ringfold_compile_quickly target)
  target_compile_options(${target} PRIVATE -Og -fPIC)
  target_precompile_headers(${target} REUSE_FROM ringfold_test_headers)
endfunction()

ringfold_add_part(ringfold_test_support SOURCES support/ranks.cpp support/reference.cpp
                                                support/two_hosts.cpp
                  USES ringfold_base)

# ringfold_add_test(name SOURCES ... [USES ...] [LABEL label]): a Catch2 program, one CTest test per
# case. A case tagged [long] runs only under `tools/test --long`. That tag and [netns] become labels.
# Those two, and [unsanitized] cases, which a sanitizer would distort, are left out of its builds.
# The time limit is there to catch hangs, never to judge speed.
function(ringfold_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test "" "LABEL" "SOURCES;USES")
  add_executable(${name}_test ${test_SOURCES})
  set_target_properties(${name}_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY
                                                ${PROJECT_BINARY_DIR}/tests/bin)
  ringfold_compile_quickly(${name}_test)
  target_link_libraries(${name}_test PRIVATE ${test_USES} ringfold_test_support ringfold_catch)
  set(properties TIMEOUT 900 SKIP_REGULAR_EXPRESSION "SKIPPED:")
  set(ordinary "~[long]~[netns]")
  set(labels long netns)
  if(RINGFOLD_SANITIZE)
    string(APPEND ordinary "~[unsanitized]")
    set(labels)
  endif()
  if(test_LABEL)
    set(own_label LABELS ${test_LABEL})
  endif()
  catch_discover_tests(${name}_test TEST_PREFIX "${name}: " TEST_SPEC "${ordinary}"
                       PROPERTIES ${properties} ${own_label})
  foreach(label ${labels})
    catch_discover_tests(${name}_test TEST_PREFIX "${name}: " TEST_SPEC "[${label}]"
                         PROPERTIES ${properties} LABELS ${label})
  endforeach()
endfunction()

if(DEFINED ENV{TEST_REQUIRE_ALL})
  foreach(module cuda_host nccl pmix transport_mpi transport_ucx)
    if(NOT TARGET ringfold_${module})
      message(FATAL_ERROR "All tests were asked for, but ringfold_${module} cannot be built: see above")
    endif()
  endforeach()
endif()

add_subdirectory(base)
# Plans and kernels have no threads.
if(NOT RINGFOLD_SANITIZE MATCHES thread)
  add_subdirectory(plan)
  add_subdirectory(reduce)
endif()
add_subdirectory(bootstrap)
add_subdirectory(transports)
add_subdirectory(api)
add_subdirectory(collectives)
add_subdirectory(guest)
add_subdirectory(faults)
add_subdirectory(adapters)
if(RINGFOLD_CUDA_FOUND)
  add_subdirectory(cuda)
endif()
add_subdirectory(train)
add_subdirectory(ucx)
if(RINGFOLD_BUILD_TOOLS)
  add_subdirectory(tools)
  add_subdirectory(fuzz)
  add_subdirectory(examples)
  add_subdirectory(packages)
  add_subdirectory(rdma)
  add_subdirectory(mpi)
  add_subdirectory(dropin)
  add_subdirectory(launchers)
  add_subdirectory(cluster)
  add_subdirectory(torch)
endif()

# What a release hands out, and what it has promised.
if(RINGFOLD_SANITIZE)
  return()
endif()

function(package_test name)
  add_test(NAME "packages: ${name}" COMMAND ${ARGN})
  set_tests_properties("packages: ${name}" PROPERTIES TIMEOUT 1800 SKIP_REGULAR_EXPRESSION "SKIPPED:"
                       ENVIRONMENT "CC=${CMAKE_C_COMPILER};CXX=${CMAKE_CXX_COMPILER}")
endfunction()

foreach(library ringfold ringfold_train)
  package_test("lib${library} exports what its list says" ${CMAKE_CURRENT_SOURCE_DIR}/check_exports
               $<TARGET_FILE:${library}> ${CMAKE_CURRENT_SOURCE_DIR}/exports/${library}.txt)
endforeach()

set(modules)
foreach(module cuda pmix transport_mpi transport_ucx)
  if(TARGET ringfold_${module})
    list(APPEND modules $<TARGET_FILE:ringfold_${module}>)
  endif()
endforeach()
if(modules)
  package_test("modules have no dynamic initializers" ${CMAKE_CURRENT_SOURCE_DIR}/check_initializers ${modules})
endif()

set(check ${CMAKE_CURRENT_SOURCE_DIR}/check_package ${PROJECT_BINARY_DIR})
package_test("the tarball runs at any prefix" ${check} tarball)
package_test("the .deb runs, and names what it needs" ${check} deb)
package_test("FetchContent builds it unoptimised, with every module off" ${check} fetch_content)
package_test("add_subdirectory builds every module, under a parent's odd flags" ${check} subdirectory)
package_test("the source archive makes a wheel that runs" ${check} wheel)
set_tests_properties("packages: the tarball runs at any prefix" "packages: the .deb runs, and names what it needs"
                     PROPERTIES RESOURCE_LOCK install_manifest)
set_tests_properties("packages: FetchContent builds it unoptimised, with every module off" PROPERTIES COST 200)
set_tests_properties("packages: add_subdirectory builds every module, under a parent's odd flags"
                     "packages: the source archive makes a wheel that runs" PROPERTIES LABELS long)

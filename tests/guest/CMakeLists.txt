# Sanitizers have threads, mappings, signal handlers and exit checks of their own.
if(RINGFOLD_SANITIZE)
  return()
endif()

ringfold_add_test(
  guest
  SOURCES ../api/checks.cpp confinement_test.cpp footprint.cpp footprint_test.cpp process_test.cpp
          soak_test.cpp ${PROJECT_SOURCE_DIR}/src/engine/mesh/host_load.cpp
  USES ringfold::ringfold)
if(TARGET ringfold_transport_ucx)
  add_dependencies(guest_test ringfold_transport_ucx)
  set_source_files_properties(footprint.cpp PROPERTIES COMPILE_DEFINITIONS UCX_IS_BUILT)
endif()

add_executable(guest_unloading unloading.c)
set_target_properties(guest_unloading PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_include_directories(guest_unloading PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(guest_unloading PRIVATE ${CMAKE_DL_LIBS})
add_test(NAME "guest: the library may be unloaded with a call in flight"
         COMMAND guest_unloading $<TARGET_FILE:ringfold>)

# Modules with a bug each, to show that the simulator and the collectives' checks can find one.
ringfold_add_test(cuda_planted SOURCES planted_test.cpp LABEL cuda-sim
                  USES ringfold_simulated_platform)
target_compile_definitions(cuda_planted_test PRIVATE PLANTED_FOLDER="${CMAKE_CURRENT_BINARY_DIR}")

file(GLOB originals CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/cuda/kernels/*.cu
     ${PROJECT_SOURCE_DIR}/cuda/kernels/*.cuh ${PROJECT_SOURCE_DIR}/cuda/executor.cpp)

# plant(bug file): the mutant of `file`, as a path in `mutant`.
function(plant bug file)
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/${bug})
  add_custom_command(
    OUTPUT ${folder}/${file}
    COMMAND ${CMAKE_COMMAND} -DBUG=${bug} -DFROM=${PROJECT_SOURCE_DIR} -DTO=${folder}
            -P ${CMAKE_CURRENT_SOURCE_DIR}/plant.cmake
    DEPENDS plant.cmake ${originals})
  set(mutant ${folder}/${file} PARENT_SCOPE)
endfunction()

function(add_planted_module bug kernels)
  ringfold_simulated_module(planted_${bug} ${kernels} ${CMAKE_CURRENT_BINARY_DIR}/${bug} ${ARGN})
  add_dependencies(cuda_planted_test planted_${bug})
endfunction()

set(kernel_bugs none missing_barrier wrong_index)
if(RINGFOLD_SANITIZE MATCHES thread)
  list(APPEND kernel_bugs relaxed_flag)
endif()
foreach(bug ${kernel_bugs})
  plant(${bug} cuda/kernels/interpreter.cu)
  ringfold_add_part(planted_${bug}_kernels USES ringfold_cudasim)
  ringfold_simulate_kernels(planted_${bug}_kernels ${mutant})
  target_include_directories(planted_${bug}_kernels BEFORE PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${bug})
  add_planted_module(${bug} planted_${bug}_kernels)
endforeach()

plant(host_read cuda/executor.cpp)
add_planted_module(host_read planted_none_kernels ${mutant})

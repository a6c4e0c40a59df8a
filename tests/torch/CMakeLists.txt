# The Python package, as pip installs it into the environment that `tools/test --all` makes.

if(RINGFOLD_SANITIZE)
  return()
endif()
set(python ${PROJECT_BINARY_DIR}/python/bin/python)
if(NOT EXISTS ${python})
  if(DEFINED ENV{TEST_REQUIRE_ALL})
    message(FATAL_ERROR "All tests were asked for, but there is no ${python}")
  endif()
  add_test(NAME "torch: all" COMMAND echo "SKIPPED: tools/test --all installs PyTorch")
  set_tests_properties("torch: all" PROPERTIES LABELS torch SKIP_REGULAR_EXPRESSION "SKIPPED:")
  return()
endif()

file(GLOB_RECURSE adapter CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/adapters/torch/*.[ch]pp
     ${PROJECT_SOURCE_DIR}/src/adapters/torch/*.py ${PROJECT_SOURCE_DIR}/src/adapters/torch/*.pyi
     ${PROJECT_SOURCE_DIR}/src/adapters/torch/*.txt)
# It follows the product, so that all but the adapter comes from ccache.
add_custom_command(
  OUTPUT installed
  COMMAND env CC=${CMAKE_C_COMPILER} CXX=${CMAKE_CXX_COMPILER}
          ${python} -m pip install --quiet --no-build-isolation --no-deps
          -Cbuild-dir=${PROJECT_BINARY_DIR}/wheel -Ccmake.define.RINGFOLD_WERROR=${RINGFOLD_WERROR}
          ${PROJECT_SOURCE_DIR}
  COMMAND ${CMAKE_COMMAND} -E touch installed
  DEPENDS ${adapter} ${PROJECT_SOURCE_DIR}/pyproject.toml ringfold ringfold_cli
          ${PROJECT_BINARY_DIR}/python/pyvenv.cfg
  COMMENT "Installing the Python package" VERBATIM)
add_custom_target(ringfold_python ALL DEPENDS installed)
add_dependencies(ringfold_python ringfold_product)

# Importing PyTorch takes longer than most files of tests, so those share a process.
function(add_pytest name)
  list(TRANSFORM ARGN REPLACE ".+" "${CMAKE_CURRENT_SOURCE_DIR}/test_\\0.py")
  add_test(NAME "torch: ${name}" COMMAND ${python} -m pytest -q -p no:cacheprovider ${ARGN})
  set_tests_properties("torch: ${name}" PROPERTIES LABELS torch TIMEOUT 1500 COST 100)
endfunction()

add_pytest("calls, groups, errors and endings" async collectives errors faults groups messages
           process)
add_pytest("the package" package)
add_pytest("each parallelism matches one process" parallelisms)
add_pytest("exact training and its checks" sampler loss checks checkpoints)
add_pytest("Hugging Face" hugging_face)
add_pytest("PyTorch's own suite" pytorch_suite)

if(TARGET ringfold_cuda_simulated)
  add_library(ringfold_simulated_driver SHARED driver.cpp)
  target_link_libraries(ringfold_simulated_driver PRIVATE ringfold_cuda_headers ${CMAKE_DL_LIBS})
  set_target_properties(ringfold_simulated_driver PROPERTIES
    OUTPUT_NAME cuda SOVERSION 1 CXX_VISIBILITY_PRESET default
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  add_pytest("CUDA tensors, on the simulator" cuda)
  set_property(TEST "torch: CUDA tensors, on the simulator" PROPERTY ENVIRONMENT
    LD_PRELOAD=$<TARGET_FILE:ringfold_simulated_driver>:$<TARGET_FILE:ringfold_cudasim>
    RINGFOLD_MODULE_PATH=$<TARGET_FILE_DIR:ringfold_cuda_simulated>)
endif()

function(add_gpu_pytest name file)
  add_test(NAME "torch_gpu: ${name}" COMMAND sh -c
           "test -e /dev/nvidiactl && exec \"$@\"; echo SKIPPED: there is no CUDA device" sh
           ${python} -m pytest -q -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR}/${file} ${ARGN})
  set_tests_properties("torch_gpu: ${name}" PROPERTIES LABELS gpu TIMEOUT 1500
                       ENVIRONMENT TEST_DEVICE=cuda SKIP_REGULAR_EXPRESSION "SKIPPED:")
endfunction()

add_gpu_pytest("CUDA tensors" test_cuda.py)
add_gpu_pytest("each parallelism matches one process" test_parallelisms.py -k torchrun)

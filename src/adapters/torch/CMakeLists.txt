# The Python package's compiled half. pip builds it; tools/test configures it, for the linters and
# the tests, by setting RINGFOLD_TORCH and Python_EXECUTABLE.

option(RINGFOLD_TORCH "Build the PyTorch backend, against the PyTorch of Python_EXECUTABLE" OFF)
if(NOT RINGFOLD_TORCH)
  ringfold_summarize(PyTorch OFF "pip builds it: see docs/pytorch.md")
  return()
endif()

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/describe_torch.py
                OUTPUT_VARIABLE torch_facts ERROR_VARIABLE complaint RESULT_VARIABLE failed)
if(failed)
  message(FATAL_ERROR "ringfold is built against your own PyTorch, which ${Python_EXECUTABLE} cannot "
                      "use. Install it first, and give pip --no-build-isolation.\n${complaint}")
endif()
cmake_language(EVAL CODE "${torch_facts}")
ringfold_summarize(PyTorch ON "${RINGFOLD_TORCH_VERSION}")

add_library(ringfold_pytorch INTERFACE)
target_include_directories(ringfold_pytorch SYSTEM INTERFACE ${RINGFOLD_TORCH_INCLUDE_DIRS}
                                                             ${Python_INCLUDE_DIRS})
target_link_directories(ringfold_pytorch INTERFACE ${RINGFOLD_TORCH_LIBRARY_DIRS})
target_link_libraries(ringfold_pytorch INTERFACE torch_python torch_cpu c10)

Python_add_library(ringfold_torch MODULE WITH_SOABI
  backend.cpp collectives.cpp device_lane.cpp errors.cpp fresh_store.cpp group.cpp
  interpreter.cpp job.cpp list_collectives.cpp messages.cpp module.cpp monitored_barrier.cpp
  process.cpp sequencer.cpp sparse.cpp startup.cpp tensors.cpp work.cpp)
target_include_directories(ringfold_torch PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(ringfold_torch PRIVATE ringfold::ringfold ringfold_pytorch)
# PyTorch's headers take longer than all of these files, so they are read once. Its libraries are
# loaded by the time this is.
set_target_properties(ringfold_torch PROPERTIES OUTPUT_NAME _C UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0
                      INSTALL_RPATH "$ORIGIN/${CMAKE_INSTALL_LIBDIR};${CMAKE_INSTALL_RPATH}")

# Of PyTorch it takes only the copy of pybind11, so it compiles quickly and fits any version.
Python_add_library(ringfold_torch_sampler MODULE WITH_SOABI
  sampler/module.cpp ${PROJECT_SOURCE_DIR}/src/train/sampler.cpp)
target_include_directories(ringfold_torch_sampler PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_include_directories(ringfold_torch_sampler SYSTEM PRIVATE ${RINGFOLD_TORCH_INCLUDE_DIRS})
set_target_properties(ringfold_torch_sampler PROPERTIES OUTPUT_NAME _sampler)

if(SKBUILD)
  file(CONFIGURE OUTPUT built_for.json CONTENT [[
{"version": "@RINGFOLD_TORCH_VERSION@", "commit": "@RINGFOLD_TORCH_COMMIT@", "cuda": "@RINGFOLD_TORCH_CUDA@"}
]])
  install(TARGETS ringfold_torch ringfold_torch_sampler LIBRARY DESTINATION .)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/built_for.json DESTINATION .)
else()
  set_target_properties(ringfold_torch ringfold_torch_sampler PROPERTIES EXCLUDE_FROM_ALL ON)
endif()

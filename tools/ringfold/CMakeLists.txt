find_package(CLI11 REQUIRED)
find_package(nlohmann_json 3.9 REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(hwloc REQUIRED IMPORTED_TARGET hwloc>=2.5)

# Everything but main(), so that tests can link it. It sees the library's public API,
# and its own copy of the plans and their cost model.
add_library(ringfold_commands STATIC
  arguments.cpp
  bench/collectives.cpp
  bench/cpu_device.cpp
  bench/layout.cpp
  bench/nccl.cpp
  bench/options.cpp
  bench/reference.cpp
  bench/report.cpp
  bench/rig.cpp
  bench/sweep.cpp
  bench/workspace.cpp
  bench_command.cpp
  chart.cpp
  check_command.cpp
  dispatch.cpp
  failure.cpp
  info_command.cpp
  job.cpp
  json.cpp
  launcher.cpp
  machine.cpp
  output_file.cpp
  parse.cpp
  plan_command.cpp
  plan_prediction.cpp
  plan_units.cpp
  process_tree.cpp
  run_command.cpp
  scale_command.cpp
  train/blas.cpp
  train/dataset.cpp
  train/estimates.cpp
  train/experiments.cpp
  train/faults.cpp
  train/idx.cpp
  train/learner.cpp
  train/ledger.cpp
  train/mlp.cpp
  train/progress.cpp
  train/recipe.cpp
  train/training.cpp
  train/workload.cpp
  train_command.cpp
  verify_command.cpp)
target_include_directories(ringfold_commands PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(ringfold_commands
  PUBLIC ringfold::ringfold ringfold::train ringfold_plan
  PRIVATE CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json PkgConfig::hwloc)
target_link_libraries(ringfold_commands
  PRIVATE ringfold_base ringfold_verify Threads::Threads ${CMAKE_DL_LIBS})
# These two run once, and optimising them takes longer than building the rest.
set_source_files_properties(dispatch.cpp json.cpp PROPERTIES COMPILE_OPTIONS -O0)
if(RINGFOLD_SANITIZE)
  target_compile_options(ringfold_commands PRIVATE -Og)
else()
  # The loops over pixels and activations, which -O2 does not vectorise in GCC.
  set_source_files_properties(train/dataset.cpp train/mlp.cpp PROPERTIES COMPILE_OPTIONS -O3)
endif()

find_package(ZLIB 1.2.11)
if(ZLIB_FOUND)
  target_sources(ringfold_commands PRIVATE train/zlib_source.cpp)
  target_link_libraries(ringfold_commands PRIVATE ZLIB::ZLIB)
else()
  message(STATUS "Without zlib, `ringfold train` reads only IDX files that are not gzipped")
  target_sources(ringfold_commands PRIVATE train/zlib_absent.cpp)
endif()

add_executable(ringfold_cli main.cpp)
target_link_libraries(ringfold_cli PRIVATE ringfold_commands)
if(RINGFOLD_CUDA_FOUND)
  # The executable chooses the runtime. The static one looks for a driver only when it is called.
  target_sources(ringfold_commands PRIVATE bench/cuda_device.cpp
                                           ${PROJECT_SOURCE_DIR}/cuda/runtime/runtime.cpp)
  target_link_libraries(ringfold_commands PRIVATE ringfold_cuda_headers)
  target_link_libraries(ringfold_cli PRIVATE CUDA::cudart_static)
else()
  target_sources(ringfold_commands PRIVATE bench/cuda_absent.cpp)
endif()
file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(ringfold_cli PROPERTIES OUTPUT_NAME ringfold
                                              INSTALL_RPATH "$ORIGIN/${bin_to_lib};${CMAKE_INSTALL_RPATH}")
install(TARGETS ringfold_cli)

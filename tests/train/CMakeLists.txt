find_package(nlohmann_json 3.9 REQUIRED)

ringfold_add_test(
  train
  SOURCES checkpoint_test.cpp checks_test.cpp optimizer_test.cpp regroup_test.cpp
          released_checkpoints_test.cpp sampler_test.cpp toy.cpp trainer_test.cpp
  USES ringfold::train nlohmann_json::nlohmann_json)
set_source_files_properties(released_checkpoints_test.cpp PROPERTIES COMPILE_DEFINITIONS
  RINGFOLD_RELEASED_CHECKPOINTS="${CMAKE_CURRENT_SOURCE_DIR}/checkpoints")

if(TARGET ringfold_simulated_platform)
  ringfold_add_test(train_device SOURCES device_test.cpp LABEL cuda-sim
                    USES ringfold::train ringfold_simulated_platform ${CMAKE_DL_LIBS})
  add_dependencies(train_device_test ringfold_cuda_simulated)
endif()
if(TARGET ringfold_real_platform)
  ringfold_add_test(train_device_gpu SOURCES device_test.cpp LABEL gpu
                    USES ringfold::train ringfold_real_platform)
  add_dependencies(train_device_gpu_test ringfold_cuda)
endif()

ringfold_add_test(
  train
  SOURCES checkpoint_test.cpp checks_test.cpp optimizer_test.cpp regroup_test.cpp
          sampler_test.cpp toy.cpp trainer_test.cpp
  USES ringfold::train)

if(TARGET ringfold_simulated_platform)
  ringfold_add_test(train_device SOURCES device_test.cpp LABEL cuda-sim
                    USES ringfold::train ringfold_simulated_platform ${CMAKE_DL_LIBS})
  add_dependencies(train_device_test ringfold_cuda_simulated)
endif()

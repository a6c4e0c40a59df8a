ringfold_add_part(ringfold_engine
  SOURCES copy_tuner.cpp driver.cpp executor.cpp group.cpp health.cpp host_load.cpp mesh.cpp
          program.cpp runtime.cpp selector.cpp settings.cpp signature.cpp waiter.cpp
  USES ringfold_base ringfold_bootstrap ringfold_plan ringfold_reduce ringfold_shm ringfold_tcp)
target_compile_definitions(ringfold_engine PUBLIC RINGFOLD_VERSION="${PROJECT_VERSION}")

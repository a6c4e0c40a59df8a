ringfold_add_test(
  api
  SOURCES allocations.cpp arguments_test.cpp async_test.cpp checks.cpp failure_test.cpp
          matrix_test.cpp mismatch_test.cpp numerics_test.cpp pattern.cpp resources_test.cpp
          settings_test.cpp startup_test.cpp traffic_test.cpp pairing_test.cpp
          scale_test.cpp subgroup_test.cpp waiting_test.cpp copy_tuner_test.cpp fill_tuner_test.cpp
          ${PROJECT_SOURCE_DIR}/src/engine/mesh/pairing.cpp ${PROJECT_SOURCE_DIR}/src/engine/executor/copy_tuner.cpp
          ${PROJECT_SOURCE_DIR}/src/engine/executor/fill_tuner.cpp
  USES ringfold::ringfold)

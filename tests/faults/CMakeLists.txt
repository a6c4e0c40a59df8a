set(engine ${PROJECT_SOURCE_DIR}/src/engine)
ringfold_add_test(
  faults
  SOURCES ../api/checks.cpp ../guest/footprint.cpp blame_test.cpp chaos_rank.cpp chaos_test.cpp
          muster_test.cpp recorder_test.cpp shrink_test.cpp ${engine}/health/muster.cpp
  USES ringfold::ringfold)
if(TARGET ringfold_transport_ucx)
  add_dependencies(faults_test ringfold_transport_ucx)
  set_source_files_properties(../guest/footprint.cpp PROPERTIES COMPILE_DEFINITIONS UCX_IS_BUILT)
endif()

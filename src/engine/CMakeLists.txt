file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
ringfold_add_part(ringfold_engine SOURCES ${sources}
  USES ringfold_base ringfold_bootstrap ringfold_device ringfold_plan ringfold_reduce ringfold_shm
       ringfold_tcp)
target_compile_definitions(ringfold_engine PUBLIC RINGFOLD_VERSION="${PROJECT_VERSION}")

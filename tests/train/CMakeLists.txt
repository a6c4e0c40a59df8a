ringfold_add_test(
  train
  SOURCES checkpoint_test.cpp checks_test.cpp optimizer_test.cpp sampler_test.cpp toy.cpp
          trainer_test.cpp
  USES ringfold::train)
# Their time goes into compiling, not running.
set_source_files_properties(checkpoint_test.cpp checks_test.cpp sampler_test.cpp trainer_test.cpp
                            PROPERTIES COMPILE_OPTIONS -O0)

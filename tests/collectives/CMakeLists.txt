ringfold_add_test(
  collectives
  SOURCES ../api/checks.cpp arithmetic_test.cpp buffers_test.cpp copying_test.cpp exchange_test.cpp
          groups_test.cpp layouts.cpp matrix_test.cpp messages_test.cpp property_test.cpp trial.cpp
  USES ringfold::ringfold)

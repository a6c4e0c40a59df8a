ringfold_add_test(
  collectives
  SOURCES ../api/checks.cpp layouts.cpp matrix_test.cpp property_test.cpp trial.cpp
  USES ringfold::ringfold)

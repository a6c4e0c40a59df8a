ringfold_add_test(bootstrap SOURCES exchange_test.cpp jobs.cpp USES ringfold_bootstrap)

ringfold_add_test(transports
  SOURCES allocate_test.cpp allocated.cpp borrow_test.cpp connect_test.cpp credit_test.cpp
          cuts.cpp delivery_test.cpp ending_test.cpp harness.cpp lazy_test.cpp letters.cpp
          shm_test.cpp sleep_test.cpp subjects.cpp tcp_test.cpp
  USES ringfold_shm ringfold_tcp)

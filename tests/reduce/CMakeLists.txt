file(GLOB sources CONFIGURE_DEPENDS *.cpp)
ringfold_add_test(reduce SOURCES ${sources} USES ringfold_reduce)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
ringfold_add_test(plan SOURCES ${sources} USES ringfold_verify)

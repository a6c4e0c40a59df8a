file(GLOB sources CONFIGURE_DEPENDS *.cpp ../algorithms/*.cpp)
ringfold_add_part(ringfold_plan SOURCES ${sources})

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
ringfold_add_part(ringfold_verify SOURCES ${sources} USES ringfold_plan fmt::fmt)

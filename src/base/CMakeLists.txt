file(GLOB sources CONFIGURE_DEPENDS *.cpp)
ringfold_add_part(ringfold_base SOURCES ${sources} USES fmt::fmt Threads::Threads ${CMAKE_DL_LIBS})

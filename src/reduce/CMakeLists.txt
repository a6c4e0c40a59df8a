find_package(hwy REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
ringfold_add_part(ringfold_reduce SOURCES ${sources} USES ringfold_base)
target_link_libraries(ringfold_reduce PRIVATE hwy::hwy)

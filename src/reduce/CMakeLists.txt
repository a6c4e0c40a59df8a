find_package(hwy REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
ringfold_add_part(ringfold_reduce SOURCES ${sources} USES ringfold_base)
# Headers only: loading libhwy 1.0.3 calibrates a timer, which delays every process by milliseconds.
target_include_directories(ringfold_reduce SYSTEM
                           PRIVATE $<TARGET_PROPERTY:hwy::hwy,INTERFACE_INCLUDE_DIRECTORIES>)
if(RINGFOLD_SANITIZE MATCHES address)
  # Tracking the scope of every inlined vector makes these files very slow to compile.
  target_compile_options(ringfold_reduce PRIVATE -fno-sanitize-address-use-after-scope)
endif()

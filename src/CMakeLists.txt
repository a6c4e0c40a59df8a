add_subdirectory(base)
add_subdirectory(plan)
add_subdirectory(verify)
add_subdirectory(reduce)
add_subdirectory(bootstrap)
add_subdirectory(device)
add_subdirectory(engine)

file(GLOB sources CONFIGURE_DEPENDS api/*.cpp adapters/c/*.cpp)
add_library(ringfold SHARED ${sources})
add_library(ringfold::ringfold ALIAS ringfold)
target_include_directories(ringfold PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                           $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_features(ringfold INTERFACE cxx_std_20)
target_link_libraries(ringfold PRIVATE ringfold_engine)
# A rendezvous thread may outlive the call that started it, so the code must stay mapped.
target_link_options(ringfold PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map
                                     LINKER:-Bsymbolic-functions LINKER:-z,nodelete)
set_target_properties(ringfold PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0
                                          LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

# A small call passes through several files, so they are optimised together at link time. Fields
# that were stored one by one and are then loaded as a vector stall the processor, which
# doubles the cost of a small call.
include(CheckIPOSupported)
if(NOT DEFINED RINGFOLD_HAS_LTO)
  check_ipo_supported(RESULT has_lto LANGUAGES CXX)
  set(RINGFOLD_HAS_LTO ${has_lto} CACHE INTERNAL "")
endif()
if(NOT RINGFOLD_HAS_LTO)
  ringfold_summarize("Link-time tuning" OFF "small calls are slower; Clang needs its llvm-ar")
endif()
foreach(target ringfold ringfold_engine)
  set_target_properties(${target} PROPERTIES INTERPROCEDURAL_OPTIMIZATION_RELEASE ${RINGFOLD_HAS_LTO})
  target_compile_options(${target} PRIVATE -fno-tree-slp-vectorize -fno-plt)
endforeach()
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # Otherwise GCC warns that it optimises the parts one after another.
  target_link_options(ringfold PRIVATE $<$<CONFIG:Release>:-flto=auto>)
elseif(RINGFOLD_HAS_LTO)
  # Clang's linker reads the engine's archive only if it is told what is in it.
  target_link_options(ringfold_engine INTERFACE $<$<CONFIG:Release>:-flto=thin>)
endif()

add_subdirectory(train)

add_subdirectory(adapters/nccl)
add_subdirectory(adapters/torch)

add_subdirectory(bootstrap/pmix)

find_package(nlohmann_json 3.9 REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(ringfold_train SHARED ${sources})
add_library(ringfold::train ALIAS ringfold_train)
# No include path leads to src/, so the library can use nothing but the public API.
target_link_libraries(ringfold_train PUBLIC ringfold PRIVATE fmt::fmt nlohmann_json::nlohmann_json)
set(exports ${PROJECT_SOURCE_DIR}/src/exports.map)
target_link_options(ringfold_train PRIVATE LINKER:--version-script=${exports})
set_target_properties(ringfold_train PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0
                      EXPORT_NAME train LINK_DEPENDS ${exports} INSTALL_RPATH "$ORIGIN")

if(NOT RINGFOLD_SANITIZE)
  # These let the compiler vectorise square roots and choices. Neither changes a result.
  set_source_files_properties(kernels.cpp PROPERTIES COMPILE_OPTIONS
                              "-O3;-fno-math-errno;-fno-trapping-math")
endif()
# Optimising the JSON library takes longer than it could ever save.
set_source_files_properties(safetensors_header.cpp PROPERTIES COMPILE_OPTIONS -O0)

find_package(nlohmann_json 3.9 REQUIRED)

# An archive, so that the linker can hide its symbols: GCC exports every function that it clones.
add_library(ringfold_train_kernels STATIC kernels.cpp)
target_include_directories(ringfold_train_kernels PRIVATE ${PROJECT_SOURCE_DIR}/include)
if(NOT RINGFOLD_SANITIZE)
  # These let the compiler vectorise square roots and choices. None changes a result.
  target_compile_options(ringfold_train_kernels PRIVATE -O3 -fno-math-errno -fno-trapping-math)
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/kernels.cpp$")
add_library(ringfold_train SHARED ${sources})
add_library(ringfold::train ALIAS ringfold_train)
# No include path leads to src/, so the library can use nothing but the public API.
target_link_libraries(ringfold_train PUBLIC ringfold
                      PRIVATE ringfold_train_kernels fmt::fmt nlohmann_json::nlohmann_json)
set(exports ${PROJECT_SOURCE_DIR}/src/exports.map)
target_link_options(ringfold_train PRIVATE LINKER:--version-script=${exports}
                    LINKER:--exclude-libs=$<TARGET_FILE_NAME:ringfold_train_kernels>)
set_target_properties(ringfold_train PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0
                      EXPORT_NAME train LINK_DEPENDS ${exports}
                      INSTALL_RPATH "$ORIGIN;${CMAKE_INSTALL_RPATH}")

# Optimising the JSON library takes longer than it could ever save.
set_source_files_properties(safetensors_header.cpp PROPERTIES COMPILE_OPTIONS -O0)

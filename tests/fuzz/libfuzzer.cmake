# ringfold_add_fuzzer() as tools/fuzz needs it. CMakeLists.txt has the contract.

set(RINGFOLD_BUILD ${root}/build CACHE PATH "An ordinary build of the library, without sanitizers")
set(RINGFOLD_SANITIZE address,undefined,fuzzer-no-link)
set(CMAKE_BUILD_TYPE Sanitize)
include(${root}/tools/cmake/Compile.cmake)

find_package(fmt REQUIRED)
find_package(ZLIB REQUIRED)
include_directories(${root} ${root}/include ${root}/src ${root}/tools/ringfold)
file(GLOB parts ${RINGFOLD_BUILD}/src/*/libringfold_*.a ${RINGFOLD_BUILD}/transports/*/libringfold_*.a)
# GCC may have left it in a form that only GCC can link.
list(FILTER parts EXCLUDE REGEX "_engine.a$")

function(ringfold_add_fuzzer name)
  cmake_parse_arguments(PARSE_ARGV 1 fuzzer "" "" "USES;COVERS")
  list(TRANSFORM fuzzer_COVERS PREPEND ${root}/)
  add_executable(${name} ${name}.cpp frame.cpp ${fuzzer_COVERS})
  target_link_options(${name} PRIVATE -fsanitize=fuzzer)
  target_link_libraries(${name} PRIVATE -Wl,--start-group ${parts} -Wl,--end-group
                        ${RINGFOLD_BUILD}/lib/libringfold.so fmt::fmt ZLIB::ZLIB sodium
                        ${CMAKE_DL_LIBS})
  set_property(GLOBAL APPEND PROPERTY fuzzers ${name})
  get_property(fuzzers GLOBAL PROPERTY fuzzers)
  list(JOIN fuzzers "\n" lines)
  file(WRITE ${PROJECT_BINARY_DIR}/targets "${lines}\n")
endfunction()

# The ordinary build makes each target a quick test that needs no Clang. tools/fuzz builds this
# folder again as a project of its own, with libFuzzer, on the libraries of the ordinary build.
cmake_minimum_required(VERSION 3.22)
get_filename_component(root ../.. ABSOLUTE)

if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
  project(ringfold_fuzz LANGUAGES C CXX)
  include(libfuzzer.cmake)
else()
  add_library(ringfold_fuzz_replay STATIC frame.cpp replay.cpp)
  target_compile_options(ringfold_fuzz_replay PRIVATE -Og)

  # ringfold_add_fuzzer(name USES ... COVERS ...), from name.cpp. The quick test links USES. For
  # libFuzzer the sources in COVERS are compiled with sanitizers, and what else they need is taken
  # as it is from libringfold.so and from the archives of all its parts but the engine.
  function(ringfold_add_fuzzer name)
    cmake_parse_arguments(PARSE_ARGV 1 fuzzer "" "" "USES;COVERS")
    add_executable(fuzz_${name} ${name}.cpp)
    target_compile_options(fuzz_${name} PRIVATE -Og)
    target_link_libraries(fuzz_${name} PRIVATE ringfold_fuzz_replay ${fuzzer_USES})
    set_target_properties(fuzz_${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY
                                                  ${PROJECT_BINARY_DIR}/tests/bin)
    add_test(NAME "fuzz: ${name} takes its seeds, whole and damaged" COMMAND fuzz_${name})
    foreach(source ${fuzzer_COVERS})
      if(NOT EXISTS ${root}/${source})
        message(FATAL_ERROR "The fuzz target ${name} covers ${source}, which does not exist")
      endif()
    endforeach()
  endfunction()
endif()

ringfold_add_fuzzer(settings USES ringfold_engine ringfold
                    COVERS src/engine/settings/settings.cpp src/engine/settings/transport_kinds.cpp)

# Lifelines need nothing of UCX.
ringfold_add_fuzzer(handshake USES ringfold_bootstrap ringfold_tcp
                    COVERS src/base/doorkeeper.cpp src/base/secret.cpp src/bootstrap/claim.cpp
                           src/bootstrap/client.cpp src/bootstrap/connection.cpp
                           src/bootstrap/member.cpp src/bootstrap/protocol.cpp
                           src/bootstrap/server.cpp transports/tcp/line.cpp
                           transports/tcp/switchboard.cpp transports/ucx/lifelines.cpp)
if(TARGET fuzz_handshake)
  target_sources(fuzz_handshake PRIVATE ${root}/transports/ucx/lifelines.cpp)
endif()

file(GLOB tcp RELATIVE ${root} ${root}/transports/tcp/*.cpp)
ringfold_add_fuzzer(messages USES ringfold_engine ringfold ringfold_tcp
                    COVERS src/engine/health/bulletin.cpp src/engine/executor/signature.cpp src/engine/health/verdict.cpp
                           ${tcp})

find_package(ZLIB)
if(ZLIB_FOUND)
  ringfold_add_fuzzer(idx USES ringfold_commands ZLIB::ZLIB
                      COVERS tools/ringfold/train/idx.cpp tools/ringfold/train/zlib_source.cpp
                             tools/ringfold/failure.cpp tools/ringfold/parse.cpp)
endif()

file(GLOB trainer RELATIVE ${root} ${root}/src/train/*.cpp)
list(FILTER trainer EXCLUDE REGEX "/(check_.*|checks|gradient_sync|metrics|references).cpp$")
ringfold_add_fuzzer(checkpoint USES ringfold::train COVERS ${trainer})

# A transport of one's own, built against an installed ringfold. Run a program on it with
#   RINGFOLD_MODULE_PATH=<this build folder> RINGFOLD_TRANSPORT=unix
cmake_minimum_required(VERSION 3.22)
project(ringfold_unix_transport LANGUAGES CXX)
if(NOT TARGET ringfold::ringfold)
  find_package(ringfold REQUIRED)
endif()

add_library(ringfold_transport_unix MODULE link.cpp transport.cpp)
target_link_libraries(ringfold_transport_unix PRIVATE ringfold::ringfold)
set_target_properties(ringfold_transport_unix PROPERTIES LIBRARY_OUTPUT_DIRECTORY
                                                         ${CMAKE_CURRENT_BINARY_DIR})

# A project that builds ringfold, from the folder SOURCE, as a part of itself.
cmake_minimum_required(VERSION 3.22)
project(consumer LANGUAGES CXX)

if(FETCH)
  include(FetchContent)
  FetchContent_Declare(ringfold SOURCE_DIR ${SOURCE})
  FetchContent_MakeAvailable(ringfold)
else()
  add_subdirectory(${SOURCE} ringfold)
endif()

add_executable(sum ${SOURCE}/docs/examples/sum.cpp)
target_link_libraries(sum PRIVATE ringfold::ringfold)

# Part of ringfold's own tests, and also a whole project that uses an installed ringfold.
cmake_minimum_required(VERSION 3.22)
project(ringfold_examples LANGUAGES C CXX)
if(NOT TARGET ringfold::ringfold)
  find_package(ringfold REQUIRED)
endif()

foreach(source sum.cpp sum.c tour.cpp)
  string(REPLACE "." "_" name example_${source})
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE ringfold::ringfold)
endforeach()

add_executable(example_train_cpp train.cpp)
target_link_libraries(example_train_cpp PRIVATE ringfold::train)

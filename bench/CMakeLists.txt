find_package(benchmark REQUIRED)

add_executable(link_bench link_bench.cpp)
target_link_libraries(link_bench PRIVATE ringfold_tcp benchmark::benchmark)

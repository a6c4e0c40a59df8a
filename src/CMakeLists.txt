add_subdirectory(base)
add_subdirectory(reduce)
add_subdirectory(bootstrap)

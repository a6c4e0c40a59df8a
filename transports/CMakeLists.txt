add_subdirectory(shm)
add_subdirectory(tcp)

add_subdirectory(shm)
add_subdirectory(tcp)
add_subdirectory(ucx)
add_subdirectory(mpi)

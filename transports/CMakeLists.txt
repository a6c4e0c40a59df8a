add_subdirectory(tcp)

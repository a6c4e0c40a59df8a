# The library, its headers, a CMake package and a pkg-config file, all relocatable.

include(CMakePackageConfigHelpers)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/ringfold)

install(TARGETS ringfold EXPORT ringfold)
install(DIRECTORY include/ringfold TYPE INCLUDE)
install(EXPORT ringfold NAMESPACE ringfold:: FILE ringfold-config.cmake DESTINATION ${package_dir})
write_basic_package_version_file(ringfold-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/ringfold-config-version.cmake DESTINATION ${package_dir})

file(RELATIVE_PATH pc_to_include ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
     ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(tools/cmake/ringfold.pc.in ringfold.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/ringfold.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

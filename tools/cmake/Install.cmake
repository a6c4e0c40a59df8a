# The libraries, their headers, a CMake package and pkg-config files, all relocatable.

include(CMakePackageConfigHelpers)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/ringfold)

install(TARGETS ringfold ringfold_train EXPORT ringfold)
install(DIRECTORY include/ringfold TYPE INCLUDE)
install(EXPORT ringfold NAMESPACE ringfold:: FILE ringfold-config.cmake DESTINATION ${package_dir})
write_basic_package_version_file(ringfold-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/ringfold-config-version.cmake DESTINATION ${package_dir})

file(RELATIVE_PATH pc_to_include ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
     ${CMAKE_INSTALL_FULL_INCLUDEDIR})
foreach(file ringfold.pc ringfold-train.pc)
  configure_file(tools/cmake/${file}.in ${file} @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${file} DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endforeach()

# What `cmake --install` puts beside the shared library, for `find_package(headrace)`.

include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/headrace)
set(version_file ${PROJECT_BINARY_DIR}/headrace-config-version.cmake)
write_basic_package_version_file(${version_file} COMPATIBILITY AnyNewerVersion)

install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/headrace TYPE INCLUDE)
install(EXPORT headrace NAMESPACE headrace:: FILE headrace-config.cmake DESTINATION ${package_folder})
install(FILES ${version_file} DESTINATION ${package_folder})
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE TYPE DOC)

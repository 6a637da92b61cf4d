# What `cmake --install` puts in place for `find_package(headrace)`. It is a shared library, so that
# it can hide its insides, and a program needs none of the libraries that Headrace is built with.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

add_library(headrace_shared SHARED)
get_target_property(layers headrace LINK_LIBRARIES)
target_link_libraries(headrace_shared PRIVATE ${layers})
target_link_options(headrace_shared PRIVATE LINKER:--no-undefined)
target_compile_features(headrace_shared INTERFACE cxx_std_20)

# Releases promise source compatibility only, so each minor version has a name of its own.
set_target_properties(headrace_shared PROPERTIES
  OUTPUT_NAME headrace
  EXPORT_NAME headrace
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
  VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})

headrace_export_only(headrace_shared ${CMAKE_CURRENT_LIST_DIR}/headrace.map)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/headrace)
set(version_file ${PROJECT_BINARY_DIR}/headrace-config-version.cmake)
write_basic_package_version_file(${version_file} COMPATIBILITY AnyNewerVersion)

install(TARGETS headrace_shared EXPORT headrace INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/headrace TYPE INCLUDE)
install(EXPORT headrace NAMESPACE headrace:: FILE headrace-config.cmake DESTINATION ${package_folder})
install(FILES ${version_file} DESTINATION ${package_folder})
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE TYPE DOC)

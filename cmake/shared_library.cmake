# The one copy of the engine that the command, the Python module and installed programs all use. It
# hides its insides, and a program needs none of the libraries that Headrace is built with.

include(GNUInstallDirs)

headrace_shared_library(headrace_shared ${PROJECT_BINARY_DIR}/lib)
headrace_export_only(headrace_shared ${CMAKE_CURRENT_LIST_DIR}/headrace.map)
set_target_properties(headrace_shared PROPERTIES EXPORT_NAME headrace)

if(SKBUILD)
  # A wheel cannot hold links.
  install(TARGETS headrace_shared LIBRARY DESTINATION headrace/lib NAMELINK_SKIP)
else()
  set_target_properties(headrace_shared PROPERTIES VERSION ${PROJECT_VERSION})
  install(TARGETS headrace_shared EXPORT headrace INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
endif()

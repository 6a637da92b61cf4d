add_library(late_device_objects OBJECT late_device.cpp late_kernels.cpp)
target_include_directories(late_device_objects PUBLIC .)
target_link_libraries(late_device_objects PUBLIC headrace headrace_internal)

if(HEADRACE_BUILD_PYTHON)
  nanobind_add_module(late_device NOMINSIZE NB_SUPPRESS_WARNINGS module.cpp)
  target_link_libraries(late_device PRIVATE late_device_objects headrace_bindings)
  set_target_properties(late_device PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/python)
endif()

include(GoogleTest)

# The tests take far longer to compile than to run.
add_compile_options($<$<CONFIG:Release>:-O1>)

add_subdirectory(cpu)
add_subdirectory(dropin)
add_subdirectory(onnx)
add_subdirectory(engine)
add_subdirectory(late_device)
add_subdirectory(plugins)
add_subdirectory(streams)

if(HEADRACE_CUDA AND HEADRACE_BUILD_PYTHON AND HEADRACE_BUILD_CLI)
  add_subdirectory(simulated_gpu)
endif()

add_custom_target(cpp_tests)
add_dependencies(cpp_tests
  allocation_tests cpu_tests dropin_tests engine_tests onnx_tests stream_tests)

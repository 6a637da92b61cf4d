include(GoogleTest)

add_subdirectory(cpu)
add_subdirectory(onnx)
add_subdirectory(engine)
add_subdirectory(late_device)
add_subdirectory(plugins)
add_subdirectory(streams)

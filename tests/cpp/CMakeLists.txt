include(GoogleTest)

add_subdirectory(cpu)
add_subdirectory(onnx)
add_subdirectory(engine)

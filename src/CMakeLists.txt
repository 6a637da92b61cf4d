add_library(headrace STATIC)
add_library(headrace::headrace ALIAS headrace)
target_include_directories(headrace PUBLIC ${PROJECT_SOURCE_DIR}/include)
target_compile_features(headrace PUBLIC cxx_std_20)

add_subdirectory(base)
add_subdirectory(primitives)
add_subdirectory(cpu)
add_subdirectory(onnx)

add_subdirectory(kernels)

add_executable(executor_benchmarks executor.cpp)
target_link_libraries(executor_benchmarks PRIVATE
  headrace headrace_internal benchmark::benchmark_main)

if(TARGET headrace_onnxruntime)
  add_executable(c_api_benchmarks EXCLUDE_FROM_ALL dropin/call_cost.cpp)
  target_link_libraries(c_api_benchmarks PRIVATE
    headrace_onnxruntime headrace_shared headrace_options onnxruntime::headers benchmark::benchmark)
  target_compile_definitions(c_api_benchmarks PRIVATE
    HEADRACE_EXAMPLE_MODEL="${PROJECT_SOURCE_DIR}/examples/languages/model.onnx")
endif()

add_executable(kernel_benchmarks kernels.cpp)
target_link_libraries(kernel_benchmarks PRIVATE headrace headrace_internal hwy::hwy benchmark::benchmark)

add_subdirectory(kernels)

add_executable(executor_benchmarks executor.cpp)
target_link_libraries(executor_benchmarks PRIVATE
  headrace headrace_internal benchmark::benchmark_main)

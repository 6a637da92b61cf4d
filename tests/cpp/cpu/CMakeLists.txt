add_executable(cpu_tests
  attention/attention_test.cpp
  attention/skipping_test.cpp
  conv/convolution_test.cpp
  conv/integer_convolution_test.cpp
  conv/pool_test.cpp
  conv/separable_convolution_test.cpp
  gemm/bfloat16_test.cpp
  gemm/integer_matmul_test.cpp
  gemm/matmul_test.cpp
  gemm/nbits_matmul_test.cpp
  gemm/quantized_rows_test.cpp
  gemm/unpacked_matmul_test.cpp
  harness.cpp
  movement/movement_test.cpp
  movement/ragged_rows_test.cpp
  pointwise/cast_test.cpp
  pointwise/dynamic_quantize_test.cpp
  pointwise/functions_test.cpp
  pointwise/look_up_test.cpp
  pointwise/pointwise_test.cpp
  recurrent/recurrence_test.cpp
  reduce/normalize_test.cpp
  reduce/reduce_test.cpp
  reduce/softmax_test.cpp
  resize/resample_test.cpp
  threads/machine_test.cpp
  threads/thread_pool_test.cpp
)

# Without the rest of the library, a build for another processor takes a third as long.
add_library(cpu_device STATIC)
target_link_libraries(cpu_device PRIVATE
  headrace_base headrace_cpu headrace_platform headrace_primitives headrace_runtime)
target_link_libraries(cpu_tests PRIVATE cpu_device headrace_internal hwy::hwy GTest::gtest_main)
target_include_directories(cpu_tests PRIVATE .)

# The tests list the targets that the kernels were built for.
target_compile_definitions(cpu_tests PRIVATE $<TARGET_PROPERTY:headrace_cpu,COMPILE_DEFINITIONS>)

# Unoptimized, the references would take longer to run than the tests take to compile.
target_compile_options(cpu_tests PRIVATE -O1)
gtest_discover_tests(cpu_tests)

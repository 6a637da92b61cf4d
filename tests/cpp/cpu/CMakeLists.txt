add_executable(cpu_tests
  attention_test.cpp
  bfloat16_test.cpp
  block_matmul_test.cpp
  cast_test.cpp
  convolution_test.cpp
  dynamic_quantize_test.cpp
  functions_test.cpp
  harness.cpp
  integer_convolution_test.cpp
  integer_matmul_test.cpp
  machine_test.cpp
  matmul_test.cpp
  movement_test.cpp
  normalize_test.cpp
  pointwise_test.cpp
  pool_test.cpp
  recurrence_test.cpp
  reduce_test.cpp
  resample_test.cpp
  softmax_test.cpp
  thread_pool_test.cpp
)

# Without the rest of the library, a build for another processor takes a third as long.
add_library(cpu_device STATIC)
target_link_libraries(cpu_device PRIVATE
  headrace_base headrace_cpu headrace_primitives headrace_runtime)
target_link_libraries(cpu_tests PRIVATE cpu_device headrace_internal hwy::hwy GTest::gtest_main)

# The tests list the targets that the kernels were built for.
target_compile_definitions(cpu_tests PRIVATE $<TARGET_PROPERTY:headrace_cpu,COMPILE_DEFINITIONS>)

# Unoptimized, the references would take longer to run than the tests take to compile.
target_compile_options(cpu_tests PRIVATE -O1)
gtest_discover_tests(cpu_tests)

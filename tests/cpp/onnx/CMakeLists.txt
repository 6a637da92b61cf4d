add_executable(onnx_tests
  changing_file_test.cpp
  checksum_test.cpp
  external_data_test.cpp
  model_test.cpp
  tensor_test.cpp
)
target_link_libraries(onnx_tests PRIVATE
  headrace headrace_internal protozero::headers xxhash::headers GTest::gmock GTest::gtest_main)
gtest_discover_tests(onnx_tests)

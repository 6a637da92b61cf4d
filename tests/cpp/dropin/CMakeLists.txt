add_executable(dropin_tests
  config_entries_test.cpp
  session_test.cpp
  status_test.cpp
)

# The helpers that write ONNX files are the reader's.
target_include_directories(dropin_tests PRIVATE ../onnx)
target_link_libraries(dropin_tests PRIVATE
  headrace_ort headrace headrace_internal nlohmann_json::nlohmann_json protozero::headers
  GTest::gmock_main)
gtest_discover_tests(dropin_tests)

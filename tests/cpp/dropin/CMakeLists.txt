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

if(TARGET headrace_onnxruntime)
  add_executable(c_api_tests c_api_test.cpp)
  target_include_directories(c_api_tests PRIVATE ../onnx)
  target_link_libraries(c_api_tests PRIVATE
    headrace_onnxruntime onnxruntime::headers headrace_internal protozero::headers GTest::gmock_main)
  gtest_discover_tests(c_api_tests)
  add_dependencies(dropin_tests c_api_tests)
endif()

# These also run under ThreadSanitizer, so they are a program of their own.
add_executable(stream_tests
  front_end_test.cpp
  logical_streams_test.cpp
  observer_test.cpp
  placement_test.cpp
  schedule_test.cpp
  session_test.cpp
  slicing_test.cpp
  stream_test.cpp
)
target_link_libraries(stream_tests PRIVATE late_device_objects GTest::gmock_main)
gtest_discover_tests(stream_tests)

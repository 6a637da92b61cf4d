add_executable(engine_tests
  arena_test.cpp
  as_strided_test.cpp
  axis_links_test.cpp
  dim_test.cpp
  exec_graph_test.cpp
  flat_map_test.cpp
  layout_test.cpp
  memory_plan_test.cpp
  mock_test.cpp
  model_test.cpp
  pages_test.cpp
  plan_cache_test.cpp
  plugin_test.cpp
  registries_test.cpp
  sequence_test.cpp
  shared_weights_test.cpp
  tensor_map_test.cpp
  variables_test.cpp
)

# It replaces the allocation functions, so it is a program of its own.
add_executable(allocation_tests
  allocation_failure_test.cpp
  allocation_hooks.cpp
  allocation_test.cpp
  endurance_test.cpp
)
target_compile_definitions(allocation_tests PRIVATE
  HEADRACE_EXAMPLE_MODEL="${PROJECT_SOURCE_DIR}/examples/languages/model.onnx")

foreach(tests engine_tests allocation_tests)
  target_link_libraries(${tests} PRIVATE headrace headrace_internal GTest::gmock_main)
  gtest_discover_tests(${tests})
endforeach()

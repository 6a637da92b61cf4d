add_executable(engine_tests
  api/as_strided_test.cpp
  api/model_test.cpp
  api/tensor_map_test.cpp
  base/layout_test.cpp
  base/pages_test.cpp
  base/sequence_test.cpp
  extension/mock_test.cpp
  extension/plugin_test.cpp
  graph/axis_links_test.cpp
  graph/dim_test.cpp
  lowering/exec_graph_test.cpp
  lowering/ragged_test.cpp
  lowering/registries_test.cpp
  runtime/arena_test.cpp
  runtime/lockstep_test.cpp
  runtime/memory_plan_test.cpp
  runtime/output_memory_test.cpp
  runtime/plan_cache_test.cpp
  runtime/shared_weights_test.cpp
  runtime/variables_test.cpp
)

# It replaces the allocation functions, so it is a program of its own.
add_executable(allocation_tests
  allocation/allocation_failure_test.cpp
  allocation/allocation_hooks.cpp
  allocation/allocation_test.cpp
  allocation/endurance_test.cpp
)
target_compile_definitions(allocation_tests PRIVATE
  HEADRACE_EXAMPLE_MODEL="${PROJECT_SOURCE_DIR}/examples/languages/model.onnx")

foreach(tests engine_tests allocation_tests)
  target_link_libraries(${tests} PRIVATE headrace headrace_internal GTest::gmock_main)
  target_include_directories(${tests} PRIVATE .)
  gtest_discover_tests(${tests})
endforeach()

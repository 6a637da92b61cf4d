headrace_layer(graph LOAD_TIME SOURCES
  definition.cpp
  dim.cpp
  expansion.cpp
  function_limits.cpp
  functions.cpp
  graph.cpp
  graph_builder.cpp
  import.cpp
  inference.cpp
  shapes.cpp
  slice_region.cpp
  source_order.cpp
  variables.cpp
)

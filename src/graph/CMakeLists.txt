headrace_layer(graph SOURCES
  definition.cpp
  dim.cpp
  expansion.cpp
  graph.cpp
  graph_builder.cpp
  import.cpp
  inference.cpp
  shapes.cpp
  source_order.cpp
)

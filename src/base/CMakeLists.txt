headrace_layer(base SOURCES
  data_types.cpp
  elements.cpp
  layout.cpp
  memory.cpp
  tensor.cpp
)

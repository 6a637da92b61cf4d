headrace_layer(base SOURCES
  data_types.cpp
  layout.cpp
  memory.cpp
  tensor.cpp
)

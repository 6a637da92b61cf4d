headrace_layer(base SOURCES
  data_types.cpp
  elements.cpp
  fork.cpp
  layout.cpp
  memory.cpp
  memory_budget.cpp
  pages.cpp
  strided_view.cpp
  tensor.cpp
  text.cpp
)

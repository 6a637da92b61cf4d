headrace_layer(base SOURCES
  checkpoint.cpp
  data_types.cpp
  elements.cpp
  layout.cpp
  memory.cpp
  memory_budget.cpp
  pages.cpp
  sequence.cpp
  strided_view.cpp
  strings.cpp
  tensor.cpp
  text.cpp
  unicode/utf8.cpp
  USES utf8proc::library
)

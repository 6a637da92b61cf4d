headrace_layer(tools LOAD_TIME SOURCES
  arrays/elements.cpp
  arrays/files.cpp
  arrays/unicode.cpp
  drawing/graph_painter.cpp
  drawing/painter.cpp
  drawing/picture.cpp
  drawing/program_painter.cpp
  inspection.cpp
  survey.cpp
  verification/comparison.cpp
  verification/isolation.cpp
  verification/verification.cpp
)

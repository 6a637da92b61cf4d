headrace_layer(api SOURCES
  arguments.cpp
  as_strided.cpp
  builtins.cpp
  engine.cpp
  model.cpp
  view_copy.cpp
)

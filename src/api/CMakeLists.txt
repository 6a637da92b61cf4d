headrace_layer(api SOURCES
  arguments.cpp
  builtins.cpp
  engine.cpp
  model.cpp
)

headrace_layer(api SOURCES
  arguments.cpp
  as_strided.cpp
  builtins.cpp
  engine.cpp
  model.cpp
  stream.cpp
  task.cpp
  task_queue.cpp
  view_copy.cpp
)

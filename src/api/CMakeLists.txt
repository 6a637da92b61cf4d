headrace_layer(api SOURCES
  arguments.cpp
  builtins.cpp
  engine.cpp
  model.cpp
  stream.cpp
  task.cpp
  task_queue.cpp
)

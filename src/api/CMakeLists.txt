headrace_layer(api USES nlohmann_json::nlohmann_json xxhash::headers SOURCES
  arguments.cpp
  as_strided.cpp
  builtins.cpp
  compiled_model.cpp
  engine.cpp
  model.cpp
  safetensors.cpp
  session.cpp
  session_file.cpp
  slicing.cpp
  spoiled_memory.cpp
  stream.cpp
  task.cpp
  task_queue.cpp
  transaction.cpp
  view_copy.cpp
)

headrace_layer(platform USES ${CMAKE_DL_LIBS} SOURCES
  clock.cpp
  cpu_features.cpp
  fork.cpp
  input_file.cpp
  machine.cpp
  save_file.cpp
  shared_library.cpp
  threads.cpp
  virtual_memory.cpp
)

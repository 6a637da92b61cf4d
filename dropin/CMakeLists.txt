# What ONNX Runtime's options, failures and sessions mean, for every front end that has its API.
# Whoever links this chooses the engine's library.
add_library(headrace_ort STATIC
  ort/config_entries.cpp
  ort/options.cpp
  ort/profiler.cpp
  ort/session.cpp
  ort/status.cpp
)
target_include_directories(headrace_ort PUBLIC .)
target_link_libraries(headrace_ort PUBLIC headrace_options PRIVATE nlohmann_json::nlohmann_json)

headrace_layer(extension SOURCES
  external.cpp
  guessed_rule.cpp
  mock_messages.cpp
  plugin_converter.cpp
  plugin_rule.cpp
  plugins.cpp
  shape_sources.cpp
  stand_in.cpp
  substitution.cpp
)

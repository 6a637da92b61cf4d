headrace_layer(lowering SOURCES
  conversion.cpp
  emitter.cpp
  exec_graph.cpp
  flatten.cpp
  liveness.cpp
  lower.cpp
  nested_call.cpp
  origins.cpp
  pixels.cpp
  schedule.cpp
  slice_body.cpp
  slice_rule_builder.cpp
  slicing.cpp
  tensor_kernel.cpp
)

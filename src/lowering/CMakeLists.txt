headrace_layer(lowering SOURCES
  emit/channels_last.cpp
  emit/conversion.cpp
  emit/emitter.cpp
  emit/nested_call.cpp
  emit/tensor_kernel.cpp
  exec_graph/exec_graph.cpp
  exec_graph/flatten.cpp
  exec_graph/lifetimes.cpp
  exec_graph/schedule.cpp
  lower.cpp
  origins.cpp
  slices/slice_body.cpp
  slices/slice_plan.cpp
  slices/slice_rule_builder.cpp
  slices/slice_tuner.cpp
  slices/slicing.cpp
)

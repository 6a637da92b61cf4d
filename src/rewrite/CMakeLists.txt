headrace_layer(rewrite LOAD_TIME SOURCES
  attention.cpp
  constant_folding.cpp
  dead_nodes.cpp
  duplicates.cpp
  epilogues.cpp
  expands.cpp
  formula.cpp
  gelu.cpp
  match.cpp
  normalization.cpp
  optimize.cpp
  pointwise_chains.cpp
  powers.cpp
  shape_arithmetic.cpp
  streams.cpp
)

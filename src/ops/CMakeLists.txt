# Each of these files defines `void register_<its name>(Registrar&)`. This list is the only other
# place that names them.
set(operator_files
  control/if
  control/loop
  sequence/optional
  sequence/sequence
  math/gemm
  math/matmul
  math/reduce
  neural/attention
  neural/channel_normalization
  neural/convolution
  neural/layer_normalization
  neural/normalize
  neural/pool
  neural/softmax
  pointwise/activations
  pointwise/arithmetic
  pointwise/cast
  pointwise/logic
  pointwise/pointwise
  pointwise/unary
  shape/dimensions
  shape/expand
  shape/reshape
  shape/shape
  shape/slice
  shape/split
  shape/squeeze
  shape/transpose
  tensor/concat
  tensor/constant
  tensor/gather
  tensor/identity
  tensor/nonzero
  tensor/range
)

foreach(file IN LISTS operator_files)
  cmake_path(GET file FILENAME name)
  string(APPEND declarations "void register_${name}(Registrar& registrar);\n")
  string(APPEND calls "  register_${name}(registrar);\n")
endforeach()
configure_file(operators.cpp.in operators.cpp @ONLY)

list(TRANSFORM operator_files APPEND .cpp)
headrace_layer(ops SOURCES
  ${operator_files}
  ${CMAKE_CURRENT_BINARY_DIR}/operators.cpp
  control/iteration.cpp
  control/iteration_body.cpp
  neural/channels.cpp
  sequence/join.cpp
  neural/window.cpp
  shape/pieces.cpp
)

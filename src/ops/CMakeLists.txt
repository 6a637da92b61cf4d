# Each of these files defines `void register_<its name>(Registrar&)`. This list is the only other
# place that names them.
set(operator_files
  contrib/early_operators
  contrib/forerunners
  contrib/fused_activations
  control/batched_scan
  control/if
  control/loop
  image/col2im
  image/deformable_convolution
  image/grid
  image/image_decoder
  image/non_max_suppression
  image/regions
  image/resize
  math/cumulative
  math/determinant
  math/einsum
  math/gemm
  math/grouped_matmul
  math/matmul
  math/ranking
  math/reduce
  math/reduce_composed
  neural/causal_convolution
  neural/channel_normalization
  neural/convolution
  neural/gated
  neural/layer_normalization
  neural/losses
  neural/max_unpool
  neural/pool
  neural/recurrent
  neural/softmax
  pointwise/activations
  pointwise/arithmetic
  pointwise/cast
  pointwise/logic
  pointwise/unary
  quantized/dequantize_packed
  quantized/experts
  quantized/integer_products
  quantized/packed_weights
  quantized/qoperators
  quantized/quantize
  random/random
  sequence/optional
  sequence/sequence
  shape/as_strided
  shape/blocks
  shape/expand
  shape/reshape
  shape/shape
  shape/slice
  shape/split
  shape/squeeze
  shape/tile
  shape/transpose
  signal/fourier
  signal/spectral_weights
  tensor/bit_packing
  tensor/concat
  tensor/constant
  tensor/gather
  tensor/gather_indexed
  tensor/identity
  tensor/ngrams
  tensor/nonzero
  tensor/pad
  tensor/patterns
  tensor/range
  tensor/scatter
  tensor/unique
  transformer/flex_attention
  transformer/fused_layers
  transformer/gates
  transformer/group_query_attention
  transformer/linear_attention
  transformer/multi_head_attention
  transformer/rotary
  transformer/standard_attention
)

foreach(file IN LISTS operator_files)
  cmake_path(GET file FILENAME name)
  string(APPEND declarations "void register_${name}(Registrar& registrar);\n")
  string(APPEND calls "  register_${name}(registrar);\n")
endforeach()
configure_file(operators.cpp.in operators.cpp @ONLY)

list(TRANSFORM operator_files APPEND .cpp)
headrace_layer(ops LOAD_TIME SOURCES
  ${operator_files}
  ${CMAKE_CURRENT_BINARY_DIR}/operators.cpp
  control/iteration.cpp
  control/iteration_body.cpp
  host_operation.cpp
  image/codec_library.cpp
  image/codecs.cpp
  image/resize_filter.cpp
  image/tiff.cpp
  math/exact_halves.cpp
  math/plain_matmul.cpp
  neural/attention.cpp
  neural/channels.cpp
  neural/live_tokens.cpp
  neural/normalize.cpp
  neural/plain_windows.cpp
  neural/separable_convolution.cpp
  neural/window.cpp
  pointwise/pointwise.cpp
  quantized/gguf_formats.cpp
  quantized/integer_convolution.cpp
  quantized/integer_matmul.cpp
  quantized/integer_result.cpp
  quantized/look_up.cpp
  quantized/nbits_matmul.cpp
  sequence/join.cpp
  shape/axes.cpp
  shape/dimensions.cpp
  shape/pieces.cpp
  signal/fft.cpp
  tensor/indexing.cpp
  tensor/ragged.cpp
  transformer/cache.cpp
  transformer/heads.cpp
  transformer/visible_keys.cpp
  USES kissfft::headers
)
set_target_properties(headrace_ops PROPERTIES HEADRACE_UNIT_PER_FOLDER ON)

headrace_layer(cpu USES hwy::hwy SOURCES
  attention.cpp
  attention_operand.cpp
  block_matmul.cpp
  blocked_integer_product.cpp
  blocked_product.cpp
  cast_routines.cpp
  channelwise_window.cpp
  concatenate.cpp
  convolution.cpp
  depthwise_convolution.cpp
  device.cpp
  direct_convolution.cpp
  dynamic_quantize.cpp
  epilogue.cpp
  extensions.cpp
  function_routines.cpp
  gather.cpp
  grouped_matmul.cpp
  integer_convolution.cpp
  integer_matmul.cpp
  joined_functions.cpp
  linear_attention.cpp
  loop_nest.cpp
  machine.cpp
  matmul.cpp
  matrix_unit.cpp
  normalize.cpp
  pack_filters.cpp
  pack_integers.cpp
  pack_matrix.cpp
  panels.cpp
  pixel_window.cpp
  pointwise.cpp
  pool.cpp
  product_tasks.cpp
  recurrence.cpp
  reduce.cpp
  resample.cpp
  separable_convolution.cpp
  simd/bfloat16_multiply.cpp
  simd/block_multiply.cpp
  simd/cells.cpp
  simd/channelwise.cpp
  simd/copy.cpp
  simd/integer_multiply.cpp
  simd/interval.cpp
  simd/multiply.cpp
  simd/patches.cpp
  simd/pointwise.cpp
  simd/row_product.cpp
  simd/rows.cpp
  simd/state_update.cpp
  simd/subnormals.cpp
  simd/taps.cpp
  simd/thin_products.cpp
  simd/winograd.cpp
  softmax.cpp
  streams.cpp
  strided_copy.cpp
  targets.cpp
  thread_pool.cpp
  tile_program.cpp
  transposed_convolution.cpp
  winograd_convolution.cpp
)

# Only these targets are worth their compile time. The bit after NEON's is the baseline of newer
# Highway releases on Arm.
target_compile_definitions(headrace_cpu PRIVATE
  "HWY_DISABLED_TARGETS=(~(HWY_AVX3|HWY_AVX2|HWY_NEON|(HWY_NEON<<1)|HWY_EMU128|HWY_SCALAR))")

# The kernels' tests link without it, and so without lowering.
set_source_files_properties(device.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# These hold hundreds of plain loops, of which -O3 would make several versions each.
set_source_files_properties(cast_routines.cpp function_routines.cpp
  PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O2>)

# With all checks inline, each of the unrolled loops would take minutes to compile. Their loads and
# stores are still checked.
if(HEADRACE_SANITIZE_MEMORY)
  get_target_property(vector_loops headrace_cpu SOURCES)
  list(FILTER vector_loops INCLUDE REGEX "^simd/")
  set(fewer_checks
    -fno-sanitize=undefined -fno-sanitize-address-use-after-scope
    -fsanitize-address-outline-instrumentation -fno-sanitize-coverage=inline-8bit-counters,pc-table)
  set_source_files_properties(${vector_loops} PROPERTIES
    COMPILE_OPTIONS "${fewer_checks}" SKIP_PRECOMPILE_HEADERS ON)
endif()

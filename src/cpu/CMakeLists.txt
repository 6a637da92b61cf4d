headrace_layer(cpu USES hwy::hwy SOURCES
  attention/attention.cpp
  attention/attention_operand.cpp
  attention/linear_attention.cpp
  attention/microkernels/state_update.cpp
  attention/microkernels/gemv.cpp
  conv/channelwise_window.cpp
  conv/convolution.cpp
  conv/depthwise_convolution.cpp
  conv/direct_convolution.cpp
  conv/integer_convolution.cpp
  conv/microkernels/channelwise.cpp
  conv/microkernels/patches.cpp
  conv/microkernels/pixel_window.cpp
  conv/microkernels/winograd.cpp
  conv/pack_filters.cpp
  conv/pool.cpp
  conv/separable_convolution.cpp
  conv/transposed_convolution.cpp
  conv/winograd_convolution.cpp
  device.cpp
  gemm/epilogue.cpp
  gemm/formats/bytes.cpp
  gemm/formats/nbits.cpp
  gemm/formats/panels.cpp
  gemm/grouped_matmul.cpp
  gemm/integer_matmul.cpp
  gemm/matmul.cpp
  gemm/microkernels/bfloat16_multiply.cpp
  gemm/microkernels/integer_multiply.cpp
  gemm/microkernels/matrix_unit.cpp
  gemm/microkernels/multiply.cpp
  gemm/microkernels/nbits_multiply.cpp
  gemm/microkernels/subnormals.cpp
  gemm/nbits_matmul.cpp
  gemm/pack_matrix.cpp
  gemm/tasks.cpp
  movement/concatenate.cpp
  movement/gather.cpp
  movement/microkernels/copy.cpp
  movement/strided_copy.cpp
  pointwise/cast_routines.cpp
  pointwise/dynamic_quantize.cpp
  pointwise/function_routines.cpp
  pointwise/look_up.cpp
  pointwise/microkernels/interval.cpp
  pointwise/microkernels/look_up.cpp
  pointwise/microkernels/pointwise.cpp
  pointwise/pointwise.cpp
  pointwise/tile_program.cpp
  recurrent/microkernels/cells.cpp
  recurrent/microkernels/row_product.cpp
  recurrent/recurrence.cpp
  reduce/microkernels/rows.cpp
  reduce/normalize.cpp
  reduce/reduce.cpp
  reduce/softmax.cpp
  resize/microkernels/taps.cpp
  resize/resample.cpp
  simd/targets.cpp
  threads/streams.cpp
  threads/thread_pool.cpp
  tiles/loop_nest.cpp
)

# Only these targets are worth their compile time. The bit after NEON's is the baseline of newer
# Highway releases on Arm.
target_compile_definitions(headrace_cpu PRIVATE
  "HWY_DISABLED_TARGETS=(~(HWY_AVX3|HWY_AVX2|HWY_NEON|(HWY_NEON<<1)|HWY_EMU128|HWY_SCALAR))")

# The kernels' tests link without it, and so without lowering.
set_source_files_properties(device.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# These hold hundreds of plain loops, of which -O3 would make several versions each.
set_source_files_properties(pointwise/cast_routines.cpp pointwise/function_routines.cpp
  PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O2>)

# With all checks inline, each of the unrolled loops would take minutes to compile. Their loads and
# stores are still checked.
if(HEADRACE_SANITIZE_MEMORY)
  get_target_property(vector_loops headrace_cpu SOURCES)
  list(FILTER vector_loops INCLUDE REGEX "/microkernels/")
  set(fewer_checks
    -fno-sanitize=undefined -fno-sanitize-address-use-after-scope
    -fsanitize-address-outline-instrumentation -fno-sanitize-coverage=inline-8bit-counters,pc-table)
  set_source_files_properties(${vector_loops} PROPERTIES
    COMPILE_OPTIONS "${fewer_checks}" SKIP_PRECOMPILE_HEADERS ON)
endif()

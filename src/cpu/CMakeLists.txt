file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
headrace_layer(cpu USES hwy::hwy SOURCES ${sources})

# Only these targets are worth their compile time. The bit after NEON's is the baseline of newer
# Highway releases on Arm.
target_compile_definitions(headrace_cpu PRIVATE
  "HWY_DISABLED_TARGETS=(~(HWY_AVX3|HWY_AVX2|HWY_NEON|(HWY_NEON<<1)|HWY_SCALAR))")

# The baseline is then HWY_SCALAR. In Highway 1.4's emulated vectors, a division by zero gives zero.
target_compile_definitions(headrace_cpu PRIVATE HWY_BROKEN_EMU128=1)

# Threads share the same memory on every target, and this one compiles in a fraction of the time.
if(HEADRACE_SANITIZE_THREADS)
  target_compile_definitions(headrace_cpu PRIVATE HWY_COMPILE_ONLY_SCALAR)
endif()

# The kernels' tests link without it, and so without lowering.
set_source_files_properties(device.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# These hold hundreds of plain loops, of which -O3 would make several versions each.
set_source_files_properties(pointwise/cast_routines.cpp pointwise/function_routines.cpp
  PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O2>)

# It takes as long to compile as the rest of the unit, and rarely changes.
set_source_files_properties(pointwise/dense_loops.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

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

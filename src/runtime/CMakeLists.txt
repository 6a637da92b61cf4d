headrace_layer(runtime
  SOURCES
    arena.cpp
    executor.cpp
    frame.cpp
    interruption.cpp
    lanes.cpp
    loaded_program.cpp
    memory_plan.cpp
    plan_cache.cpp
    shape_plan.cpp
    shared_weights.cpp
    slice_plan.cpp
    slice_runner.cpp
    variable.cpp
    variable_store.cpp
  USES xxhash::headers
)

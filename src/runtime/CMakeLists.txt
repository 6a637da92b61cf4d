headrace_layer(runtime
  SOURCES
    arena.cpp
    executor.cpp
    executor_pool.cpp
    frame.cpp
    interruption.cpp
    lanes.cpp
    loaded_program.cpp
    memory_plan.cpp
    plan_cache.cpp
    shape_plan.cpp
    shared_weights.cpp
    variable.cpp
    variable_store.cpp
  USES xxhash::headers
)

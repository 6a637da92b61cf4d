headrace_layer(primitives SOURCES attention.cpp cost.cpp pointwise.cpp rows.cpp)

headrace_layer(primitives SOURCES cost.cpp pointwise.cpp rows.cpp)

headrace_layer(primitives SOURCES pointwise.cpp rows.cpp)

#pragma once

#include "graph/graph.h"

namespace headrace {

/// Bfloat16 or float16, if that is sure to hold each element of the value exactly, and else
/// float32. Most weights of models that were trained in 16 bits fit, whatever type the file has.
/// It looks back through so many views and casts, since exporters transpose weights and widen them.
DataType narrowest_exact_type(const Value& value, int most_steps = 4);

}  // namespace headrace

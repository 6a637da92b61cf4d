#pragma once

#include <string_view>

#include "graph/source.h"
#include "onnx/reader.h"

// What the caller gives in place of what a file says.

namespace headrace::onnx {

/// A copy of what `find` has for the `TensorProto`, or no tensor. Throws `InputError` if it has
/// another type or shape.
Tensor given_initializer(std::string_view bytes, const FindInitializer& find);

/// Overrides the sizes of the inputs of `graph`, which was read from the `GraphProto` in `bytes`.
void override_input_sizes(std::string_view bytes, const OverrideDimension& choose,
                          GraphSource& graph);

}  // namespace headrace::onnx

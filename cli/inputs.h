#pragma once

#include <optional>
#include <string>
#include <vector>

#include "commands.h"
#include "headrace/model.h"

// Inputs from the command line.

namespace headrace::cli {

/// Reads the files, and generates each input that has a shape.
TensorMap gather_inputs(const Arguments& arguments, const Model& model);

/// The same, but it also generates the others that a call must give.
TensorMap make_inputs(const Arguments& arguments, const Model& model);

/// Reads arguments of the form NAME=SIZE,SIZE, into an entry for each accepted input.
std::vector<std::optional<Shape>> parse_shapes(const std::vector<std::string>& arguments,
                                               const Model& model);

/// The shape of an input that was given none. Throws `InputError` unless its sizes are all fixed.
Shape fixed_shape(const ValueInfo& input);

}  // namespace headrace::cli

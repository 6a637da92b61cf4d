#pragma once

#include <optional>
#include <string>
#include <vector>

#include "api/engine.h"

// Inputs from the command line. Results have one entry for each of `Engine::accepted_inputs`.

namespace headrace::cli {

/// Reads arguments of the form FILE or NAME=FILE. An input that none of them gives is no tensor.
std::vector<Tensor> read_inputs(const std::vector<std::string>& arguments, const Engine& engine);

/// Reads arguments of the form NAME=SIZE,SIZE.
std::vector<std::optional<Shape>> parse_shapes(const std::vector<std::string>& arguments,
                                               const Engine& engine);

/// The shape of an input that was given none. Throws `InputError` unless its sizes are all fixed.
Shape fixed_shape(const ValueInfo& input);

}  // namespace headrace::cli

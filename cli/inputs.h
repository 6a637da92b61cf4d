#pragma once

#include <optional>
#include <string>
#include <vector>

#include "api/engine.h"
#include "commands.h"

// Inputs from the command line. Results have one entry for each of `Engine::accepted_inputs`.

namespace headrace::cli {

/// Reads the files, and generates each input that has a shape. Any other is no tensor.
std::vector<Tensor> gather_inputs(const Arguments& arguments, const Engine& engine);

/// The same, but it also generates the others that a call must give.
std::vector<Tensor> make_inputs(const Arguments& arguments, const Engine& engine);

/// Reads arguments of the form NAME=SIZE,SIZE.
std::vector<std::optional<Shape>> parse_shapes(const std::vector<std::string>& arguments,
                                               const Engine& engine);

/// The shape of an input that was given none. Throws `InputError` unless its sizes are all fixed.
Shape fixed_shape(const ValueInfo& input);

}  // namespace headrace::cli

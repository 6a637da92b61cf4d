#pragma once

#include <optional>

#include "graph/source.h"

// To the graph, a variable that is read is one more input, and one that is assigned is one more
// output. So a read always sees the value from before the call.

namespace headrace {

/// How a model uses one variable.
struct VariableUse {
  /// What a call that finds it unset starts it as.
  enum class Default : std::uint8_t {
    none,

    /// If its declared shape is fixed.
    zeros,

    /// The call's batch along the first axis, and nothing along the one other open axis.
    empty_past,

    /// The same with nothing along the last axis too, for a reader that can do without its size.
    empty_past_of_any_width,

    /// Zeros, with the call's batch along the first axis, if the file fixes the others.
    zeros_for_batch,
  };

  std::string name;
  Default default_start = Default::none;

  /// Comes before that, if the file has one for the input.
  Tensor initializer{};

  /// Its place among the graph's inputs if it is read, and among the outputs if it is assigned.
  std::optional<std::size_t> input{};
  std::optional<std::size_t> output{};

  /// Whether only a call that finds all variables empty assigns it, as with an encoder's cache.
  bool is_assigned_once = false;
};

/// A model's variables, and where they stand among its inputs and outputs.
struct VariableLayout {
  std::vector<VariableUse> variables;

  /// The variables' inputs follow these.
  std::size_t required_inputs = 0;

  /// The outputs are these, then those that are returned only on request, then the assigned values.
  std::size_t returned_outputs = 0;
  std::size_t accepted_outputs = 0;

  /// With those of the variables.
  std::size_t input_count = 0;
  std::size_t output_count = 0;
};

/// A variable that a stock file's input or output stands for.
struct StatePair {
  /// Of the variable, and of the input if it is read.
  std::string name;
  bool is_read = true;

  /// The output that it is assigned from.
  std::optional<std::string> output{};

  VariableUse::Default default_start = VariableUse::Default::zeros;
  bool is_assigned_once = false;
};

/// Turns the Variable and Assign nodes of a graph without functions, and `pairs`, into inputs and
/// outputs. `outputs` are the values to return, or else empty.
VariableLayout lay_out_variables(GraphSource& graph, const std::vector<StatePair>& pairs,
                                 const std::string& prefix,
                                 const std::vector<std::string>& outputs);

}  // namespace headrace

#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "headrace/model.h"

namespace headrace {

/// How far a value is from its reference.
struct Difference {
  /// The largest over the elements of |actual - expected| / (|expected| + mean |expected|). The
  /// mean keeps the rounding of a sum that cancels from counting as an error. It is infinite where
  /// shapes or integers differ, or only one side is NaN or infinite.
  double error = 0;

  bool is_tolerated = true;

  /// Such as "at [0, 3] it is 1.5, not 2". Empty if the two are equal.
  std::string description{};
};

/// A model with its rewrites, held against the same model as written.
struct Verification {
  struct Output {
    std::string name;
    Difference difference;
    bool has_nan = false;
  };

  struct Culprit {
    /// For an input of the model, it has no name.
    NodeName node;
    std::string value;
    std::string description;

    /// The other nodes that the rewrites have it computed with. The fault may be any of theirs.
    std::vector<NodeName> fused_nodes{};
  };

  /// Of the model with its rewrites.
  Summary summary;
  std::vector<Output> outputs;

  /// All the nodes' results, and those among them that no fusion has done away with.
  std::size_t value_count = 0;
  std::size_t compared_count = 0;
  double largest_error = 0;

  /// The first that differs even when both models give it the same inputs.
  std::optional<Culprit> first_difference;

  /// The first that differs only because its inputs do, each within the tolerance.
  std::optional<Culprit> first_drift;

  /// In the model as written. If an output has NaN, it is the first that leads there.
  std::optional<Culprit> first_nan;
};

/// Gives the inputs to verify a model with, once it is loaded and has said which it accepts.
using InputMaker = std::function<TensorMap(const Model& model)>;

/// Runs an ONNX file with and without rewrites, and compares every value that both compute. By
/// default, the tolerance for `Difference::error` allows for the rounding of the elements' type.
Verification verify(const std::filesystem::path& path, const LoadOptions& options,
                    const InputMaker& make_inputs, std::optional<double> tolerance = {});

}  // namespace headrace

#pragma once

#include "api/inspection/summary.h"
#include "checking/comparison.h"
#include "commands.h"
#include "headrace/observer.h"

namespace headrace::cli {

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

/// Prints nothing but the warnings of loading.
Verification run_verification(const Arguments& arguments);

}  // namespace headrace::cli

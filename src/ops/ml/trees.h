#pragma once

#include <vector>

#include "graph/definition.h"

namespace headrace {

/// Decision trees as a file has them, in either of ONNX's two spellings. Indices are in range, but
/// nodes may be shared, and may form a cycle.
struct Trees {
  /// In the order of TreeEnsemble's numbers for them.
  enum class Test : std::uint8_t {
    at_most,
    below,
    at_least,
    above,
    equal,
    unequal,
    member,
    leaf,
  };

  struct Vote {
    std::int64_t target = 0;
    double weight = 0;
  };

  struct Node {
    Test test = Test::leaf;
    bool is_true_if_missing = false;
    std::int64_t feature = 0;
    double threshold = 0;
    std::size_t if_true = 0;
    std::size_t if_false = 0;

    /// For that test.
    std::vector<double> members{};

    /// For a leaf.
    std::vector<Vote> votes{};
  };

  std::vector<Node> nodes;
  std::vector<std::size_t> roots;
  std::int64_t target_count = 0;
};

/// A list of floats, or the tensor in the attribute whose name goes on with "_as_tensor".
std::vector<double> read_floats_or_tensor(const Definition& definition, const std::string& name);

/// The spelling of TreeEnsembleClassifier and TreeEnsembleRegressor, in which nodes have ids. The
/// names of the votes' attributes begin with `role`: "class" or "target".
Trees read_trees_by_ids(const Definition& definition, const std::string& role,
                        std::int64_t target_count);

/// That of TreeEnsemble, in which branches and leaves have positions.
Trees read_trees_by_positions(const Definition& definition);

}  // namespace headrace

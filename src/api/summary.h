#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <vector>

namespace headrace {

/// What became of a model at load. These are diagnostics, and free to change.
struct Summary {
  using Counts = std::map<std::string, std::size_t>;

  struct Stage {
    std::string name;
    Counts kernels;
  };

  /// Nodes by operator, as the file has them and after the rewrites.
  Counts source_operators;
  Counts rewritten_operators;

  /// In the order that they run, nested programs included.
  std::vector<Stage> stages;

  /// Memory that the loaded model holds for weights and other constants.
  std::size_t constant_bytes = 0;

  /// The most threads that one call uses.
  int threads = 1;

  /// The logical streams of the outermost program.
  std::size_t streams = 1;
};

}  // namespace headrace

#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <vector>

#include "headrace/mock.h"

namespace headrace {

/// What became of a model at load. These are diagnostics, and free to change.
struct Summary {
  using Counts = std::map<std::string, std::size_t>;

  struct Stage {
    std::string name;
    Counts kernels{};

    /// Those of regions' bodies, which run in place of some of the others.
    Counts kernels_in_slices{};
  };

  /// A run of nodes that can be computed a slice at a time.
  struct Region {
    std::string kind;
    std::vector<std::string> nodes{};
  };

  /// Several nodes of the file that run as one.
  struct Fusion {
    std::string operator_type;
    std::vector<std::string> source_types;

    // NOLINTNEXTLINE(modernize-use-nullptr): the zero is that of an ordering
    friend auto operator<=>(const Fusion&, const Fusion&) = default;
  };

  /// Nodes by operator, as the file has them and after the rewrites, those of subgraphs too.
  Counts source_operators;
  Counts rewritten_operators;

  /// On a device other than the host, the nodes that fall back to the host at each call.
  Counts host_operators;

  /// How often each occurs.
  std::map<Fusion, std::size_t> fusions;

  /// In sentences: what calls do not compute since nothing reads it, and what keeps padding from
  /// being among that.
  std::vector<std::string> skipped;
  std::vector<std::string> not_skipped;

  std::vector<MockedNode> mocked;

  /// In the order that they run, nested programs included.
  std::vector<Stage> stages;

  /// Memory that the loaded model holds for weights and other constants.
  std::size_t constant_bytes = 0;

  /// The most threads that one call uses.
  int threads = 1;

  /// The logical streams of the outermost program.
  std::size_t streams = 1;

  /// For each lane of that program, its kernels in the run stage.
  std::vector<std::size_t> lane_kernels;

  /// Those of nested programs too, which a plan does not tell of.
  std::vector<Region> regions;
};

}  // namespace headrace

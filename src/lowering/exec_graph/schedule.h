#pragma once

#include <vector>

#include "lowering/exec_graph/exec_graph.h"
#include "runtime/program/lifetime.h"

namespace headrace {

struct Schedule {
  /// The live kernels of the run stage, in the order that they are issued. Those of closures
  /// come first.
  std::vector<KernelId> order;

  /// Per value of the run stage. Kernels of one lane run in order, and those of different lanes
  /// only as far as an event, or the order of issue, makes them.
  std::vector<Lifetime> lifetimes;

  /// If there is more than one lane: the `Lanes` that the first kernel sets up.
  std::optional<ValueId> lanes{};
  std::size_t lane_count = 1;
  std::size_t stream_count = 1;
};

/// Orders the run stage, and adds to `graph` the kernels that keep its lanes in step: an event for
/// each edge between lanes that no other implies, and at the end a wait for every lane.
Schedule schedule_run_stage(ExecGraph& graph, const Device& device, int threads);

}  // namespace headrace

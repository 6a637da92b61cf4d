#pragma once

#include <numeric>
#include <vector>

#include "runtime/program/program.h"
#include "runtime/program/redzone.h"

namespace headrace {

/// Where a buffer lies during a call: in the arena, or in one of the caller's tensors.
struct Placement {
  ProgramBuffer::Home home = ProgramBuffer::Home::arena;
  Place place = Place::host;
  std::uint32_t position = 0;
  std::size_t offset = 0;
};

struct MemoryPlan {
  /// One per buffer of the program.
  std::vector<Placement> placements;
  std::array<std::size_t, place_count> arena_bytes{};

  /// Per step of the run stage: whether it is a copy of what already lies in its place.
  std::vector<bool> is_idle;

  /// In the order of their steps. Empty without the sanitizer.
  std::vector<Redzone> redzones;

  std::size_t total_bytes() const { return std::reduce(arena_bytes.begin(), arena_bytes.end()); }
};

/// Places the buffers of `program`, whose shape stage has run in `frames`. A buffer goes inside
/// another where that saves a copy, and two share arena bytes only if one's lifetime ends before
/// the other's. `active_steps` tells which steps of the run stage will run.
MemoryPlan plan_memory(const Program& program, const Frames& frames,
                       const std::vector<bool>& active_steps);

}  // namespace headrace

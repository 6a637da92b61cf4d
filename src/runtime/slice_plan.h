#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace headrace {

/// Says that a program treats each index along one axis apart from the others, so that it can run
/// on a few of them at a time.
struct SliceRule {
  /// Per input, the axis to cut. An input with none is shared whole, as is one whose size there
  /// is 1.
  std::vector<std::optional<std::size_t>> input_axes;
  std::vector<std::size_t> output_axes;

  /// The weights that each slice reads again.
  std::int64_t shared_bytes = 0;

  /// Of one core.
  std::int64_t cache_bytes = 0;
  int threads = 1;

  /// In place of the tuner's choices.
  std::optional<std::int64_t> fixed_size{};
  std::optional<int> fixed_window{};
};

/// What a whole call would do with memory.
struct Footprint {
  std::int64_t extent = 0;

  /// The most that it needs at once, besides weights.
  std::int64_t held_bytes = 0;

  /// All that its kernels write.
  std::int64_t written_bytes = 0;
};

/// A slice's working set is `bytes_per_index * size + shared_bytes`.
struct SlicePlan {
  std::int64_t extent = 0;
  std::int64_t bytes_per_index = 0;
  std::int64_t shared_bytes = 0;

  /// Slice `i` starts at `i * size`, and the last one takes what is left.
  std::int64_t size = 0;
  std::int64_t count = 1;

  /// How many slices are in flight.
  int window = 1;
};

/// A count of 1 means the plain path.
SlicePlan choose_slices(const SliceRule& rule, const Footprint& footprint);

}  // namespace headrace

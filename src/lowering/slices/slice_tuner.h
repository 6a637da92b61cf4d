#pragma once

#include <cstdint>
#include <optional>
#include <utility>

namespace headrace {

/// Slices with halos have a multiple of this many rows where they can. A kernel's tiles of 4 rows
/// are then whole, and after a stride of 2 as well, so all slices but the first and the last come
/// out alike.
inline constexpr std::int64_t usual_rows = 8;

/// What a region would do with memory.
struct Footprint {
  std::int64_t extent = 0;
  std::int64_t bytes_per_index = 0;
  std::int64_t shared_bytes = 0;

  /// All that its kernels write, over the whole extent.
  std::int64_t written_bytes = 0;

  /// If it has halos: how many indices' worth each slice computes beyond its own.
  std::optional<double> halo{};
};

/// The built-in choice of the size of a slice and the window.
std::pair<std::int64_t, int> tune_slices(const Footprint& footprint, std::int64_t cache_bytes,
                                         int threads);

/// A slice of ragged rows is planned by its capacity, but may hold so few live rows that it waits
/// for its weights. Neighbours then run as one. This is the most that may, a power of two.
std::int64_t most_joined_slices(std::int64_t slice_bytes, std::int64_t whole_slices, int window);

/// How many should, if each has about so many live rows.
std::int64_t slices_to_join(std::int64_t live_rows);

}  // namespace headrace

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

}  // namespace headrace

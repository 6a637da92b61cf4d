#include "lowering/slices/slice_tuner.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/range.h"

namespace headrace {
namespace {

/// For all slices in flight. It is about a large last-level cache, past which nothing is gained.
constexpr std::int64_t most_held_bytes = std::int64_t{64} << 20;

/// A working set up to this size stays in the last-level cache, from which kernels prefetch at full
/// speed. Slicing ResNet-50, MobileNetV2 and MiniLM below it lost 1 to 3% on Zen 3 and Zen 5.
constexpr std::int64_t most_whole_bytes = std::int64_t{16} << 20;

/// Holds what is computed twice to about 3%. With 16, the OCR detector lost more than it gained.
constexpr double indices_per_halo = 32;

/// Slices of 70 rows cost MiniLM 2% on Zen 5, and of 16 rows 50%.
constexpr std::int64_t enough_live_rows = 192;

/// Each power of two up to this takes a plan.
constexpr std::int64_t most_joined = 8;

/// The indices that the busiest thread gets, in slices of that size.
std::int64_t longest_share(std::int64_t extent, std::int64_t size, int threads) {
  const std::int64_t whole = extent / size;
  return divide_up(whole, threads) * size + (whole % threads == 0 ? extent % size : 0);
}

}  // namespace

std::pair<std::int64_t, int> tune_slices(const Footprint& footprint, std::int64_t cache_bytes,
                                         int threads) {
  const std::int64_t extent = footprint.extent;
  const std::int64_t bytes_per_index = std::max<std::int64_t>(footprint.bytes_per_index, 1);

  if (bytes_per_index <= most_whole_bytes / extent) {
    return {extent, 1};
  }

  // A slice is as small as fits the cache, but not so small that reading the weights once more
  // moves more bytes than its own values do.
  const std::int64_t written_per_index = divide_up(footprint.written_bytes + 1, extent);
  std::int64_t wanted =
      std::max(cache_bytes / bytes_per_index, divide_up(footprint.shared_bytes, written_per_index));
  if (footprint.halo) {
    wanted = std::max(
        {wanted, 2 * usual_rows, static_cast<std::int64_t>(*footprint.halo * indices_per_halo)});
  }
  const std::int64_t affordable = most_held_bytes / bytes_per_index / threads;

  // Equal slices, in whole rounds of the threads where there are enough for one.
  std::int64_t count = divide_up(extent, std::max<std::int64_t>(std::min(wanted, affordable), 1));
  if (count > threads) {
    count = next_multiple(count, threads);
  }

  std::int64_t size = divide_up(extent, count);
  if (footprint.halo && size > usual_rows) {
    size = next_multiple(size, usual_rows);
  }

  // Small slices cannot be equal: 16 samples in threes leave two threads 9 and 7. A twentieth makes
  // up for reading the weights more often.
  if (!footprint.halo && count > threads && size > 2 &&
      20 * longest_share(extent, size - 1, threads) < 19 * longest_share(extent, size, threads)) {
    --size;
  }
  return {size, static_cast<int>(std::clamp<std::int64_t>(most_held_bytes / bytes_per_index / size,
                                                          1, threads))};
}

std::int64_t most_joined_slices(std::int64_t slice_bytes, std::int64_t whole_slices, int window) {
  const std::int64_t most =
      std::min({most_joined, whole_slices / window,
                most_held_bytes / std::max<std::int64_t>(slice_bytes, 1) / window});
  return static_cast<std::int64_t>(std::bit_floor<std::uint64_t>(std::max<std::int64_t>(most, 1)));
}

std::int64_t slices_to_join(std::int64_t live_rows) {
  return std::max<std::int64_t>(enough_live_rows / std::max<std::int64_t>(live_rows, 1), 1);
}

}  // namespace headrace

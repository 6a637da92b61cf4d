#pragma once

#include <cstddef>
#include <cstdint>

#include "cpu/tiles/arithmetic.h"

namespace headrace::cpu::simd {

/// Memory to bring into the second-level cache while computing.
struct Prefetch {
  const std::byte* start = nullptr;
  std::int64_t bytes = 0;
};

/// Spreads the requests for some memory evenly over the work.
struct Prefetcher {
  const std::byte* ahead;
  std::int64_t round_bytes;

  [[gnu::always_inline]] void pass_round() {
#pragma GCC unroll 1
    for (std::int64_t done = 0; done < round_bytes; done += cache_line_bytes) {
      __builtin_prefetch(ahead + done, 0, 2);
    }
    ahead += round_bytes;
  }
};

}  // namespace headrace::cpu::simd

#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <string>

#include "primitives/scalar/host_device.h"

// This folder holds all that runs on a GPU, as *grid functions*: plain structs that the host fills
// in, with an `operator()(item, team)` that a *team* of threads calls together for each item.
//
//     team.lane, team.size            which of the team's threads this is
//     team.combine(value, function)   every thread's value, combined; all must call it
//     team.raise_atomically(a, b)     a = max(a, b), which any threads may do at once
//     team.faults                     a `FaultReporter`
//
// None of them names a block or a warp, so the tests run the same code on the host.

/// Keeps an array that a loop indexes in registers.
#ifdef __CUDACC__
#define UNROLLED _Pragma("unroll")
#else
#define UNROLLED
#endif

namespace headrace::cuda {

/// What a kernel found wrong with its data. It lies in memory that the host can read.
struct Fault {
  enum class Kind : std::int32_t { none, index_out_of_range, division_by_zero };

  Kind kind = Kind::none;
  std::int64_t value = 0;
  std::int64_t size = 0;
  const std::string* node_description = nullptr;
};

struct FaultReporter {
  volatile Fault* fault = nullptr;
  const std::string* node_description = nullptr;

  /// The first kernel's fault stands. Threads of one kernel may race, but any of theirs will do.
  HOST_DEVICE void report(Fault::Kind kind, std::int64_t value, std::int64_t size = 0) const {
    if (fault->kind == Fault::Kind::none) {
      fault->value = value;
      fault->size = size;
      fault->node_description = node_description;
      fault->kind = kind;
    }
  }
};

/// The threads of a block, and so the largest team.
inline constexpr int block_size = 256;
inline constexpr int warp_size = 32;

/// For items that each loop over `length` elements: a power of two up to a warp, or a whole block
/// if they are long and too few to fill a large GPU with warps.
inline int team_size_for(std::int64_t length, std::int64_t item_count) {
  if (length >= 8 * block_size && item_count < 2048) {
    return block_size;
  }
  return static_cast<int>(std::bit_ceil(std::clamp<std::uint64_t>(length, 1, warp_size)));
}

/// So many items keep a large GPU busy with one thread each.
inline constexpr std::int64_t ample_items = 16'384;

struct Sum {
  template <class T>
  HOST_DEVICE T operator()(T left, T right) const {
    return left + right;
  }
};

/// It passes over NaN, which then shows in the sum of the exponentials.
struct Largest {
  HOST_DEVICE float operator()(float left, float right) const {
    return left < right ? right : left;
  }
};

}  // namespace headrace::cuda

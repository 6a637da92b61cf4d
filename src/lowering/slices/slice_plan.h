#pragma once

#include "lowering/emit/nested_call.h"
#include "lowering/slices/slice_rule.h"

namespace headrace {

// A slice is one run of a closure. Its first two inputs are keys: a `Range` for each stretch of
// the rule, and the number of threads that each kernel may use. The parts that are cut follow.

/// How a region runs at one set of shapes. A slice's working set is
/// `bytes_per_index * size + shared_bytes`.
struct SlicePlan {
  const SliceRule* rule = nullptr;

  std::int64_t extent = 0;
  std::int64_t bytes_per_index = 0;
  std::int64_t shared_bytes = 0;

  /// Slice `i` starts at `i * size`, and the last one takes what is left. A count of 1 means the
  /// plain path.
  std::int64_t size = 0;
  std::int64_t count = 1;

  /// How many slices are in flight.
  int window = 1;

  /// Per slice, which of the `ClosurePlans` it follows. Slices that differ only in where they lie,
  /// such as all but the first and the last, share one.
  std::vector<std::uint32_t> variants{};

  /// With ragged rows, up to this many neighbours may run as one. The last variants are for that:
  /// for 2, for 4 and so on.
  std::int64_t most_joined = 1;
  std::uint32_t first_joined_variant = 0;

  /// Per slice and operand, where its part starts.
  std::vector<std::int64_t> byte_offsets{};

  std::size_t held_bytes() const {
    return std::span(variants).size_bytes() + std::span(byte_offsets).size_bytes();
  }
};

/// One executor's callers of a region's closure: one for each slot of the widest window so far.
struct SliceCallers {
  std::vector<Caller> slots;

  SliceCallers& operator=(const SliceCallers&) = delete;
};

/// Throws `InputError` unless both are at least 1.
void require_slices(std::int64_t size, int window);

/// Inputs: a `SliceRule`, the number of threads, then the rest of the rule's arguments. Outputs:
/// the `ClosurePlans`, the `SlicePlan`, whether it has more than one slice, and a `Layout` that the
/// enclosing plan sets to that of the window's arenas.
extern const Kernel choose_slices_kernel;

/// Takes each slice through the whole closure, on one thread unless some are spare.
///
/// Inputs: the two plans, the buffers of the inputs that are cut, then what else the closure reads
/// of the run stage. Outputs: the `SliceCallers`, then as in `ClosureCall`.
extern const Kernel slices_kernel;

}  // namespace headrace
